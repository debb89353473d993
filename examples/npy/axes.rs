//! Arrays of any number of dimensions as matrices, and back.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cumat::{Axis, Device, Matrix, Pod, Shape};
use ndarray::{ArrayViewD, IxDyn, ShapeBuilder};

use crate::common::array::{Array, Element};
use crate::types::by_size;

/// Folds all axes of an array but one into a single axis, which leaves a matrix.
pub struct Fold {
    dims: Vec<usize>,
    axis: usize,
    /// Where the one axis lies in the matrix.
    pub along: Axis,
}

impl Fold {
    /// The axis runs along the rows. As in NumPy, a negative one counts from the last.
    pub fn rows(array: &Array, axis: isize) -> Result<Self> {
        let (path, count) = (array.path.display(), array.dims.len() as isize);
        ensure!(count > 0, "{path} is 0-D, so it has no axis; use numpy.atleast_1d");
        ensure!(
            (-count..count).contains(&axis),
            "{path} is {count}-D, so --axis must be from {} to {}",
            -count,
            count - 1
        );
        Ok(Self {
            dims: array.dims.clone(),
            axis: axis.rem_euclid(count) as usize,
            along: Axis::Rows,
        })
    }

    /// The same, but the first axis runs down the columns, as it is stored.
    pub fn new(array: &Array, axis: isize) -> Result<Self> {
        let fold = Self::rows(array, axis)?;
        Ok(Self { along: if fold.axis == 0 { Axis::Cols } else { Axis::Rows }, ..fold })
    }

    /// The same, but any axis runs down the columns.
    pub fn cols(array: &Array, axis: isize) -> Result<Self> {
        Ok(Self { along: Axis::Cols, ..Self::rows(array, axis)? })
    }

    /// The number of the axis.
    pub fn axis(&self) -> usize {
        self.axis
    }

    /// The array's dimensions, with these in place of the axis.
    pub fn dims_with(&self, instead: &[usize]) -> Vec<usize> {
        [&self.dims[..self.axis], instead, &self.dims[self.axis + 1..]].concat()
    }

    /// The shape of the matrix.
    pub fn shape(&self) -> Shape {
        self.shape_with(self.dims[self.axis])
    }

    fn shape_with(&self, len: usize) -> Shape {
        let lines = self.dims_with(&[]).iter().product();
        if self.along == Axis::Rows { (lines, len) } else { (len, lines) }
    }

    /// The array's axes in the order in which the matrix has them.
    fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.dims.len());
        match self.along {
            Axis::Rows => order[self.axis..].rotate_left(1),
            _ => order[..=self.axis].rotate_right(1),
        }
        order
    }

    /// `array` as a 2-D one. Its axis may have any length, and the others are as this fold's.
    pub fn apply(&self, array: Array) -> Result<Array> {
        let (rows, cols) = self.shape_with(array.dims[self.axis]);
        reshaped(transposed(array, &self.order())?, vec![rows, cols])
    }

    pub fn upload<T: Pod>(&self, device: &Device, array: Array) -> Result<Matrix<T>> {
        self.apply(array)?.to_matrix(device)
    }

    /// The inverse of [`apply`](Self::apply). The result is in C order.
    pub fn undo(&self, lines: Array) -> Result<Array> {
        let order = self.order();
        let folded = reshaped(lines, order.iter().map(|&axis| self.dims[axis]).collect())?;
        let mut inverse = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
        in_c_order(transposed(folded, &inverse)?)
    }

    /// Writes a result whose lines have the dimensions `line`. Those take the place of the axis.
    pub fn save<T: Pod>(
        &self,
        path: &Path,
        element: Element,
        line: &[usize],
        result: &Matrix<T>,
    ) -> Result<()> {
        let fold = Self { dims: self.dims_with(&[line.iter().product()]), ..*self };
        let lines = Array::from_matrix(element, vec![result.len()], result)?;
        Array { dims: self.dims_with(line), ..fold.undo(lines)? }.save(path)
    }

    /// Writes a result that has the shape of the array.
    pub fn save_whole<T: Pod>(
        &self,
        path: &Path,
        element: Element,
        result: &Matrix<T>,
    ) -> Result<()> {
        self.save(path, element, &[self.dims[self.axis]], result)
    }
}

/// `numpy.atleast_1d`.
pub fn at_least_1d(mut array: Array) -> Array {
    array.dims.resize(array.dims.len().max(1), 1);
    array
}

/// The elements in C order, as one row.
pub fn as_row(array: Array) -> Result<Array> {
    let len = array.dims.iter().product();
    reshaped(array, vec![1, len])
}

/// `numpy.reshape`. The dimensions have as many elements as the array.
pub fn reshaped(array: Array, dims: Vec<usize>) -> Result<Array> {
    if array.dims == dims { Ok(array) } else { Ok(Array { dims, ..in_c_order(array)? }) }
}

/// The dimensions that two arrays broadcast to, by NumPy's rule.
pub fn common_dims(first: &[usize], second: &[usize]) -> Option<Vec<usize>> {
    let count = first.len().max(second.len());
    let [first, second] = [first, second].map(|dims| [&vec![1; count - dims.len()], dims].concat());
    let common = |(a, b)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) };
    first.into_iter().zip(second).map(common).collect()
}

/// `numpy.broadcast_to`.
pub fn broadcast(array: Array, dims: &[usize]) -> Result<Array> {
    let order = Vec::from_iter(0..array.dims.len());
    if array.dims == dims { Ok(array) } else { rearranged(array, &order, dims) }
}

pub fn in_c_order(array: Array) -> Result<Array> {
    let (order, dims) = (Vec::from_iter(0..array.dims.len()), array.dims.clone());
    if array.is_fortran { rearranged(array, &order, &dims) } else { Ok(array) }
}

/// `numpy.transpose`.
fn transposed(array: Array, order: &[usize]) -> Result<Array> {
    let dims = Vec::from_iter(order.iter().map(|&axis| array.dims[axis]));
    match order {
        _ if order.is_sorted() => Ok(array),
        [1, 0] => Ok(Array { dims, is_fortran: !array.is_fortran, ..array }),
        _ => rearranged(array, order, &dims),
    }
}

/// A copy in C order, with the axes in `order`, and then broadcast to `dims`.
fn rearranged(array: Array, order: &[usize], dims: &[usize]) -> Result<Array> {
    fn copy<T: Pod>(array: &Array, order: &[usize], dims: &[usize]) -> Result<Vec<u8>> {
        let values = array.values::<T>();
        let view = ArrayViewD::from_shape(IxDyn(&array.dims).set_f(array.is_fortran), &values)
            .map_err(anyhow::Error::msg)?;
        let view = view.permuted_axes(order);
        let Some(view) = view.broadcast(dims) else { bail!("cannot broadcast it to {dims:?}") };
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(view.len().saturating_mul(size_of::<T>()))?;
        view.iter().for_each(|value| bytes.extend_from_slice(bytemuck::bytes_of(value)));
        Ok(bytes)
    }
    let bytes = by_size!(array.element, copy(&array, order, dims))
        .with_context(|| format!("cannot rearrange {}", array.path.display()))?;
    Ok(Array { dims: dims.to_vec(), is_fortran: false, bytes, ..array })
}
