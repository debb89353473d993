//! The lengths of bags.

use fastrand::Rng;

use anyhow::{Result, bail};
use serde::Serialize;

/// How rows are shared among bags.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Lengths {
    /// As rank^-0.7, in random order.
    Skewed,
    Even,
    /// One bag in the middle has all rows.
    One,
    /// Each bag has one row, but for the first.
    Ones,
    /// One bag in a thousand has any.
    Sparse,
}

impl Lengths {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "skewed" => Self::Skewed,
            "even" => Self::Even,
            "one" => Self::One,
            "ones" => Self::Ones,
            "sparse" => Self::Sparse,
            _ => bail!("lengths are skewed, even, one, ones or sparse"),
        })
    }

    pub fn of(self, rows: usize, bags: usize) -> Vec<usize> {
        let share =
            |number: usize, count: usize| rows * (number + 1) / count - rows * number / count;
        let ones = rows.min(bags - 1);
        let length = |bag: usize| match self {
            Self::One if bag == bags / 2 => rows,
            Self::Ones if bag == 0 => rows - ones,
            Self::Ones => usize::from(bag <= ones),
            Self::Sparse if bag.is_multiple_of(1000) => share(bag / 1000, bags.div_ceil(1000)),
            Self::Even => share(bag, bags),
            _ => 0,
        };
        match self {
            Self::Skewed => skewed_lengths(rows, bags),
            _ => (0..bags).map(length).collect(),
        }
    }
}

/// The lengths of `bags` bags, which sum to `items` and go as rank^-0.7, in random order.
fn skewed_lengths(items: usize, bags: usize) -> Vec<usize> {
    let mut total = 0.0;
    let sums = Vec::from_iter((1..=bags).map(|rank| {
        total += (rank as f64).powf(-0.7);
        total
    }));
    // Rounding the ends, and not the lengths, loses no item.
    let mut begin = 0;
    let mut lengths = Vec::from_iter(sums.iter().map(|sum| {
        let end = (sum / total * items as f64).round() as usize;
        end - std::mem::replace(&mut begin, end)
    }));
    Rng::with_seed(1).shuffle(&mut lengths);
    lengths
}
