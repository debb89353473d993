//! Mixture of experts: each token's line goes to several *places*, and comes back as a weighted sum.
//!
//! A line is cut into *pieces* of one access each. A thread takes a few pieces of one token, so it
//! reads each of that token's places once.

pub mod blocks;
pub mod combine;
pub mod dispatch;
pub mod quantised;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::block_idx_x;

use crate::index::load_integers;
use crate::lines::Lines;
use crate::tiling::Tiling;

/// The tokens, their places, and how their lines are shared among threads.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Routing {
    /// A line for each token, and a slot for each thread that works on it. A block takes one tile.
    pub tiling: Tiling,
    /// Pieces in a line. A thread's are a line's worth of slots apart, so that accesses coalesce.
    pub pieces: u64,
    /// For each token, the place of each of its choices, read as unsigned.
    pub places: Lines,
    /// Places from here up are padding.
    pub limit: u64,
    /// Bytes in a place: 4 or 8.
    pub place_width: u32,
    /// Choices of each token.
    pub choices: u32,
}

impl Routing {
    /// This thread's token and its first piece, if it has any.
    #[inline(always)]
    fn own(&self) -> Option<(u64, u64)> {
        let (tile, place) = (self.tiling.tile(block_idx_x().into()), self.tiling.place(0));
        let own = (tile.line + u64::from(place.0), tile.slot + u64::from(place.1));
        if tile.contains(place) { Some(own) } else { None }
    }

    /// How many of a thread's `N` pieces are in the line. Its first always is.
    #[inline(always)]
    fn count<const N: usize>(&self, first: u64) -> usize {
        let is_inside = |i: &u64| first + i * self.tiling.slots() < self.pieces;
        1 + (1..N as u64).filter(is_inside).count()
    }

    /// The addresses of a thread's pieces in the line at `line`, whose pieces are `stride` bytes apart.
    #[inline(always)]
    fn addresses<const N: usize>(&self, line: u64, first: u64, stride: u64) -> [u64; N] {
        let step = self.tiling.slots().wrapping_mul(stride);
        let mut addresses = [line.wrapping_add(first.wrapping_mul(stride)); N];
        for i in 1..N {
            addresses[i] = addresses[i - 1].wrapping_add(step);
        }
        addresses
    }

    /// The places of some of a token's choices, which exist, loaded together.
    #[inline(always)]
    unsafe fn places<const N: usize>(&self, token: u64, choices: [u32; N]) -> [u64; N] {
        let addresses = choices.map(|choice| self.places.at(token, choice.into()));
        // SAFETY: each address is that of a place of this width.
        unsafe { load_integers(addresses, self.place_width.into()) }
    }
}
