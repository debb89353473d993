//! One minibatch.

use std::fmt;
use std::sync::mpsc::SyncSender;

/// The same rows of each of a [`Loader`](crate::Loader)'s tables, on the device.
///
/// Its matrices can be used at once: operations wait on the device for the rows to arrive. Dropping
/// it gives them back for a later batch, which is ordered after the work queued on them. It may
/// outlive the loader.
///
/// ```
/// # use cumat::{Device, Loader, LoaderOptions, Matrix};
/// let device = Device::cuda_or_cpu()?;
/// let table = Matrix::from_slice(&device, (3, 1), &[0, 1, 2])?;
/// for batch in Loader::new(&device, table, LoaderOptions::new(2))? {
///     let batch = batch?;
///     assert_eq!(batch.matrices().to_vec()?, batch.indices());
/// }
/// # Ok::<(), cumat::Error>(())
/// ```
pub struct Batch<M> {
    pub(super) epoch: u64,
    pub(super) number: usize,
    pub(super) rows: Vec<usize>,
    /// There until `drop`.
    pub(super) matrices: Option<M>,
    pub(super) spares: SyncSender<M>,
}

impl<M> Batch<M> {
    /// Its epoch, from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Its place in the epoch, from 0.
    pub fn number(&self) -> usize {
        self.number
    }

    /// For each of its rows, which row of the tables that is.
    pub fn indices(&self) -> &[usize] {
        &self.rows
    }

    /// A row-major [`Matrix`](crate::Matrix) for each table, in a tuple if the tables were. Their
    /// home is the device's own stream.
    pub fn matrices(&self) -> &M {
        self.matrices.as_ref().expect("only `drop` takes the matrices")
    }

    /// Like [`matrices`](Self::matrices), for work in place.
    pub fn matrices_mut(&mut self) -> &mut M {
        self.matrices.as_mut().expect("only `drop` takes the matrices")
    }
}

impl<M> Drop for Batch<M> {
    fn drop(&mut self) {
        // If the loader is gone, or has enough spares, this frees them.
        let _ = self.matrices.take().map(|matrices| self.spares.try_send(matrices));
    }
}

impl<M> fmt::Debug for Batch<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("epoch", &self.epoch)
            .field("number", &self.number)
            .field("len", &self.rows.len())
            .finish_non_exhaustive()
    }
}
