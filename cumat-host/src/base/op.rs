//! Operators, to pass to [`reduce`](crate::MatrixBase::reduce) and [`scan`](crate::MatrixBase::scan).
//!
//! Results are NumPy's. So a NaN spreads, through [`Min`] and [`Max`] too.

/// The sum.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum;

/// The product. It is for scans only.
#[derive(Clone, Copy, Debug, Default)]
pub struct Product;

/// The sum, divided by the count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean;

/// The smallest value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Min;

/// The largest value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Max;

/// The position of the first smallest value, or of the first NaN.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArgMin;

/// The position of the first largest value, or of the first NaN.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArgMax;

/// The mean, and the mean squared deviation from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct MeanVar;

/// The logarithm of the sum of `e` to the power of each value.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogSumExp;
