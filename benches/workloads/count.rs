//! Listing the set places of a mask, counting keys, and taking elements along rows.

use anyhow::{Result, bail, ensure};
use cumat::{Device, Lenient, Matrix, Shape};
use fastrand::Rng;

use super::{Arena, Clock, Placement, train};

/// Lists a byte mask in which one place in `period` is set, with room for `len / 64` more than that.
/// It counts the bytes of the mask and of all the places.
pub fn nonzero(device: &Device, clock: &mut Clock, len: usize, period: usize) -> Result<()> {
    ensure!(period > 0, "one place in at least one is set");
    let mut rng = Rng::with_seed(1);
    let bytes = Vec::from_iter((0..len).map(|_| u8::from(rng.usize(..period) == 0)));
    let mask = Matrix::from_slice(device, (1, len), &bytes)?;
    let mut positions = Matrix::<i64>::zeros(device, (1, len / period + len / 64))?;
    let mut count = Matrix::zeros(device, (1, 1))?;
    let moved = len + positions.len() * size_of::<i64>();
    clock.time(moved, || mask.nonzero_into(&mut positions, &mut count))?;
    if clock.checks() {
        let mut expected = Vec::from_iter((0..len as i64).filter(|&at| bytes[at as usize] != 0));
        ensure!(count.to_vec()? == [expected.len() as i64], "the count is wrong");
        expected.resize(positions.len(), -1);
        ensure!(positions.to_vec()? == expected, "a position is wrong");
    }
    Ok(())
}

/// Counts `len` keys that are `uniform`, `equal`, `sorted` or `zipf`. It counts their bytes and the
/// bins'.
pub fn bincount(
    arena: &mut Arena<f32>,
    clock: &mut Clock,
    (len, bins): (usize, usize),
    kind: &str,
) -> Result<()> {
    ensure!(bins > 0, "there is at least one bin");
    let values = match kind {
        "uniform" => arena.random_indices(len, bins),
        "equal" => vec![bins as i64 / 2; len],
        "sorted" => Vec::from_iter((0..len).map(|i| (i * bins / len) as i64)),
        "zipf" => train::zipf_indices(len, bins),
        _ => bail!("keys are uniform, equal, sorted or zipf"),
    };
    let keys = Matrix::from_slice(&arena.device, (1, len), &values)?;
    let mut counts = Matrix::<i64>::zeros(&arena.device, (1, bins))?;
    clock.time((len + bins) * size_of::<i64>(), || keys.bincount_into(&mut counts))?;
    if clock.checks() {
        let mut expected = vec![0; bins];
        values.iter().for_each(|&key| expected[key as usize] += 1);
        ensure!(counts.to_vec()? == expected, "a count is wrong");
    }
    Ok(())
}

/// Takes `taken` random elements of each row. It counts the indices, and each element twice.
pub fn take_along(
    arena: &mut Arena<f32>,
    clock: &mut Clock,
    shape @ (rows, cols): Shape,
    taken: usize,
) -> Result<()> {
    ensure!(cols > 0, "a row has at least one column");
    let picks = arena.random_indices(rows * taken, cols);
    let indices = Matrix::from_slice(&arena.device, (rows, taken), &picks)?;
    let src = arena.src.with_layout(Placement::DENSE.layout(shape)?)?;
    let mut dst = Matrix::zeros(&arena.device, (rows, taken))?;
    let bytes = dst.len() * (size_of::<i64>() + 2 * size_of::<f32>());
    clock.time(bytes, || src.take_along_rows_into(&Lenient::flattened(&indices), &mut dst))?;
    if clock.checks() {
        for (i, (found, pick)) in dst.to_vec()?.into_iter().zip(picks).enumerate() {
            ensure!(
                found == arena.values[i / taken * cols + pick as usize],
                "element {i} is wrong"
            );
        }
    }
    Ok(())
}
