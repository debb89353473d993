//! Lines of *codes*: numbers of 8 or 4 bits, which a scale turns into floats.
//!
//! | To | Kernels | Are |
//! |---|---|---|
//! | Copy or gather | [`decode`] | A load that decodes, and a store that rounds |
//! | Pool | [`pool::quantised`](crate::pool::quantised) | A reduction over bags, with the same load |
//! | Combine | [`experts::quantised`](crate::experts::quantised) | Likewise, over bags of one length |
//! | Quantise, scatter or dispatch | [`encode`] | A team for each group of columns, which finds its scale and then rounds |
//!
//! A kernel is compiled for each [`Format`], and learns the type of its [`Floats`] at run time.

pub mod decode;
mod decoded;
pub mod encode;
mod floats;
mod format;
mod scale;
mod table;
mod words;

pub(crate) use decoded::Decoded;
pub use floats::Floats;
pub(crate) use format::by_format;
pub use format::{ByFormat, Format};
pub use table::{Columns, Source, Table};
