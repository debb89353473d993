//! Reductions and softmax.

use anyhow::Context;
use cumat::{Axis, Numeric, Real, View, op};
use rayon::prelude::*;

use super::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    Sum,
    Mean,
    Max,
    ArgMin,
    /// With the mean.
    Var,
    LogSumExp,
}

impl Statistic {
    pub fn named(name: &str) -> Result<Self> {
        let all = [Self::Sum, Self::Mean, Self::Max, Self::ArgMin, Self::Var, Self::LogSumExp];
        let found = all.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(name));
        found.with_context(|| format!("{name} is none of {all:?}"))
    }

    /// Its value, and the size of the terms that make it.
    pub(super) fn of(self, line: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
        let (count, sum) = (line.clone().count() as f64, || line.clone().sum::<f64>());
        let size = || line.clone().map(f64::abs).sum::<f64>();
        match self {
            Self::Sum => (sum(), size()),
            Self::Mean => (sum() / count, size() / count),
            Self::Max => (line.fold(f64::MIN, f64::max), 0.0),
            Self::ArgMin => (
                line.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |it| it.0) as f64,
                0.0,
            ),
            Self::Var => {
                let mean = sum() / count;
                (line.clone().map(|it| (it - mean).powi(2)).sum::<f64>() / count, size() / count)
            }
            Self::LogSumExp => (line.map(f64::exp).sum::<f64>().ln(), 1.0),
        }
    }
}

/// The statistic of each row or column, in plain loops.
fn exact<T: Scalar>(
    src: &[T],
    cols: usize,
    is_down: bool,
    statistic: Statistic,
) -> Vec<(f64, f64)> {
    let (lines, len, first, step) =
        if is_down { (cols, src.len() / cols, 1, cols) } else { (src.len() / cols, cols, cols, 1) };
    let line =
        |number: usize| statistic.of((0..len).map(move |i| src[number * first + i * step].widen()));
    (0..lines).into_par_iter().map(line).collect()
}

pub(super) fn is_near<T: Scalar>(found: T, (exact, size): (f64, f64)) -> bool {
    let rounding = if size_of::<T>() == 2 { exact.abs() / 200.0 } else { 0.0 };
    (found.widen() - exact).abs() <= 1e-5 * size + rounding
}

fn axis(is_down: bool) -> Axis {
    if is_down { Axis::Cols } else { Axis::Rows }
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Reduce {
    pub src: Operand,
    pub statistic: Statistic,
    pub is_down: bool,
}

impl Reduce {
    pub fn new(src: Operand, statistic: Statistic, is_down: bool) -> Self {
        Self { src, statistic, is_down }
    }

    fn results(self) -> usize {
        if self.is_down { self.src.shape.1 } else { self.src.shape.0 }
    }

    /// `call` reduces into the first of two rows, or into both, or else allocates.
    fn job<T: Scalar, U: Scalar>(
        self,
        device: &Device,
        call: impl Fn(View<T>, Option<&mut [Matrix<U>; 2]>) -> cumat::Result<()> + 'static,
    ) -> Result<Job> {
        let mut src = Buffer::<T>::random(device, self.src, 1)?;
        let row = |len| Matrix::zeros(device, (1, len));
        let mut dst = [
            row(self.results())?,
            row(if self.statistic == Statistic::Var { self.results() } else { 0 })?,
        ];
        job!(|step| match step {
            Reuse => call(src.next()?, Some(&mut dst))?,
            Allocate => call(src.next()?, None)?,
            Check => {
                let exact = exact(&src.first()?, self.src.shape.1, self.is_down, self.statistic);
                let wrong = dst[0]
                    .to_vec()?
                    .into_iter()
                    .zip(exact)
                    .position(|(found, it)| !is_near(found, it));
                ensure!(wrong.is_none(), "result {wrong:?} is wrong");
            }
        })
    }

    fn of_any<T: Scalar + Numeric<Sum: Scalar, Mean: Scalar>>(
        self,
        device: &Device,
    ) -> Result<Job> {
        let axis = axis(self.is_down);
        macro_rules! giving {
            ($result:ty, $op:expr) => {
                self.job::<T, $result>(device, move |src, dst| match dst {
                    Some([dst, _]) => src.reduce_into(axis, $op, dst),
                    None => src.reduce(axis, $op).map(drop),
                })
            };
        }
        match self.statistic {
            Statistic::Sum => giving!(T::Sum, op::Sum),
            Statistic::Mean => giving!(T::Mean, op::Mean),
            Statistic::Max => giving!(T, op::Max),
            Statistic::ArgMin => giving!(i64, op::ArgMin),
            _ => self.job::<T, T::Mean>(device, move |src, dst| match dst {
                Some([variance, mean]) => src.reduce_into(axis, op::MeanVar, (mean, variance)),
                None => src.reduce(axis, op::MeanVar).map(drop),
            }),
        }
    }

    fn of_floats<T: Scalar + Real>(self, device: &Device) -> Result<Job> {
        self.job::<T, T>(device, move |src, dst| match dst {
            Some([dst, _]) => src.reduce_into(axis(self.is_down), op::LogSumExp, dst),
            None => src.reduce(axis(self.is_down), op::LogSumExp).map(drop),
        })
    }
}

macro_rules! with_float {
    ($($rest:tt)+) => {
        with_one_of!([Bf16 = cumat::bf16, F32 = f32, F64 = f64], $($rest)+)
    };
}

impl Workload for Reduce {
    fn bytes(&self) -> usize {
        self.src.bytes() + self.results() * self.src.element.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        match (self.statistic, self.src.element) {
            (Statistic::LogSumExp, element) => {
                with_float!(element, |T| self.of_floats::<T>(device))
            }
            (_, Element::U8) => self.of_any::<u8>(device),
            (_, Element::I32) => self.of_any::<i32>(device),
            (_, element) => with_float!(element, |T| self.of_any::<T>(device)),
        }
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Softmax {
    pub src: Operand,
    pub is_log: bool,
    pub is_down: bool,
}

impl Softmax {
    pub fn new(src: Operand, is_log: bool) -> Self {
        Self { src, is_log, is_down: false }
    }

    fn check<T: Scalar>(self, src: &[T], found: &[T]) -> Result<()> {
        let cols = self.src.shape.1;
        let totals = exact(src, cols, self.is_down, Statistic::LogSumExp);
        let wrong = (0..src.len()).into_par_iter().find_any(|&i| {
            let log = src[i].widen() - totals[if self.is_down { i % cols } else { i / cols }].0;
            !is_near(found[i], if self.is_log { (log, 1.0) } else { (log.exp(), log.exp()) })
        });
        ensure!(wrong.is_none(), "result {wrong:?} is wrong");
        Ok(())
    }
}

impl Workload for Softmax {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (work, axis) = (*self, axis(self.is_down));
        with_float!(work.src.element, |T| {
            let mut src = Buffer::<T>::random(device, work.src, 1)?;
            let mut dst = Buffer::<T>::zeros(device, work.src, 1)?;
            job!(|step| match step {
                Reuse if work.is_log => src.next()?.log_softmax_into(axis, &mut dst.next_mut()?)?,
                Reuse => src.next()?.softmax_into(axis, &mut dst.next_mut()?)?,
                Allocate if work.is_log => _ = src.next()?.log_softmax(axis)?,
                Allocate => _ = src.next()?.softmax(axis)?,
                Check => work.check(&src.first()?, &dst.first()?)?,
            })
        })
    }
}
