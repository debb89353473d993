//! Which rows are in which batch: a pure function of the options and the number of rows.

use super::LoaderOptions;
use super::shuffle::Shuffle;
use crate::base::limits::MAX_BATCH_ROWS;
use crate::base::{Error, Result, check_limit};
use crate::runtime::host::threads;
use crate::runtime::transfer::zeroed_vec;

/// Row numbers that are worth handing to another thread.
const TASK_ROWS: usize = 4096;

pub(super) struct Schedule {
    options: LoaderOptions,
    pub table_rows: usize,
}

impl Schedule {
    pub fn new(operation: &'static str, options: LoaderOptions, table_rows: usize) -> Result<Self> {
        options.check(operation)?;
        let schedule = Self { options, table_rows };
        let largest = schedule.options.batch_size.min(schedule.shard_rows(0));
        check_limit(operation, "rows in a batch", MAX_BATCH_ROWS, largest)?;
        let (first, batches) = (schedule.options.first_number, schedule.batches_per_epoch());
        if first > batches {
            let reason = format!(
                "cannot resume at batch {first} of an epoch of {batches}; \
                 use the tables and options of the run that stopped"
            );
            return Err(Error::InvalidOption { operation, reason });
        }
        Ok(schedule)
    }

    pub fn batches_per_epoch(&self) -> usize {
        match self.options.drop_last {
            true => self.shard_rows(0) / self.options.batch_size,
            false => self.shard_rows(0).div_ceil(self.options.batch_size),
        }
    }

    /// The epoch and the number of each batch, in order.
    pub fn batches(&self) -> impl Iterator<Item = (u64, usize)> {
        let LoaderOptions { first_epoch, first_number, epochs, .. } = self.options;
        let batches = self.batches_per_epoch();
        // Endless empty epochs would never yield, and never end.
        (first_epoch..epochs).take_while(move |_| batches > 0).flat_map(move |epoch| {
            let first = if epoch == first_epoch { first_number } else { 0 };
            (first..batches).map(move |number| (epoch, number))
        })
    }

    /// The rows of one of [`Schedule::batches`].
    pub fn rows(&self, operation: &'static str, epoch: u64, number: usize) -> Result<Vec<usize>> {
        let LoaderOptions { seed, rank, world_size, shuffle, .. } = self.options;
        let start = self.start_of(number);
        let mut rows = zeroed_vec(operation, self.start_of(number + 1) - start)?;
        let shuffle = shuffle.then(|| Shuffle::new(self.table_rows, seed, epoch));
        let task_rows = if rows.len() < 2 * TASK_ROWS { 2 * TASK_ROWS } else { TASK_ROWS };
        threads::for_each_chunk(&mut rows, task_rows, &|first, rows| {
            for (i, row) in rows.iter_mut().enumerate() {
                let position = (start + first + i) * world_size + rank;
                *row = shuffle.as_ref().map_or(position, |shuffle| shuffle.row(position));
            }
        });
        Ok(rows)
    }

    /// Where a batch begins among this rank's rows: after full batches, but early enough to leave a
    /// row for each batch from it on, if the rank has that many.
    ///
    /// Stored checkpoints count on a start of at most `number * batch_size`. A later one would skip rows.
    fn start_of(&self, number: usize) -> usize {
        let (rows, batches) = (self.shard_rows(self.options.rank), self.batches_per_epoch());
        let reserved = if rows >= batches { batches - number } else { 0 };
        number.saturating_mul(self.options.batch_size).min(rows - reserved)
    }

    /// Rank 0 has the most, and no other has more than one fewer.
    fn shard_rows(&self, rank: usize) -> usize {
        let (rows, world_size) = (self.table_rows, self.options.world_size);
        rows / world_size + usize::from(self.options.deals_every_row() && rank < rows % world_size)
    }
}
