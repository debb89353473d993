//! Draws a token from each row of logits, without sorting the row or writing its probabilities.
//!
//! | Kernel | A row takes | Does |
//! |---|---|---|
//! | [`summary::draw_summary`] | a thread for each group | The only pass over all of the logits. |
//! | [`token::draw_token`] | a block | Applies the filters and picks the token. It reads only the groups that can matter. |
//! | [`short::draw_short`] | a warp, or part of one | All of a draw, for a row that fits in its registers. |
//! | [`short::draw_crowded`] | half as many lanes | The same, for many such rows. |
//! | [`short::draw_medium`] | a warp | The same, for a row of up to twice the length. |
//!
//! [`server`] builds masks, penalties, log-probabilities and speculation from the same parts.
//!
//! | Word | Means |
//! |---|---|
//! | Group, lead | 32 adjacent logits, counted from the start of the row. The largest of them. |
//! | Piece | Eight adjacent leads, which a thread takes at a time. |
//! | Mass | A token's probability before it is normalised, as an integer. So sums are exact in any order. |
//! | Cut | What the filters keep: all logits above some value, and the first few that equal it. |
//!
//! The token is the first that is kept and whose running mass, in the order of the row, exceeds the random
//! share of the total. Groups depend only on positions, so neither addresses nor grids change a draw.

mod filter;
mod histogram;
mod load;
mod locate;
mod row;
pub mod rules;
pub mod server;
pub mod short;
pub mod summary;
mod sums;
pub mod token;

use bytemuck::{Pod, Zeroable};
use cumat_device::Philox;
use cumat_device::algorithm::{Memory, Ptr};

use crate::index::store_integer;
use crate::lines::Lines;
use crate::random::States;
use rules::{Filters, Setting, Settings, fraction};

/// Logits in a group. A lane holds them in registers, and a warp has a lane for each.
pub const GROUP: usize = 32;

/// Leads in a piece.
pub const PIECE: usize = 8;

/// What the kernels work on.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Batch {
    /// A line for each row. It is dense, unless it is short.
    pub logits: Lines,
    /// How many rows there are.
    pub rows: u64,
    /// Logits in a row: from 1 to [`rules::MAX_COLUMNS`].
    pub cols: u32,
    /// Enough groups for a row, in whole pieces. Logits past its end count as negative infinity.
    pub groups: u32,
    /// An `f32` for each group of each row: its lead, or infinity if it has a NaN.
    pub leads: u64,
    /// Another: the sum of its probabilities, as a multiple of its lead's.
    pub sums: u64,
    /// Each row's temperature and filters.
    pub settings: Settings,
    /// The generator. It has no states if the caller brings the random numbers.
    pub states: States,
    /// Those numbers: a column of `f32`s or `f64`s.
    pub uniforms: Setting,
    /// Bytes from that column to the next, if a row has several numbers.
    pub uniform_stride: u64,
    /// A line of one integer for each row.
    pub tokens: Lines,
    /// Bytes in an integer: 4 or 8.
    pub token_bytes: u64,
}

impl Batch {
    /// The settings of one of the rows, if they are valid.
    ///
    /// # Safety
    /// The batch is in this memory, and has the row.
    #[inline(always)]
    pub unsafe fn filters<M: Memory>(&self, row: u64) -> Option<Filters> {
        Filters::new(
            &self.settings,
            self.cols,
            // SAFETY: the batch has this row.
            #[inline(always)]
            |setting| unsafe { setting.bits::<M>(row) },
        )
    }

    /// One of a row's `count` random numbers as a fraction of 2^64, if it is valid.
    ///
    /// # Safety
    /// As for [`Batch::filters`]. The generator has been advanced, and is no longer written.
    #[inline(always)]
    pub unsafe fn random_share<M: Memory>(&self, row: u64, which: u64, count: u64) -> Option<u64> {
        // SAFETY: the row has either that many uniform numbers or a state.
        let (bits, bytes) = unsafe {
            if self.states.len == 0 {
                let value =
                    self.uniforms.value.wrapping_add(which.wrapping_mul(self.uniform_stride));
                (Setting { value, ..self.uniforms }.bits::<M>(row), self.uniforms.item_bytes)
            } else {
                let (state, first) = self.states.source(row, count);
                let (seed, step) = self.states.read::<M>(state);
                (Philox::new(seed, step.wrapping_sub(1)).f64_at(first + which).to_bits(), 8)
            }
        };
        fraction(bits, bytes)
    }

    /// Only one thread makes this call for each row.
    #[inline(always)]
    unsafe fn store_token(&self, row: u64, token: u64) {
        // SAFETY: the row has an integer of this size.
        unsafe { store_integer(self.tokens.at(row, 0), self.token_bytes, token) }
    }
}

impl Setting {
    /// Its bits for a row of the batch.
    #[inline(always)]
    unsafe fn bits<M: Memory>(&self, row: u64) -> u64 {
        // SAFETY: a column has an item of this size for each row, which no launch of a draw writes.
        unsafe {
            match self.item_bytes {
                0 => self.value,
                4 => M::read::<u32>(Ptr::new(self.at(row))).into(),
                _ => M::read(Ptr::new(self.at(row))),
            }
        }
    }

    #[inline(always)]
    unsafe fn float<M: Memory>(&self, row: u64) -> f32 {
        // SAFETY: the caller vouches for the row.
        f32::from_bits(unsafe { self.bits::<M>(row) } as u32)
    }
}
