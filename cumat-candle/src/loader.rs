//! Shuffled minibatches of host tables, as tensors.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use candle_core::Tensor;
use cumat::{HostMatrix, LoaderOptions, Matrix};

use crate::HostTable;
use crate::bridge::{Native, Output, Queue};
use crate::error::{Result, named, refuse};

/// An iterator over minibatches that hold the same rows of each of some tables.
///
/// It fetches ahead while you compute, and gives the batches of [`cumat::Loader`] for the same options.
/// It ends after its first error.
///
/// ```
/// use candle_core::Device;
/// use cumat_candle::{HostTable, Loader, LoaderOptions};
///
/// let device = Device::cuda_if_available(0)?;
/// let images = HostTable::from_vec(vec![0u8; 100 * 8 * 8], (100, 8, 8), &device)?;
/// let labels = HostTable::from_vec(vec![0u32; 100], 100, &device)?;
/// for batch in Loader::new(&[&images, &labels], LoaderOptions::new(25).seed(7))? {
///     let tensors = batch?.tensors;
///     assert_eq!((tensors[0].dims(), tensors[1].dims()), (&[25, 8, 8][..], &[25][..]));
/// }
/// # Ok::<(), candle_core::Error>(())
/// ```
#[must_use = "dropping a loader stops it"]
pub struct Loader {
    /// One of cumat's loaders for each table. Their order depends only on the options and the number of
    /// rows, so they stay in step. There are none after an error.
    sources: Vec<(Box<dyn Batches>, HostTable)>,
    batches_per_epoch: usize,
}

/// The same rows of each of a [`Loader`]'s tables.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batch {
    /// One for each table, on that table's device. They are yours to keep: no later batch reuses them.
    pub tensors: Vec<Tensor>,
    /// Which rows of the tables these are.
    pub indices: Vec<usize>,
    /// Its epoch, from 0.
    pub epoch: u64,
    /// Its place in the epoch, from 0.
    pub number: usize,
}

impl Loader {
    /// Starts to fetch batches.
    ///
    /// # Errors
    /// If there is no table, the tables differ in their number of rows, or an option is out of range.
    pub fn new(tables: &[&HostTable], options: LoaderOptions) -> candle_core::Result<Self> {
        named("Loader::new", || {
            let rows = Vec::from_iter(tables.iter().map(|table| table.shape().dims()[0]));
            if rows.is_empty() || rows.iter().any(|&it| it != rows[0]) {
                refuse!("the tables have {rows:?} rows; give at least one, all with equally many");
            }
            let start = |&table: &&HostTable| {
                Ok((table.rows.clone().batches(options.clone())?, table.clone()))
            };
            let sources = tables.iter().map(start).collect::<Result<Vec<_>>>()?;
            Ok(Self { batches_per_epoch: sources[0].0.per_epoch(), sources })
        })
    }

    /// The batches in a whole epoch.
    pub fn batches_per_epoch(&self) -> usize {
        self.batches_per_epoch
    }
}

impl Iterator for Loader {
    type Item = candle_core::Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let parts = self.sources.iter_mut().map_while(|(batches, table)| batches.next_of(table));
        let batch = parts.reduce(|batch, part| {
            let mut batch = batch?;
            batch.tensors.extend(part?.tensors);
            Ok(batch)
        })?;
        if batch.is_err() {
            self.sources.clear();
        }
        Some(named("Loader::next", || batch))
    }
}

impl FusedIterator for Loader {}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("batches_per_epoch", &self.batches_per_epoch)
            .finish_non_exhaustive()
    }
}

/// One of cumat's loaders without its type.
pub(crate) trait Batches: Send {
    fn per_epoch(&self) -> usize;

    /// The next batch of `table` alone.
    fn next_of(&mut self, table: &HostTable) -> Option<Result<Batch>>;
}

pub(crate) fn batches_of<T: Native>(
    table: Arc<HostMatrix<T>>,
    options: LoaderOptions,
) -> Result<Box<dyn Batches>> {
    Ok(Box::new(cumat::Loader::new(&table.device(), table, options)?))
}

impl<T: Native> Batches for cumat::Loader<Matrix<T>> {
    fn per_epoch(&self) -> usize {
        self.batches_per_epoch()
    }

    fn next_of(&mut self, table: &HostTable) -> Option<Result<Batch>> {
        // A tensor must own memory of candle's, so the rows are copied once more, on the device.
        let copy = |batch: cumat::Result<cumat::Batch<Matrix<T>>>| {
            let (batch, queue) = (batch?, Queue::of(table.device())?);
            let rows = Output::copy_of(&queue, batch.matrices().view())?;
            let (indices, epoch, number) =
                (batch.indices().to_vec(), batch.epoch(), batch.number());
            Ok(Batch {
                tensors: vec![table.arrange(rows, &[indices.len()])],
                indices,
                epoch,
                number,
            })
        };
        self.next().map(copy)
    }
}
