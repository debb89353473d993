//! Draws a token from each row of logits, without sorting the row or writing its probabilities.
//!
//! | Kernel | A row takes | Does |
//! |---|---|---|
//! | [`summary::draw_summary`] | a thread for each group | The only pass over all of the logits. |
//! | [`token::draw_token`] | a block | Applies the filters and picks the token. It reads only the groups that can matter. |
//! | [`short::draw_short`] | a warp, or part of one | All of a draw, for a row that fits in its registers. |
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
pub mod short;
pub mod summary;
pub mod token;

use bytemuck::{Pod, Zeroable};
use cumat_device::Philox;
use cumat_device::raw::intrinsics::load;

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
    /// A line of one integer for each row.
    pub tokens: Lines,
    /// Bytes in an integer: 4 or 8.
    pub token_bytes: u64,
}

impl Batch {
    /// The settings of one of the rows, if they are valid.
    #[inline(always)]
    unsafe fn filters(&self, row: u64) -> Option<Filters> {
        Filters::new(
            &self.settings,
            self.cols,
            // SAFETY: the batch has this row.
            #[inline(always)]
            |setting| unsafe { setting.load(row) },
        )
    }

    /// A row's random number as a fraction of 2^64, if it is valid. An earlier launch has advanced the
    /// generator.
    #[inline(always)]
    unsafe fn random_share(&self, row: u64) -> Option<u64> {
        // SAFETY: the row has either a uniform number or a state.
        let (bits, bytes) = unsafe {
            if self.states.len == 0 {
                (self.uniforms.load(row), self.uniforms.item_bytes)
            } else {
                let (state, number) = self.states.source(row, 1);
                let (seed, step) = self.states.read(state);
                (Philox::new(seed, step.wrapping_sub(1)).f64_at(number).to_bits(), 8)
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
    unsafe fn load(&self, row: u64) -> u64 {
        // SAFETY: a column has an item of this size for each row, which no launch of a draw writes.
        unsafe {
            match self.item_bytes {
                0 => self.value,
                4 => load::<u32>(self.at(row)).into(),
                _ => load(self.at(row)),
            }
        }
    }
}
