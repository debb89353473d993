//! Random operands, made once and viewed in any shape.

use cumat::{Device, HostMatrix, Matrix, Pod, Result, bf16};
use fastrand::Rng;
use rayon::prelude::*;

/// One row of each type. Floats are in `[0, 1)`, and bytes are 0 or 1.
pub struct Data {
    pub device: Device,
    pub u8: Matrix<u8>,
    pub bf16: Matrix<bf16>,
    pub f32: Matrix<f32>,
    pub f64: Matrix<f64>,
    pub i32: Matrix<i32>,
    pub i64: Matrix<i64>,
    pub pageable: Vec<f32>,
    pub page_locked: HostMatrix<f32>,
}

impl Data {
    /// Each row has this many bytes.
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        let pageable = random(bytes / 4, Rng::f32);
        Ok(Self {
            device: device.clone(),
            u8: row(device, bytes, |rng| rng.u8(..2))?,
            bf16: row(device, bytes / 2, |rng| bf16::from_f32(rng.f32()))?,
            f32: Matrix::from_slice(device, (1, pageable.len()), &pageable)?,
            f64: row(device, bytes / 8, Rng::f64)?,
            i32: row(device, bytes / 4, |rng| rng.i32(0..i32::MAX))?,
            i64: row(device, bytes / 8, |rng| rng.i64(0..i64::MAX))?,
            page_locked: HostMatrix::from_vec(device, (1, bytes / 4), random(bytes / 4, Rng::f32))?,
            pageable,
        })
    }

    /// A row of integers under `limit`.
    pub fn indices(&self, len: usize, limit: usize) -> Result<Matrix<i64>> {
        row(&self.device, len, |rng| rng.i64(0..limit as i64))
    }
}

fn row<T: Pod + Send>(
    device: &Device,
    len: usize,
    draw: impl Fn(&mut Rng) -> T + Sync,
) -> Result<Matrix<T>> {
    Matrix::from_slice(device, (1, len), &random(len, draw))
}

fn random<T: Pod + Send>(len: usize, draw: impl Fn(&mut Rng) -> T + Sync) -> Vec<T> {
    let mut values = bytemuck::zeroed_vec(len);
    values.par_chunks_mut(1 << 16).enumerate().for_each(|(seed, chunk)| {
        let mut rng = Rng::with_seed(seed as u64).fork();
        chunk.fill_with(|| draw(&mut rng));
    });
    values
}
