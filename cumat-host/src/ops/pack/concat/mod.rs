//! Joining matrices by rows or by columns, and splitting them again.

pub(crate) mod plan;

use bytemuck::Pod;

use super::parts::{Flow, PartList, Parts, Typed};
use crate::base::limits::MAX_PARTS;
use crate::base::{Error, Order, Result, Shape, check_len, check_limit, check_shape, try_vec};
use crate::matrix::storage::Storage;
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::ops::pack::plan::Job;
use crate::ops::pack::{self};
use crate::runtime::gpu::Gpu;
use crate::runtime::{Input, Output};

/// A row-major matrix with the rows of each part in turn. Up to 2^22 parts take one launch.
///
/// ```
/// # use cumat::{Device, Matrix};
/// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 2), &[1, 2, 3, 4])?;
/// let joined = cumat::concat_rows(&[matrix.row(1)?, matrix.t()])?;
/// assert_eq!(joined.to_vec()?, [3, 4, 1, 3, 2, 4]);
/// # Ok::<(), cumat::Error>(())
/// ```
///
/// # Errors
/// If there are no parts, their columns or devices differ, or the result does not fit in memory.
#[doc(alias("cat", "concatenate", "vstack"))]
pub fn concat_rows<T: Pod>(parts: &[impl AsView<T>]) -> Result<Matrix<T>> {
    concat("concat_rows", Axis::Rows, parts)
}

/// A row-major matrix with the columns of each part in turn. Up to 2^22 parts take one launch.
///
/// ```
/// # use cumat::{Device, Matrix};
/// # let device = Device::cuda_or_cpu()?;
/// let features = Matrix::from_slice(&device, (2, 2), &[1, 2, 3, 4])?;
/// let bias = Matrix::from_slice(&device, (2, 1), &[9, 9])?;
/// assert_eq!(cumat::concat_cols(&[&features, &bias])?.to_vec()?, [1, 2, 9, 3, 4, 9]);
/// # Ok::<(), cumat::Error>(())
/// ```
///
/// # Errors
/// If there are no parts, their rows or devices differ, or the result does not fit in memory.
#[doc(alias("cat", "concatenate", "hstack"))]
pub fn concat_cols<T: Pod>(parts: &[impl AsView<T>]) -> Result<Matrix<T>> {
    concat("concat_cols", Axis::Cols, parts)
}

/// Like [`concat_rows`], into `dst`.
///
/// # Errors
/// If the parts do not make up the shape of `dst`, or devices differ.
pub fn concat_rows_into<T: Pod>(
    parts: &[impl AsView<T>],
    dst: &mut impl AsViewMut<T>,
) -> Result<()> {
    copy_parts("concat_rows_into", Axis::Rows, Parts::join(&Typed::new(parts), output(dst)))
}

/// Like [`concat_cols`], into `dst`.
///
/// # Errors
/// If the parts do not make up the shape of `dst`, or devices differ.
pub fn concat_cols_into<T: Pod>(
    parts: &[impl AsView<T>],
    dst: &mut impl AsViewMut<T>,
) -> Result<()> {
    copy_parts("concat_cols_into", Axis::Cols, Parts::join(&Typed::new(parts), output(dst)))
}

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// Copies the rows into row-major matrices of `counts` rows each, in one launch. To split with
    /// no copy, use [`rows`](Self::rows).
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (3, 2), &[1, 2, 3, 4, 5, 6])?;
    /// let parts = matrix.split_rows(&[1, 2])?;
    /// assert_eq!(parts[1].to_vec()?, [3, 4, 5, 6]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `counts` do not add up to the rows, or the parts do not fit in memory.
    #[doc(alias("split", "vsplit"))]
    pub fn split_rows(&self, counts: &[usize]) -> Result<Vec<Matrix<T>>> {
        split("split_rows", Axis::Rows, self.input(), counts)
    }

    /// Like [`split_rows`](Self::split_rows), by columns.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let parts = Matrix::from_slice(&device, (2, 3), &[1, 2, 3, 4, 5, 6])?.split_cols(&[1, 2])?;
    /// assert_eq!(parts[1].to_vec()?, [2, 3, 5, 6]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `counts` do not add up to the columns, or the parts do not fit in memory.
    #[doc(alias("split", "hsplit"))]
    pub fn split_cols(&self, counts: &[usize]) -> Result<Vec<Matrix<T>>> {
        split("split_cols", Axis::Cols, self.input(), counts)
    }

    /// Like [`split_rows`](Self::split_rows), into `parts`, on the home stream of the first.
    ///
    /// # Errors
    /// If the parts do not make up this shape, or devices differ.
    pub fn split_rows_into(&self, parts: &mut [impl AsViewMut<T>]) -> Result<()> {
        copy_parts("split_rows_into", Axis::Rows, Parts::split(self.input(), &Typed::new(parts)))
    }

    /// Like [`split_cols`](Self::split_cols), into `parts`, on the home stream of the first.
    ///
    /// # Errors
    /// If the parts do not make up this shape, or devices differ.
    pub fn split_cols_into(&self, parts: &mut [impl AsViewMut<T>]) -> Result<()> {
        copy_parts("split_cols_into", Axis::Cols, Parts::split(self.input(), &Typed::new(parts)))
    }
}

/// The axis along which parts follow each other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Axis {
    Rows,
    Cols,
}

impl Axis {
    /// Swaps a shape with its extents along the axis and across it.
    fn along_first(self, (rows, cols): Shape) -> Shape {
        if self == Self::Rows { (rows, cols) } else { (cols, rows) }
    }

    /// Adds up the parts' extents along the axis.
    fn total(
        self,
        operation: &'static str,
        mut counts: impl Iterator<Item = usize>,
    ) -> Result<usize> {
        let too_many = || format!("there are more than {} {}", usize::MAX, self.in_parts());
        counts.try_fold(0, usize::checked_add).ok_or_else(|| Error::layout(operation, too_many()))
    }

    fn in_parts(self) -> &'static str {
        if self == Self::Rows { "rows in the parts" } else { "columns in the parts" }
    }

    /// The shape that `parts` make up, if each matches `like` across the axis and in its device.
    fn joined_shape(
        self,
        operation: &'static str,
        parts: &dyn PartList,
        like: Input,
    ) -> Result<Shape> {
        check_limit(operation, "parts", MAX_PARTS, parts.len())?;
        let (_, across) = self.along_first(like.region.shape());
        for (number, part) in parts.inputs().enumerate() {
            like.stream.check_same_device(operation, part.stream)?;
            let expected = self.along_first((self.along_first(part.shape()).0, across));
            check_shape(operation, format_args!("part {number}"), expected, part.shape())?;
        }
        let counts = parts.inputs().map(|part| self.along_first(part.shape()).0);
        Ok(self.along_first((self.total(operation, counts)?, across)))
    }
}

fn concat<T: Pod>(
    operation: &'static str,
    axis: Axis,
    parts: &[impl AsView<T>],
) -> Result<Matrix<T>> {
    let no_parts =
        || Error::layout(operation, "with no parts the shape is unknown; pass one at least");
    let first = input(parts.first().ok_or_else(no_parts)?);
    let shape = axis.joined_shape(operation, &Typed::new(parts), first)?;
    let write =
        &mut |whole: Output| copy_parts(operation, axis, Parts::join(&Typed::new(parts), whole));
    // SAFETY: the parts cover every element.
    unsafe { Matrix::build(operation, first.stream, shape, write) }
}

fn split<T: Pod>(
    operation: &'static str,
    axis: Axis,
    whole: Input,
    counts: &[usize],
) -> Result<Vec<Matrix<T>>> {
    check_limit(operation, "parts", MAX_PARTS, counts.len())?;
    let (along, across) = axis.along_first(whole.region.shape());
    check_len(operation, axis.in_parts(), along, axis.total(operation, counts.iter().copied())?)?;
    let mut parts = try_vec(operation, counts.len())?;
    for shape in counts.iter().map(|&count| axis.along_first((count, across))) {
        // SAFETY: the parts are returned only if the whole has been copied over them.
        parts.push(unsafe { Matrix::unwritten(operation, whole.stream, Order::RowMajor, shape) }?);
    }
    copy_parts(operation, axis, Parts::split(whole, &Typed::new(&mut parts[..])))?;
    Ok(parts)
}

/// Checks that the parts make up the whole, and copies between them.
fn copy_parts(operation: &'static str, axis: Axis, parts: Parts) -> Result<()> {
    let (found, _) = axis.along_first(axis.joined_shape(operation, parts.list, parts.whole)?);
    check_len(operation, axis.in_parts(), axis.along_first(parts.whole.shape()).0, found)?;
    if parts.whole.region.is_empty() {
        return Ok(());
    }

    // From here on, parts lie side by side.
    let (whole, flow) = (parts.whole.region.t_if(axis == Axis::Rows), parts.flow);
    let regions = parts.list.inputs().map(|part| part.region.t_if(axis == Axis::Rows));
    let regions = regions.filter(|part| !part.is_empty());
    let jobs = regions.clone().scan(0, |col, part| {
        let in_whole = whole.block(0..part.rows, *col..*col + part.cols);
        *col += part.cols;
        Some(Job::copy(flow.orient(part, in_whole)))
    });

    let call = parts.call(operation)?;
    // SAFETY: all are on one device, and each job is a part and its own place in the whole.
    unsafe {
        let Some(Gpu { card, .. }) = call.stream.gpu() else {
            pack::cpu::run(None, jobs);
            return Ok(());
        };
        if let Some(mut launch) = plan::concat(card, regions, whole, flow == Flow::ToParts) {
            return launch.upload(&call).and_then(|()| parts.launch(call, &launch));
        }
        let mut launch = pack::plan::pack(card, None, jobs, whole.item_bytes);
        launch.upload(&call).and_then(|()| parts.launch(call, &launch))
    }
}
