//! Cooperation among the threads of a block, which must be whole warps.
//!
//! Each primitive takes its shared memory from a [`SharedLayout`](crate::raw::shared::SharedLayout).

mod entry;
mod histogram;
mod load_store;
mod rank;
mod reduce;
mod scan;
mod select;
mod sort;

pub use entry::Ordinal;
pub use histogram::{BlockHistogram, pick_bin};
pub use load_store::{DoubleBuffer, TileBuffer};
pub use rank::{BlockRadixRank, Counted};
pub use reduce::BlockReduce;
pub use scan::{BlockPrefix, BlockScan, Run};
pub use select::{BlockSelect, Selected};
pub use sort::sort_distinct;
