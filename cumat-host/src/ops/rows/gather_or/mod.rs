//! A gather that gives a chosen value where an index is out of range.
//!
//! It is the plain gather, whose kernels so pay nothing for it, and then a fill of the missing rows.

pub(crate) mod cpu;
pub(crate) mod plan;

use bytemuck::{Pod, bytes_of};
use cumat_kernels::copy::missing::Filler;

use super::gather::Table;
use crate::base::{Region, Result};
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::ops::copy::fill;
use crate::runtime::{Call, Destination};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// Like [`gather_rows`](Self::gather_rows), but a [`Lenient`](crate::Lenient) index that is out
    /// of range gives a row of `fill`. Any other such index is still an error.
    ///
    /// ```
    /// # use cumat::{Device, Lenient, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let labels = Matrix::from_slice(&device, (2, 1), &[7, 8])?;
    /// let picks = Matrix::from_slice(&device, (1, 3), &[1, -1, 0])?;
    /// assert_eq!(labels.gather_rows_or(&Lenient::new(&picks)?, -100)?.to_vec()?, [8, -100, 7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`gather_rows`](Self::gather_rows).
    #[doc(alias("fill_value", "padding_value"))]
    pub fn gather_rows_or(
        &self,
        indices: &(impl AsIndices + ?Sized),
        fill: T,
    ) -> Result<Matrix<T>> {
        const OPERATION: &str = "gather_rows_or";
        let (table, indices) = (Table::of(self), IndexSource::of(indices));
        let write =
            &mut |dst: Destination| table.gather_or(OPERATION, indices, Some(bytes_of(&fill)), dst);
        // SAFETY: a gather writes every element.
        unsafe {
            Matrix::build_late(OPERATION, self.stream(), (indices.len(), self.ncols()), write)
        }
    }

    /// Like [`gather_rows_or`](Self::gather_rows_or), into `dst`.
    ///
    /// It allocates nothing if `T` is a number. An array or a struct may be uploaded for the call.
    ///
    /// ```
    /// # use cumat::{Device, Lenient, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let logits = Matrix::from_slice(&device, (1, 2), &[0.5, 1.5])?;
    /// let picks = Matrix::from_slice(&device, (1, 2), &[-1, 0])?;
    /// let mut batch = Matrix::zeros(&device, (2, 2))?;
    /// logits.gather_rows_or_into(&Lenient::new(&picks)?, f32::MIN, &mut batch)?;
    /// assert_eq!(batch.to_vec()?, [f32::MIN, f32::MIN, 0.5, 1.5]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`gather_rows_into`](Self::gather_rows_into).
    pub fn gather_rows_or_into(
        &self,
        indices: &(impl AsIndices + ?Sized),
        fill: T,
        dst: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        let (indices, fill) = (IndexSource::of(indices), Some(bytes_of(&fill)));
        Table::of(self).gather_or("gather_rows_or_into", indices, fill, output(dst).into())
    }
}

/// Readies `item` for a call that writes `dst`. `upload` keeps it alive, if it has no pattern.
pub(crate) fn filler<'a>(
    call: &mut Call<'a>,
    item: &[u8],
    dst: Region,
    upload: &'a mut Option<Matrix<u8>>,
) -> Result<Filler> {
    if let Some(pattern) = fill::plan::pattern(dst, item) {
        return Ok(Filler { address: 0, pattern });
    }
    let upload = upload.insert(Matrix::constant(call.operation, call.stream, item)?);
    Ok(Filler { address: call.read(upload.input())?.address, pattern: [0; 4] })
}
