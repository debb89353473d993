//! Indices and ids that are used where they lie on a device.

use std::fmt;

use cumat_kernels::index::Index;

use super::{AsIndices, Entries, Indices, IntegerIndex, Snapshot, sealed};
use crate::base::{IntegerKind, Region, Result, Rule};
use crate::matrix::{Matrix, View};
use crate::runtime::{Bound, Call, Input, Output};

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
        entries_of(self.entries.region, self.kind().limit(rows))
    }

    pub(crate) fn kind(&self) -> IntegerKind {
        kind_of(self.entries, self.signed)
    }
}

fn kind_of(integers: Input, signed: bool) -> IntegerKind {
    IntegerKind { bytes: integers.region.item_bytes as u8, signed }
}

/// Makes a matrix of ids an input of `call`, which checks that each is -1 or names one of `len` things, unless
/// it is lenient. Returns its region, and the first id that names none.
pub(crate) fn read_ids<'a>(
    call: &mut Call<'a>,
    (ids, signed): (Input<'a>, bool),
    (len, what): (usize, &'static str),
) -> Result<(Region, u64)> {
    let (entries, kind) = (call.read(ids)?, kind_of(ids, signed));
    let limit = kind.limit(len).min(kind.padding());
    if !ids.is_lenient {
        call.require(Bound { entries, limit, rule: Rule::Id { kind, len, what } });
    }
    Ok((entries, limit))
}

/// A row of integers as kernels see it.
pub(crate) fn entries_of(row: Region, limit: u64) -> Index {
    Index { address: row.address, stride: row.col_stride, limit, width: row.item_bytes }
}

/// Indices on the device, among which there may be padding. They are not checked, and are not copied unless
/// they are a [flattened](Self::flattened) matrix that has gaps or is column-major. Where there should be no
/// padding, pass the matrix itself, which [is checked](AsIndices) with no wait.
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
pub struct Lenient<'a>(pub(crate) Integers<'a>);

impl<'a> Lenient<'a> {
    /// Borrows a row or a column of integers. [`flattened`](Self::flattened) takes any shape.
    ///
    /// # Errors
    /// If `values` is not one row or one column.
    pub fn new<I: IntegerIndex>(values: impl Into<View<'a, I>>) -> Result<Self> {
        let IndexList { entries, signed } =
            IndexList::new("Lenient::new", values.into().lenient())?;
        Ok(Self(Integers { input: entries, signed, copy: None }))
    }
}

impl fmt::Debug for Lenient<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lenient").field("len", &self.0.len()).finish_non_exhaustive()
    }
}

impl AsIndices for Lenient<'_> {}

impl sealed::Sealed for Lenient<'_> {
    fn entries(&self) -> Entries<'_> {
        Entries::Matrix(self.0)
    }
}

/// Integers of 4 or 8 bytes, in any shape, which are read row after row.
#[derive(Clone, Copy)]
pub struct Integers<'a> {
    pub(crate) input: Input<'a>,
    pub(crate) signed: bool,
    /// There is none if they were given as a list, and so are evenly spaced.
    pub(crate) copy: Option<CopyMatrix>,
}

/// Copies between two layouts, which takes an operation from the layer above this one.
type CopyMatrix = fn(&'static str, Input, Output) -> Result<()>;

impl<'a> Integers<'a> {
    pub(crate) fn kind(&self) -> IntegerKind {
        kind_of(self.input, self.signed)
    }

    pub(super) fn len(&self) -> usize {
        self.input.nrows() * self.input.ncols()
    }

    /// The entries where they lie, if they are evenly spaced when read row after row.
    pub(super) fn as_list(&self) -> Option<IndexList<'a>> {
        let region = self.input.region.as_one_row()?;
        Some(IndexList { entries: Input { region, ..self.input }, signed: self.signed })
    }

    /// A copy of the entries, row after row, on the stream of `call`.
    pub(super) fn to_list(self, call: &Call) -> Result<Indices> {
        let Self { input, signed, copy } = self;
        let copy = copy.expect("only a matrix can be unevenly spaced");
        let width = input.region.item_bytes as usize;
        let write = &mut |bytes: Output| {
            let region = input.region.dense_at(bytes.region.address);
            // SAFETY: these are the same bytes, as integers. Any allocation is aligned for those.
            copy(call.operation, input, unsafe { Output::new(Input { region, ..*bytes }) })
        };
        // SAFETY: the copy writes every byte.
        let bytes =
            unsafe { Matrix::build(call.operation, call.stream, (1, self.len() * width), write) }?;
        Ok(Indices::new(Snapshot { bytes, width, signed, max: u64::MAX }))
    }
}
