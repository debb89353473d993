//! Finding equal entries of an index by hashing, with no sort.
//!
//! A position is *superseded* if a later one has the same entry. A scatter skips those. Which they
//! are does not depend on the order in which threads reach a table.

mod latest;
mod mark;
mod short;
mod tile_keys;

pub use latest::{LATEST_BATCH, LatestParams, latest_positions, latest_shared};
pub use mark::{MARK_BATCH, MOST_MARKED, SupersededParams, mark_superseded};
pub use short::LaterDuplicates;
pub use tile_keys::TileKeys;

/// Mixes a key, so that the high bits and the low bits each tell apart keys with any stride.
#[inline(always)]
pub(crate) fn hash(key: u64) -> u32 {
    const GOLDEN_RATIO: u32 = 0x9e37_79b1;
    let mix = |bits: u32| (bits ^ bits >> 15).wrapping_mul(0x85eb_ca6b);
    mix((key as u32).wrapping_mul(GOLDEN_RATIO).wrapping_add((key >> 32) as u32))
}
