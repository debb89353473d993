//! How indices are passed to operations.

use std::fmt;

use cumat_kernels::index::Index;

use super::{HostIndices, Indices, IntegerIndex, Snapshot, entry_limit};
use crate::base::{Region, Result};
use crate::matrix::{Matrix, View};
use crate::runtime::{Call, Input, Output};

/// Row numbers: [`Indices`], [`Lenient`], or a slice, array or vector of integers, which is uploaded
/// for the one call. It cannot be implemented outside cumat.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of indices",
    note = "for a matrix of indices, pass `&Lenient::flattened(&matrix)`, or `&Indices::from_matrix(&matrix)?` to have them checked",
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
    Lenient(Lenient<'a>),
    Prepared(&'a Indices),
    Host(HostIndices<'a>),
}

impl<'a> IndexSource<'a> {
    pub(crate) fn of(indices: &'a (impl AsIndices + ?Sized)) -> Self {
        indices.source()
    }

    pub(crate) fn len(self) -> usize {
        match self {
            Self::Lenient(lenient) => lenient.len(),
            Self::Prepared(indices) => indices.len(),
            Self::Host(values) => values.len(),
        }
    }

    /// The entries, on the device of `call`. Unless they are lenient, they are in `0..limit`.
    pub(crate) fn check(self, call: &Call, limit: usize) -> Result<Checked<'a>> {
        let (operation, stream, mut copy) = (call.operation, call.stream, None);
        match self {
            Self::Lenient(lenient) => {
                stream.check_same_device(operation, lenient.entries.stream)?;
                if lenient.as_list().is_none() {
                    copy = Some(lenient.to_list(call)?);
                }
            }
            Self::Prepared(indices) => {
                stream.check_same_device(operation, indices.list().entries.stream)?;
                indices.check(operation, limit)?;
            }
            Self::Host(values) => {
                let indices = copy.insert(Indices::upload(operation, stream, values)?);
                if !indices.is_all_below(limit) {
                    values.check(operation, limit)?;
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
    /// Makes them an input of `call`, and gives them as kernels see them.
    pub fn read_in<'a>(&'a self, call: &mut Call<'a>) -> Result<Index> {
        let list = match (self.source, &self.copy) {
            (IndexSource::Prepared(indices), _) | (_, Some(indices)) => Some(indices.list()),
            (IndexSource::Lenient(lenient), None) => lenient.as_list(),
            (IndexSource::Host(_), None) => None,
        };
        let list = list.expect("the check has copied what is not a list on the device");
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
        Self::named(operation, "indices", values)
    }

    /// Errors call the entries `what`.
    pub(crate) fn named<I: IntegerIndex>(
        operation: &'static str,
        what: &str,
        values: View<'a, I>,
    ) -> Result<Self> {
        Ok(Self { entries: values.into_input().into_row(operation, what)?, signed: I::SIGNED })
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.ncols()
    }

    /// The list as kernels see it, for a table of `rows` rows.
    pub(crate) fn below(&self, rows: usize) -> Index {
        let region = self.entries.region;
        entries_of(region, entry_limit(region.item_bytes, self.signed, rows))
    }
}

/// A row of integers as kernels see it.
pub(crate) fn entries_of(row: Region, limit: u64) -> Index {
    Index { address: row.address, stride: row.col_stride, limit, width: row.item_bytes }
}

/// Indices that are used where they lie on the device, with no check and no wait. They are not
/// copied, unless they are a [flattened](Self::flattened) matrix that has gaps or is column-major.
///
/// An entry that is negative or too large gathers a row of zeros, or of the value that is given to
/// [`gather_rows_or`](crate::MatrixBase::gather_rows_or).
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
pub struct Lenient<'a> {
    /// Integers of 4 or 8 bytes, in any shape.
    pub(crate) entries: Input<'a>,
    pub(crate) signed: bool,
    /// Needed unless the entries are evenly spaced.
    pub(crate) copy: Option<CopyMatrix>,
}

/// Copies between two layouts, which takes an operation from the layer above this one.
type CopyMatrix = fn(&'static str, Input, Output) -> Result<()>;

impl<'a> Lenient<'a> {
    /// Borrows a row or a column of integers. [`flattened`](Self::flattened) takes any shape.
    ///
    /// # Errors
    /// If `values` is not one row or one column.
    pub fn new<I: IntegerIndex>(values: impl Into<View<'a, I>>) -> Result<Self> {
        let IndexList { entries, signed } = IndexList::new("Lenient::new", values.into())?;
        Ok(Self { entries, signed, copy: None })
    }

    pub(crate) fn is_flattened(&self) -> bool {
        self.copy.is_some()
    }

    fn len(&self) -> usize {
        self.entries.nrows() * self.entries.ncols()
    }

    /// The entries where they lie, if they are evenly spaced when read row after row.
    fn as_list(&self) -> Option<IndexList<'a>> {
        let region = self.entries.region.as_one_row()?;
        Some(IndexList { entries: Input { region, ..self.entries }, signed: self.signed })
    }

    /// A copy of the entries, row after row, on the stream of `call`.
    fn to_list(self, call: &Call) -> Result<Indices> {
        let Self { entries, signed, copy } = self;
        let copy = copy.expect("only a flattened matrix can be unevenly spaced");
        let width = entries.region.item_bytes as usize;
        let write = &mut |bytes: Output| {
            let region = entries.region.dense_at(bytes.region.address);
            // SAFETY: these are the same bytes, as integers. Any allocation is aligned for those.
            copy(call.operation, entries, unsafe { Output::new(Input { region, ..*bytes }) })
        };
        // SAFETY: the copy writes every byte.
        let bytes =
            unsafe { Matrix::build(call.operation, call.stream, (1, self.len() * width), write) }?;
        Ok(Indices::new(Snapshot { bytes, width, signed, max: u64::MAX }))
    }
}

impl fmt::Debug for Lenient<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lenient").field("len", &self.len()).finish_non_exhaustive()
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
        IndexSource::Lenient(*self)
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
