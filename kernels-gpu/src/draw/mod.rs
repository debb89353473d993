//! Draws a token from each row of logits, without sorting the row or writing its probabilities.
//!
//! | Kernel | A row takes | Does |
//! |---|---|---|
//! | [`summary::draw_summary`] | a thread for each group | The only pass over all of the logits. |
//! | [`token::draw_token`] | a block | Applies the filters and picks the token. It reads only the groups that can matter. |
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
pub mod summary;
pub mod token;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::load;

use crate::lines::Lines;
use crate::random::States;
use rules::{Setting, Settings};

/// Logits in a group. A lane holds them in registers, and a warp has a lane for each.
pub const GROUP: usize = 32;

/// Leads in a piece.
pub const PIECE: usize = 8;

/// What both kernels work on.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Batch {
    /// A dense line for each row.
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
