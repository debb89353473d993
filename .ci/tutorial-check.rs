//! Checks the functions of docs/kernels.md against plain loops. `.ci/new-user` makes this the tutorial's `main.rs`.

#![forbid(unsafe_code)]

use cumat::{Axis, Bags, Device, Emulation, Matrix, Result, bf16};

pub mod gpu;

use gpu::Affine;

/// Numbers from 0 to 1.
fn uniform(len: usize, seed: u32) -> Vec<f32> {
    let next = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let states = std::iter::successors(Some(seed), next).skip(1);
    states.take(len).map(|state| (state >> 8) as f32 / (1 << 24) as f32).collect()
}

#[track_caller]
fn assert_near(found: impl IntoIterator<Item = f32>, exact: &[f64], tolerance: f64) {
    let found = Vec::from_iter(found);
    assert_eq!(found.len(), exact.len());
    for (at, (&found, &exact)) in found.iter().zip(exact).enumerate() {
        let is_near = (f64::from(found) - exact).abs() <= tolerance * exact.abs().max(1e-3);
        assert!(is_near, "result {at} is {found}, and should be {exact}");
    }
}

fn halves(device: &Device, shape @ (rows, cols): (usize, usize)) -> Result<()> {
    let random = |len, seed| Vec::from_iter(uniform(len, seed).iter().map(|it| bf16::from_f32(8.0 * it - 4.0)));
    let (a, b, gains) = (random(rows * cols, 1), random(rows * cols, 2), random(cols, 3));
    let (x, up) = (Matrix::from_slice(device, shape, &a)?, Matrix::from_slice(device, shape, &b)?);
    let (gain, mut y) = (Matrix::from_slice(device, (1, cols), &gains)?, Matrix::zeros(device, shape)?);

    y.map_from(&gpu::swiglu, (&x, &up))?;
    let exact = a.iter().zip(&b).map(|(a, b)| a.to_f64() / (1.0 + (-a.to_f64()).exp()) * b.to_f64());
    assert_near(y.to_vec()?.into_iter().map(bf16::to_f32), &Vec::from_iter(exact), 0.005);

    y.reduce_then_map_from(Axis::Rows, &gpu::rms_norm, (&x, &gain, 1e-6))?;
    let mut exact = Vec::new();
    for row in a.chunks(cols) {
        let root = (row.iter().map(|it| it.to_f64().powi(2)).sum::<f64>() / cols as f64 + 1e-6).sqrt();
        exact.extend(row.iter().zip(&gains).map(|(x, gain)| x.to_f64() / root * gain.to_f64()));
    }
    assert_near(y.to_vec()?.into_iter().map(bf16::to_f32), &exact, 0.005);
    Ok(())
}

/// Each `h` of `h = a * h + b`, which starts afresh after each `len` steps.
fn recurrence(steps: &[Affine], len: usize) -> Vec<f64> {
    let step = |h: &mut f64, it: &Affine| {
        *h = f64::from(it.a) * *h + f64::from(it.b);
        Some(*h)
    };
    steps.chunks(len).flat_map(|line| line.iter().scan(0.0, step)).collect()
}

fn running(device: &Device, shape @ (rows, cols): (usize, usize)) -> Result<()> {
    let (factors, terms) = (uniform(rows * cols, 4), uniform(rows * cols, 5));
    let maps = Vec::from_iter(factors.iter().zip(&terms).map(|(&a, &b)| Affine { a, b }));
    let (steps, exact) = (Matrix::from_slice(device, shape, &maps)?, recurrence(&maps, cols));
    let states = |maps: Matrix<Affine>| maps.to_vec().map(|maps| maps.into_iter().map(|it| it.b));
    assert_near(states(steps.scan(Axis::Rows, &gpu::compose)?)?, &exact, 1e-5);
    let lasts = Vec::from_iter(exact.chunks(cols).map(|line| line[cols - 1]));
    assert_near(states(steps.reduce(Axis::Rows, &gpu::compose)?)?, &lasts, 1e-5);
    let (column, bags) = (steps.reshape((rows * cols, 1))?, Bags::uniform(device, rows, cols)?);
    assert_near(states(column.scan(&bags, &gpu::compose)?)?, &exact, 1e-5);

    let (x, mut smooth) = (Matrix::from_slice(device, shape, &terms)?, Matrix::zeros(device, shape)?);
    smooth.scan_from(Axis::Rows, &gpu::moving_average, (&x, 0.75))?;
    let maps = Vec::from_iter(terms.iter().map(|x| Affine { a: 0.75, b: 0.25 * x }));
    assert_near(smooth.to_vec()?, &recurrence(&maps, cols), 1e-5);

    let mut scores = Matrix::zeros(device, (rows, 1))?;
    scores.reduce_from(Axis::Rows, &gpu::dot, (&x, &x.row(0)?))?;
    let dot = |row: &[f32]| row.iter().zip(&terms).map(|(&a, &b)| f64::from(a * b)).sum();
    assert_near(scores.to_vec()?, &Vec::from_iter(terms.chunks(cols).map(dot)), 1e-5);
    Ok(())
}

fn filter(device: &Device, shape @ (rows, cols): (usize, usize)) -> Result<()> {
    let values = uniform(rows * cols, 6);
    let (x, places) = (Matrix::from_slice(device, shape, &values)?, (0..values.len()).filter(|&at| values[at] < 0.5));
    assert!(x.filter(&gpu::is_below, (0.5,))?.to_vec()?.into_iter().eq(places.clone().map(|at| values[at])));
    assert!(x.filter_positions(&gpu::is_below, (0.5,))?.to_vec()?.into_iter().eq(places.map(|at| at as i64)));
    Ok(())
}

fn main() -> Result<()> {
    let (small, large) = ([(1, 1), (3, 2100), (130, 7)], [(512, 4096), (3, 1_000_001)]);
    let devices = [Device::cpu(), Device::emulated(Emulation::new())].map(|it| (it, &[][..]));
    for (device, more) in devices.into_iter().chain(Device::cuda(0).ok().map(|it| (it, &large[..]))) {
        for &shape in small.iter().chain(more) {
            [halves, running, filter].iter().try_for_each(|check| check(&device, shape))?;
        }
        println!("the tutorial's functions agree with plain loops on {device}");
    }
    Ok(())
}
