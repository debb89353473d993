//! Stable sorts of each line, by the keys' [ordinals](crate::key::KeyOrder).
//!
//! | Kernel | Lines | Method |
//! |---|---|---|
//! | [`tiny`] | Several to a block | Each thread counts the keys that come before its own. |
//! | [`short`] | One to a block | A radix sort in shared memory. |
//! | [`histogram`], then [`pass`] | Longer | Onesweep: a radix sort that reads and writes each key once for each byte. |
//! | Those, then [`runs`] | Of millions of keys | Onesweep by the high bytes, and a bucket sort in shared memory by the others. |
//!
//! [`bags`] sorts each bag of one line by the first three methods.
//!
//! The radix sorts go from the lowest byte up, and skip those that are the same in all keys.

pub mod bags;
mod digit_look_back;
mod findings;
pub mod histogram;
mod long_lines;
pub mod pass;
pub mod runs;
pub mod short;
mod sorted_tile;
mod survey;
mod tile_list;
pub mod tiny;
mod turns;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::block::BlockRadixRank;
pub use digit_look_back::DigitLookBack;
pub use long_lines::LongLines;
pub use survey::Survey;
pub use tile_list::{ListedTile, TileList};
pub use turns::{DenseLines, Pairs, Turns};

use crate::key::{Bits, KeyOrder};
use crate::lines::Lines;

/// The values of a digit, which is one byte of an ordinal.
pub const DIGITS: u32 = BlockRadixRank::DIGITS;

/// A thread takes one key in each *round*, and its rounds in whole batches, whose work overlaps.
pub const ROUND_BATCH: usize = 4;

/// Runs `$body` with `$i` as each of `$rounds` rounds. It is unrolled up to the constant `$most`, so
/// that arrays stay in registers.
macro_rules! for_each_round {
    ($i:ident in $rounds:expr, $most:expr => $body:expr) => {
        for batch in 0..$most / $crate::sort::ROUND_BATCH {
            let first = batch * $crate::sort::ROUND_BATCH;
            if batch == 0 || (first as u32) < $rounds {
                for $i in first..first + $crate::sort::ROUND_BATCH {
                    $body;
                }
            }
        }
    };
}
use for_each_round;

/// The operands of a sort in one launch.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SortOperands {
    /// How the keys compare.
    pub order: KeyOrder,
    /// The keys.
    pub src: Lines,
    /// Receives them in order.
    pub values: Lines,
    /// Receives where each came from.
    pub positions: Lines,
    /// Bytes in a position: 4, 8, or 0 if there are none.
    pub position_width: u64,
}

/// Sets bit `i` if byte `i` of `bits` is not zero.
#[inline(always)]
fn nonzero_bytes<K: Bits>(bits: K) -> u32 {
    let mut mask = 0;
    for byte in 0..size_of::<K>() as u32 {
        mask |= u32::from(bits.word_from(8 * byte) & 0xff != 0) << byte;
    }
    mask
}
