use std::fmt::Debug;

use fastrand::Rng;

use super::reference::Format;
use crate::tests::support::keys::{from_bits, to_bits};
use crate::tests::support::*;
use crate::{Error, Matrix, Numeric, Order, Result, Shape, bf16, f16};

conformance!(
    every_pair_of_types_matches_exact_arithmetic,
    every_layout_gives_the_same,
    a_value_is_rounded_once,
    empty_shapes,
    bad_arguments_leave_the_destination_alone,
);

late_tests!(a_value_is_an_error_only_if_it_does_not_fit);

/// Casts a row, which may be lenient.
type Caster = fn(&Target, &[u64], bool) -> Result<Vec<u64>>;

fn cast_row<I: Numeric, O: Numeric>(device: &Target, numbers: &[u64], is_lenient: bool) -> Result<Vec<u64>> {
    let src = upload::<I>(device, numbers)?;
    download(if is_lenient { src.view().lenient() } else { src.view() }.cast::<O>())
}

// These two are compiled for each type, and not for each pair.
#[inline(never)]
fn upload<T: Numeric>(device: &Target, numbers: &[u64]) -> Result<Matrix<T>> {
    let values = Vec::from_iter(numbers.iter().copied().map(from_bits));
    Matrix::from_slice(device, (1, values.len()), &values)
}

#[inline(never)]
fn download<T: Numeric>(matrix: Result<Matrix<T>>) -> Result<Vec<u64>> {
    Ok(matrix?.to_vec()?.into_iter().map(to_bits).collect())
}

fn pairs() -> impl Iterator<Item = (Format, Format, Caster)> {
    macro_rules! pairs {
        ($($from:ident)+) => { pairs!(@each [$($from)+] $($from)+) };
        (@each $all:tt $($from:ident)+) => { [$(pairs!(@from $from $all)),+] };
        (@from $from:ident [$($to:ident)+]) => {
            [$((stringify!($from), stringify!($to), cast_row::<$from, $to> as Caster)),+]
        };
    }
    let named = const { &pairs!(i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64) };
    named.as_flattened().iter().map(|&(from, to, cast)| (Format::of(from), Format::of(to), cast))
}

/// Any NaN will do for a NaN.
#[track_caller]
fn assert_cast(from: Format, to: Format, numbers: &[u64], found: &[u64]) {
    assert_eq!(found.len(), numbers.len());
    for (&number, &found) in numbers.iter().zip(found) {
        let expected = from.cast(number, to).0;
        let is_right = found == expected || to.is_nan(found) && to.is_nan(expected);
        assert!(is_right, "{number:#x} gave {found:#x}, not {expected:#x}, from {from:?} to {to:?}");
    }
}

fn every_pair_of_types_matches_exact_arithmetic(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let count = if device.emulator.is_some() { 200 } else { 20_000 };
    for (from, to, cast) in pairs() {
        let mut numbers = from.edges(to);
        match from.bits() {
            8 => numbers.extend(0..1 << 8),
            16 if device.emulator.is_none() => numbers.extend(0..1 << 16),
            _ => numbers.extend((0..count).map(|_| from.random(rng))),
        }
        assert_cast(from, to, &numbers, &cast(device, &numbers, true)?);
    }
    Ok(())
}

fn a_value_is_an_error_only_if_it_does_not_fit(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for (from, to, cast) in pairs() {
        let edges = from.edges(to);
        let fits = |number: u64| from.cast(number, to).1;
        let mut numbers = Vec::from_iter(edges.iter().copied().filter(|&it| fits(it)));
        assert_cast(from, to, &numbers, &cast(device, &numbers, false)?);

        let neighbours = edges.windows(2).filter(|pair| fits(pair[0]) != fits(pair[1]));
        let nan = edges.iter().find(|&&it| from.is_nan(it));
        numbers.truncate(40);
        for &misfit in neighbours.flatten().chain(nan).filter(|&&it| !fits(it)) {
            let (mut numbers, at) = (numbers.clone(), rng.usize(..numbers.len()));
            numbers[at] = misfit;
            let result = cast(device, &numbers, false);
            let is_right = matches!(result, Err(Error::Unrepresentable { position, .. }) if position == at);
            assert!(is_right, "{misfit:#x} at {at} gave {result:?}, from {from:?} to {to:?}");
        }
    }
    Ok(())
}

fn every_layout_gives_the_same(device: &Target) -> Result<()> {
    fn run<I: Numeric + Debug, O: Numeric + Debug>(
        device: &Target,
        rng: &mut Rng,
        shape: Shape,
        orders: [Order; 2],
    ) -> Result<()> {
        let src = Placed::<I>::with_values(device, rng, orders[0], shape, None)?;
        let mut dst = Placed::<O>::with_values(device, rng, orders[1], shape, None)?;
        src.view().cast_into(&mut dst.view_mut().lenient())?;
        src.assert_untouched();
        let [from, to] = [I::TYPE, O::TYPE].map(|it| Format::of(it.name()));
        let numbers = Vec::from_iter(src.initial().into_iter().map(to_bits));
        assert_cast(from, to, &numbers, &Vec::from_iter(dst.read(shape).into_iter().map(to_bits)));
        Ok(())
    }
    let rng = &mut Rng::with_seed(3);
    let (rounds, most) = if device.emulator.is_some() { (12, 3000) } else { (20, 100_000) };
    for run in [run::<i8, u8>, run::<u8, f32>, run::<f32, bf16>, run::<f64, i16>, run::<f32, f32>] {
        for _ in 0..rounds {
            let (shape, orders) = (random_shape(rng, most), [(); 2].map(|()| random_order(rng)));
            run(device, rng, shape, orders)?;
        }
        // Large enough to be transposed on its way.
        let shape = if device.emulator.is_some() { (21, 30) } else { (515, 520) };
        run(device, rng, shape, [Order::RowMajor, Order::ColMajor])?;
        run(device, rng, shape, [Order::ColMajor, Order::RowMajor])?;
    }
    Ok(())
}

/// Each is just over a tie, and would become one in a type between the two.
fn a_value_is_rounded_once(device: &Target) -> Result<()> {
    fn cast<I: Numeric, O: Numeric + Into<f64>>(device: &Target, value: I) -> Result<f64> {
        Ok(Matrix::from_slice(device, (1, 1), &[value])?.cast::<O>()?.to_vec()?[0].into())
    }
    let power = |exponent| 2f64.powi(exponent);
    assert_eq!(cast::<_, bf16>(device, 1.0 + power(-8) + power(-40))?, 1.0 + power(-7));
    assert_eq!(cast::<_, f16>(device, 1.0 + power(-11) + power(-52))?, 1.0 + power(-10));
    assert_eq!(cast::<_, bf16>(device, (1i32 << 30) + (1 << 22) + 1)?, power(30) + power(23));
    assert_eq!(cast::<_, bf16>(device, -(1i64 << 62) - (1 << 54) - 1)?, -power(62) - power(55));
    assert_eq!(cast::<_, f32>(device, (1u64 << 63) + (1 << 39) + 1)?, power(63) + power(40));
    Ok(())
}

fn empty_shapes(device: &Target) -> Result<()> {
    for shape in [(0, 0), (0, 3), (1 << 40, 0)] {
        assert_eq!(Matrix::<f32>::zeros(device, shape)?.cast::<u8>()?.shape(), shape);
    }
    Ok(())
}

fn bad_arguments_leave_the_destination_alone(device: &Target) -> Result<()> {
    let mut dst = Placed::<u8>::random(device, &mut Rng::with_seed(4), (2, 3))?;
    let turned = Matrix::<f32>::zeros(device, (3, 2))?.cast_into(&mut dst.view_mut());
    assert_error(turned, &["cast_into", "the destination is 2 x 3", "must be 3 x 2"]);
    let elsewhere = Matrix::<f32>::zeros(&Target::small_tiles(1), (2, 3))?;
    assert_error(elsewhere.cast_into(&mut dst.view_mut()), &["cast_into", "one device"]);
    dst.assert_untouched();
    Ok(())
}
