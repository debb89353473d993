//! Cooperation among the threads of a block, which must be whole warps.
//!
//! Each primitive takes its shared memory from a [`SharedLayout`](crate::shared::SharedLayout).

mod load_store;
mod rank;
mod reduce;
mod scan;

pub use load_store::{DoubleBuffer, TileBuffer};
pub use rank::{BlockRadixRank, Counted};
pub use reduce::BlockReduce;
pub use scan::{BlockPrefix, BlockScan, Run};
