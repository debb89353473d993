//! Random lists of indices, and the forms in which a call takes them.

use cumat::{AsIndices, Bags, Device, Indices, Lenient, Matrix, Result};
use fastrand::Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::fill_random;

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind")]
pub enum Spread {
    Uniform,
    Distinct,
    Equal,
    Sorted,
    /// The indices are ranked at random, and the `k`th is drawn in proportion to `k^-exponent`.
    Zipf {
        exponent: f64,
    },
    /// The multiples of `period` are hot. One pick in `period` is of another index.
    Hot {
        period: usize,
    },
}

/// `len` indices under `limit`.
#[derive(Clone, Copy, Serialize)]
pub struct Picks {
    pub len: usize,
    pub limit: usize,
    pub spread: Spread,
}

impl Picks {
    pub fn uniform(len: usize, limit: usize) -> Self {
        Self { len, limit, spread: Spread::Uniform }
    }

    /// The same at each call.
    pub fn host(self) -> Vec<i64> {
        let (len, limit) = (self.len, self.limit as i64);
        let shuffled = || {
            let mut all = Vec::from_iter(0..limit);
            Rng::with_seed(0).shuffle(&mut all);
            all
        };
        match self.spread {
            Spread::Uniform => random(len, |rng| rng.i64(0..limit)),
            Spread::Distinct => shuffled()[..len].to_vec(),
            Spread::Equal => vec![limit / 2; len],
            Spread::Sorted => Vec::from_iter((0..len).map(|i| (i * self.limit / len) as i64)),
            Spread::Zipf { exponent } => {
                let (ranked, mut total) = (shuffled(), 0.0);
                let ranks = (1..self.limit + 1).into_par_iter();
                let mut sums = Vec::from_par_iter(ranks.map(|rank| (rank as f64).powf(-exponent)));
                for sum in &mut sums {
                    total += *sum;
                    *sum = total;
                }
                random(len, |rng| {
                    let share = rng.f64() * total;
                    ranked[sums.partition_point(|&sum| sum < share)]
                })
            }
            Spread::Hot { period } => random(len, |rng| {
                let cold = if rng.usize(..period) == 0 { rng.usize(1..period) } else { 0 };
                (rng.usize(..self.limit) / period * period + cold).min(self.limit - 1) as i64
            }),
        }
    }

    /// The rows that are worth keeping on the device.
    pub fn hot_rows(self) -> Vec<usize> {
        match self.spread {
            Spread::Hot { period } => Vec::from_iter((0..self.limit).step_by(period)),
            _ => Vec::new(),
        }
    }

    /// One row.
    pub fn matrix(self, device: &Device) -> Result<Matrix<i64>> {
        Matrix::from_slice(device, (1, self.len), &self.host())
    }
}

fn random(len: usize, draw: impl Fn(&mut Rng) -> i64 + Sync) -> Vec<i64> {
    let mut picks = vec![0; len];
    fill_random(&mut picks, 0, draw);
    picks
}

/// How much a call can know of its indices and bags beforehand.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Lookup {
    /// They are checked once, and what a call learns of them may be kept.
    Prepared,
    /// Each call takes them from the device anew, so their check and their grouping count.
    Fresh,
    /// They are on the device, and are never checked.
    Lenient,
}

impl Lookup {
    pub fn list(self, device: &Device, picks: Picks) -> Result<List> {
        Ok(match self {
            Self::Prepared => List::Prepared(Indices::from_slice(device, &picks.host())?),
            Self::Fresh => List::Fresh(picks.matrix(device)?),
            Self::Lenient => List::Lenient(picks.matrix(device)?),
        })
    }

    /// `len` rows in bags of `size`, and a last one of what is left.
    pub fn bags(self, device: &Device, len: usize, size: usize) -> Result<Bags> {
        let starts = (0..len).step_by(size);
        if self == Self::Prepared {
            return Bags::from_slice(device, &Vec::from_iter(starts.chain([len])));
        }
        let lengths = Vec::from_iter(starts.map(|start| size.min(len - start)));
        Bags::from_lengths(&Matrix::from_slice(device, (1, lengths.len()), &lengths)?)
    }
}

pub enum List {
    Prepared(Indices),
    Fresh(Matrix<i64>),
    Lenient(Matrix<i64>),
}

impl List {
    pub fn with<R>(&self, call: impl FnOnce(&dyn AsIndices) -> Result<R>) -> Result<R> {
        match self {
            Self::Prepared(indices) => call(indices),
            Self::Fresh(row) => call(&Indices::from_matrix(row)?),
            Self::Lenient(row) => call(&Lenient::new(row)?),
        }
    }
}
