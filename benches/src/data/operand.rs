//! Matrices of random values.

use std::f32::consts::TAU;

use anyhow::{Result, ensure};
use cumat::{Device, HostMatrix, Matrix, Shape};
use rayon::prelude::*;
use serde::Serialize;

use super::{Element, Placement, Scalar, fill_random};

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind")]
pub enum Values {
    /// Any integer, or floats in `[0, 1)`.
    Uniform,
    Normal {
        deviation: f32,
    },
    /// Whole numbers from 0.
    Under {
        limit: usize,
    },
    /// Whole numbers from `least`.
    Between {
        least: usize,
        limit: usize,
    },
    /// Zeros, with a one in every `period` on average.
    Mask {
        period: usize,
    },
    Equal,
}

/// The order of the values within each row.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Arrangement {
    Random,
    Ascending,
    Descending,
}

#[derive(Clone, Copy, Serialize)]
pub struct Operand {
    pub element: Element,
    pub shape: Shape,
    pub values: Values,
    pub arrangement: Arrangement,
    pub placement: Placement,
}

impl Operand {
    /// Uniform, and densely row-major.
    pub fn new(element: Element, shape: Shape) -> Self {
        let (values, arrangement) = (Values::Uniform, Arrangement::Random);
        Self { element, shape, values, arrangement, placement: Placement::DENSE }
    }

    pub fn f32(shape: Shape) -> Self {
        Self::new(Element::F32, shape)
    }

    pub fn of(self, values: Values) -> Self {
        Self { values, ..self }
    }

    pub fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    pub fn arranged(self, arrangement: Arrangement) -> Self {
        Self { arrangement, ..self }
    }

    pub fn placed(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    pub fn len(self) -> usize {
        self.shape.0 * self.shape.1
    }

    pub fn row_bytes(self) -> usize {
        self.shape.1 * self.element.bytes()
    }

    pub fn bytes(self) -> usize {
        self.shape.0 * self.row_bytes()
    }

    /// The values row after row, the same at each call.
    pub fn host<T: Scalar>(self) -> Vec<T> {
        let mut values = bytemuck::zeroed_vec(self.len());
        self.fill(&mut values);
        values
    }

    fn fill<T: Scalar>(self, values: &mut [T]) {
        // Seeded by the shape, so that the operands of one call differ.
        let seed = (self.shape.0 * 31 + self.shape.1) as u32;
        fill_random(values, seed, |rng| match self.values {
            Values::Uniform => T::uniform(rng),
            Values::Normal { deviation } => {
                // The Box-Muller transform.
                let normal = (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (TAU * rng.f32()).cos();
                T::near((deviation * normal).into())
            }
            Values::Under { limit } => T::near(rng.usize(..limit) as f64),
            Values::Between { least, limit } => T::near(rng.usize(least..limit) as f64),
            Values::Mask { period } => T::near((rng.usize(..period) == 0).into()),
            Values::Equal => T::near(1.0),
        });
        if self.arrangement != Arrangement::Random {
            values.par_chunks_mut(self.shape.1).for_each(|row| {
                row.sort_unstable_by(|a, b| a.partial_cmp(b).expect("no value is NaN"));
                if self.arrangement == Arrangement::Descending {
                    row.reverse();
                }
            });
        }
    }

    /// A dense matrix. An offset or gaps need a [`Buffer`](super::Buffer).
    pub fn matrix<T: Scalar>(self, device: &Device) -> Result<Matrix<T>> {
        ensure!(self.placement.offset + self.placement.gap == 0, "this workload takes no view");
        let matrix = Matrix::from_slice(device, self.shape, &self.host())?;
        Ok(match self.placement.is_col_major {
            true => matrix.t().to_matrix()?.into_transposed(),
            false => matrix,
        })
    }

    pub fn page_locked(self, device: &Device) -> Result<HostMatrix<f32>> {
        let mut matrix = HostMatrix::zeros(device, self.shape)?;
        self.fill(matrix.as_mut_slice()?);
        Ok(matrix)
    }
}
