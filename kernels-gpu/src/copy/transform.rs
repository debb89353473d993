//! What happens to each item between its load and its store.

use core::marker::PhantomData;

use bytemuck::Pod;
use cumat_device::raw::intrinsics::opaque;

use crate::number::Number;

/// Items in 16 bytes of the wider of two types.
pub const fn vector_items(src_bytes: usize, dst_bytes: usize) -> usize {
    16 / if src_bytes > dst_bytes { src_bytes } else { dst_bytes }
}

/// [`vector_items`], by type.
pub(super) const fn vector<I, O>() -> usize {
    vector_items(size_of::<I>(), size_of::<O>())
}

pub(super) trait Transform: Copy {
    type In: Pod;
    type Out: Pod;

    /// Items with no source are zero, and stay so.
    fn apply<const V: usize>(&self, items: [Self::In; V], has_source: bool) -> [Self::Out; V];

    /// The size of an item in the source and in the destination.
    const BYTES: [u64; 2] = [size_of::<Self::In>() as u64, size_of::<Self::Out>() as u64];
}

/// Leaves pieces of type `W` as they are.
#[derive(Clone, Copy)]
pub(super) struct Keep<W>(PhantomData<W>);

impl<W> Keep<W> {
    pub const BITS: Self = Self(PhantomData);
}

impl<W: Pod> Transform for Keep<W> {
    type In = W;
    type Out = W;

    #[inline(always)]
    fn apply<const V: usize>(&self, items: [W; V], _: bool) -> [W; V] {
        items
    }
}

/// A float that is scaled as an `f32`.
pub(super) trait Float: Number<Sum = f32> {}

impl<T: Number<Sum = f32>> Float for T {}

/// Multiplies each `I` by a scale, and rounds it to an `O`.
#[derive(Clone, Copy)]
pub(super) struct Cast<I, O>(f32, PhantomData<(I, O)>);

impl<I, O> Cast<I, O> {
    #[inline(always)]
    pub fn new(scale: f32) -> Self {
        Self(scale, PhantomData)
    }
}

impl<I: Float, O: Float> Transform for Cast<I, O> {
    type In = I;
    type Out = O;

    #[inline(always)]
    fn apply<const V: usize>(&self, items: [I; V], has_source: bool) -> [O; V] {
        // The scale may be negative or not finite.
        let scale = if has_source { self.0 } else { 0.0 };
        O::round_all(items.map(|item| if V == 1 { hidden(item) } else { item }.widen() * scale))
    }
}

/// The same item. Otherwise the compiler widens a lone half inside the branch that loads it, and the
/// thread waits for each load before it issues the next.
#[inline(always)]
fn hidden<T: Pod>(item: T) -> T {
    match bytemuck::try_cast::<T, u16>(item) {
        Ok(bits) => bytemuck::cast(opaque(bits.into()) as u16),
        Err(_) => item,
    }
}
