//! Matrices that are given by a formula, for the calls that reach each kernel.

use std::fmt::Debug;

use crate::tests::support::Target;
use crate::{HostMatrix, Indices, Matrix, Pod, Result, Shape, bf16, f16};

/// Calls a generic function with each list of types.
macro_rules! each {
    ($test:ident($device:expr): $($($element:ty)=>+),+) => {$($test::<$($element),+>($device)?;)+};
}
pub(crate) use each;

pub trait Number: Pod + Debug + PartialEq {
    /// The nearest value. Every sum here is exact until then.
    fn of(value: usize) -> Self;
}

macro_rules! numbers {
    ($($element:ty)+, halves: $($half:ty)+) => {
        $(impl Number for $element {
            fn of(value: usize) -> Self {
                value as Self
            }
        })+
        $(impl Number for $half {
            fn of(value: usize) -> Self {
                Self::from_f32(value as f32)
            }
        })+
    };
}

numbers!(u8 u16 u32 u64 u128 i8 i16 i32 i64 f32 f64, halves: f16 bf16);

/// The element at a row and a column.
pub type Formula<'a> = &'a dyn Fn(usize, usize) -> usize;

pub fn pattern(row: usize, col: usize) -> usize {
    (7 * row + 3 * col) % 23
}

pub fn values<T: Number>((rows, cols): Shape, formula: Formula) -> Vec<T> {
    (0..rows * cols).map(|i| T::of(formula(i / cols, i % cols))).collect()
}

pub fn matrix<T: Number>(device: &Target, shape: Shape, formula: Formula) -> Result<Matrix<T>> {
    Matrix::from_slice(device, shape, &values(shape, formula))
}

pub fn host_pattern<T: Number>(device: &Target, shape: Shape) -> Result<HostMatrix<T>> {
    let mut matrix = HostMatrix::zeros(device, shape)?;
    matrix.copy_from_slice(&values(shape, &pattern)).map(|()| matrix)
}

#[track_caller]
pub fn check<T: Number>(found: &Matrix<T>, formula: Formula) -> Result<()> {
    assert!(found.to_vec()? == values(found.shape(), formula), "{found:?}");
    Ok(())
}

/// Enough for the concat kernels, and for a table of parts that is not in the parameters.
pub const ROWS: usize = 41;

pub fn reversal(device: &Target) -> Result<Indices> {
    Indices::from_matrix(&matrix::<i64>(device, (ROWS, 1), &|row, _| ROWS - 1 - row)?)
}

pub fn reversed(row: usize, col: usize) -> usize {
    pattern(ROWS - 1 - row, col)
}
