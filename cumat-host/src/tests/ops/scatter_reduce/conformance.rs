use std::cmp::Ordering;
use std::fmt::Debug;

use fastrand::Rng;

use crate::op::{Max, Min, Sum};
use crate::tests::support::keys::{KeyKind, from_bits, to_bits};
use crate::tests::support::*;
use crate::{CachedTable, HostMatrix, Lenient, Matrix, Result, Scatterable, bf16, f16};

conformance!(
    any_values_between_any_layouts,
    long_and_skewed_lists,
    tens_of_long_rows,
    nans_spread_and_zeros_are_ordered,
    a_cached_table_stays_current,
    a_sum_is_a_scatter_add,
    empty_shapes_and_bad_input_change_nothing,
);

/// Elements are bits, so that most of the test is compiled once.
struct Case {
    src: Vec<u64>,
    dst: Vec<u64>,
    keys: Vec<i64>,
    cols: usize,
    is_minimum: bool,
}

/// The new destination, and the test for a NaN of its type.
type Outcome = (Vec<u64>, fn(u64) -> bool);

type Scatter = fn(&Target, &mut Rng, &Case) -> Result<Outcome>;

fn scatter<T: Scatterable<Min> + Scatterable<Max> + PartialOrd + Debug>(
    device: &Target,
    rng: &mut Rng,
    case: &Case,
) -> Result<Outcome> {
    let mut place = |bits: &[u64]| {
        let (order, values) = (random_order(rng), Vec::from_iter(bits.iter().map(|&it| from_bits::<T>(it))));
        Placed::with_values(device, rng, order, (bits.len() / case.cols, case.cols), Some(&values))
    };
    let (src, mut dst) = (place(&case.src)?, place(&case.dst)?);
    let keys = Matrix::from_slice(device, (1, case.keys.len()), &case.keys)?;
    match case.is_minimum {
        true => dst.view_mut().scatter_reduce_rows(&Lenient::new(&keys)?, &src.view(), Min)?,
        false => dst.view_mut().scatter_reduce_rows(&Lenient::new(&keys)?, &src.view(), Max)?,
    }
    let is_nan = |bits| from_bits::<T>(bits).partial_cmp(&from_bits(bits)).is_none();
    Ok((dst.read(src.layout).into_iter().map(to_bits).collect(), is_nan))
}

fn check(device: &Target, rng: &mut Rng, (kind, scatter): (KeyKind, Scatter), case: &Case) -> Result<()> {
    let (found, is_nan) = scatter(device, rng, case)?;
    let wins = if case.is_minimum { Ordering::Less } else { Ordering::Greater };
    let nan = u64::MAX >> (64 - 8 * kind.bytes) >> u32::from(!case.is_minimum);
    let mut expected = case.dst.clone();
    for (row, &key) in case.src.chunks(case.cols).zip(&case.keys) {
        let target = expected.chunks_mut(case.cols).nth(key as usize).unwrap_or_default();
        for (old, &new) in target.iter_mut().zip(row).filter(|(old, _)| !is_nan(**old)) {
            // Only the zeros are equal with different bits, and the negative one has more.
            if is_nan(new) || kind.compare(new, *old).then((*old).cmp(&new)) == wins {
                *old = if is_nan(new) { nan } else { new };
            }
        }
    }
    assert_same(&found, &expected, (kind.name, case.keys.len(), case.cols, case.is_minimum));
    Ok(())
}

fn any_values_between_any_layouts(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for method @ (kind, _) in for_each_key!(scatter as Scatter) {
        for turn in 0..if device.is_cuda() { 60 } else { 8 } {
            let (len, cols) = random_shape(rng, 3000);
            let rows = random_len(rng, 3000 / cols);
            let mut src = kind.random(rng, (len + rows) * cols);
            let mut key = || match rng.u8(..20) {
                0 => [-1, rows as i64, i64::MIN][rng.usize(..3)],
                _ => random_len(rng, rows) as i64 - 1,
            };
            let (keys, dst) = ((0..len).map(|_| key()).collect(), src.split_off(len * cols));
            check(device, rng, method, &Case { src, dst, keys, cols, is_minimum: turn % 2 == 0 })?;
        }
    }
    Ok(())
}

/// Long enough to be sorted, so that a popular key fills whole tiles. Values of one sign lose to a wrong identity,
/// and a NaN would hide that.
fn long_and_skewed_lists(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    let shapes: &[_] = match device.is_cuda() {
        true => &[(300_000, 1), (20_000, 24), (17_000, 67), (66_000, 128)],
        false => &[(1500, 1), (400, 16)],
    };
    for method @ (kind, _) in for_each_key!(scatter as Scatter: i8 bf16 f32 f64) {
        for (&(len, cols), popular_tenths) in shapes.iter().flat_map(|it| [(it, 0), (it, 6), (it, 10)]) {
            let (rows, is_minimum, sign) = (len / 2, rng.bool(), 1 << (8 * kind.bytes - 1));
            let mut value = || rng.u64(..sign / 2) | if is_minimum { 0 } else { sign };
            let [src, dst] = [len, rows].map(|rows| (0..rows * cols).map(|_| value()).collect());
            let mut key = || if rng.u8(..10) < popular_tenths { 7 } else { rng.i64(-1..=rows as i64) };
            let keys = (0..len).map(|_| key()).collect();
            check(device, rng, method, &Case { src, dst, keys, cols, is_minimum })?;
        }
    }
    Ok(())
}

/// They take no atomic updates.
fn tens_of_long_rows(device: &Target) -> Result<()> {
    let (rng, (len, rows, cols)) = (&mut Rng::with_seed(7), (19, 9, 1025));
    for method @ (kind, _) in for_each_key!(scatter as Scatter: f32 f64) {
        let [src, dst] = [len, rows].map(|rows| kind.random(rng, rows * cols));
        let (keys, is_minimum) = ((0..len).map(|_| rng.i64(-1..rows as i64)).collect(), rng.bool());
        check(device, rng, method, &Case { src, dst, keys, cols, is_minimum })?;
    }
    Ok(())
}

fn nans_spread_and_zeros_are_ordered(device: &Target) -> Result<()> {
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    let old = [nan, -nan, 1.0, 1.0, 0.0, -0.0, -2.0];
    let new = [[1.0, 1.0, nan, -nan, -0.0, 0.0, -1.0], [-1.0, -1.0, infinity, -infinity, -0.0, -0.0, -3.0]];
    let src = Matrix::from_slice(device, (2, 7), new.as_flattened())?;
    let (mut least, mut most) = (Matrix::from_slice(device, (1, 7), &old)?, Matrix::from_slice(device, (1, 7), &old)?);
    least.scatter_reduce_rows(&[0, 0], &src, Min)?;
    most.scatter_reduce_rows(&[0, 0], &src, Max)?;
    assert_eq!(format!("{:?}", least.to_vec()?), "[NaN, NaN, NaN, NaN, -0.0, -0.0, -3.0]");
    assert_eq!(format!("{:?}", most.to_vec()?), "[NaN, NaN, NaN, NaN, 0.0, 0.0, -1.0]");
    Ok(())
}

fn a_cached_table_stays_current(device: &Target) -> Result<()> {
    let mut table = CachedTable::new(HostMatrix::from_vec(device, (3, 1), vec![5.0f32; 3])?);
    table.set_hot_rows(&[1, 2])?;
    let src = Matrix::from_slice(device, (4, 1), &[9.0, 6.0, 1.0, 7.0])?;
    table.scatter_reduce_rows(&[2, 0, 1, 2], &src, Max)?;
    assert_eq!(table.gather_rows(&[0, 1, 2])?.to_vec()?, [6.0, 5.0, 9.0]);
    assert_eq!(table.table().as_slice()?, [6.0, 5.0, 9.0]);
    assert_error(table.scatter_reduce_rows(&[0], &src, Max), &["CachedTable::scatter_reduce_rows", "4 x 1"]);
    Ok(())
}

fn a_sum_is_a_scatter_add(device: &Target) -> Result<()> {
    fn run<T: Scatterable<Sum> + From<u8> + Debug>(device: &Target) -> Result<()> {
        let mut table = Matrix::from_slice(device, (2, 1), &[10, 20].map(T::from))?;
        table.scatter_reduce_rows(&[1, 1], &Matrix::from_slice(device, (2, 1), &[3, 4].map(T::from))?, Sum)?;
        assert_same(&table.to_vec()?, &[10, 27].map(T::from), size_of::<T>());
        Ok(())
    }
    run::<f16>(device).and(run::<f64>(device)).and(run::<i32>(device))
}

fn empty_shapes_and_bad_input_change_nothing(device: &Target) -> Result<()> {
    let mut dst = Matrix::from_slice(device, (1, 1), &[1.0f32])?;
    let src = Matrix::from_slice(device, (2, 1), &[2.0, 3.0])?;
    dst.scatter_reduce_rows(&[0; 0], &src.rows(..0)?, Max)?;
    dst.cols_mut(..0)?.scatter_reduce_rows(&[0, 0], &src.cols(..0)?, Max)?;
    let padding = Matrix::from_slice(device, (1, 2), &[-1, 0])?;
    dst.rows_mut(..0)?.scatter_reduce_rows(&Lenient::new(&padding)?, &src, Max)?;
    assert_error(dst.scatter_reduce_rows(&[0, 1], &src, Max), &["scatter_reduce_rows", "index 1"]);
    assert_error(dst.scatter_reduce_rows(&[0], &src, Max), &["source is 2 x 1"]);
    assert_eq!(dst.to_vec()?, [1.0]);
    Ok(())
}
