//! What a kernel can call, against plain loops.

// Each kernel here gives a thread elements of its own, or uses atomics, and keeps its blocks together.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::fmt::Debug;

use cumat_device::operator::Operator;
use cumat_device::{Shared, View, ViewMut, bf16};
use fastrand::Rng;

use super::kernels::Chain;
use super::scan_kernels::MatrixProduct;
use crate::tests::support::{Target, assert_same};
use crate::{Function, Grid, HostMatrix, Matrix, Pod, Result, SharedLen};

kernel_tests!(
    views_of_any_layout,
    warps_and_blocks,
    atomics,
    shared_memory,
    any_plain_value,
    a_chosen_fill
);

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

fn any_plain_value(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    // Each value can be undone, so that all of them affect a result.
    let maps = Vec::from_iter((0..1024).map(|_| [rng.u32(..) | 1, rng.u32(..), 1]));
    check_rows(device, load!(device, cooperate_narrow)?, &maps, Chain)?;
    let squares = Vec::from_iter((0..1024).map(|_| [rng.u64(..), 1, 1, 0]));
    check_rows(device, load!(device, cooperate_wide)?, &squares, MatrixProduct)
}

fn check_rows<T: Pod + Debug + PartialEq, const N: usize, O: Operator<[T; N]>>(
    device: &Target,
    function: Function<(View<T>, ViewMut<T>, Shared<T>)>,
    values: &[[T; N]],
    operator: O,
) -> Result<()> {
    let fold = |values: &[[T; N]]| values.iter().fold(O::IDENTITY, |a, &b| operator.combine(a, b));
    let rows = Matrix::from_slice(device.stream(), (values.len(), N), values.as_flattened())?;
    for (blocks, threads) in [(2, 96), (1, 512)] {
        let mut results = Matrix::zeros(device.stream(), (blocks * threads * 7, N))?;
        unsafe {
            function.launch(Grid::new(blocks, threads), (&rows, &mut results, SharedLen(threads)))
        }?;
        for (at, found) in results.to_vec()?.chunks(7 * N).enumerate() {
            let (lane, thread) = (at % 32, at % threads);
            let (warp, block) = (&values[at - lane..][..32], &values[at - thread..][..threads]);
            let folds = |all, own| [fold(all), fold(&all[..=own]), fold(&all[..own])];
            let mut next = warp[(lane + 1) % 32];
            next[0] = values[at][0];
            let expected = [&folds(warp, lane)[..], &folds(block, thread), &[next]].concat();
            assert_eq!(found, expected.as_flattened(), "thread {at} of {threads}");
        }
    }
    Ok(())
}

fn a_chosen_fill(device: &Target) -> Result<()> {
    // They are negative, so a zero past the end would win.
    let values = Vec::from_iter((0..3 * 13).map(|it| it as f32 - 50.0));
    let (grid, mut found) = (Grid::new(3, 32), Matrix::zeros(device.stream(), (3, 1))?);
    let singles = Matrix::from_slice(device.stream(), (3, 13), &values)?;
    unsafe { load!(device, largest_f32)?.launch(grid, (&singles, &mut found)) }?;
    assert_eq!(found.to_vec()?, [-38.0, -25.0, -12.0]);
    let halves = Vec::from_iter(values.into_iter().map(bf16::from_f32));
    let halves = Matrix::from_slice(device.stream(), (3, 13), &halves)?;
    unsafe { load!(device, largest_bf16)?.launch(grid, (&halves.cols(..9)?, &mut found)) }?;
    assert_eq!(found.to_vec()?, [-42.0, -29.0, -16.0]);
    Ok(())
}
