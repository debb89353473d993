//! Gather and scatter of elements, with a list of columns for each row.

mod cpu;
pub(crate) mod plan;

use bytemuck::{Pod, Zeroable, bytes_of};

use super::gather_or::filler;
use crate::base::{Error, Region, Result, Rule, Shape, check_shape};
use crate::indices::{AsIndices, Checked, Entries, IndexSource, Integers};
use crate::matrix::storage::{Storage, StorageMut};
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::runtime::{Bound, Call, Destination, Input, Output};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// A row-major matrix whose element `[i][j]` is element `[i][columns[i][j]]` of this one.
    ///
    /// `indices` lists `columns` row after row, with equally many for each row of this matrix. A matrix of
    /// them, such as the positions from a sort, must have as many rows as this one, and so must a
    /// [flattened](crate::Lenient::flattened) one. A lenient index that is out of range gives zero.
    ///
    /// ```
    /// # use cumat::{Device, Lenient, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let scores = Matrix::from_slice(&device, (2, 3), &[1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(scores.take_along_rows(&[2, 0])?.to_vec()?, [3, 4]);
    /// let columns = Matrix::from_slice(&device, (2, 2), &[1, 0, 2, -1])?;
    /// assert_eq!(scores.take_along_rows(&Lenient::flattened(&columns))?.to_vec()?, [2, 1, 6, 0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the indices do not divide among the rows, one is out of range, they are on another device,
    /// or the result does not fit in memory.
    #[doc(alias("take_along_axis", "take_along_dim", "gather"))]
    pub fn take_along_rows(&self, indices: &(impl AsIndices + ?Sized)) -> Result<Matrix<T>> {
        const OPERATION: &str = "take_along_rows";
        let indices = IndexSource::of(indices);
        let shape = result_shape(OPERATION, self.nrows(), indices, 0)?;
        let write = &mut |dst: Destination| take(OPERATION, self.input(), (indices, None), dst);
        // SAFETY: every element is taken, or becomes zero.
        unsafe { Matrix::build_late(OPERATION, self.stream(), shape, write) }
    }

    /// Like [`take_along_rows`](Self::take_along_rows), into `dst`, which has this matrix's rows and
    /// an element for each index.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (2, 2), &[0.1, 0.9, 0.7, 0.3])?;
    /// let mut of_labels = Matrix::zeros(&device, (2, 1))?;
    /// logits.take_along_rows_into(&[1, 0], &mut of_labels)?;
    /// assert_eq!(of_labels.to_vec()?, [0.9, 0.7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the indices do not divide among the rows, one is out of range, `dst` has the wrong shape,
    /// or devices differ.
    pub fn take_along_rows_into(
        &self,
        indices: &(impl AsIndices + ?Sized),
        dst: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        take(
            "take_along_rows_into",
            self.input(),
            (IndexSource::of(indices), None),
            output(dst).into(),
        )
    }

    /// Like [`take_along_rows`](Self::take_along_rows), but a [`Lenient`](crate::Lenient) index that is out of
    /// range gives `fill`.
    ///
    /// ```
    /// # use cumat::{Device, Lenient, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let pages = Matrix::from_slice(&device, (2, 2), &[7, 3, 0, 5])?;
    /// let wanted = Matrix::from_slice(&device, (2, 1), &[1, -1])?;
    /// assert_eq!(pages.take_along_rows_or(&Lenient::new(&wanted)?, -1)?.to_vec()?, [3, -1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `take_along_rows`.
    pub fn take_along_rows_or(
        &self,
        indices: &(impl AsIndices + ?Sized),
        fill: T,
    ) -> Result<Matrix<T>> {
        const OPERATION: &str = "take_along_rows_or";
        let indices = IndexSource::of(indices);
        let shape = result_shape(OPERATION, self.nrows(), indices, 0)?;
        let write = &mut |dst: Destination| {
            take(OPERATION, self.input(), (indices, Some(bytes_of(&fill))), dst)
        };
        // SAFETY: every element is taken, or filled.
        unsafe { Matrix::build_late(OPERATION, self.stream(), shape, write) }
    }

    /// Like [`take_along_rows_or`](Self::take_along_rows_or), into `dst`.
    ///
    /// It allocates nothing if `T` is a number. An array or a struct may be uploaded for the call.
    ///
    /// # Errors
    /// As for [`take_along_rows_into`](Self::take_along_rows_into).
    pub fn take_along_rows_or_into(
        &self,
        indices: &(impl AsIndices + ?Sized),
        fill: T,
        dst: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        let indices = (IndexSource::of(indices), Some(bytes_of(&fill)));
        take("take_along_rows_or_into", self.input(), indices, output(dst).into())
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Overwrites element `[i][columns[i][j]]` with element `[i][j]` of `src`: the inverse of
    /// [`take_along_rows`](Self::take_along_rows), whose `indices` it takes.
    ///
    /// Among duplicates in a row the last wins. A [`Lenient`](crate::Lenient) index that is out of range is
    /// skipped.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let mut history = Matrix::from_slice(&device, (2, 3), &[5, -1, -1, 6, 7, -1])?;
    /// let lengths = Matrix::from_slice(&device, (2, 1), &[1, 2])?;
    /// history.scatter_along_rows(&lengths, &Matrix::from_slice(&device, (2, 1), &[8, 9])?)?;
    /// assert_eq!(history.to_vec()?, [5, 8, -1, 6, 7, 9]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the indices do not divide among the rows, one is out of range, `src` has the wrong shape, or
    /// devices differ.
    #[doc(alias("put_along_axis", "scatter_"))]
    pub fn scatter_along_rows(
        &mut self,
        indices: &(impl AsIndices + ?Sized),
        src: &impl AsView<T>,
    ) -> Result<()> {
        scatter(IndexSource::of(indices), input(src), self.output())
    }
}

const COLUMNS: &str = "columns";

/// The operands of a plan, which all have the same rows.
#[derive(Clone, Copy)]
pub(crate) struct Along {
    /// What the entries name columns of. It may have none.
    pub table: Region,
    /// Integers, read as unsigned.
    pub entries: Region,
    /// Entries from here up are out of range.
    pub limit: u64,
    /// One for each entry.
    pub items: Region,
}

/// The indices, unless they were given as a list.
fn as_matrix(indices: IndexSource) -> Option<Integers> {
    match indices.entries {
        Entries::Matrix(matrix) if matrix.copy.is_some() => Some(matrix),
        _ => None,
    }
}

/// An empty list suits no rows of any length, and then the result has `default_cols`.
fn result_shape(
    operation: &'static str,
    rows: usize,
    indices: IndexSource,
    default_cols: usize,
) -> Result<Shape> {
    if let Some(Integers { input: entries, .. }) = as_matrix(indices) {
        let shape = (rows, entries.ncols());
        return check_shape(operation, "the matrix of indices", shape, entries.shape())
            .map(|()| shape);
    }
    let len = indices.len();
    if !len.is_multiple_of(rows) {
        let reason = format_args!(
            "{len} indices do not divide among {rows} rows; give equally many for each row"
        );
        return Err(Error::layout(operation, reason));
    }
    Ok((rows, len.checked_div(rows).unwrap_or(default_cols)))
}

/// Without a `fill`, an index that is out of range gives zeros.
fn take(
    operation: &'static str,
    src: Input,
    (indices, fill): (IndexSource, Option<&[u8]>),
    dst: Destination,
) -> Result<()> {
    let shape = result_shape(operation, src.nrows(), indices, dst.shape.1)?;
    let (mut checked, mut upload) = (None, None);
    let mut call = Call::on(operation, dst.stream);
    let table = call.read(src)?;
    dst.check_shape(operation, shape)?;
    let (entries, limit) = read_entries(&mut call, (indices, shape), src.ncols(), &mut checked)?;
    let items = call.write(dst.open()?)?;
    let (job, fill) =
        (Along { table, entries, limit, items }, fill.filter(|_| indices.is_lenient()));
    let filler = match fill.filter(|_| !items.is_empty() && call.stream.gpu().is_some()) {
        // A piece is as wide as both matrices allow.
        Some(item) => filler(
            &mut call,
            item,
            Region { address: table.address | items.address, ..items },
            &mut upload,
        )?,
        None => Zeroable::zeroed(),
    };
    // SAFETY: each item has an entry and a row of the table, entries are checked, and a fill is one item.
    unsafe { call.run(|steps| plan::take(steps, &job, filler), || cpu::take(&job, fill)) }
}

fn scatter(indices: IndexSource, src: Input, dst: Output) -> Result<()> {
    const OPERATION: &str = "scatter_along_rows";
    let (shape, mut checked) = (result_shape(OPERATION, dst.nrows(), indices, src.ncols())?, None);
    let (mut call, table) = Call::writing(OPERATION, dst);
    let items = call.read(src)?;
    call.check_shape("the source", shape, items)?;
    let (entries, limit) = read_entries(&mut call, (indices, shape), dst.ncols(), &mut checked)?;
    if items.is_empty() {
        return call.check_bounds();
    }
    let job = Along { table, entries, limit, items };
    // SAFETY: each item has an entry and a row of the table, and entries are checked.
    unsafe { call.run(|steps| plan::scatter(steps, &job), || cpu::scatter(&job)) }
}

/// Makes indices into `cols` columns an input of `call`. Returns them in this shape, and the first that is out
/// of range. `checked` keeps any copy of them alive.
fn read_entries<'a, 'i: 'a>(
    call: &mut Call<'a>,
    (indices, shape): (IndexSource<'i>, Shape),
    cols: usize,
    checked: &'a mut Option<Checked<'i>>,
) -> Result<(Region, u64)> {
    if let Some(matrix) = as_matrix(indices) {
        let (entries, kind) = (call.read(matrix.input)?, matrix.kind());
        let (limit, rule) = (kind.limit(cols), Rule::Index { kind, len: cols, what: COLUMNS });
        if !indices.is_lenient() {
            call.require(Bound { entries, limit, rule });
        }
        return Ok((entries, limit));
    }
    let list = checked.insert(indices.selecting(COLUMNS).check(call, cols)?).read_in(call)?;
    let (rows, cols) = (shape.0 as u64, shape.1 as u64);
    let dense = Region::dense(list.address, (0, 0), list.width);
    let (row_stride, col_stride) = (cols.wrapping_mul(list.stride), list.stride);
    Ok((Region { rows, cols, row_stride, col_stride, ..dense }, list.limit))
}
