//! Devices, streams and memory, and the executor that runs each operation on them.

mod bound;
mod buffer;
mod call;
mod completion;
mod destination;
mod device;
pub(crate) mod gpu;
mod graph;
pub(crate) mod host;
mod operand;
mod steps;
mod stream;
pub(crate) mod transfer;

pub(crate) use bound::Bound;
pub(crate) use buffer::Buffer;
pub(crate) use call::Call;
pub use completion::Completion;
pub(crate) use destination::{Allocate, Destination};
pub(crate) use device::Context;
pub use device::{Device, MemoryUsage};
pub use graph::Graph;
pub(crate) use operand::{Input, Output};
pub(crate) use steps::{Needs, Places, Scratch, Steps};
pub(crate) use stream::Owner;
pub use stream::Stream;
