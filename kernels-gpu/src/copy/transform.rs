//! What happens to each item between its load and its store.

use core::marker::PhantomData;

use bytemuck::Pod;
use cumat_device::raw::intrinsics::opaque;

use crate::number::{Number, bf16, f16};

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

/// The bits of a [`Float`] of one size. Of the two halves, a flag says which.
pub(super) trait FloatBits: Pod {
    fn widen<const V: usize>(items: [Self; V], is_bf16: bool) -> [f32; V];
    fn round<const V: usize>(values: [f32; V], is_bf16: bool) -> [Self; V];
}

impl FloatBits for u32 {
    #[inline(always)]
    fn widen<const V: usize>(items: [Self; V], _: bool) -> [f32; V] {
        items.map(f32::from_bits)
    }

    #[inline(always)]
    fn round<const V: usize>(values: [f32; V], _: bool) -> [Self; V] {
        values.map(f32::to_bits)
    }
}

impl FloatBits for u16 {
    #[inline(always)]
    fn widen<const V: usize>(items: [Self; V], is_bf16: bool) -> [f32; V] {
        match is_bf16 {
            true => items.map(|bits| bytemuck::cast::<_, bf16>(bits).widen()),
            false => items.map(|bits| bytemuck::cast::<_, f16>(bits).widen()),
        }
    }

    #[inline(always)]
    fn round<const V: usize>(values: [f32; V], is_bf16: bool) -> [Self; V] {
        match is_bf16 {
            true => bf16::round_all(values).map(bytemuck::cast),
            false => f16::round_all(values).map(bytemuck::cast),
        }
    }
}

/// Like [`Cast`], with only the sizes of its types fixed, for kernels that have time to choose the rest.
#[derive(Clone, Copy)]
pub(super) struct CastBySize<I, O> {
    scale: f32,
    /// For the source and for the destination.
    is_bf16: [bool; 2],
    sizes: PhantomData<(I, O)>,
}

impl<I, O> CastBySize<I, O> {
    #[inline(always)]
    pub fn new(scale: f32, is_bf16: [bool; 2]) -> Self {
        Self { scale, is_bf16, sizes: PhantomData }
    }
}

impl<I: FloatBits, O: FloatBits> Transform for CastBySize<I, O> {
    type In = I;
    type Out = O;

    #[inline(always)]
    fn apply<const V: usize>(&self, items: [I; V], has_source: bool) -> [O; V] {
        // The scale may be negative or not finite.
        let scale = if has_source { self.scale } else { 0.0 };
        O::round(I::widen(items, self.is_bf16[0]).map(|value| value * scale), self.is_bf16[1])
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
