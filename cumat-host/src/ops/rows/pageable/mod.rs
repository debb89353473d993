//! Fetch of rows from memory that is not page-locked. The GPU cannot read it, so CPU threads gather
//! chunks into staging buffers while earlier chunks cross PCIe.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use bytemuck::Pod;
use cumat_kernels::index::Index;

use crate::base::{Error, Region, Result, address_of, check_len, check_shape};
use crate::driver::Card;
use crate::indices::{HostIndices, IntegerIndex};
use crate::matrix::MatrixBase;
use crate::matrix::storage::StorageMut;
use crate::ops::copy;
use crate::ops::copy::scaled::{Cast, Castable};
use crate::runtime::gpu::{Gpu, Stage};
use crate::runtime::host::{TASK_BYTES, threads};
use crate::runtime::{Call, Output};

/// The chunk in which rows are gathered. PCIe idles while the first is gathered, and the CPU
/// while the last is sent. It is no larger than a staging buffer.
fn chunk_bytes(card: &Card) -> u64 {
    card.batched(2 << 20, 32 << 10, 2 << 10)
}

/// Chunks that are gathered at once: enough tasks for every thread, while the caller sends one chunk
/// and starts another.
fn chunks_at_once(card: &Card) -> u64 {
    card.batched(4, 2, 2)
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Overwrites row `i` with row `indices[i]` of `table`, which is in ordinary host memory: a
    /// vector, say, or a memory-mapped file.
    ///
    /// `table` is row-major, with as many columns as this matrix. CPU threads read the rows
    /// before the call returns, through a bounded amount of page-locked memory. A
    /// [`HostMatrix`](crate::HostMatrix) needs no CPU time, so prefer one if the table fits.
    ///
    /// With no columns, `table` is empty and stands for any number of rows, so only a negative
    /// index is out of range.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let table = vec![1, 2, 3, 4, 5, 6];
    /// let mut batch = Matrix::zeros(&Device::cuda_or_cpu()?, (2, 2))?;
    /// batch.gather_rows_from_slice(&table, &[2, 0])?;
    /// assert_eq!(batch.to_vec()?, [5, 6, 1, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `table` is not whole rows, an index is out of range, or this matrix does not have a row
    /// for each index.
    pub fn gather_rows_from_slice<I: IntegerIndex>(
        &mut self,
        table: &[T],
        indices: &[I],
    ) -> Result<()> {
        gather(
            "gather_rows_from_slice",
            None,
            as_row(table),
            HostIndices::new(indices),
            self.output(),
        )
    }

    /// Like [`gather_rows_from_slice`](Self::gather_rows_from_slice), with each element
    /// [scaled and cast](Castable) once it has crossed PCIe.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, f16};
    /// let mut batch = Matrix::<f32>::zeros(&Device::cuda_or_cpu()?, (1, 1))?;
    /// batch.gather_rows_scaled_from_slice(&[f16::ZERO, f16::ONE], &[1], 3.0)?;
    /// assert_eq!(batch.to_vec()?, [3.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `gather_rows_from_slice`.
    pub fn gather_rows_scaled_from_slice<U: Castable, I: IntegerIndex>(
        &mut self,
        table: &[U],
        indices: &[I],
        scale: f32,
    ) -> Result<()>
    where
        T: Castable,
    {
        let (cast, indices) = (Some(Cast::new::<U, T>(scale)), HostIndices::new(indices));
        gather("gather_rows_scaled_from_slice", cast, as_row(table), indices, self.output())
    }
}

fn as_row<T>(values: &[T]) -> Region {
    Region::dense(address_of(values), (1, values.len() as u64), size_of::<T>() as u64)
}

/// `values` is a slice that the caller has borrowed. `cast` is from its items to those of `dst`, and
/// with none, they are alike.
fn gather(
    operation: &'static str,
    cast: Option<Cast>,
    values: Region,
    indices: HostIndices,
    dst: Output,
) -> Result<()> {
    let shape @ (_, cols) = dst.shape();
    let rows = count_rows(operation, values.shape().1, cols)?;
    check_shape(operation, "the destination", (indices.len(), cols), shape)?;
    indices.check(operation, rows, "rows")?;
    if dst.region.is_empty() {
        return Ok(());
    }
    let src = Region::dense(values.address, (rows as u64, cols as u64), values.item_bytes);
    let index = indices.below(rows);
    // SAFETY: both slices are borrowed, and `dst` has a row for each index and the table's columns.
    unsafe {
        if let Some(dst) = dst.write_on_host(operation)? {
            copy::cpu::gather_or_cast(cast, src, &index, dst);
        } else if let Some(gpu) = dst.stream.gpu() {
            staged_gather(operation, gpu, cast, src, index, dst)?;
        }
    }
    Ok(())
}

fn count_rows(operation: &'static str, len: usize, cols: usize) -> Result<usize> {
    if cols == 0 {
        return check_len(operation, "values for a table with no columns", 0, len)
            .map(|()| usize::MAX);
    }
    if !len.is_multiple_of(cols) {
        let reason = format_args!(
            "the table has {len} values, but must be whole rows of {cols} columns, \
             like the destination"
        );
        return Err(Error::layout(operation, reason));
    }
    Ok(len / cols)
}

/// # Safety
/// `src` and `index` are live host memory. `dst` is not empty, with a row for each
/// index and the source's columns. `cast` is as for [`gather`].
unsafe fn staged_gather(
    operation: &'static str,
    gpu: &Gpu,
    cast: Option<Cast>,
    src: Region,
    index: Index,
    dst: Output,
) -> Result<()> {
    let chunks = Region { rows: dst.region.rows, ..src }.chunks(chunk_bytes(&gpu.card));
    let staged = |number, address| {
        let (rows, cols) = chunks.get(number);
        src.block(rows, cols).dense_at(address)
    };
    // The first chunk is the largest, so any stage holds any chunk.
    let new_stage = || gpu.stage(operation, staged(0, 0).span().end as usize);
    let to_fill = |number, stage: &mut Stage| -> Result<Region> {
        Ok(staged(number, stage.bytes()?.as_mut_ptr().expose_provenance() as u64))
    };
    let gather = |number, staged: Region, (rows, cols): (Range<u64>, Range<u64>)| {
        let (chunk_rows, chunk_cols) = chunks.get(number);
        let src = src.block(0..src.rows, chunk_cols).block(0..src.rows, cols.clone());
        let address = index.address + (chunk_rows.start + rows.start) * index.stride;
        let (index, block) = (Index { address, ..index }, staged.block(rows, cols));
        // SAFETY: the slices are live, and each block of a stage has one task, which holds the stage.
        unsafe { copy::cpu::gather_for_device(src, &index, block) };
    };
    let send = |number, stage: &Stage| {
        let (mut call, dst) = Call::writing(operation, dst.block(chunks.get(number)));
        let src = staged(number, call.stage(stage, false));
        // SAFETY: the stage holds the chunk, in the table's type.
        unsafe { call.run_on_gpu(|steps| copy::plan::copy_or_cast(steps, cast, src, dst)) }
    };

    if chunks.len() == 1 {
        let mut stage = new_stage()?;
        gather(0, to_fill(0, &mut stage)?, chunks.get(0));
        return send(0, &stage);
    }
    dst.check_uncaptured(operation, true)?;
    // Tasks run in order, so chunks fill one by one, and no thread idles at the end of each.
    threads::scope(|scope| {
        let (filled, to_send) = mpsc::channel();
        for number in 0..chunks.len() {
            // Only before the first chunk is sent can there be no memory for a stage.
            let mut stage = if number < chunks_at_once(&gpu.card) {
                new_stage()?
            } else {
                let (number, mut stage) = to_send.recv().expect("this thread holds a sender");
                send(number, &stage)?;
                stage.renew()?;
                stage
            };
            let staged = to_fill(number, &mut stage)?;
            let tasks = staged.chunks(TASK_BYTES);
            for (task, stage) in (0..).zip(repeat_n(Arc::new(stage), tasks.len() as usize)) {
                let filled = filled.clone();
                scope.spawn(move || {
                    gather(number, staged, tasks.get(task));
                    if let Some(stage) = Arc::into_inner(stage) {
                        // After a failure nobody listens, and this frees the stage.
                        let _ = filled.send((number, stage));
                    }
                });
            }
        }
        drop(filled);
        to_send.iter().try_for_each(|(number, stage)| send(number, &stage))
    })
}
