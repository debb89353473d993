//! Running maxima and products, and recurrences.

use cumat::{Axis, op};

use super::prelude::*;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RunningOperator {
    Max,
    Product,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Running {
    pub src: Operand,
    pub operator: RunningOperator,
    pub is_down: bool,
    pub turns: usize,
}

fn axis(is_down: bool) -> Axis {
    if is_down { Axis::Cols } else { Axis::Rows }
}

/// Fails unless each result `follows` from its position and the result before it, if there is one.
fn check_steps<T: Scalar>(
    results: &[T],
    cols: usize,
    is_down: bool,
    follows: impl Fn(usize, Option<T>) -> bool,
) -> Result<()> {
    let before = |at: usize| match is_down {
        true => at.checked_sub(cols),
        false => (!at.is_multiple_of(cols)).then(|| at - 1),
    };
    let wrong = (0..results.len()).find(|&at| !follows(at, before(at).map(|at| results[at])));
    ensure!(wrong.is_none(), "result {wrong:?} is wrong");
    Ok(())
}

/// Whether a result is within a few roundings of `exact`, at the size of `scale`.
fn is_near<T: Scalar>(found: T, exact: f64, scale: f64) -> bool {
    (found.widen() - exact).abs() <= scale * if size_of::<T>() == 2 { 2e-2 } else { 1e-5 }
}

impl Running {
    pub fn new(src: Operand, operator: RunningOperator, is_down: bool) -> Self {
        Self { src, operator, is_down, turns: 1 }
    }

    fn check<T: Scalar>(self, items: &[T], results: &[T]) -> Result<()> {
        let is_integer = T::near(0.5).widen() == 0.0;
        check_steps(results, self.src.shape.1, self.is_down, |at, before| {
            let (item, found) = (items[at], results[at]);
            match (before, self.operator) {
                (None, _) => found == item,
                (Some(before), RunningOperator::Max) => {
                    found == if item > before { item } else { before }
                }
                (Some(before), RunningOperator::Product) if is_integer => {
                    let bits = |it: T| {
                        bytemuck::bytes_of(&it)
                            .iter()
                            .rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
                    };
                    bits(found)
                        == bits(before).wrapping_mul(bits(item))
                            & u64::MAX >> (64 - 8 * size_of::<T>())
                }
                (Some(before), RunningOperator::Product) => {
                    // Products of such data soon underflow.
                    let exact = before.widen() * item.widen();
                    is_near(found, exact, exact.abs().max(1e-20))
                }
            }
        })
    }
}

impl Workload for Running {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (work, axis) = (*self, axis(self.is_down));
        with_number!(work.src.element, |T| {
            let mut src = Buffer::<T>::random(device, work.src, work.turns)?;
            let mut dst = Buffer::<T>::zeros(device, work.src, work.turns)?;
            job!(|step| match (step, work.operator) {
                (Reuse, RunningOperator::Max) =>
                    src.next()?.scan_into(axis, op::Max, &mut dst.next_mut()?)?,
                (Reuse, RunningOperator::Product) =>
                    src.next()?.scan_into(axis, op::Product, &mut dst.next_mut()?)?,
                (Allocate, RunningOperator::Max) => _ = src.next()?.scan(axis, op::Max)?,
                (Allocate, RunningOperator::Product) => _ = src.next()?.scan(axis, op::Product)?,
                (Check, _) => work.check(&src.first()?, &dst.first()?)?,
            })
        })
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Recurrence {
    pub a: Operand,
    pub b: Operand,
    pub is_down: bool,
    pub turns: usize,
}

impl Recurrence {
    /// Its factors are between zero and one, so that it stays finite.
    pub fn new(b: Operand, is_down: bool) -> Self {
        Self { a: b.of(Values::Uniform), b, is_down, turns: 1 }
    }

    fn check<T: Scalar>(self, a: &[T], b: &[T], h: &[T]) -> Result<()> {
        check_steps(h, self.b.shape.1, self.is_down, |at, before| {
            let kept = a[at].widen() * before.map_or(0.0, T::widen);
            is_near(h[at], kept + b[at].widen(), 1.0 + kept.abs() + b[at].widen().abs())
        })
    }
}

impl Workload for Recurrence {
    fn bytes(&self) -> usize {
        3 * self.b.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (work, axis) = (*self, axis(self.is_down));
        with_one_of!([Bf16 = cumat::bf16, F32 = f32, F64 = f64], work.b.element, |T| {
            let mut a = Buffer::<T>::random(device, work.a, work.turns)?;
            let mut b = Buffer::<T>::random(device, work.b, work.turns)?;
            let mut h = Buffer::<T>::zeros(device, work.b, work.turns)?;
            job!(|step| match step {
                Reuse => b.next()?.recurrence_into(axis, &a.next()?, &mut h.next_mut()?)?,
                Allocate => _ = b.next()?.recurrence(axis, &a.next()?)?,
                Check => work.check(&a.first()?, &b.first()?, &h.first()?)?,
            })
        })
    }
}
