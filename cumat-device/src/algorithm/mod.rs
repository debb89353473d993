//! General algorithms over whole matrices. cumat's own operations are these, with their types filled in.
//!
//! An algorithm decides which thread takes which item, and how threads meet. You give it up to three things:
//!
//! | Part | Says | Such as |
//! |---|---|---|
//! | A [`Load`] | Where values come from | A [`Strided`] matrix, two of them zipped, or one that is converted |
//! | An [`Operator`](crate::operator::Operator) | How two values combine. It is associative, need not commute, and takes any plain value of up to 32 bytes | [`Add`](crate::operator::Add), or a product of small matrices |
//! | A [`Store`] | Where results go | A [`Strided`] matrix, or one that is [`Rounded`] |
//!
//! Each algorithm is the body of a kernel, and has a twin that runs the same three parts in a plain loop on the
//! CPU.
//!
//! | Algorithm | Gives |
//! |---|---|
//! | [`map`] | A result for each item |
//! | [`reduce`] | One for each line, or for each position across the lines |
//! | [`runs`] | One for each run of equal keys in a sorted list |
//! | [`scan`] | For each item, the combination of all up to it |
//! | [`filter`] | The values or the positions that a predicate keeps |
//! | [`bags`] | A reduction, a scan or a map within each of some ranges of lines |
//!
//! The sum of squares of a line, here on the CPU:
//!
//! ```
//! use cumat_device::algorithm::{Load, Ptr, Strided, reduce};
//! use cumat_device::operator::Add;
//!
//! let values = [3.0f32, 4.0, 12.0];
//! let origin = Ptr::<f32>::new(values.as_ptr().expose_provenance() as u64);
//! let squares = Strided { origin, line_stride: 0, item_stride: 4 }.map(|value, _| value * value);
//! // SAFETY: the line has three items.
//! assert_eq!(unsafe { reduce::along_on_host(0, 0..3, squares, Add) }, 169.0);
//! ```

mod access;
pub mod bags;
mod converted;
pub mod filter;
mod integers;
pub mod map;
mod memory;
pub mod reduce;
pub mod runs;
pub mod scan;
#[doc(hidden)]
pub mod spacing;
#[doc(hidden)]
pub mod staging;
mod strided;

pub use access::{Load, Mapped, Place, Run, Store, Zipped};
pub use converted::Converted;
#[doc(hidden)]
pub use integers::Integers;
pub use memory::{Global, Host, Memory, Ptr};
pub use strided::{Rounded, Strided};
