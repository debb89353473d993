//! Failures that do not yet name an operation.

use super::{Error, Finding};

/// A failure below the layer that knows which operation is running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    OutOfMemory { bytes: usize, memory: &'static str },
    TooMany { what: &'static str, limit: usize, found: usize },
    InvalidStream(&'static str),
    InvalidPtx(String),
    Device(String),
    Found(Box<Finding>),
}

impl Fault {
    pub fn during(self, operation: &'static str) -> Error {
        match self {
            Self::OutOfMemory { bytes, memory } => {
                Error::OutOfMemory { operation, bytes: bytes as u128, memory }
            }
            Self::TooMany { what, limit, found } => {
                Error::TooMany { operation, what, limit, found }
            }
            Self::InvalidStream(reason) => {
                Error::InvalidStream { operation, reason: reason.into() }
            }
            Self::InvalidPtx(reason) => Error::InvalidImport { operation, reason },
            Self::Device(reason) => Error::Device { operation, reason },
            Self::Found(finding) => finding.during(operation),
        }
    }
}
