//! An embedding table whose rows are spread over processes, each with a GPU of its own.

mod all_to_all;
mod table;
mod training;

pub use all_to_all::{AllToAll, Shares};
pub use table::{Route, ShardedTable};
pub use training::{Training, check_training};
