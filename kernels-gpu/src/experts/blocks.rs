//! Dispatch in which each expert's share is whole *blocks* of lines, as grouped matrix products take them.
//!
//! A group-by has packed the choices with no gaps. Each block of threads here works out for itself where the
//! rounded shares begin, so that needs no launch. The first blocks then move tokens, as `dispatch_vectors`
//! does. In the others, a warp writes the lists for 32 places, and clears those that are padding.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::Global;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, load, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::search::bisect;
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{ballot, lane_id, warp_id};
use cumat_device::{Params, VECTOR_BYTES, Vector, WARP};

use super::Routing;
use super::dispatch::Piece;
use crate::check::Note;
use crate::element::kernels;
use crate::integers::Integers;
use crate::lines::Lines;
use crate::ragged::NONE;

/// The vectors of a line that one warp clears. With more, a few long lines would leave the GPU idle.
pub const CLEARED_VECTORS: u64 = 128;

/// Parameters of `dispatch_blocks`. A block's threads are a power of two. All places fit in 32 bits.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct BlocksParams {
    /// Its places are the packed ones, as dense `u32`s. Its limit is the number of places that there is room
    /// for, and its pieces are zero if no line is to be written.
    pub routing: Routing,
    /// The packed order, as dense `u32`s.
    pub packed_order: u64,
    /// The packed offsets, as dense `u64`s.
    pub packed_offsets: u64,
    /// The expert of each choice of each token.
    pub keys: Integers,
    /// Choices of each token, or one if there is none.
    pub choices: Divisor,
    /// Of all tokens.
    pub len: u64,
    /// How many there are.
    pub experts: u64,
    /// Lines in a block.
    pub block_lines: Divisor,
    /// The blocks of threads that move tokens.
    pub movers: u64,
    /// The warps that share each 32 places.
    pub line_warps: Divisor,
    /// The tokens.
    pub src: Lines,
    /// A line for each place.
    pub dst: Lines,
    /// One line: the choice at each place.
    pub order: Integers,
    /// The place of each choice of each token.
    pub inverse: Integers,
    /// One line: the expert of each block of lines.
    pub block_experts: Integers,
    /// Receives a dense `u64` for each expert, and one more.
    pub offsets: u64,
    /// Receives a dense `u32` for each place, unless it is zero: its token, or all ones for padding.
    pub sources: u64,
    /// Receives the number of places that are needed, if there is too little room.
    pub room: Note,
}

kernels! { BlocksParams, registers = 48:
    dispatch_blocks = dispatch,
}

/// The shared memory of a block.
pub const fn shared_bytes(experts: u32) -> u32 {
    let mut layout = SharedLayout::new();
    Starts::new(&mut layout, experts);
    layout.bytes()
}

/// Where each expert's share starts, and where the last ends.
#[derive(Clone, Copy)]
struct Starts {
    sums: BlockReduce<u32>,
    /// When it is packed, and when it is rounded.
    pairs: SharedSlice<[u32; 2]>,
}

impl Starts {
    #[inline(always)]
    const fn new(layout: &mut SharedLayout, experts: u32) -> Self {
        Self { sums: BlockReduce::new(layout), pairs: layout.slice(experts + 1) }
    }

    /// The whole block makes this call, which ends with a barrier.
    #[inline(always)]
    unsafe fn find(p: &BlocksParams) -> Self {
        let (experts, lines) = (p.experts as u32, p.block_lines.get() as u32);
        let starts = Self::new(&mut SharedLayout::new(), experts);
        let run = (experts >> block_dim_x().trailing_zeros()) + 1;
        let (first, end) = (thread_idx_x() * run, (thread_idx_x() * run + run).min(experts + 1));
        // SAFETY: the offsets have these entries, and each pair has one thread. All threads reach the sums.
        unsafe {
            let packed = |expert: u32| {
                load::<u64>(p.packed_offsets + 8 * u64::from(expert.min(experts))) as u32
            };
            let rounded = |expert| {
                p.block_lines.div_rem_u32(packed(expert + 1) - packed(expert) + lines - 1).0 * lines
            };
            let (mut expert, mut own) = (first, 0);
            while expert < end {
                (own, expert) = (own + rounded(expert), opaque(expert + 1));
            }
            let (mut expert, mut start) = (first, starts.sums.sum_before(own));
            while expert < end {
                starts.pairs.store(expert, [packed(expert), start]);
                (start, expert) = (start + rounded(expert), opaque(expert + 1));
            }
            sync_threads();
        }
        starts
    }

    /// The place of a choice of a token, or [`NONE`].
    #[inline(always)]
    unsafe fn place(self, p: &BlocksParams, token: u64, choice: u64) -> u64 {
        // SAFETY: the caller vouches for the choice. One that has a packed place names an expert.
        unsafe {
            let (place, key) = (
                load::<u32>(p.routing.places.at(token, choice)),
                p.keys.get::<Global>(token, choice),
            );
            if place == u32::MAX {
                return NONE;
            }
            let [packed, rounded] = self.pairs.load(key as u32);
            (place - packed + rounded).into()
        }
    }

    /// The expert and the choice at a place. Either may be [`NONE`].
    #[inline(always)]
    unsafe fn at(self, p: &BlocksParams, place: u32) -> (u64, u64) {
        // SAFETY: the search stays among the pairs, and the order has each packed place.
        unsafe {
            let [expert] =
                bisect(0, p.experts as u32 + 1, |_, expert| self.pairs.load(expert)[1] <= place);
            if u64::from(expert) == p.experts {
                return (NONE, NONE);
            }
            let ([packed, rounded], [end, _]) =
                (self.pairs.load(expert), self.pairs.load(expert + 1));
            let packed = packed + (place - rounded);
            let choice = if packed < end {
                load::<u32>(p.packed_order + 4 * u64::from(packed)).into()
            } else {
                NONE
            };
            (expert.into(), choice)
        }
    }
}

#[inline(always)]
unsafe fn dispatch(p: Params<BlocksParams>) {
    let routing = &p.routing;
    // SAFETY: the whole block finds the starts. Places are checked, and each has at most one choice.
    unsafe {
        let is_mover = u64::from(block_idx_x()) < p.movers;
        let piece = if is_mover { Piece::own(routing) } else { None };
        let vectors = piece.map_or(Zeroable::zeroed(), |piece| piece.load(routing, &p.src));
        let starts = Starts::find(&p);
        if !is_mover {
            return list_and_clear(&p, starts);
        }
        let (Some(piece), mut choice) = (piece, 0) else { return };
        while choice < routing.choices {
            let place = starts.place(&p, piece.token, choice.into());
            if place < routing.limit {
                piece.store(routing, p.dst.at(place, 0), vectors);
            }
            choice = opaque(choice + 1);
        }
    }
}

/// Whole warps make this call. They have a lane for each place, each choice and each offset.
#[inline(always)]
unsafe fn list_and_clear(p: &BlocksParams, starts: Starts) {
    let warp = (u64::from(block_idx_x()) - p.movers) * u64::from(block_dim_x() / WARP)
        + u64::from(warp_id());
    let (run, part) = p.line_warps.div_rem(warp);
    let (first, limit) = (run * u64::from(WARP), p.routing.limit);
    let number = first + u64::from(lane_id());
    // SAFETY: each number is checked against its list, and has one lane in the first part. No token goes to a
    // place that is padding.
    unsafe {
        let (expert, choice) = if number < limit { starts.at(p, number as u32) } else { (NONE, 0) };
        if part == 0 {
            if number < limit {
                p.order.set::<Global>(0, number, choice);
                if let (block, 0) = p.block_lines.div_rem(number) {
                    p.block_experts.set::<Global>(0, block, expert);
                }
                if p.sources != 0 {
                    let token = p.choices.div_rem_u32(choice as u32).0;
                    store(p.sources + 4 * number, if choice == NONE { u32::MAX } else { token });
                }
            }
            if number < p.len {
                let (token, choice) = p.choices.div_rem(number);
                p.inverse.set::<Global>(token, choice, starts.place(p, token, choice));
            }
            if number <= p.experts {
                let offset = u64::from(starts.pairs.load(number as u32)[1]);
                store(p.offsets + 8 * number, offset);
                if (number == p.experts) & (offset > limit) {
                    p.room.report(0, offset);
                }
            }
        }
        let (mut padding, end) =
            (ballot(choice == NONE), p.routing.pieces.min((part + 1) * CLEARED_VECTORS));
        while padding != 0 {
            let line = p.dst.at(first + u64::from(padding.trailing_zeros()), 0);
            let mut vector = part * CLEARED_VECTORS + u64::from(lane_id());
            while vector < end {
                store(line + vector * VECTOR_BYTES, Vector::zeroed());
                vector += u64::from(opaque(WARP));
            }
            padding &= padding - 1;
        }
    }
}
