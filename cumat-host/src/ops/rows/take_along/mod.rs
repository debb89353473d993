//! Gather of elements, with a list of columns for each row.

mod cpu;
pub(crate) mod plan;

use bytemuck::Pod;

use crate::base::{Error, Region, Result, Rule, Shape, check_shape};
use crate::indices::{AsIndices, Entries, IndexSource, Integers};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Bound, Call, Destination, Input};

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
        let write = &mut |dst: Destination| take(OPERATION, self.input(), indices, dst);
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
        take("take_along_rows_into", self.input(), IndexSource::of(indices), output(dst).into())
    }
}

const COLUMNS: &str = "columns";

/// The operands of a plan. `entries` and `dst` have one shape, and the rows of `src`.
#[derive(Clone, Copy)]
pub(crate) struct Take {
    /// It may have no columns.
    pub src: Region,
    /// Integers, read as unsigned.
    pub entries: Region,
    /// Entries from here up are out of range.
    pub limit: u64,
    pub dst: Region,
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

fn take(operation: &'static str, src: Input, indices: IndexSource, dst: Destination) -> Result<()> {
    let (rows, cols) = src.shape();
    let shape = result_shape(operation, rows, indices, dst.shape.1)?;
    let checked;
    let mut call = Call::on(operation, dst.stream);
    let src = call.read(src)?;
    dst.check_shape(operation, shape)?;
    let (entries, limit) = match as_matrix(indices) {
        Some(matrix) => {
            let (entries, kind) = (call.read(matrix.input)?, matrix.kind());
            let (limit, rule) = (kind.limit(cols), Rule::Index { kind, len: cols, what: COLUMNS });
            if !indices.is_lenient() {
                call.require(Bound { entries, limit, rule });
            }
            (entries, limit)
        }
        None => {
            checked = indices.selecting(COLUMNS).check(&call, cols)?;
            let list = checked.read_in(&mut call)?;
            let (rows, cols) = (shape.0 as u64, shape.1 as u64);
            let dense = Region::dense(list.address, (0, 0), list.width);
            let (row_stride, col_stride) = (cols.wrapping_mul(list.stride), list.stride);
            (Region { rows, cols, row_stride, col_stride, ..dense }, list.limit)
        }
    };
    let take = Take { src, entries, limit, dst: call.write(dst.open()?)? };
    // SAFETY: each element of `dst` has an entry and a row of the source, and entries are checked.
    unsafe { call.run(|steps| plan::take(steps, &take), || cpu::take(&take)) }
}
