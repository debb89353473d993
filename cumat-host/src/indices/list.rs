//! How indices are passed to operations.

use std::fmt;

use cumat_kernels::index::Index;

use super::{HostIndices, Indices, IntegerIndex};
use crate::base::Result;
use crate::matrix::View;
use crate::runtime::{Call, Input};

/// Row numbers: [`Indices`], [`Lenient`], or a slice, array or vector of integers, which is uploaded
/// for the one call. It cannot be implemented outside cumat.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of indices",
    note = "for a matrix of indices, pass `&Lenient::new(&matrix)?`, or `&Indices::from_matrix(&matrix)?` to have them checked",
    note = "a slice, an array or a vector must hold `i32`, `u32`, `i64`, `u64` or `usize`"
)]
pub trait AsIndices: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        fn source(&self) -> super::IndexSource<'_>;
    }
}

/// Any list of indices, without its type, so that operations are compiled once.
#[derive(Clone, Copy)]
pub enum IndexSource<'a> {
    Lenient(IndexList<'a>),
    Prepared(&'a Indices),
    Host(HostIndices<'a>),
}

impl<'a> IndexSource<'a> {
    pub(crate) fn of(indices: &'a (impl AsIndices + ?Sized)) -> Self {
        indices.source()
    }

    pub(crate) fn len(self) -> usize {
        match self {
            Self::Lenient(list) => list.len(),
            Self::Prepared(indices) => indices.len(),
            Self::Host(values) => values.len(),
        }
    }

    /// The entries, on the device of `call`. Unless they are lenient, they are in `0..limit`.
    pub(crate) fn check(self, call: &Call, limit: usize) -> Result<Checked<'a>> {
        let (operation, stream, mut uploaded) = (call.operation, call.stream, None);
        match self {
            Self::Lenient(list) => stream.check_same_device(operation, list.entries.stream)?,
            Self::Prepared(indices) => {
                stream.check_same_device(operation, indices.list().entries.stream)?;
                indices.check(operation, limit)?;
            }
            Self::Host(values) => {
                let indices = uploaded.insert(Indices::upload(operation, stream, values)?);
                if !indices.is_all_below(limit) {
                    values.check(operation, limit)?;
                }
            }
        }
        Ok(Checked { source: self, uploaded, limit })
    }
}

/// Indices into a table of known size, which an operation may use.
pub(crate) struct Checked<'a> {
    source: IndexSource<'a>,
    uploaded: Option<Indices>,
    limit: usize,
}

impl Checked<'_> {
    /// Makes them an input of `call`, and gives them as kernels see them.
    pub fn read_in<'a>(&'a self, call: &mut Call<'a>) -> Result<Index> {
        let list = match (self.source, &self.uploaded) {
            (IndexSource::Lenient(list), _) => list,
            (IndexSource::Prepared(indices), _) | (_, Some(indices)) => indices.list(),
            (IndexSource::Host(_), None) => unreachable!("the check has uploaded them"),
        };
        call.read(list.entries).map(|_| list.below(self.limit))
    }
}

/// Integers on a device.
#[derive(Clone, Copy)]
pub struct IndexList<'a> {
    /// One row, of 4-byte or 8-byte items.
    pub(crate) entries: Input<'a>,
    pub(super) signed: bool,
}

impl<'a> IndexList<'a> {
    pub(crate) fn new<I: IntegerIndex>(
        operation: &'static str,
        values: View<'a, I>,
    ) -> Result<Self> {
        Ok(Self { entries: values.into_input().into_row(operation, "indices")?, signed: I::SIGNED })
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.ncols()
    }

    /// The list as kernels see it, for a table of `rows` rows.
    pub(crate) fn below(&self, rows: usize) -> Index {
        let region = self.entries.region;
        // Kernels read entries as unsigned, and a table can have more rows than an i32 counts.
        let first_negative = if self.signed { 1 << (8 * region.item_bytes - 1) } else { u64::MAX };
        Index {
            address: region.address,
            stride: region.col_stride,
            limit: first_negative.min(rows as u64),
            width: region.item_bytes,
        }
    }
}

/// Indices that are used where they lie on the device, with no copy, no check and no wait.
///
/// An entry that is negative or too large gathers a row of zeros.
///
/// ```
/// use cumat::{Device, Lenient, Matrix};
///
/// let device = Device::cuda_or_cpu()?;
/// let table = Matrix::from_slice(&device, (2, 2), &[1, 2, 3, 4])?;
/// let tokens = Matrix::from_slice(&device, (1, 3), &[1, -1, 0])?;
/// assert_eq!(table.gather_rows(&Lenient::new(&tokens)?)?.to_vec()?, [3, 4, 0, 0, 1, 2]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Lenient<'a>(IndexList<'a>);

impl<'a> Lenient<'a> {
    /// Borrows a row or a column of integers.
    ///
    /// # Errors
    /// If `values` is not one row or one column.
    pub fn new<I: IntegerIndex>(values: impl Into<View<'a, I>>) -> Result<Self> {
        IndexList::new("Lenient::new", values.into()).map(Self)
    }
}

impl fmt::Debug for Lenient<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lenient").field("len", &self.0.len()).finish_non_exhaustive()
    }
}

impl AsIndices for Lenient<'_> {}
impl AsIndices for Indices {}
impl<I: IntegerIndex> AsIndices for [I] {}
impl<I: IntegerIndex, const N: usize> AsIndices for [I; N] {}
impl<I: IntegerIndex> AsIndices for Vec<I> {}
impl<A: AsIndices + ?Sized> AsIndices for &A {}

impl sealed::Sealed for Lenient<'_> {
    fn source(&self) -> IndexSource<'_> {
        IndexSource::Lenient(self.0)
    }
}

impl sealed::Sealed for Indices {
    fn source(&self) -> IndexSource<'_> {
        IndexSource::Prepared(self)
    }
}

impl<I: IntegerIndex> sealed::Sealed for [I] {
    fn source(&self) -> IndexSource<'_> {
        IndexSource::Host(HostIndices::new(self))
    }
}

impl<I: IntegerIndex, const N: usize> sealed::Sealed for [I; N] {
    fn source(&self) -> IndexSource<'_> {
        self[..].source()
    }
}

impl<I: IntegerIndex> sealed::Sealed for Vec<I> {
    fn source(&self) -> IndexSource<'_> {
        self[..].source()
    }
}

impl<A: AsIndices + ?Sized> sealed::Sealed for &A {
    fn source(&self) -> IndexSource<'_> {
        A::source(self)
    }
}
