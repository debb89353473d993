//! Sums the lines at each token's places, times their weights, in the order of its choices.
//!
//! That is a pooled gather whose bags have one length. A thread takes two aligned vectors of a line in
//! `combine_vectors_T`, and eight items anywhere in `combine_items_T`.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::Rounded;
use cumat_device::algorithm::bags::{self, Uniform};
use cumat_device::operator::Add;

use crate::check::CheckParams;
use crate::element::kernel_tables;
use crate::gathered::{Gathered, Members};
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

/// What a combine reads and writes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Operands {
    /// For each token, the place of each of its choices. Their limit is at most the number of lines of `src`.
    pub places: CheckParams,
    /// An `f32` for each choice of each token.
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
    combine_vectors = combine::<T, { size_of::<Vector>() / size_of::<T>() }, VECTORS_PER_THREAD, { 2 * VECTORS_PER_THREAD }>,
        registers = 64;
    combine_items = combine::<T, 1, ITEMS_PER_THREAD, { 2 * ITEMS_PER_THREAD }>, registers = 80;
}

/// For the CPU: combines some items of some tokens, which have this many choices. The operands are host memory, of
/// which the caller has that part to itself.
pub type CombineOnHost = unsafe fn(&Operands, Part, u64);

/// That for each type.
pub static ON_HOST: ByElement<CombineOnHost> = by_element!(T in scaled => on_host::<T>);

impl Operands {
    #[inline(always)]
    fn terms<T: Number, const V: usize, const R: usize>(&self, token: u64) -> Gathered<T, R> {
        let CheckParams { entries, width, limit, .. } = self.places;
        let members =
            Index { address: entries.at(token, 0), stride: entries.item_stride, limit, width };
        Gathered {
            lines: Members { table: self.src.in_runs::<T, V>().typed(), members },
            weights: self.weights.skip(token, 0).typed(),
        }
    }
}

#[inline(always)]
unsafe fn combine<T: Number<Sum = f32>, const V: usize, const R: usize, const K: usize>(
    p: Params<CombineParams>,
) {
    let it = &p.operands;
    // SAFETY: the launch contract.
    unsafe {
        bags::reduce_uniform::<V, R, K, _>(
            &p.shape,
            #[inline(always)]
            |token| it.terms::<T, V, R>(token),
            (0.0, Add),
            Rounded::<T>(it.dst.in_runs::<T, V>().typed()),
        );
        if it.places.screen.note.is_wanted() {
            it.places.run();
        }
    }
}

unsafe fn on_host<T: Number<Sum = f32>>(it: &Operands, (tokens, items): Part, choices: u64) {
    let (terms, store) = (|token| it.terms::<T, 1, 1>(token), Rounded::<T>(it.dst.typed()));
    // SAFETY: the caller vouches for the part.
    unsafe { bags::on_host::reduce_uniform((tokens, items, choices), terms, (0.0, Add), store) }
}
