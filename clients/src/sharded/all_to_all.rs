//! What a sharded table needs of a transport.

use std::ops::Range;

use anyhow::Result;
use cumat::{Matrix, Pod, View};

/// One rank's end of a collective in which every rank sends rows to every rank, itself included.
pub trait AllToAll {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn world_size(&self) -> usize;

    /// Sends each rank its share of the rows of `src`, which has no gaps. Returns the shares that the
    /// ranks have sent here, on the stream of `src`. All ranks must call it, with shares that agree.
    ///
    /// # Errors
    /// If the transport fails.
    fn all_to_all<T: Pod>(
        &self,
        src: View<T>,
        sent: &Shares,
        received: &Shares,
    ) -> Result<Matrix<T>>;
}

/// Consecutive ranges of rows, one for each rank.
#[derive(Clone, Debug)]
pub struct Shares {
    /// From zero, and ascending.
    offsets: Vec<usize>,
}

impl Shares {
    /// Shares of these lengths.
    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut offsets = vec![0];
        for length in lengths {
            offsets.push(offsets[offsets.len() - 1] + length);
        }
        Self { offsets }
    }

    /// The rows of one rank.
    pub fn of(&self, rank: usize) -> Range<usize> {
        self.offsets[rank]..self.offsets[rank + 1]
    }

    /// The rows of all.
    pub fn total(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }
}
