//! How indices are passed to operations, and checked by them.

use cumat_kernels::index::Index;

use super::{HostIndices, IndexList, Indices, IntegerIndex, Integers};
use crate::base::{Result, Rule};
use crate::runtime::{Bound, Call};

/// Row numbers. It cannot be implemented outside cumat.
///
/// | Indices | One that is out of range |
/// |---|---|
/// | A slice, an array or a vector of integers, which is uploaded for the one call | Is an error of the call. |
/// | [`Indices`] | The same. |
/// | A matrix or a view of integers, read row after row | Is a [late error](crate::Error#late-errors), so nothing waits. |
/// | [`Lenient`](crate::Lenient) | Is padding. |
///
/// A matrix is used where it lies, as [`Lenient::flattened`](crate::Lenient::flattened) describes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of indices",
    note = "a matrix, a slice, an array or a vector must hold `i32`, `u32`, `i64`, `u64` or `usize`"
)]
pub trait AsIndices: sealed::Sealed {}

pub(crate) mod sealed {
    pub trait Sealed {
        fn entries(&self) -> super::Entries<'_>;
    }
}

/// Any list of indices, without its type, so that operations are compiled once.
#[derive(Clone, Copy)]
pub enum Entries<'a> {
    Matrix(Integers<'a>),
    Prepared(&'a Indices),
    Host(HostIndices<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct IndexSource<'a> {
    pub entries: Entries<'a>,
    /// What errors say that they select.
    pub what: &'static str,
}

impl<'a> IndexSource<'a> {
    pub fn of(indices: &'a (impl AsIndices + ?Sized)) -> Self {
        Self { entries: indices.entries(), what: "rows" }
    }

    pub fn selecting(self, what: &'static str) -> Self {
        Self { what, ..self }
    }

    pub fn len(self) -> usize {
        match self.entries {
            Entries::Matrix(matrix) => matrix.len(),
            Entries::Prepared(indices) => indices.len(),
            Entries::Host(values) => values.len(),
        }
    }

    /// Whether one that is out of range is padding.
    pub fn is_lenient(self) -> bool {
        matches!(self.entries, Entries::Matrix(matrix) if matrix.input.is_lenient)
    }

    /// The entries, if they are in a slice.
    pub fn on_host(self) -> Option<HostIndices<'a>> {
        match self.entries {
            Entries::Host(values) => Some(values),
            _ => None,
        }
    }

    /// The entries, on the device of `call`. Unless they are a matrix, they are in `0..limit`.
    pub fn check(self, call: &Call, limit: usize) -> Result<Checked<'a>> {
        let (operation, stream, mut copy) = (call.operation, call.stream, None);
        match self.entries {
            Entries::Matrix(matrix) => {
                stream.check_same_device(operation, matrix.input.stream)?;
                if matrix.as_list().is_none() {
                    copy = Some(matrix.to_list(call)?);
                }
            }
            Entries::Prepared(indices) => {
                stream.check_same_device(operation, indices.list().entries.stream)?;
                indices.check(operation, limit, self.what)?;
            }
            Entries::Host(values) => {
                let indices = copy.insert(Indices::upload(operation, stream, values)?);
                if !indices.is_all_below(limit) {
                    values.check(operation, limit, self.what)?;
                }
            }
        }
        Ok(Checked { source: self, copy, limit })
    }
}

/// Indices into a table of known size, which an operation may use.
pub(crate) struct Checked<'a> {
    source: IndexSource<'a>,
    /// For the one call, if the source is not a list on the device.
    copy: Option<Indices>,
    limit: usize,
}

impl Checked<'_> {
    /// Makes them an input of `call`, which checks those of a matrix, and gives them as kernels see them.
    pub fn read_in<'a>(&'a self, call: &mut Call<'a>) -> Result<Index> {
        let list = match (self.source.entries, &self.copy) {
            (Entries::Prepared(indices), _) | (_, Some(indices)) => Some(indices.list()),
            (Entries::Matrix(matrix), None) => matrix.as_list(),
            (Entries::Host(_), None) => None,
        };
        let list: IndexList = list.expect("the check has copied what is not a list on the device");
        let (entries, index) = (call.read(list.entries)?, list.below(self.limit));
        if matches!(self.source.entries, Entries::Matrix(_)) && !self.source.is_lenient() {
            let rule = Rule::Index { kind: list.kind(), len: self.limit, what: self.source.what };
            call.require(Bound { entries, limit: index.limit, rule });
        }
        Ok(index)
    }
}

impl AsIndices for Indices {}
impl<I: IntegerIndex> AsIndices for [I] {}
impl<I: IntegerIndex, const N: usize> AsIndices for [I; N] {}
impl<I: IntegerIndex> AsIndices for Vec<I> {}
impl<A: AsIndices + ?Sized> AsIndices for &A {}

impl sealed::Sealed for Indices {
    fn entries(&self) -> Entries<'_> {
        Entries::Prepared(self)
    }
}

impl<I: IntegerIndex> sealed::Sealed for [I] {
    fn entries(&self) -> Entries<'_> {
        Entries::Host(HostIndices::new(self))
    }
}

impl<I: IntegerIndex, const N: usize> sealed::Sealed for [I; N] {
    fn entries(&self) -> Entries<'_> {
        self[..].entries()
    }
}

impl<I: IntegerIndex> sealed::Sealed for Vec<I> {
    fn entries(&self) -> Entries<'_> {
        self[..].entries()
    }
}

impl<A: AsIndices + ?Sized> sealed::Sealed for &A {
    fn entries(&self) -> Entries<'_> {
        A::entries(self)
    }
}
