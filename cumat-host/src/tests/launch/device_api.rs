//! What a kernel can call, against plain loops.

// Each kernel here gives a thread elements of its own, or uses atomics, and keeps its blocks together.
#![allow(clippy::undocumented_unsafe_blocks)]

use fastrand::Rng;

use crate::tests::support::{Target, assert_same};
use crate::{Grid, HostMatrix, Matrix, Pod, Result, SharedLen};

kernel_tests!(views_of_any_layout, warps_and_blocks, atomics, shared_memory, floats);

fn column<T: Pod>(device: &Target, values: &[T]) -> Result<Matrix<T>> {
    Matrix::from_slice(device.stream(), (values.len(), 1), values)
}

fn small_integers(len: usize) -> Vec<i64> {
    let mut rng = Rng::with_seed(1);
    (0..len).map(|_| rng.i64(1..=1000) * if rng.bool() { 1 } else { -1 }).collect()
}

fn views_of_any_layout(device: &Target) -> Result<()> {
    const SIDE: usize = 12;
    let affine = load!(device, affine)?;
    let values = Vec::from_iter((0..SIDE * SIDE).map(|it| it as f32));
    let src = HostMatrix::from_vec(device.stream(), (SIDE, SIDE), values.clone())?;
    for (cols, is_transposed) in
        [(0..12, false), (4..10, false), (1..8, false), (2..3, true), (0..9, true)]
    {
        let mut dst = Matrix::<f32>::zeros(device.stream(), (SIDE, SIDE))?;
        let whole = if is_transposed { src.t() } else { src.view() };
        let arguments =
            (200, &whole.cols(cols.clone())?, -300, &mut dst.cols_mut(cols.clone())?, 0.5);
        unsafe { affine.launch(Grid::new(SIDE, 32), arguments) }?;
        let expected =
            (0..SIDE * SIDE).map(|at| match (cols.contains(&(at % SIDE)), is_transposed) {
                (false, _) => 0.0,
                (true, false) => values[at] * 0.5 - 100.0,
                (true, true) => values[at % SIDE * SIDE + at / SIDE] * 0.5 - 100.0,
            });
        assert_same(&dst.to_vec()?, &Vec::from_iter(expected), (&cols, is_transposed));
    }
    Ok(())
}

fn warps_and_blocks(device: &Target) -> Result<()> {
    let cooperate = load!(device, cooperate)?;
    for threads in [32, 96, 512] {
        let values = small_integers(2 * threads);
        let mut results = Matrix::zeros(device.stream(), (values.len(), 10))?;
        unsafe {
            cooperate.launch(Grid::new(2, threads), (&column(device, &values)?, &mut results))
        }?;
        for (at, found) in results.to_vec()?.chunks(10).enumerate() {
            let (lane, thread) = (at % 32, at % threads);
            let (warp, block) = (&values[at - lane..][..32], &values[at - thread..][..threads]);
            let expected = [
                warp[(lane + 1) % 32],
                (0..32).map(|lane| i64::from(warp[lane] < 0) << lane).sum(),
                warp.iter().any(|&it| it > 990).into(),
                warp.iter().all(|&it| it > -990).into(),
                *warp.iter().min().unwrap(),
                warp[..=lane].iter().sum(),
                *block.iter().max().unwrap(),
                block.iter().sum(),
                *block[..=thread].iter().min().unwrap(),
                thread as i64 / 32,
            ];
            assert_eq!(found, expected, "thread {at} in blocks of {threads}");
        }
    }
    Ok(())
}

fn atomics(device: &Target) -> Result<()> {
    fn zeros<T: Pod>(device: &Target) -> Result<Matrix<T>> {
        Matrix::zeros(device.stream(), (1, 4))
    }
    let (values, on) = (small_integers(192), device);
    let (mut a, mut b, mut c) = (zeros(on)?, zeros(on)?, zeros(on)?);
    let (mut d, mut e, mut f) = (zeros(on)?, zeros(on)?, zeros(on)?);
    let arguments = (&column(on, &values)?, &mut a, &mut b, &mut c, &mut d, &mut e, &mut f);
    unsafe { load!(device, atomics)?.launch(Grid::new(3, 64), arguments) }?;

    let sum: i64 = values.iter().sum();
    macro_rules! check {
        ($($totals:ident: $type:ty),+) => {$(
            let (found, all) = ($totals.to_vec()?, || values.iter().map(|&it| it as $type).chain([0]));
            assert_eq!(found[..3], [sum as $type, all().min().unwrap(), all().max().unwrap()]);
            assert!(found[3] != 0 && all().any(|it| it == found[3]));
        )+};
    }
    check!(a: u32, b: i32, c: u64, d: i64);
    assert_eq!((e.to_vec()?[0], f.to_vec()?[0]), (sum as f32, sum as f64));
    Ok(())
}

fn shared_memory(device: &Target) -> Result<()> {
    let share = load!(device, share)?;
    // An odd count puts the second array off its alignment, and the longer one is past CUDA's default limit.
    for (totals, staged) in [(5, 128), (4, 7000)] {
        let mut values = column(device, &Vec::from_iter(3..131))?;
        let mut results = Matrix::zeros(device.stream(), (1, 4))?;
        let arguments = (&mut values, &mut results, SharedLen(totals), SharedLen(staged));
        unsafe { share.launch(Grid::new(1, 128), arguments) }?;
        assert_eq!(values.to_vec()?, Vec::from_iter((3..131).rev()));
        assert_eq!(results.to_vec()?, [(3..131).sum(), 3, 130, 77]);
    }
    Ok(())
}

fn floats(device: &Target) -> Result<()> {
    let mut values = Vec::from_iter((0..=u32::MAX).step_by(4_000_037).map(f32::from_bits));
    values.extend([-0.0, 1.0, 1.000_001, 88.7, 88.8, -100.0, f32::INFINITY, f32::NEG_INFINITY]);
    let mut results = Matrix::zeros(device.stream(), (values.len(), 3))?;
    let grid = Grid::new(values.len().div_ceil(64), 64);
    unsafe { load!(device, floats)?.launch(grid, (&column(device, &values)?, &mut results)) }?;
    for (found, value) in results.to_vec()?.chunks(3).zip(values) {
        let exact = [f64::sqrt, f64::exp, f64::ln].map(|function| function(value.into()) as f32);
        for ((found, exact), units) in found.iter().zip(exact).zip([0, 1, 1]) {
            let is_near = found.to_bits().abs_diff(exact.to_bits()) <= units;
            assert!(
                if exact.is_nan() { found.is_nan() } else { is_near },
                "{value}: {found}, not {exact}"
            );
        }
    }
    Ok(())
}
