//! Making checked indices and bags from values that are on a device.

mod cpu;
mod plan;

use super::transfer::to_vec;
use crate::base::{Error, Result, try_vec};
use crate::indices::{Bags, FloatIndex, HostIndices, IndexList, Indices, IntegerIndex, Snapshot};
use crate::matrix::{AsView, Matrix, input};
use crate::runtime::gpu::Gpu;
use crate::runtime::{Call, Output};

impl Indices {
    /// Copies indices from a row or a column on the device. It waits once, to learn their maximum.
    /// Passing the matrix itself as the indices never waits.
    ///
    /// ```
    /// # use cumat::{Device, Indices, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let successors = Matrix::from_slice(&device, (3, 1), &[1, 2, 0])?;
    /// let indices = Indices::from_matrix(&successors)?;
    /// assert_eq!(successors.gather_rows(&indices)?.to_vec()?, [2, 0, 1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `values` is not one row or one column, or the copy does not fit in memory.
    pub fn from_matrix<I: IntegerIndex>(values: &impl AsView<I>) -> Result<Self> {
        const OPERATION: &str = "Indices::from_matrix";
        let list = IndexList::new(OPERATION, values.as_view())?;
        let (width, mut max) = (size_of::<I>(), 0);
        let copy = &mut |dst: Output| snapshot(OPERATION, list, dst).map(|found| max = found);
        // SAFETY: the snapshot writes every byte.
        let bytes = unsafe {
            Matrix::build(OPERATION, list.entries.stream, (1, list.len() * width), copy)
        }?;
        Ok(Self::new(Snapshot { bytes, width, signed: I::SIGNED, max }))
    }

    /// Converts a row or a column of floats, by way of the host.
    ///
    /// ```
    /// # use cumat::{Device, Indices, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let floats = Matrix::from_slice(&device, (1, 3), &[2.0f32, 0.0, 0.5])?;
    /// assert_eq!(Indices::from_floats(&floats.cols(..2)?)?.len(), 2);
    /// assert!(Indices::from_floats(&floats).is_err());
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If one is not a whole number under 2^24 (for `f64`, 2^53), or as for
    /// [`from_matrix`](Self::from_matrix).
    pub fn from_floats<F: FloatIndex>(values: &impl AsView<F>) -> Result<Self> {
        const OPERATION: &str = "Indices::from_floats";
        let row = input(values).into_row(OPERATION, "indices")?;
        let convert = |(position, value): (usize, F)| {
            let (value, limit) = (value.into(), F::LIMIT);
            match value as u64 {
                whole if whole as f64 == value && whole < limit => Ok(whole),
                _ => Err(Error::InexactIndex { operation: OPERATION, position, value, limit }),
            }
        };
        let mut whole = try_vec(OPERATION, row.ncols())?;
        for float in to_vec::<F>(OPERATION, row)?.into_iter().enumerate() {
            whole.push(convert(float)?);
        }
        Self::upload(OPERATION, row.stream, HostIndices::U64(&whole))
    }
}

impl Bags {
    /// Copies offsets from a row or a column on the device. It waits once, to check them.
    /// [`from_offsets`](Self::from_offsets) checks them on the device instead.
    ///
    /// # Errors
    /// If `offsets` is not one row or one column, or as for [`from_slice`](Self::from_slice).
    pub fn from_matrix<I: IntegerIndex>(offsets: &impl AsView<I>) -> Result<Self> {
        const OPERATION: &str = "Bags::from_matrix";
        let row = input(offsets).into_row(OPERATION, "offsets")?;
        Self::checked(OPERATION, row.stream, &to_vec::<I>(OPERATION, row)?)
    }
}

/// Copies a list densely to `dst`, which is as large, and returns its largest entry.
fn snapshot<'a>(operation: &'static str, list: IndexList, dst: Output<'a>) -> Result<u64> {
    if list.len() == 0 {
        return Ok(0);
    }
    let (index, len) = (list.below(0), list.len() as u64);
    // The kernel writes its maxima straight to the host, so that one launch is all there is to wait for.
    let new_stage = |gpu: &'a Gpu| {
        gpu.stage(operation, plan::grid(&gpu.card, len).blocks as usize * size_of::<u64>())
    };
    let (mut stage, mut max) = (dst.stream.gpu().map(new_stage).transpose()?, 0);
    let (mut call, dst) = Call::writing(operation, dst);
    call.read(list.entries)?;
    let maxima = stage.as_ref().map_or(0, |stage| call.stage(stage, true));
    // SAFETY: `dst` has room for the entries, and the stage for the maximum of each block.
    unsafe {
        call.run(
            |steps| plan::snapshot(steps, index, len, dst.address, maxima),
            || max = cpu::snapshot(&index, len, dst.address),
        )
    }?;
    let Some(stage) = &mut stage else { return Ok(max) };
    Ok(bytemuck::cast_slice(stage.results()?).iter().copied().fold(0, u64::max))
}
