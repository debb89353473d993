//! Sums the lines at each token's places, times their weights, in the order of its choices.
//!
//! A piece is an aligned vector in `combine_vectors_T`, and one item anywhere in `combine_items_T`.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{load, opaque, store};

use super::Routing;
use crate::check::Screen;
use crate::element::kernel_tables;
use crate::lines::Lines;
use crate::number::Number;
use crate::{VECTOR_BYTES, Vector};

/// Pieces that a thread of `combine_vectors` sums. With [`TERMS`], that keeps 64 bytes in flight
/// even if a token has only two choices.
pub const VECTORS_PER_THREAD: usize = 2;

/// The same for `combine_items`.
pub const ITEMS_PER_THREAD: usize = 8;

/// Choices whose pieces a thread loads at once.
const TERMS: usize = 2;

/// Parameters of every combine kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CombineParams {
    /// Its limit is at most the number of lines of `src`.
    pub routing: Routing,
    /// An `f32` for each choice of each token.
    pub weights: Lines,
    /// A line for each place.
    pub src: Lines,
    /// A line for each token.
    pub dst: Lines,
    /// What becomes of a place out of range.
    pub screen: Screen,
}

kernel_tables! { CombineParams, T in scaled:
    combine_vectors = combine::<T, Vector, { size_of::<Vector>() / size_of::<T>() }, VECTORS_PER_THREAD>,
        registers = 64;
    combine_items = combine::<T, T, 1, ITEMS_PER_THREAD>, registers = 64;
}

/// A thread sums `N` pieces. Each is a `W`, which holds `V` items.
#[inline(always)]
unsafe fn combine<T: Number<Sum = f32>, W: Pod, const V: usize, const N: usize>(
    p: Params<CombineParams>,
) {
    let routing = &p.routing;
    let Some((token, first)) = routing.own() else { return };
    let count = routing.count::<N>(first);
    let at = |lines: &Lines, line| -> [u64; N] {
        let stride = if V == 1 { lines.item_stride } else { VECTOR_BYTES };
        routing.addresses(lines.at(line, 0), first, stride)
    };
    let (mut sums, mut next, mut has_missing) = ([[0.0; V]; N], 0, false);
    while next < routing.choices {
        let choices: [_; TERMS] = from_fn(|term| (next + term as u32).min(routing.choices - 1));
        // SAFETY: the choices are clamped to the token's, and each has a place and a weight.
        let (places, weights) = unsafe {
            let weight = |choice: u32| load::<f32>(p.weights.at(token, choice.into()));
            (routing.places(token, choices), choices.map(weight))
        };
        let is_term: [_; TERMS] = from_fn(|term| {
            (next + (term as u32) < routing.choices) & (places[term] < routing.limit)
        });
        let mut pieces = [[W::zeroed(); N]; TERMS];
        for term in 0..TERMS {
            for i in 0..N {
                if is_term[term] & (i < count) {
                    // SAFETY: the place is a line of the source, and the piece is in it.
                    pieces[term][i] = unsafe { load(at(&p.src, places[term])[i]) };
                }
            }
        }
        for term in 0..TERMS {
            // The weight of padding may be anything, even a NaN.
            let weight = if is_term[term] { weights[term] } else { 0.0 };
            has_missing |= places[term] >= routing.limit;
            for i in 0..N {
                let items: [T; V] = bytemuck::cast(pieces[term][i]);
                for item in 0..V {
                    sums[i][item] += items[item].widen() * weight;
                }
            }
        }
        next += TERMS as u32;
    }
    for i in 0..N {
        if i < count {
            // SAFETY: the piece is in the token's line, and only this thread has it.
            unsafe { store(at(&p.dst, token)[i], T::round_all(sums[i])) };
        }
    }
    if has_missing & (first == 0) & p.screen.note.is_wanted() {
        // SAFETY: the launch contract.
        unsafe { screen_places(&p, token) };
    }
}

/// Looks again at the places of a token that has one out of range.
#[inline(always)]
unsafe fn screen_places(p: &CombineParams, token: u64) {
    let mut choice = 0;
    while choice < p.routing.choices {
        // SAFETY: the token has this choice.
        unsafe {
            let [place] = p.routing.places(token, [choice]);
            if place >= p.routing.limit {
                p.screen.reject(token * u64::from(p.routing.choices) + u64::from(choice), place);
            }
        }
        choice = opaque(choice + 1);
    }
}
