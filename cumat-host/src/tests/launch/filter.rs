//! The general filter in a user's kernel and on the host, against iterators.

use cumat_device::algorithm::filter::{self, Schedule, Shares};
use fastrand::Rng;

use super::filter_kernels::{self as kernels, Operands, PADDING};
use crate::tests::support::{Target, assert_same};
use crate::{Grid, Matrix, Result};

kernel_tests!(keeps_values_in_order);

/// What every total starts as.
const START: f64 = 1000.0;

struct Case {
    scores: Vec<i16>,
    weights: Vec<f32>,
    /// The values that are kept.
    kept: Vec<f64>,
    /// Their number, and then the running count at each position.
    counts: Vec<u64>,
}

impl Case {
    /// About `percent` of the scores are above their weights.
    fn new(rng: &mut Rng, len: usize, percent: i16) -> Self {
        let scores = Vec::from_iter((0..len).map(|_| percent - rng.i16(0..100)));
        let weights = Vec::from_iter((0..len).map(|_| f32::from(rng.u8(..)) / 256.0));
        let (mut kept, mut counts) = (vec![], vec![0]);
        for position in 0..len {
            if scores[position] > 0 && position % 10 != 7 {
                kept.push(f64::from(weights[position]) + position as f64);
            }
            counts.push(kept.len() as u64);
        }
        counts[0] = kept.len() as u64;
        Self { scores, weights, kept, counts }
    }

    /// Too little room, just enough, and more than there are items.
    fn capacities(&self) -> [usize; 4] {
        [0, self.kept.len() / 2, self.kept.len(), self.scores.len() + 100]
    }

    fn totals(&self, capacity: usize, padding: f64) -> Vec<f64> {
        Vec::from_iter((0..capacity).map(|place| START + self.kept.get(place).unwrap_or(&padding)))
    }
}

fn keeps_values_in_order(device: &Target) -> Result<()> {
    let (function, rng) = (load!(device, kernels::keep_high_scores)?, &mut Rng::with_seed(1));
    let long = if device.is_cuda() { 1_000_003 } else { 9001 };
    for (len, percent) in
        [(0, 50), (1, 100), (33, 50), (1024, 100), (2500, 0), (long, 3), (long, 60)]
    {
        let case = Case::new(rng, len, percent);
        let scores = Matrix::from_slice(device, (1, len), &case.scores)?;
        let weights = Matrix::from_slice(device, (1, len), &case.weights)?;
        for shares in [
            Shares::default(),
            Shares { threads: 32, thread_items: 32, rounds: 3, fan_log2: 1 },
            Shares { threads: 96, thread_items: 4, rounds: 2, fan_log2: 2 },
            Shares { threads: 256, thread_items: 1, rounds: 4, fan_log2: 5 },
        ] {
            for capacity in case.capacities() {
                let schedule = Schedule::new(len as u64, capacity as u64, shares);
                let mut scratch =
                    Matrix::zeros(device, (1, schedule.scratch_bytes() as usize / 8))?;
                let mut totals = Matrix::from_slice(device, (1, capacity), &vec![START; capacity])?;
                let mut counts =
                    Matrix::from_slice(device, (1, len + 1), &vec![u64::MAX; len + 1])?;
                let grid = Grid::new(schedule.blocks() as usize, schedule.threads() as usize)
                    .shared_bytes(schedule.shared_bytes() as usize);
                let items = shares.thread_items;
                let arguments =
                    (schedule, items, &mut scratch, &scores, &weights, &mut totals, &mut counts);
                // SAFETY: the launch follows the schedule, which has the sizes of the lines.
                unsafe { function.launch(grid, arguments) }?;
                let context = (len, percent, shares, capacity);
                assert_same(&totals.to_vec()?, &case.totals(capacity, PADDING), context);
                assert_same(&counts.to_vec()?, &case.counts, context);
            }
        }
    }
    Ok(())
}

#[test]
fn the_host_keeps_the_same_in_parts() {
    let rng = &mut Rng::with_seed(2);
    for (len, percent) in [(0, 50), (64, 100), (1000, 0), (1000, 50)] {
        let case = Case::new(rng, len, percent);
        for capacity in case.capacities() {
            let mut totals = vec![START; capacity];
            let (scores, weights) = (case.scores.as_ptr(), case.weights.as_ptr());
            let it = Operands { scores, weights, totals: totals.as_mut_ptr() };
            let (cut, mut count) = (len as u64 / 3, 0);
            for items in [0..cut, cut..len as u64] {
                let places = count..capacity as u64;
                // SAFETY: the lines have these items and places.
                count += unsafe {
                    filter::on_host(items, places, it.predicate(), it.values(), it.store())
                };
            }
            assert_eq!((count, totals), (case.counts[0], case.totals(capacity, 0.0)));
        }
    }
}

#[test]
#[should_panic = "a filter cannot have"]
fn a_block_is_whole_warps() {
    Schedule::new(100, 100, Shares { threads: 48, ..Shares::default() });
}
