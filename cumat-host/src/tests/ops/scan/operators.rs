//! Scans other than plain sums, beside plain loops over `f64`s and `i128`s.

use std::fmt::Debug;

use fastrand::Rng;

use super::conformance::{Options, random_orders};
use crate::op::{Max, Min, Product, Sum};
use crate::tests::support::lengths::bags_on_device;
use crate::tests::support::*;
use crate::{
    Axis, Matrix, Order, Over, Pod, Result, Scan, Scannable, Shape, View, ViewMut, bf16, f16,
};

conformance!(
    every_type_and_layout_agrees_with_a_plain_loop,
    a_recurrence_of_real_data_is_accurate_and_repeatable,
    overflowing_factors_leave_a_zero_alone,
    a_stretch_of_factors_may_leave_the_range,
    nothing_clears_a_nan_from_a_recurrence,
    the_whole_matrix_is_scanned_row_after_row,
    bad_operands_are_refused,
);

/// The value of an element of any type.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Value {
    Whole(i128),
    Real(f64),
}

use Value::{Real, Whole};

trait Element: Pod + Debug {
    /// The least and the largest.
    const ENDS: [Value; 2];

    /// Integers wrap, and floats round.
    fn of(value: Value) -> Self;
    fn value(self) -> Value;
}

macro_rules! elements {
    ($($integer:ty)+; $($float:ty: $round:expr),+) => {
        $(impl Element for $integer {
            const ENDS: [Value; 2] = [Whole(Self::MIN as i128), Whole(Self::MAX as i128)];

            fn of(value: Value) -> Self {
                match value {
                    Whole(value) => value as Self,
                    Real(value) => value as i128 as Self,
                }
            }

            fn value(self) -> Value {
                Whole(self.into())
            }
        })+
        $(impl Element for $float {
            const ENDS: [Value; 2] = [Real(f64::NEG_INFINITY), Real(f64::INFINITY)];

            fn of(value: Value) -> Self {
                let Real(value) = value else { unreachable!() };
                $round(value)
            }

            fn value(self) -> Value {
                Real(self.into())
            }
        })+
    };
}

elements!(i8 u8 i16 u16 i32 u32 i64 u64;
    f16: |it| f16::from_f32(it as f32), bf16: |it| bf16::from_f32(it as f32), f32: |it| it as f32, f64: f64::from);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Sum,
    Product,
    Min,
    Max,
    Recurrence,
}

impl Kind {
    fn start(self, [least, largest]: [Value; 2]) -> Value {
        let number =
            |it: u8| if matches!(least, Real(_)) { Real(it.into()) } else { Whole(it.into()) };
        match self {
            Self::Sum | Self::Recurrence => number(0),
            Self::Product => number(1),
            Self::Min => largest,
            Self::Max => least,
        }
    }

    fn step(self, before: Value, factor: Value, item: Value) -> Value {
        match (self, before, factor, item) {
            (Self::Sum, Whole(sum), _, Whole(item)) => Whole(sum + item),
            (Self::Sum, Real(sum), _, Real(item)) => Real(sum + item),
            (Self::Product, Whole(product), _, Whole(item)) => Whole(product.wrapping_mul(item)),
            (Self::Product, Real(product), _, Real(item)) => Real(product * item),
            (Self::Recurrence, Real(h), Real(a), Real(b)) => Real(a * h + b),
            (_, _, _, Real(nan)) if nan.is_nan() => item,
            (Self::Min, ..) if item < before => item,
            (Self::Max, ..) if item > before => item,
            _ => before,
        }
    }

    /// A line whose results are exact in any order, and change all along it.
    fn line(self, rng: &mut Rng, len: usize, ends: [Value; 2]) -> Vec<Value> {
        let sign = |rng: &mut Rng| if rng.bool() { 1.0 } else { -1.0 };
        let (mut exponent, has_specials) = (0, rng.u8(..3) == 0);
        let mut item = |at: usize| {
            let rise = (at as f64 + rng.f64() * 40.0) / (len + 40) as f64;
            let trend = if self == Self::Min { 1.0 - rise } else { rise };
            match (self, ends) {
                // Odd factors lose nothing.
                (Self::Sum | Self::Product, [Whole(_), _]) => Whole(rng.i128(..) | 1),
                (_, [Whole(least), Whole(largest)]) => {
                    Whole(least + ((largest - least) as f64 * trend) as i128)
                }
                (Self::Sum | Self::Recurrence, _) => Real(rng.i8(-50..=50).into()),
                _ if has_specials && rng.usize(..len) < 2 => {
                    Real([f64::NAN, f64::INFINITY, 0.0][rng.usize(..3)] * sign(rng))
                }
                (Self::Product, _) => {
                    let before = std::mem::replace(&mut exponent, rng.i32(-5..=5));
                    Real(sign(rng) * 2f64.powi(exponent - before))
                }
                _ => Real(2000.0 * trend - 1000.0),
            }
        };
        (0..len).map(&mut item).collect()
    }
}

/// Scans values, given factors, into a destination.
type Call<T, U> = fn(View<T>, View<T>, Over<Scan>, &mut ViewMut<U>) -> Result<()>;

/// One case with no types: the items and the factors, as they are after rounding, and the results.
type Run<'a> = &'a dyn Fn(&mut Rng, Shape, Over<Scan>, [&[Value]; 2]) -> Result<[Vec<Value>; 3]>;

/// Makes the offsets of bags for lines of some length.
type Cutter = fn(&mut Rng, usize) -> Vec<usize>;

/// The shapes to try, whether each is scanned down its columns, whether its layouts are random, and any bags.
type Shapes<'a> = (&'a [(Shape, bool)], bool, Option<Cutter>);

fn check<T: Element, U: Element>(
    device: &Target,
    shapes @ (_, is_placed, _): Shapes,
    kind: Kind,
    call: Call<T, U>,
) -> Result<()> {
    let run = |rng: &mut Rng, shape, scan: Over<Scan>, operands: [&[Value]; 2]| {
        let [items, factors] =
            operands.map(|values| Vec::from_iter(values.iter().map(|&it| T::of(it))));
        let ((order, dst_order), factor_order) = match is_placed {
            true => (random_orders(rng), random_order(rng)),
            false => ((Order::RowMajor, Order::RowMajor), Order::RowMajor),
        };
        let src = Placed::with_values(device, rng, order, shape, Some(&items))?;
        let a = Placed::with_values(device, rng, factor_order, shape, Some(&factors))?;
        let mut dst = Placed::<U>::with_values(device, rng, dst_order, shape, None)?;
        call(src.view(), a.view(), scan, &mut dst.view_mut())?;
        let results = Vec::from_iter(dst.read(scan).into_iter().map(U::value));
        let [items, factors] = [items, factors].map(|it| it.into_iter().map(T::value).collect());
        Ok([items, factors, results])
    };
    compare((device, std::any::type_name::<(T, U)>()), shapes, kind, T::ENDS, |it| U::of(it).value(), &run)
}

fn compare(
    (device, types): (&Target, &str),
    (shapes, _, cutter): Shapes,
    kind: Kind,
    ends: [Value; 2],
    round: fn(Value) -> Value,
    run: Run,
) -> Result<()> {
    let rng = &mut Rng::with_seed(types.bytes().map(u64::from).sum::<u64>() + kind as u64);
    for &(shape, down) in shapes {
        let options = Options { down, ..Options::random(rng) };
        let offsets = cutter.map(|cut| cut(rng, if down { shape.0 } else { shape.1 }));
        let bags = offsets.as_ref().map(|it| bags_on_device(device, it)).transpose()?;
        let scan = bags.as_ref().map_or(options.scan().into(), |it| options.scan().within(it));
        let lines = pieces(options, shape, offsets.as_deref().unwrap_or(&[]));
        let mut items = vec![ends[0]; shape.0 * shape.1];
        for line in &lines {
            line.iter()
                .zip(kind.line(rng, line.len(), ends))
                .for_each(|(&at, item)| items[at] = item);
        }
        let factor = |_| Real(if rng.u16(..3000) == 0 { 0.0 } else { [1.0, -1.0][rng.usize(..2)] });
        let factors = Vec::from_iter((0..items.len()).map(factor));
        let [items, factors, results] = run(rng, shape, scan, [&items, &factors])?;
        for line in lines {
            let mut before = kind.start(ends);
            for at in line {
                let after = kind.step(before, factors[at], items[at]);
                let (found, expected) =
                    (results[at], round(if options.exclusive { before } else { after }));
                let are_nans =
                    matches!((found, expected), (Real(a), Real(b)) if a.is_nan() && b.is_nan());
                assert!(
                    found == expected || are_nans,
                    "{kind:?} {types} {shape:?} {options:?}: {at} is {found:?}, not {expected:?}"
                );
                before = after;
            }
        }
    }
    Ok(())
}

/// The positions of each stretch of a line between two offsets or ends, in the order of the scan.
fn pieces(options: Options, shape: Shape, offsets: &[usize]) -> Vec<Vec<usize>> {
    let piece = |at: usize| {
        let item = if options.down { at / shape.1 } else { at % shape.1 };
        offsets.partition_point(|&offset| offset <= item)
    };
    let cut = |line: Vec<usize>| Vec::from_iter(line.chunk_by(|&a, &b| piece(a) == piece(b)).map(Vec::from));
    options.lines(shape).flat_map(cut).collect()
}

fn by<O: Default, T: Scannable<O, U>, U: Pod>(
    src: View<T>,
    _: View<T>,
    scan: Over<Scan>,
    dst: &mut ViewMut<U>,
) -> Result<()> {
    src.scan_into(scan, O::default(), dst)
}

fn recur<T: crate::Real<U>, U: Pod>(
    b: View<T>,
    a: View<T>,
    scan: Over<Scan>,
    dst: &mut ViewMut<U>,
) -> Result<()> {
    b.recurrence_into(scan, &a, dst)
}

macro_rules! check_each {
    ($device:expr, $shapes:expr; $($kind:ident: $($input:ty => $output:ty),+;)+) => {
        $($(check::<$input, $output>($device, $shapes, Kind::$kind, check_each!(@call $kind))?;)+)+
    };
    (@call Recurrence) => { recur };
    (@call $operator:ident) => { by::<$operator, _, _> };
}

/// One pair of types for each set of kernels.
fn check_each_recipe(device: &Target, shapes: Shapes) -> Result<()> {
    check_each! { device, shapes;
        Sum: i32 => i64;
        Product: i32 => i32, i8 => i64, bf16 => bf16, f32 => f32, f64 => f64;
        Max: i8 => i8, f32 => f32;
        Min: f16 => f16, f64 => f64;
        Recurrence: bf16 => bf16, f32 => f32, f64 => f64;
    }
    Ok(())
}

/// One shape for each kernel. Those that look back have several tiles.
const EACH_KERNEL: [(Shape, bool); 5] =
    [((3, 100), false), ((1, 9000), false), ((3, 40), true), ((300, 32), true), ((9000, 2), true)];

pub(super) fn reach_kernels(device: &Target) -> Result<()> {
    check_each_recipe(device, (&EACH_KERNEL, false, None))
}

/// Each set of kernels, within bags.
pub fn check_within_bags(device: &Target, shapes: Shapes) -> Result<()> {
    check_each! { device, shapes;
        Sum: u32 => u32, i64 => i64, f32 => f32, f64 => f64, f16 => f16, bf16 => bf16, f16 => f32, bf16 => f32;
    }
    check_each_recipe(device, shapes)
}

fn every_type_and_layout_agrees_with_a_plain_loop(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let (count, most) = if device.is_cuda() { (12, 100_000) } else { (6, 12_000) };
    let mut shapes = Vec::from_iter((0..count).map(|_| (random_shape(rng, most), rng.bool())));
    shapes.extend([((2, most), false), ((most / 33, 33), true)]);
    check_each_recipe(device, (&shapes, true, None))?;
    check_each! { device, (&shapes[..count / 2], true, None);
        Sum: u8 => u64, i16 => i64, u32 => i64;
        Product: u16 => u64, i64 => i64, f16 => f16, f16 => f32;
        Max: u16 => u16, bf16 => bf16, f16 => f16, u32 => u32, i64 => i64, f64 => f64;
        Min: u8 => u8, i16 => i16, i32 => i32, f32 => f32, u64 => u64;
        Recurrence: f16 => f16, bf16 => f32;
    }
    Ok(())
}

/// One line of `len` along a row, and two of them down columns.
fn both_ways(len: usize) -> [(Shape, Scan); 2] {
    [((1, len), Scan::along_rows()), ((len, 2), Scan::down_cols())]
}

/// A matrix whose lines, from [`both_ways`], are all the same.
fn lines(device: &Target, shape: Shape, line: &[f32]) -> Result<Matrix<f32>> {
    let copies = shape.0 * shape.1 / line.len();
    Matrix::from_slice(
        device,
        shape,
        &Vec::from_iter(line.iter().flat_map(|&it| std::iter::repeat_n(it, copies))),
    )
}

fn first_line(matrix: Matrix<f32>, len: usize) -> Result<Vec<f32>> {
    Ok(matrix.to_vec()?.into_iter().step_by(matrix.len() / len).collect())
}

fn a_recurrence_of_real_data_is_accurate_and_repeatable(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(2), if device.is_cuda() { 1_000_000 } else { 20_000 });
    let a = Vec::from_iter((0..len).map(|_| 1.0 - rng.f32() / 100.0));
    let b = Vec::from_iter((0..len).map(|_| rng.f32()));
    for (shape, scan) in both_ways(len) {
        let run = || {
            first_line(lines(device, shape, &b)?.recurrence(scan, &lines(device, shape, &a)?)?, len)
        };
        let (found, mut h) = (run()?, 0.0);
        for at in 0..len {
            h = f64::from(a[at]) * h + f64::from(b[at]);
            assert!((f64::from(found[at]) - h).abs() <= 1e-5 * h, "{shape:?} at {at}");
        }
        assert_same(&run()?, &found, shape);
    }
    Ok(())
}

fn overflowing_factors_leave_a_zero_alone(device: &Target) -> Result<()> {
    let len = 20_000;
    let mut factors = vec![1e10; len];
    factors.iter_mut().step_by(777).for_each(|it| *it = 0.0);
    let mut b = vec![0.0; len];
    b[len - 1] = 5.0;
    for (shape, scan) in both_ways(len) {
        let factors = lines(device, shape, &factors)?;
        assert_same(&first_line(factors.scan(scan, Product)?, len)?, &vec![0.0; len], shape);
        assert_same(
            &first_line(lines(device, shape, &b)?.recurrence(scan, &factors)?, len)?,
            &b,
            shape,
        );
    }
    Ok(())
}

fn a_stretch_of_factors_may_leave_the_range(device: &Target) -> Result<()> {
    let len = 2000;
    for first in [3e20, -1e-42, f32::INFINITY] {
        let mut factors = vec![1.0; len];
        factors[0] = first;
        factors[1100..1200].fill(0.125);
        factors[1200..1300].fill(8.0);
        // An `f64` holds every one of these products exactly.
        let products = factors.iter().scan(1.0, |product, &factor| {
            *product *= f64::from(factor);
            Some(*product as f32)
        });
        for (shape, scan) in both_ways(len) {
            let found = first_line(lines(device, shape, &factors)?.scan(scan, Product)?, len)?;
            assert_same(&found, &Vec::from_iter(products.clone()), (shape, first));
        }
    }
    Ok(())
}

/// Neither a factor of zero does, nor a product of factors that underflows.
fn nothing_clears_a_nan_from_a_recurrence(device: &Target) -> Result<()> {
    let (len, bad) = (10_000, 70);
    for (bad_a, bad_b) in
        [(0.5, f32::NAN), (0.5, f32::INFINITY), (f32::NAN, 1.0), (f32::INFINITY, 1.0)]
    {
        let (mut a, mut b) = (vec![0.5; len], vec![1.0; len]);
        (a[bad], b[bad], a[len / 2]) = (bad_a, bad_b, 0.0);
        for (shape, scan) in both_ways(len) {
            let h = first_line(
                lines(device, shape, &b)?.recurrence(scan, &lines(device, shape, &a)?)?,
                len,
            )?;
            let wrong = (0..len).find(|&at| h[at].is_finite() != (at < bad));
            assert_eq!(wrong, None, "{shape:?} {bad_a} {bad_b}");
        }
    }
    Ok(())
}

fn the_whole_matrix_is_scanned_row_after_row(device: &Target) -> Result<()> {
    let x = Matrix::from_slice(device, (2, 3), &[1.0f32, 2.0, 3.0, -1.0, 5.0, 0.0])?;
    let sums = x.prefix_sum(Axis::All.into())?;
    assert_eq!((sums.shape(), sums.to_vec()?), ((2, 3), vec![1.0, 3.0, 6.0, 5.0, 10.0, 10.0]));
    let backwards = Scan::from(Axis::All).reverse().exclusive();
    assert_eq!(x.scan(backwards, Min)?.to_vec()?, [-1.0, -1.0, -1.0, 0.0, 0.0, f32::INFINITY]);
    assert_eq!(x.recurrence(Axis::All, &x)?.to_vec()?, [1.0, 4.0, 15.0, -16.0, -75.0, 0.0]);
    assert_eq!(x.cols(1..2)?.scan(Axis::All, Product)?.to_vec()?, [2.0, 10.0]);
    assert_eq!(x.rows(..0)?.scan(Axis::All, Max)?.shape(), (0, 3));
    Ok(())
}

fn bad_operands_are_refused(device: &Target) -> Result<()> {
    let x = Matrix::<f32>::zeros(device, (2, 3))?;
    assert_error(x.t().scan(Axis::All, Max), &["scan", "Axis::All", "the source", "row-major"]);
    assert_error(
        x.recurrence(Axis::Rows, &x.t()),
        &["recurrence", "the factors", "3 x 2", "2 x 3"],
    );
    let mut dst =
        Placed::<f32>::with_values(device, &mut Rng::with_seed(3), Order::ColMajor, (2, 3), None)?;
    assert_error(
        x.scan_into(Axis::All, Sum, &mut dst.view_mut()),
        &["scan_into", "the destination"],
    );
    assert_error(
        x.t().recurrence_into(Axis::Rows, &x.t(), &mut dst.view_mut()),
        &["recurrence_into", "3 x 2"],
    );
    dst.assert_untouched();
    Ok(())
}
