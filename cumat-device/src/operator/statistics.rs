//! Variances and sums of exponentials in one pass, with no cancellation and no overflow.

use bytemuck::{Pod, Zeroable};

use super::{Operator, fold_in_any_order};
use crate::raw::real::Real;

#[inline(always)]
fn sum<F: Real>(count: usize, term: impl Fn(usize) -> F) -> F {
    fold_in_any_order(count, term, |left, right| left + right)
}

/// The count, the mean and the spread of some `f32`s or `f64`s.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Moments<F> {
    count: F,
    /// Their sum is the mean. One float would blur small deviations from a large mean.
    mean: [F; 2],
    /// The sum of the squared deviations.
    squares: F,
}

// SAFETY: it is four floats of one type.
unsafe impl<F: Real> Zeroable for Moments<F> {}
// SAFETY: as above.
unsafe impl<F: Real> Pod for Moments<F> {}

impl<F: Real> Moments<F> {
    /// Those of one number.
    #[inline(always)]
    pub fn of(value: F) -> Self {
        Self { count: F::ONE, mean: [value, F::IDENTITY], squares: F::IDENTITY }
    }

    /// The mean, which for no numbers is a NaN.
    #[inline(always)]
    pub fn mean(self) -> F {
        if self.count == F::ZERO { F::NAN } else { self.mean[0] + self.mean[1] }
    }

    /// The mean squared deviation: NumPy's `var`, which divides by the count.
    #[inline(always)]
    pub fn variance(self) -> F {
        if self.mean[0].is_finite() { (F::ZERO + self.squares) / self.count } else { F::NAN }
    }
}

/// Joins [`Moments`].
#[derive(Clone, Copy, Debug)]
pub struct MeanAndVariance;

impl<F: Real> Operator<Moments<F>> for MeanAndVariance {
    const IDENTITY: Moments<F> =
        Moments { count: F::ZERO, mean: [F::ZERO, F::IDENTITY], squares: F::IDENTITY };
    const COMMUTES: bool = true;

    #[inline(always)]
    fn combine(self, left: Moments<F>, right: Moments<F>) -> Moments<F> {
        self.combine_all(left, 1, inlined!(|_| right))
    }

    /// Means are taken relative to one of them, so that the differences are exact where they are small.
    #[inline(always)]
    fn combine_all(
        self,
        first: Moments<F>,
        len: usize,
        nth: impl Fn(usize) -> Moments<F>,
    ) -> Moments<F> {
        macro_rules! total {
            ($term:expr) => {
                $term(first) + sum(len, inlined!(|i| $term(nth(i))))
            };
        }
        let count = total!(|it: Moments<F>| it.count);
        let pivot = if first.count == F::ZERO { nth(0).mean[0] } else { first.mean[0] };
        let offset = |it: Moments<F>| it.mean[0] - pivot + it.mean[1];
        let share = F::ONE / count.larger(F::ONE);
        let shift = total!(|it: Moments<F>| it.count * offset(it)) * share;
        // Multiplying by a count of zero first keeps the square of an identity's distance from overflowing.
        let squares =
            total!(|it: Moments<F>| it.squares
                + it.count * (offset(it) - shift) * (offset(it) - shift));
        let high = pivot + shift;
        if !high.is_finite() {
            // Infinities spread as in a plain sum, and means that are merely too far apart still give theirs.
            let mean = total!(|it: Moments<F>| it.mean[0] * (it.count * share));
            return Moments { count, mean: [mean, F::ZERO], squares: F::ZERO - F::NEG_INFINITY };
        }
        Moments { count, mean: [high, shift - (high - pivot)], squares }
    }
}

/// The sum of `e` to the power of some `f32`s or `f64`s, relative to the largest of them.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ExpSum<F> {
    /// The largest number. Beside a NaN it may be any, since `sum` is then a NaN.
    pub max: F,
    /// The sum of `exp(x - max)`. If `max` is infinite, it is that of `exp(x)`.
    pub sum: F,
}

// SAFETY: it is two floats of one type.
unsafe impl<F: Real> Zeroable for ExpSum<F> {}
// SAFETY: as above.
unsafe impl<F: Real> Pod for ExpSum<F> {}

impl<F: Real> ExpSum<F> {
    /// That of one number.
    #[inline(always)]
    pub fn of(value: F) -> Self {
        Self { max: value, sum: F::ONE }
    }

    /// The logarithm of the whole sum.
    #[inline(always)]
    pub fn ln(self) -> F {
        self.max + self.sum.logarithm()
    }
}

/// Joins [`ExpSum`]s.
#[derive(Clone, Copy, Debug)]
pub struct LogSumExp;

impl<F: Real> Operator<ExpSum<F>> for LogSumExp {
    // Its one term is zero. With the same `sum` as any single number's, masking an item changes only `max`.
    const IDENTITY: ExpSum<F> = ExpSum { max: F::NEG_INFINITY, sum: F::ONE };
    const COMMUTES: bool = true;

    #[inline(always)]
    fn combine(self, left: ExpSum<F>, right: ExpSum<F>) -> ExpSum<F> {
        if size_of::<F>() < 8 {
            return self.combine_all(left, 1, inlined!(|_| right));
        }
        // The exponential of an `f64` is slow, and that of the larger side is known: one, unless it is not finite.
        let (larger, smaller) = if left.max >= right.max { (left, right) } else { (right, left) };
        let (pivot, power) = match larger.max {
            max if max.is_finite() => (max, F::ONE),
            max => (F::ZERO, if max < F::ZERO { F::ZERO } else { max }),
        };
        let sum = larger.sum * power + smaller.sum * (smaller.max - pivot).quick_exp();
        ExpSum { max: larger.max, sum }
    }

    #[inline(always)]
    fn combine_all(
        self,
        first: ExpSum<F>,
        count: usize,
        nth: impl Fn(usize) -> ExpSum<F>,
    ) -> ExpSum<F> {
        let max = first.max.larger(fold_in_any_order(count, inlined!(|i| nth(i).max), F::larger));
        let pivot = if max.is_finite() { max } else { F::ZERO };
        let term = inlined!(|it: ExpSum<F>| it.sum * (it.max - pivot).quick_exp());
        ExpSum { max, sum: term(first) + sum(count, inlined!(|i| term(nth(i)))) }
    }
}
