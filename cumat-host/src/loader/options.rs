//! What a loader can be asked to do.

use crate::base::{Error, Result};

/// Far more than hides any delay, and few enough that the loader's queues stay small.
const MAX_PREFETCH: usize = 1024;

/// Settings for a [`Loader`](crate::Loader), which checks them.
///
/// ```
/// # use cumat::LoaderOptions;
/// let options = LoaderOptions::new(256).seed(7).epochs(90).shard(3, 8).drop_last(true);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct LoaderOptions {
    pub(super) batch_size: usize,
    pub(super) seed: u64,
    pub(super) epochs: u64,
    pub(super) shuffle: bool,
    pub(super) drop_last: bool,
    /// `None` until it is set, so that `drop_last` conflicts only with an explicit `true`.
    every_row: Option<bool>,
    pub(super) prefetch: usize,
    pub(super) rank: usize,
    pub(super) world_size: usize,
    pub(super) first_epoch: u64,
    pub(super) first_number: usize,
}

impl LoaderOptions {
    /// One epoch over all rows, in batches of `batch_size`, with seed 0 and two batches ahead.
    pub fn new(batch_size: usize) -> Self {
        Self {
            batch_size,
            seed: 0,
            epochs: 1,
            shuffle: true,
            drop_last: false,
            every_row: None,
            prefetch: 2,
            rank: 0,
            world_size: 1,
            first_epoch: 0,
            first_number: 0,
        }
    }

    /// Picks the shuffle of every epoch.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Whether to shuffle, which is the default. If not, every epoch is in the tables' own order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Ends after epochs `0..epochs`, wherever the loader resumes. `u64::MAX` is endless in effect.
    pub fn epochs(self, epochs: u64) -> Self {
        Self { epochs, ..self }
    }

    /// Whether to leave out the rows at the end of an epoch that do not make a full batch for every
    /// rank. By default they are kept.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// How many batches are fetched ahead, from 1 to 1024. It does not change the batches.
    pub fn prefetch(self, depth: usize) -> Self {
        Self { prefetch: depth, ..self }
    }

    /// Takes the share of one of `world_size` loaders, whose other options must be the same.
    ///
    /// The shuffled rows are dealt to the ranks in turn, so an epoch has each row exactly once. All
    /// ranks get the same number of batches, so that collectives never hang.
    ///
    /// If the rows do not divide evenly, the later ranks get one fewer. A rank whose last batch would
    /// then be empty moves a row into it from the batch before. So a batch is empty only if there are
    /// fewer rows than batches: with more ranks than rows, or with uneven shares in batches of 1.
    ///
    /// ```
    /// # use cumat::{Device, Loader, LoaderOptions, PageableTable};
    /// let table = PageableTable::new((7, 1), [0u8; 7])?;
    /// let batches = |rank| -> cumat::Result<Vec<_>> {
    ///     let options = LoaderOptions::new(3).shuffle(false).shard(rank, 2);
    ///     let loader = Loader::new(&Device::cpu(), table.clone(), options)?;
    ///     loader.map(|batch| Ok(batch?.indices().to_vec())).collect()
    /// };
    /// assert_eq!(batches(0)?, [vec![0, 2, 4], vec![6]]);
    /// assert_eq!(batches(1)?, [vec![1, 3], vec![5]]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    pub fn shard(self, rank: usize, world_size: usize) -> Self {
        Self { rank, world_size, ..self }
    }

    /// Whether the rows that do not divide among the ranks are dealt out too, which is the default.
    ///
    /// With `false`, all ranks get batches of the same sizes, none of them empty, and the last
    /// `rows % world_size` rows of each shuffle go to nobody. [`drop_last`](Self::drop_last) implies
    /// that, and cannot be combined with `true`.
    pub fn every_row(self, every_row: bool) -> Self {
        Self { every_row: Some(every_row), ..self }
    }

    /// Starts at the batch with this [`epoch`](crate::Batch::epoch) and
    /// [`number`](crate::Batch::number), at no cost.
    ///
    /// One past an epoch's last batch is the start of the next, so a checkpoint can always store
    /// `(batch.epoch(), batch.number() + 1)`.
    pub fn resume_at(self, epoch: u64, number: usize) -> Self {
        Self { first_epoch: epoch, first_number: number, ..self }
    }

    pub(super) fn deals_every_row(&self) -> bool {
        self.every_row.unwrap_or(!self.drop_last)
    }

    /// Checks what does not depend on the tables.
    pub(super) fn check(&self, operation: &'static str) -> Result<()> {
        let Self { prefetch, rank, world_size, .. } = *self;
        let reason = if self.batch_size == 0 {
            "the batch size is 0, but must be at least 1".into()
        } else if !(1..=MAX_PREFETCH).contains(&prefetch) {
            format!("the prefetch depth is {prefetch}, but must be in 1..={MAX_PREFETCH}")
        } else if rank >= world_size {
            format!("the rank is {rank}, but must be less than the world size, {world_size}")
        } else if self.deals_every_row() && self.drop_last {
            "`drop_last` leaves out rows that `every_row` asks for; set only one of them".into()
        } else {
            return Ok(());
        };
        Err(Error::InvalidOption { operation, reason })
    }
}
