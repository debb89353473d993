//! Tensors as cumat's operands, and its results as tensors. All `unsafe` code is in here.

mod computed;
#[cfg(feature = "cuda")]
mod cuda;
mod element;
mod integers;
mod lend;
pub(crate) mod lines;
mod output;
mod queue;

pub(crate) use computed::{Computed, Partial};
pub use element::Element;
pub(crate) use element::{Native, Number, for_dtype, unsupported_dtype};
pub(crate) use integers::{Indices, Integers, LentIntegers, widened, with_integers};
pub use lend::{Lendable, Lent, LentMut, lend};
pub(crate) use output::Output;
pub(crate) use queue::Queue;
pub use queue::{check, cumat_device, cumat_stream};
