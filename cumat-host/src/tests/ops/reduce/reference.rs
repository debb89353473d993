//! Every reduction of every type, beside plain loops over `i128`s and `f64`s.

use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::support::lengths::bags_on_device;
use crate::tests::support::{Placed, Target, random_values};
use crate::{Axis, Matrix, Order, Over, Pod, Real, Numeric, Result, Shape, View, bf16, f16, op};

/// A number of any type, exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Integer(i128),
    /// With the relative error of rounding to its type, and the least positive number there.
    Float(f64, (f64, f64)),
}

impl Value {
    fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value, _) => value,
        }
    }

    fn whole(self) -> Option<i128> {
        let Self::Integer(value) = self else { return None };
        Some(value)
    }

    /// Whether it is `expected`, rounded, if that was computed from terms of the size `scale`.
    fn is_near(self, expected: f64, scale: f64) -> bool {
        let Self::Float(found, (rounding, least)) = self else { return false };
        let computing = if rounding < 1e-10 { 1e-13 } else { 1e-5 };
        let is_close = (found - expected).abs() <= rounding * expected.abs() + computing * scale + least;
        (expected.is_finite() && is_close) || found == expected || (found.is_nan() && expected.is_nan())
    }
}

pub trait Number: Numeric<Sum: Exact, Mean: Exact> + Exact {
    fn random(rng: &mut Rng) -> Self;
}

pub trait Exact: Pod + Debug {
    fn value(self) -> Value;
}

macro_rules! numbers {
    ($($integer:ty)+; $($float:ident $convert:expr, $least:expr;)+) => {
        $(
            impl Exact for $integer {
                fn value(self) -> Value {
                    Value::Integer(self.into())
                }
            }

            impl Number for $integer {
                fn random(rng: &mut Rng) -> Self {
                    [Self::MIN, Self::MAX, rng.u8(..4) as Self, random_values(rng, 1)[0]][rng.usize(..12).min(3)]
                }
            }
        )+
        $(
            impl Exact for $float {
                fn value(self) -> Value {
                    Value::Float(self.into(), (f64::from($float::EPSILON) / 2.0, $least))
                }
            }

            impl Number for $float {
                fn random(rng: &mut Rng) -> Self {
                    $convert(rng.f64() * 16.0 - 8.0)
                }
            }
        )+
    };
}

numbers! {
    i8 u8 i16 u16 i32 u32 i64 u64;
    f16 f16::from_f64, 6e-8;
    bf16 bf16::from_f64, 2e-38;
    f32 |it| it as f32, 2e-38;
    f64 |it| it, 1e-307;
}

pub fn shape_of(axis: Axis, (rows, cols): Shape) -> Shape {
    match axis {
        Axis::Rows => (rows, 1),
        Axis::Cols => (1, cols),
        Axis::All => (1, 1),
    }
}

fn results_of(over: Over, shape: Shape) -> Shape {
    over.bags.map_or(shape_of(over.lines, shape), |bags| (bags.len(), shape.1))
}

/// What each operation gave, row after row.
#[derive(Default)]
pub struct Found(Vec<(&'static str, Vec<Value>)>);

impl Found {
    fn add<U: Exact>(&mut self, name: &'static str, shape: Shape, result: &Matrix<U>) -> Result<()> {
        assert_eq!(result.shape(), shape, "{name}");
        self.0.push((name, result.to_vec()?.into_iter().map(U::value).collect()));
        Ok(())
    }

    pub fn of_any<T: Number>(src: &View<T>, axis: Over) -> Result<Self> {
        let (mut found, shape) = (Self::default(), results_of(axis, src.shape()));
        found.add("sum", shape, &src.reduce(axis, op::Sum)?)?;
        found.add("mean", shape, &src.reduce(axis, op::Mean)?)?;
        let moments = src.reduce(axis, op::MeanVar)?;
        found.add("mean", shape, &moments.mean)?;
        found.add("variance", shape, &moments.variance)?;
        if !src.is_empty() || axis.bags.is_some() {
            found.add("min", shape, &src.reduce(axis, op::Min)?)?;
            found.add("max", shape, &src.reduce(axis, op::Max)?)?;
            found.add("argmin", shape, &src.reduce(axis, op::ArgMin)?)?;
            found.add("argmax", shape, &src.reduce(axis, op::ArgMax)?)?;
        }
        Ok(found)
    }

    pub fn of_floats<T: Number + Real>(src: &View<T>, axis: Over) -> Result<Self> {
        let mut found = Self::of_any(src, axis)?;
        found.add("logsumexp", results_of(axis, src.shape()), &src.reduce(axis, op::LogSumExp)?)?;
        found.add("softmax", src.shape(), &src.softmax(axis)?)?;
        found.add("log_softmax", src.shape(), &src.log_softmax(axis)?)?;
        Ok(found)
    }

    fn of_halves<T: Number + Real + Real<f32>>(src: &View<T>, axis: Over) -> Result<Self> {
        let mut found = Self::of_floats(src, axis)?;
        let mut wide = Matrix::<f32>::zeros(src.stream(), src.shape())?;
        src.log_softmax_into(axis, &mut wide)?;
        found.add("log_softmax", src.shape(), &wide).map(|()| found)
    }

    /// The bits of all results of one line.
    pub fn bits_of(&self, line: usize, lines: usize) -> Vec<u64> {
        let parts = self.0.iter().map(|(_, all)| &all[line * all.len() / lines..][..all.len() / lines]);
        parts.flatten().map(|it| it.real().to_bits()).collect()
    }

    /// Panics unless these are the results for `values`.
    pub fn check(&self, values: &[Value], shape @ (_, cols): Shape, axis: Axis) {
        let lines = shape_of(axis, shape);
        for number in 0..lines.0 * lines.1 {
            let places = Vec::from_iter(match axis {
                Axis::Rows => (number * cols..(number + 1) * cols).step_by(1),
                Axis::Cols => (number..values.len()).step_by(cols),
                Axis::All => (0..values.len()).step_by(1),
            });
            let wrong = self.first_wrong(values, &places, number);
            assert_eq!(wrong, None, "line {number} of {shape:?} by {axis:?}, of such as {:?}", values.first());
        }
    }

    fn check_bags(&self, values: &[Value], shape @ (_, cols): Shape, offsets: &[usize]) {
        for number in 0..(offsets.len() - 1) * cols {
            let rows = offsets[number / cols]..offsets[number / cols + 1];
            let places = Vec::from_iter(rows.clone().map(|row| row * cols + number % cols));
            let results = self.0.iter().map(|(name, all)| match (*name, all.get(number)) {
                ("argmin" | "argmax", Some(&Value::Integer(row))) => Some(Value::Integer(row - rows.start as i128)),
                (_, result) => result.copied(),
            });
            let is_wrong_for_none = |(name, all): &&(&str, Vec<Value>)| match *name {
                "softmax" | "log_softmax" => false,
                "argmin" | "argmax" => all[number].whole() != Some(-1),
                _ => all[number].real() != 0.0,
            };
            let wrong = match rows.is_empty() {
                true => self.0.iter().find(is_wrong_for_none).map(|it| it.0),
                false => self.first_unlike(values, &places, &Vec::from_iter(results)),
            };
            assert_eq!(wrong, None, "rows {rows:?}, result {number} of {shape:?}, of such as {:?}", values.first());
        }
        let mut outside = (0..offsets[0] * cols).chain(offsets[offsets.len() - 1] * cols..values.len());
        let is_impossible = |at: usize| {
            self.0.iter().all(|(name, all)| match *name {
                "softmax" => all[at].real() == 0.0,
                "log_softmax" => all[at].real() == f64::NEG_INFINITY,
                _ => true,
            })
        };
        assert!(outside.all(is_impossible), "a row in no bag of {shape:?}");
    }

    fn first_wrong(&self, values: &[Value], places: &[usize], number: usize) -> Option<&str> {
        self.first_unlike(values, places, &Vec::from_iter(self.0.iter().map(|it| it.1.get(number).copied())))
    }

    /// The first operation that is wrong for the line at `places`. Each reduction has given its one of `results`.
    fn first_unlike(&self, values: &[Value], places: &[usize], results: &[Option<Value>]) -> Option<&str> {
        let line = Line::new(places.iter().map(|&place| values[place]).collect());
        let is_right = |(name, all): &(&str, Vec<Value>), result: Option<Value>| match *name {
            "softmax" | "log_softmax" => places.iter().all(|&at| line.maps(name, values[at].real(), all[at])),
            _ => result.is_some_and(|it| line.reduces_to(name, it)),
        };
        self.0.iter().zip(results).find(|(it, result)| !is_right(it, **result)).map(|(it, _)| it.0)
    }
}

struct Line {
    values: Vec<Value>,
    reals: Vec<f64>,
    max: f64,
    /// The logarithm of the sum of `exp(x - max)`.
    log_sum: f64,
}

impl Line {
    fn new(values: Vec<Value>) -> Self {
        let reals = Vec::from_iter(values.iter().map(|it| it.real()));
        let max = reals.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let log_sum = careful_sum(reals.iter().map(|it| (it - max).exp())).ln();
        Self { values, reals, max, log_sum }
    }

    /// The position of the first NaN, or else of the first value that nothing beats.
    fn best(&self, beats: fn(&Value, &Value) -> bool) -> usize {
        let better = |best: usize, at: usize| if beats(&self.values[at], &self.values[best]) { at } else { best };
        self.reals.iter().position(|it| it.is_nan()).unwrap_or_else(|| (0..self.values.len()).fold(0, better))
    }

    fn reduces_to(&self, name: &str, found: Value) -> bool {
        let (count, reals) = (self.reals.len() as f64, self.reals.iter().copied());
        let (sum, size) = (careful_sum(reals.clone()), careful_sum(reals.clone().map(f64::abs)));
        let is_item = |at: usize| found == self.values[at] || (found.real().is_nan() && self.reals[at].is_nan());
        match (name, found) {
            ("sum", Value::Integer(found)) => {
                found as u64 == self.values.iter().filter_map(|it| it.whole()).sum::<i128>() as u64
            }
            ("sum", _) => found.is_near(sum, size),
            ("mean", _) => found.is_near(sum / count, size / count),
            ("variance", _) => {
                let variance = careful_sum(reals.map(|it| (it - sum / count).powi(2))) / count;
                found.is_near(variance, variance)
            }
            ("min", _) => is_item(self.best(Value::lt)),
            ("max", _) => is_item(self.best(Value::gt)),
            ("argmin", _) => found.whole() == Some(self.best(Value::lt) as i128),
            ("argmax", _) => found.whole() == Some(self.best(Value::gt) as i128),
            _ if self.max.is_infinite() && !self.reals.iter().any(|it| it.is_nan()) => found.real() == self.max,
            _ => found.is_near(self.max + self.log_sum, 1.0 + self.max.abs()),
        }
    }

    fn maps(&self, name: &str, item: f64, found: Value) -> bool {
        let log = item - self.max - self.log_sum;
        match name {
            "softmax" if log == f64::NEG_INFINITY => found.real() == 0.0,
            "softmax" => found.is_near(log.exp(), log.exp()),
            _ => found.is_near(log, 1.0 + log.abs()),
        }
    }
}

/// Pairwise, so that the reference is the more accurate.
fn careful_sum(terms: impl Iterator<Item = f64>) -> f64 {
    fn sum(terms: &[f64]) -> f64 {
        let (left, right) = terms.split_at(terms.len() / 2);
        if terms.len() < 16 { terms.iter().sum() } else { sum(left) + sum(right) }
    }
    sum(&Vec::from_iter(terms))
}

type Case = (Order, Shape, Axis);
/// The offsets of any bags of rows.
type Cuts<'a> = Option<&'a [usize]>;
type Run<T> = fn(&View<T>, Over) -> Result<Found>;

/// The checks of one type.
#[derive(Clone, Copy)]
pub struct Element(fn(&Target, &mut Rng, Case, Cuts) -> Result<()>);

impl Element {
    /// Checks every operation on random values in a random place.
    pub fn check(self, device: &Target, rng: &mut Rng, order: Order, shape: Shape, axis: Axis) -> Result<()> {
        self.0(device, rng, (order, shape, axis), None)
    }

    /// The same over bags.
    pub fn check_bags(self, device: &Target, rng: &mut Rng, (order, shape): (Order, Shape), offsets: &[usize]) -> Result<()> {
        self.0(device, rng, (order, shape, Axis::Cols), Some(offsets))
    }
}

/// Checks what `run` gives for `values`, in a random place.
pub fn check_values<T: Number>(
    device: &Target,
    rng: &mut Rng,
    case: Case,
    work: (&[T], Run<T>),
) -> Result<Found> {
    check_cut(device, rng, (case, None), work)
}

/// The same over any bags.
pub fn check_cut<T: Number>(
    device: &Target,
    rng: &mut Rng,
    ((order, shape, axis), offsets): (Case, Cuts),
    (values, run): (&[T], Run<T>),
) -> Result<Found> {
    let bags = offsets.map(|offsets| bags_on_device(device, offsets)).transpose()?;
    let src = Placed::with_values(device, rng, order, shape, Some(values))?;
    let found = run(&src.view(), bags.as_ref().map_or(axis.into(), Over::from))?;
    let values = Vec::from_iter(values.iter().map(|it| it.value()));
    match offsets {
        Some(offsets) => found.check_bags(&values, shape, offsets),
        None => found.check(&values, shape, axis),
    }
    Ok(found)
}

macro_rules! elements {
    ($($($type:ty)+ => $run:ident;)+) => {
        [$($(Element(|device, rng, case @ (_, (rows, cols), _), offsets| {
            let values = Vec::from_iter((0..rows * cols).map(|_| <$type>::random(rng)));
            check_cut(device, rng, (case, offsets), (&values, Found::$run)).map(drop)
        }),)+)+]
    };
}

pub const TYPES: [Element; 12] = elements! {
    i8 u8 i16 u16 i32 u32 i64 u64 => of_any;
    f16 bf16 => of_halves;
    f32 f64 => of_floats;
};
