//! Sends tokens to the places that a group-by has given their choices.
//!
//! `dispatch_vectors` reads each token once, and needs dense lines of aligned vectors. For any other
//! lines, `dispatch_sources` lists the token of each place, and a gather follows.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, load, opaque, store};

use super::Routing;
use crate::check::Checks;
use crate::element::kernels;
use crate::index::Index;
use crate::lines::Lines;
use crate::{VECTOR_BYTES, Vector};

/// Vectors that a thread moves.
pub const VECTORS_PER_THREAD: usize = 2;

/// Parameters of `dispatch_vectors`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DispatchParams {
    /// Its pieces are vectors, and its limit is the number of lines of `dst`: at most one for each
    /// choice. No two choices have one place.
    pub routing: Routing,
    /// The tokens.
    pub src: Lines,
    /// A line for each place.
    pub dst: Lines,
    /// The address of a `u64` that all places are under, unless they are padding. The lines from
    /// there on get zeros.
    pub end: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

kernels! { DispatchParams, registers = 32:
    dispatch_vectors = dispatch,
}

#[inline(always)]
unsafe fn dispatch(p: Params<DispatchParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let routing = &p.routing;
    let Some(piece) = Piece::own(routing) else { return };
    // SAFETY: pieces and lines are checked. The lines before the end each have one choice that names
    // them, and each later line is cleared by the token of the choice with its number.
    unsafe {
        let (vectors, end) = (piece.load(routing, &p.src), load::<u64>(p.end));
        let mut choice = 0;
        while choice < routing.choices {
            let [place] = routing.places(piece.token, [choice]);
            if place < routing.limit {
                piece.store(routing, p.dst.at(place, 0), vectors);
            }
            let number = piece.token * u64::from(routing.choices) + u64::from(choice);
            if (number >= end) & (number < routing.limit) {
                piece.store(routing, p.dst.at(number, 0), Zeroable::zeroed());
            }
            // Unrolling would only add registers: nothing waits for a store.
            choice = opaque(choice + 1);
        }
    }
}

/// The vectors of a token that one thread moves.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub token: u64,
    first: u64,
    count: usize,
}

impl Piece {
    #[inline(always)]
    pub fn own(routing: &Routing) -> Option<Self> {
        let (token, first) = routing.own()?;
        Some(Self { token, first, count: routing.count::<VECTORS_PER_THREAD>(first) })
    }

    #[inline(always)]
    pub unsafe fn load(self, routing: &Routing, src: &Lines) -> [Vector; VECTORS_PER_THREAD] {
        let at = routing.addresses::<VECTORS_PER_THREAD>(
            src.at(self.token, 0),
            self.first,
            VECTOR_BYTES,
        );
        let mut vectors = [Vector::zeroed(); VECTORS_PER_THREAD];
        for i in 0..VECTORS_PER_THREAD {
            if i < self.count {
                // SAFETY: the token has the vector.
                vectors[i] = unsafe { load(at[i]) };
            }
        }
        vectors
    }

    /// To the line at an address, of which no other thread writes this piece.
    #[inline(always)]
    pub unsafe fn store(self, routing: &Routing, line: u64, vectors: [Vector; VECTORS_PER_THREAD]) {
        let at = routing.addresses::<VECTORS_PER_THREAD>(line, self.first, VECTOR_BYTES);
        for i in 0..VECTORS_PER_THREAD {
            if i < self.count {
                // SAFETY: the line has the vector.
                unsafe { store(at[i], vectors[i]) };
            }
        }
    }
}

/// Parameters of `dispatch_sources`, which needs a thread for each place.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SourcesParams {
    /// The choice at each place, counted token after token.
    pub order: Index,
    /// How many places there are.
    pub len: u64,
    /// Choices of each token.
    pub choices: Divisor,
    /// Receives a dense `u32` for each place: its token, or all ones for padding.
    pub sources: u64,
}

kernels! { SourcesParams, registers = 32:
    dispatch_sources = list_sources,
}

#[inline(always)]
unsafe fn list_sources(p: Params<SourcesParams>) {
    let place = index_1d();
    if place < p.len {
        // SAFETY: both lists have this place, which no other thread takes.
        unsafe {
            let [choice] = p.order.lookup([place]);
            let token = p.choices.div_rem(choice).0 as u32;
            store(p.sources + 4 * place, if choice < p.order.limit { token } else { u32::MAX });
        }
    }
}
