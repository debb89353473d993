//! Plain slices to and from the device, and checked indices from values that are on it.

use anyhow::{Result, ensure};
use cumat::{Device, HostMatrix, Indices, Matrix};

use super::Clock;

fn values(len: usize) -> Vec<f32> {
    Vec::from_iter((0..len).map(|i| (i % 1_000_003) as f32))
}

/// Makes a matrix from a slice. Each call waits for it, as PyTorch's does.
pub fn upload(device: &Device, clock: &mut Clock, len: usize) -> Result<()> {
    let values = values(len);
    let host = HostMatrix::from_vec(device, (1, len), values.clone())?;
    let mut dst = Matrix::zeros(device, (1, len))?;
    clock.time_limit(|| dst.copy_from(&host).and_then(|()| dst.wait()))?;
    dst.fill(-1.0)?;
    clock.time(size_of_val(&values[..]), || {
        dst = Matrix::from_slice(device, (1, len), &values)?;
        dst.wait()
    })?;
    ensure!(!clock.checks() || dst.to_vec()? == values, "a value is wrong");
    Ok(())
}

/// Makes a vector from a matrix.
pub fn download(device: &Device, clock: &mut Clock, len: usize) -> Result<()> {
    let values = values(len);
    let src = Matrix::from_slice(device, (1, len), &values)?;
    let mut host = HostMatrix::zeros(device, (1, len))?;
    clock.time_limit(|| host.copy_from(&src).and_then(|()| host.wait()))?;
    clock.time(size_of_val(&values[..]), || src.to_vec().map(drop))?;
    ensure!(!clock.checks() || src.to_vec()? == values, "a value is wrong");
    Ok(())
}

/// Takes a snapshot of `len` indices. Its limit is the emptiest launch, and a wait for it.
pub fn indices(device: &Device, clock: &mut Clock, len: usize) -> Result<()> {
    let values = Vec::from_iter(0..len as i64);
    let src = Matrix::from_slice(device, (len, 1), &values)?;
    let mut element = Matrix::zeros(device, (1, 1))?;
    clock.time_limit(|| element.fill(1.0f32).and_then(|()| element.wait()))?;
    clock.time(2 * size_of_val(&values[..]), || Indices::from_matrix(&src).map(drop))?;
    if clock.checks() {
        let indices = Indices::from_matrix(&src)?;
        ensure!(src.gather_rows(&indices)?.to_vec()? == values, "an index is wrong");
        ensure!(src.rows(1..)?.gather_rows(&indices).is_err(), "the maximum is wrong");
    }
    Ok(())
}
