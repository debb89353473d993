//! Sums the lines at each token's places, times their weights, in the order of its choices.
//!
//! That is a pooled gather whose bags have one length. A thread takes two aligned vectors of a line in
//! `combine_vectors_T`, and eight items anywhere in `combine_items_T`. In `combine_many_T` it takes one item, and
//! loads many choices at once.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::Rounded;
use cumat_device::algorithm::bags::{self, Uniform};
use cumat_device::operator::Add;

use crate::check::CheckParams;
use crate::element::kernel_tables;
use crate::gathered::{Gathered, Members, Weight};
use crate::index::Index;
use crate::lines::Lines;
use crate::number::{Number, bf16, f16};
use crate::reduce::Part;
use crate::{ByElement, Vector, by_element};

/// Runs that a thread of `combine_vectors` sums. It loads two choices at once, which keeps 64 bytes in flight even if
/// a token has no more.
pub const VECTORS_PER_THREAD: usize = 2;

/// The same for `combine_items`.
pub const ITEMS_PER_THREAD: usize = 8;

/// The choices that a thread of `combine_many` loads at once.
pub const MANY_CHOICES: usize = 16;

/// What a combine reads and writes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Operands {
    /// For each token, the place of each of its choices. Their limit is at most the number of lines of `src`.
    pub places: CheckParams,
    /// One for each choice of each token: an `f32`, or a `T` for the kernels that end in `alike`.
    pub weights: Lines,
    /// A line for each place.
    pub src: Lines,
    /// A line for each token.
    pub dst: Lines,
}

/// Parameters of every combine kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CombineParams {
    /// What it reads and writes.
    pub operands: Operands,
    /// A bag for each token.
    pub shape: Uniform,
}

kernel_tables! { CombineParams, T in scaled:
    combine_vectors = by_vectors::<T, f32, { size_of::<Vector>() / size_of::<T>() }>, registers = 64;
    combine_items = by_items::<T, f32>, registers = 80;
    combine_many = combine::<T, f32, 1, 1, MANY_CHOICES>, registers = 128;
}

kernel_tables! { CombineParams, T in halves:
    combine_vectors_alike = by_vectors::<T, T, { size_of::<Vector>() / size_of::<T>() }>, registers = 64;
    combine_items_alike = by_items::<T, T>, registers = 80;
    combine_many_alike = combine::<T, T, 1, 1, MANY_CHOICES>, registers = 128;
}

/// For the CPU: combines some items of some tokens, which have this many choices. The operands are host memory, of
/// which the caller has that part to itself.
pub type CombineOnHost = unsafe fn(&Operands, Part, u64);

/// That for each type, with `f32` weights.
pub static ON_HOST: ByElement<CombineOnHost> = by_element!(T in scaled => on_host::<T, f32>);

/// That for halves with weights of their own type.
pub static ON_HOST_ALIKE: ByElement<CombineOnHost> = by_element!(T in halves => on_host::<T, T>);

impl Operands {
    /// The places of a token's choices.
    #[inline(always)]
    pub(super) fn members(&self, token: u64) -> Index {
        let CheckParams { entries, width, limit, .. } = self.places;
        Index { address: entries.at(token, 0), stride: entries.item_stride, limit, width }
    }

    #[inline(always)]
    fn terms<T: Number, W, const V: usize, const R: usize>(&self, token: u64) -> Gathered<T, R, W> {
        let members = self.members(token);
        Gathered {
            lines: Members { table: self.src.in_runs::<T, V>().typed(), members },
            weights: self.weights.skip(token, 0).typed(),
        }
    }
}

#[inline(always)]
unsafe fn by_vectors<T: Number<Sum = f32>, W: Weight<f32>, const V: usize>(
    p: Params<CombineParams>,
) {
    // SAFETY: the launch contract.
    unsafe { combine::<T, W, V, VECTORS_PER_THREAD, { 2 * VECTORS_PER_THREAD }>(p) }
}

#[inline(always)]
unsafe fn by_items<T: Number<Sum = f32>, W: Weight<f32>>(p: Params<CombineParams>) {
    // SAFETY: the launch contract.
    unsafe { combine::<T, W, 1, ITEMS_PER_THREAD, { 2 * ITEMS_PER_THREAD }>(p) }
}

#[inline(always)]
unsafe fn combine<
    T: Number<Sum = f32>,
    W: Weight<f32>,
    const V: usize,
    const R: usize,
    const K: usize,
>(
    p: Params<CombineParams>,
) {
    let it = &p.operands;
    // SAFETY: the launch contract.
    unsafe {
        bags::reduce_uniform::<V, R, K, _>(
            &p.shape,
            #[inline(always)]
            |token| it.terms::<T, W, V, R>(token),
            (0.0, Add),
            Rounded::<T>(it.dst.in_runs::<T, V>().typed()),
        );
        if it.places.screen.note.is_wanted() {
            it.places.run();
        }
    }
}

unsafe fn on_host<T: Number<Sum = f32>, W: Weight<f32>>(
    it: &Operands,
    (tokens, items): Part,
    choices: u64,
) {
    let (terms, store) = (|token| it.terms::<T, W, 1, 1>(token), Rounded::<T>(it.dst.typed()));
    // SAFETY: the caller vouches for the part.
    unsafe { bags::on_host::reduce_uniform((tokens, items, choices), terms, (0.0, Add), store) }
}
