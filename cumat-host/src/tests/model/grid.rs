//! The model's matrix.

use std::ops::{Index, IndexMut};

use crate::Shape;

/// Row-major. An `f64` holds every value that the model uses, of any type.
#[derive(Clone)]
pub struct Grid {
    pub rows: usize,
    pub cols: usize,
    pub values: Vec<f64>,
}

impl Grid {
    pub fn from_fn((rows, cols): Shape, mut value: impl FnMut(usize, usize) -> f64) -> Self {
        Self { rows, cols, values: (0..rows * cols).map(|i| value(i / cols, i % cols)).collect() }
    }

    pub fn set_each(&mut self, value: impl FnMut(usize, usize) -> f64) {
        *self = Self::from_fn((self.rows, self.cols), value);
    }

    pub fn t(&self) -> Self {
        Self::from_fn((self.cols, self.rows), |row, col| self[(col, row)])
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.cols..][..self.cols]
    }

    /// The row that an index names, if it is in range.
    pub fn find_row(&self, index: f64) -> Option<usize> {
        (0.0..self.rows as f64).contains(&index).then_some(index as usize)
    }
}

impl Index<(usize, usize)> for Grid {
    type Output = f64;

    fn index(&self, (row, col): (usize, usize)) -> &f64 {
        &self.values[row * self.cols + col]
    }
}

impl IndexMut<(usize, usize)> for Grid {
    fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut f64 {
        &mut self.values[row * self.cols + col]
    }
}
