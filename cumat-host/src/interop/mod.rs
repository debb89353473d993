//! Sharing memory and streams with other libraries.

mod adopt;
#[cfg(feature = "cuda")]
mod cust;
#[cfg(feature = "dlpack")]
pub(crate) mod dlpack;
mod foreign;
mod imports;
pub(crate) mod kinds;
mod lease;
mod lend;
#[cfg(feature = "ndarray")]
mod ndarray;

#[cfg(feature = "dlpack")]
pub use dlpack::DlpackElement;
pub use foreign::{ForeignView, ForeignViewMut};
pub use imports::Imports;
pub use lend::Loan;
