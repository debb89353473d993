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
    pub(super) every_row: bool,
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
            every_row: false,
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

    /// Whether to leave out an epoch's last batch if it is short. By default it is kept.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// How many batches are fetched ahead, from 1 to 1024. It does not change the batches.
    pub fn prefetch(self, depth: usize) -> Self {
        Self { prefetch: depth, ..self }
    }

    /// Takes the share of one of `world_size` loaders, whose other options must be the same.
    ///
    /// The shuffled rows are dealt to the ranks in turn. All ranks get batches of the same number
    /// and sizes, so that collectives never hang, and no row goes to two. The last
    /// `rows % world_size` of each shuffle go to none, unless [`every_row`](Self::every_row) says
    /// otherwise. With a shuffle, which those are changes with the epoch.
    pub fn shard(self, rank: usize, world_size: usize) -> Self {
        Self { rank, world_size, ..self }
    }

    /// Whether the rows that do not divide among the ranks are dealt out too, so that an epoch has
    /// each row exactly once, as an evaluation needs. By default they are not.
    ///
    /// Every rank still gets the same number of batches, but some ranks' last batch is a row shorter
    /// than the others', and may be empty. It cannot be combined with [`drop_last`](Self::drop_last).
    ///
    /// ```
    /// # use cumat::{Device, Loader, LoaderOptions, PageableTable};
    /// let table = PageableTable::new((5, 1), [0u8; 5])?;
    /// let options = LoaderOptions::new(8).shuffle(false).every_row(true).shard(0, 2);
    /// let batch = Loader::new(&Device::cpu(), table, options)?.next().unwrap()?;
    /// assert_eq!(batch.indices(), [0, 2, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    pub fn every_row(self, every_row: bool) -> Self {
        Self { every_row, ..self }
    }

    /// Starts at the batch with this [`epoch`](crate::Batch::epoch) and
    /// [`number`](crate::Batch::number), at no cost.
    ///
    /// One past an epoch's last batch is the start of the next, so a checkpoint can always store
    /// `(batch.epoch(), batch.number() + 1)`.
    pub fn resume_at(self, epoch: u64, number: usize) -> Self {
        Self { first_epoch: epoch, first_number: number, ..self }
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
        } else if self.every_row && self.drop_last {
            "`drop_last` leaves out rows that `every_row` asks for; set only one of them".into()
        } else {
            return Ok(());
        };
        Err(Error::InvalidOption { operation, reason })
    }
}
