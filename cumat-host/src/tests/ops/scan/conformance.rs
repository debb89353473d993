use std::fmt::Debug;

use crate::{Matrix, Order, Pod, Result, Scan, Shape, Summable, bf16, f16};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    integers_wrap_in_every_layout,
    floats_are_summed_exactly_and_rounded_once,
    every_short_length,
    long_lines_span_many_tiles,
    sums_are_monotone_accurate_and_shift_exactly,
    bits_do_not_depend_on_address_or_timing,
    long_sums_do_not_drift,
    half_precision_counts_past_its_mantissa,
    non_finite_values_spread_as_in_a_serial_sum,
    a_wrong_destination_is_left_alone,
);

#[derive(Clone, Copy, Debug)]
pub(super) struct Options {
    pub down: bool,
    pub exclusive: bool,
    pub reverse: bool,
}

impl Options {
    pub fn random(rng: &mut Rng) -> Self {
        Self { down: rng.bool(), exclusive: rng.bool(), reverse: rng.bool() }
    }

    pub fn scan(self) -> Scan {
        let scan = if self.down { Scan::down_cols() } else { Scan::along_rows() };
        let scan = if self.exclusive { scan.exclusive() } else { scan };
        if self.reverse { scan.reverse() } else { scan }
    }

    /// The row-major positions of each line, in the order that they are summed.
    pub fn lines(self, (rows, cols): Shape) -> impl Iterator<Item = Vec<usize>> {
        let (lines, len) = if self.down { (cols, rows) } else { (rows, cols) };
        (0..lines).map(move |line| {
            let items = (0..len).map(|i| if self.reverse { len - 1 - i } else { i });
            items.map(|i| if self.down { i * cols + line } else { line * cols + i }).collect()
        })
    }

    fn reference<S: Copy + Default>(self, shape: Shape, terms: &[S], add: fn(S, S) -> S) -> Vec<S> {
        let mut sums = terms.to_vec();
        for line in self.lines(shape) {
            line.into_iter().fold(S::default(), |before, at| {
                sums[at] = if self.exclusive { before } else { add(before, terms[at]) };
                add(before, terms[at])
            });
        }
        sums
    }
}

/// Scans `values` in a random placement.
fn placed_scan<T: Summable<U> + Debug, U: Pod + Debug>(
    device: &Target,
    rng: &mut Rng,
    (src_order, dst_order): (Order, Order),
    shape: Shape,
    values: &[T],
    options: Options,
) -> Result<Vec<U>> {
    let src = Placed::with_values(device, rng, src_order, shape, Some(values))?;
    let mut dst = Placed::with_values(device, rng, dst_order, shape, None)?;
    src.view().prefix_sum_into(options.scan(), &mut dst.view_mut())?;
    src.assert_untouched();
    Ok(dst.read(options))
}

pub(super) fn random_orders(rng: &mut Rng) -> (Order, Order) {
    let order = random_order(rng);
    (order, if rng.u8(..4) == 0 { random_order(rng) } else { order })
}

fn check_integers<T: Summable + Default + Debug>(
    device: &Target,
    rng: &mut Rng,
    shape: Shape,
    options: Options,
    add: fn(T, T) -> T,
) -> Result<()> {
    let mut src = Placed::<T>::random(device, rng, shape)?;
    let expected = options.reference(shape, &src.initial(), add);
    match rng.u8(..3) {
        0 => assert_same(
            &src.view().prefix_sum(options.scan())?.to_vec()?,
            &expected,
            (src.layout, options),
        ),
        1 => {
            src.view_mut().prefix_sum_in_place(options.scan())?;
            src.assert_holds(&expected, options);
        }
        _ => {
            let mut dst = Placed::<T>::random(device, rng, shape)?;
            src.view().prefix_sum_into(options.scan(), &mut dst.view_mut())?;
            dst.assert_holds(&expected, (src.layout, options));
        }
    }
    Ok(())
}

fn integers_wrap_in_every_layout(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..80 {
        let (shape, options) = (random_shape(rng, 30_000), Options::random(rng));
        check_integers(device, rng, shape, options, i32::wrapping_add)?;
        check_integers(device, rng, shape, options, u64::wrapping_add)?;
    }
    let options = Options::random(rng);
    check_integers(device, rng, (30, 70), options, u32::wrapping_add)?;
    check_integers(device, rng, (30, 70), options, i64::wrapping_add)
}

/// Sums of small whole numbers are exact in any order, so only the last rounding remains.
fn floats_are_summed_exactly_and_rounded_once(device: &Target) -> Result<()> {
    fn run<T: Summable<U> + Debug, U: Pod + Debug>(
        device: &Target,
        input: fn(f32) -> T,
        output: fn(f32) -> U,
    ) -> Result<()> {
        let rng = &mut Rng::with_seed(size_of::<(T, U)>() as u64);
        for _ in 0..40 {
            let (shape, options, orders) =
                (random_shape(rng, 30_000), Options::random(rng), random_orders(rng));
            let terms: Vec<_> =
                (0..shape.0 * shape.1).map(|_| f32::from(rng.i8(-50..100))).collect();
            let values: Vec<_> = terms.iter().copied().map(input).collect();
            let exact = options.reference(shape, &terms, |a, b| a + b);
            let expected: Vec<_> = exact.into_iter().map(output).collect();
            let found = placed_scan(device, rng, orders, shape, &values, options)?;
            assert_same(&found, &expected, (shape, options, orders));
        }
        Ok(())
    }
    run(device, f32::from, f32::from)?;
    run(device, f64::from, f64::from)?;
    run(device, f16::from_f32, f16::from_f32)?;
    run(device, bf16::from_f32, bf16::from_f32)?;
    run(device, f16::from_f32, f32::from)?;
    run(device, bf16::from_f32, f32::from)
}

fn every_short_length(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for cols in (1..=70).chain([127, 129, 429, 1023, 1024, 1025, 2047, 2049, 8191, 8192, 8193]) {
        let options = Options { down: false, ..Options::random(rng) };
        check_integers(device, rng, (5000 / cols + 2, cols), options, u32::wrapping_add)?;
    }
    Ok(())
}

fn long_lines_span_many_tiles(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(3);
    let scale = if device.is_cuda() { 32 } else { 1 };
    for (lines, len) in [(1, 300_000), (3, 70_001), (5, 40_000), (70, 2500)] {
        for down in [false, true] {
            let shape = if down { (len * scale, lines) } else { (lines, len * scale) };
            let options = Options { down, ..Options::random(rng) };
            check_integers(device, rng, shape, options, u32::wrapping_add)?;
            check_integers(device, rng, shape, options, i64::wrapping_add)?;
        }
    }
    Ok(())
}

/// Like a softmax: many zeros, and most of the rest too small to move the sum.
fn weights(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| if rng.u8(..4) == 0 { 0.0 } else { (-25.0 * rng.f32()).exp() }).collect()
}

fn sums_are_monotone_accurate_and_shift_exactly(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    for (lines, len) in [(200, 37), (40, 429), (9, 3001), (2, 128_256)] {
        for (down, reverse) in [(false, false), (false, true), (true, false), (true, true)] {
            let shape = if down { (len, lines) } else { (lines, len) };
            let values = weights(rng, lines * len);
            let matrix = Matrix::from_slice(device, shape, &values)?;
            let options = Options { down, exclusive: false, reverse };
            let inclusive = matrix.prefix_sum(options.scan())?.to_vec()?;
            let exclusive = matrix.prefix_sum(options.scan().exclusive())?.to_vec()?;
            for line in options.lines(shape) {
                let (mut before, mut exact) = (0f32, 0f64);
                for at in line {
                    let (sum, context) = (inclusive[at], (shape, options, at));
                    exact += f64::from(values[at]);
                    assert!(sum >= before && (values[at] > 0.0 || sum == before), "{context:?}");
                    assert!((f64::from(sum) - exact).abs() <= 1e-4 * exact, "{context:?}");
                    assert_eq!(exclusive[at].to_bits(), before.to_bits(), "{context:?}");
                    before = sum;
                }
            }
        }
    }
    Ok(())
}

fn bits_do_not_depend_on_address_or_timing(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    let (long, repeats) = if device.is_cuda() { (1_000_000, 100) } else { (50_000, 4) };
    let mut noise = Matrix::<f32>::zeros(&device.new_stream()?, (1, 16 * long))?;
    for shape in [(1, long), (long / 8, 8), (100, 429)] {
        let values: Vec<_> = (0..shape.0 * shape.1).map(|_| rng.f32() - 0.3).collect();
        let options = Options { down: shape.1 == 8, ..Options::random(rng) };
        let mut first = None;
        for _ in 0..repeats {
            noise.fill(1.0)?;
            let orders = (Order::RowMajor, Order::RowMajor);
            let sums: Vec<f32> = placed_scan(device, rng, orders, shape, &values, options)?;
            assert_same(&sums, first.get_or_insert_with(|| sums.clone()), shape);
        }
    }
    Ok(())
}

fn long_sums_do_not_drift(device: &Target) -> Result<()> {
    fn run<T: Summable + Into<f64>>(
        device: &Target,
        len: usize,
        term: T,
        bound: f64,
    ) -> Result<()> {
        for (shape, scan) in [((1, len), Scan::along_rows()), ((len, 2), Scan::down_cols())] {
            let mut matrix = Matrix::zeros(device, shape)?;
            matrix.fill(term)?;
            matrix.prefix_sum_in_place(scan)?;
            for (i, sum) in matrix.to_vec()?.into_iter().step_by(matrix.len() / len).enumerate() {
                let exact = (i + 1) as f64 * term.into();
                assert!((sum.into() - exact).abs() <= bound * exact, "{shape:?} at {i}");
            }
        }
        Ok(())
    }
    // The emulator takes the same paths with fewer terms, and a serial sum fails there too.
    let len = if device.to_string().starts_with("emulated") { 1 << 20 } else { 1 << 24 };
    run(device, len, 0.7f32, 1e-4)?;
    run(device, len, 0.7f64, 1e-12)
}

fn half_precision_counts_past_its_mantissa(device: &Target) -> Result<()> {
    let ones = Matrix::from_slice(device, (1, 4096), &[f16::ONE; 4096])?;
    let counts: Vec<_> = (1..=4096u16).map(|count| f16::from_f32(count.into())).collect();
    assert_same(&ones.prefix_sum(Scan::along_rows())?.to_vec()?, &counts, "f16");
    Ok(())
}

fn non_finite_values_spread_as_in_a_serial_sum(device: &Target) -> Result<()> {
    let inf = f32::INFINITY;
    let row = Matrix::from_slice(device, (1, 3), &[1.0, inf, 1.0])?;
    assert_same(
        &row.prefix_sum(Scan::along_rows().exclusive())?.to_vec()?,
        &[0.0, 1.0, inf],
        "inf",
    );
    let row = Matrix::from_slice(device, (1, 2), &[-0.0f32, -0.0])?;
    assert_same(&row.prefix_sum(Scan::along_rows())?.to_vec()?, &[-0.0, -0.0], "zeros");

    let rng = &mut Rng::with_seed(6);
    for _ in 0..40 {
        let (shape, options, orders) =
            (random_shape(rng, 30_000), Options::random(rng), random_orders(rng));
        let mut terms = vec![1.0; shape.0 * shape.1];
        for special in [inf, -inf, f32::NAN] {
            terms[rng.usize(..shape.0 * shape.1)] = special;
        }
        let values: Vec<_> = terms.iter().copied().map(bf16::from_f32).collect();
        let found: Vec<bf16> = placed_scan(device, rng, orders, shape, &values, options)?;
        for (found, exact) in found.into_iter().zip(options.reference(shape, &terms, |a, b| a + b))
        {
            let expected = bf16::from_f32(exact);
            assert!(found == expected || found.is_nan() && exact.is_nan(), "{shape:?} {options:?}");
        }
    }
    Ok(())
}

fn a_wrong_destination_is_left_alone(device: &Target) -> Result<()> {
    let src = Matrix::from_slice(device, (2, 3), &[1; 6])?;
    let mut dst = Placed::<i32>::random(device, &mut Rng::with_seed(7), (3, 2))?;
    let result = src.prefix_sum_into(Scan::along_rows(), &mut dst.view_mut());
    assert_error(result, &["prefix_sum_into", "3 x 2", "2 x 3"]);
    dst.assert_untouched();
    Ok(())
}

/// Each emulator starts blocks in another order, and keeps another number of them alive.
#[test]
fn bits_do_not_depend_on_the_order_of_blocks() -> Result<()> {
    let values = weights(&mut Rng::with_seed(8), 60_000);
    for (shape, scan) in [((2, 30_000), Scan::along_rows()), ((1500, 40), Scan::down_cols())] {
        let run = |seed| {
            Matrix::from_slice(&Target::small_tiles(seed), shape, &values)?
                .prefix_sum(scan)?
                .to_vec()
        };
        let first = run(0)?;
        for seed in 1..8 {
            assert_same(&run(seed)?, &first, (shape, seed));
        }
    }
    Ok(())
}
