//! Trains a sharded table, and compares it with one whole table that plain loops train.

use std::ops::Range;

use anyhow::Result;
use cumat::{Matrix, Stream};

use super::{AllToAll, ShardedTable};
use crate::{ensure_same, whole_numbers};

/// Each step adds four bits to the fractions of values that began as small whole numbers. So for this
/// many steps every sum is exact in any order, if no id occurs more than 16 times in a step.
const STEPS: usize = 5;
const LEARNING_RATE: f32 = 1.0 / 16.0;

/// The sizes of a run, which pulls the rows of random ids towards random targets.
#[derive(Clone, Copy)]
pub struct Training {
    /// Rows in the whole table.
    pub rows: usize,
    /// Its columns.
    pub cols: usize,
    /// About the ids of each rank in a step. All ranks together must have fewer than half the rows.
    pub batch: usize,
}

impl Training {
    /// One rank's ids and their targets. In step 1 the ids all have one owner, and in step 2 the last
    /// rank has none. Otherwise, some are padding, and all ranks ask twice for the last row.
    fn batch(self, step: usize, rank: usize, world_size: usize) -> (Vec<i64>, Vec<f32>) {
        let (rng, rows) =
            (&mut fastrand::Rng::with_seed((rank * STEPS + step) as u64), self.rows as i64);
        let mut random =
            |limit: i64| Vec::from_iter((0..self.batch + rank).map(|_| rng.i64(0..limit)));
        let ids = match step {
            1 => random(rows / world_size as i64),
            2 if rank + 1 == world_size => Vec::new(),
            _ => {
                [&[rows - 1, -1, rows][..], &random(rows), &[i64::MAX, i64::MIN, rows - 1]].concat()
            }
        };
        let targets = whole_numbers(ids.len() * self.cols, 1 + rank * STEPS + step);
        (ids, targets)
    }

    /// The whole table at the end, and what `rank` has looked up in each step.
    fn in_plain_loops(self, rank: usize, world_size: usize) -> (Vec<f32>, Vec<Vec<f32>>) {
        let (cols, mut table) = (self.cols, whole_numbers(self.rows * self.cols, 0));
        let mut lookups = Vec::new();
        for step in 0..STEPS {
            let before = table.clone();
            for asker in 0..world_size {
                let (ids, targets) = self.batch(step, asker, world_size);
                let mut found = vec![0.0; targets.len()];
                for (position, &id) in ids.iter().enumerate() {
                    for col in (0..cols).filter(|_| (0..self.rows as i64).contains(&id)) {
                        let (in_table, in_batch) =
                            (id as usize * cols + col, position * cols + col);
                        found[in_batch] = before[in_table];
                        table[in_table] -= LEARNING_RATE * (before[in_table] - targets[in_batch]);
                    }
                }
                lookups.extend((asker == rank).then_some(found));
            }
        }
        (table, lookups)
    }
}

/// Runs this rank's side of the training.
///
/// # Errors
/// If a lookup, or this rank's part of the trained table, differs at all from that of one process.
pub fn check_training(home: &Stream, ranks: &impl AllToAll, training: Training) -> Result<()> {
    let (Training { rows, cols, .. }, rank, world_size) =
        (training, ranks.rank(), ranks.world_size());
    let values_of =
        |table: &[f32], rows: Range<usize>| table[rows.start * cols..rows.end * cols].to_vec();
    let initial = whole_numbers(rows * cols, 0);
    let mut table =
        ShardedTable::new(home, ranks, (rows, cols), |owned| values_of(&initial, owned))?;
    let mut lookups = Vec::new();
    for step in 0..STEPS {
        let (ids, targets) = training.batch(step, rank, world_size);
        let targets = Matrix::from_slice(home, (ids.len(), cols), &targets)?;
        let every_row = Matrix::arange(home, 0..ids.len())?;
        let (found, route) =
            table.lookup(Matrix::from_slice(home, (ids.len(), 1), &ids)?.view())?;
        // That of half the squared error.
        let mut gradient = found.to_matrix()?;
        gradient.scatter_add_rows(&every_row, &targets, -1.0)?;
        table.add(&route, gradient.view(), -LEARNING_RATE)?;
        lookups.push(found);
    }

    let (expected_table, expected_lookups) = training.in_plain_loops(rank, world_size);
    for (step, (found, expected)) in lookups.iter().zip(&expected_lookups).enumerate() {
        ensure_same(&format!("the lookup of step {step}"), &found.to_vec()?, expected)?;
    }
    let (owned, part) = table.part();
    ensure_same(&format!("rows {owned:?}"), &part.to_vec()?, &values_of(&expected_table, owned))
}
