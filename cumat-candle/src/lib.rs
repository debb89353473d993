//! All of [cumat] on [candle](candle_core)'s tensors.
//!
//! ```
//! use candle_core::{D, Device, Tensor};
//! use cumat_candle::{CumatOps, Direction, Sampler};
//!
//! let logits = Tensor::new(&[[0.5f32, 3.0, 1.0], [2.0, 0.0, 9.0]], &Device::Cpu)?;
//! let (_, best) = logits.top_k(2, D::Minus1, Direction::Descending)?;
//! assert_eq!(best.to_vec2::<u32>()?, [[1, 2], [2, 0]]);
//!
//! let mut sampler = Sampler::new(42).temperature(0.8).top_p(0.5);
//! assert_eq!(logits.draw(D::Minus1, &mut sampler)?.to_vec1::<u32>()?, [1, 2]);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! [`CumatOps`] has methods for what candle lacks or does slowly. [`lend`] makes a cumat view of any tensor, for every other
//! operation and for functions of your own. [`HostTable`] and [`Loader`] fetch rows from host memory.
//!
//! # Features
//!
//! - `cuda`: runs on candle's CUDA devices, and turns on candle's feature of that name.
//!
//! # Threads
//!
//! Work is queued on candle's stream, and is ordered exactly as candle's own. A device from
//! `Device::new_cuda` has a stream for each thread, and candle does not order those. So call
//! `Device::synchronize` before another thread uses or drops a tensor that this one has queued work
//! on, or share a device from `Device::new_cuda_with_stream`, which has one stream for all threads.

mod bridge;
mod error;
mod loader;
mod methods;
mod ops;
mod table;

pub use bridge::{Element, Lendable, Lent, LentMut, check, cumat_device, cumat_stream, lend};
pub use cumat::{self, Bags, Direction, LoaderOptions};
pub use loader::{Batch, Loader};
pub use methods::CumatOps;
pub use ops::bags::Reduce;
pub use ops::draw::{PerRow, Sampler};
pub use ops::embedding::Pool;
pub use ops::experts::Dispatched;
pub use ops::scan::{Running, Scan};
pub use ops::unique::Unique;
pub use table::HostTable;

#[cfg(doctest)]
#[doc = include_str!("../docs/candle.md")]
struct Manual;
