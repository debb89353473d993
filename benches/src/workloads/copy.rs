//! Whole matrices copied, cast and filled on the device.

use cumat::{Numeric, bf16};

use super::prelude::*;

/// Between dense matrices of one order this is the driver's copy, and between two orders a transpose.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct CopyMatrix {
    pub src: Operand,
    pub dst: Placement,
    pub turns: usize,
}

impl Workload for CopyMatrix {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        with_any!(self.src.element, |T| {
            let mut src = Buffer::<T>::random(device, self.src, self.turns)?;
            let mut dst = Buffer::zeros(device, self.src.placed(self.dst), self.turns)?;
            job!(|step| match step {
                Reuse => dst.next_mut()?.copy_from(&src.next()?)?,
                Allocate => _ = src.next()?.to_matrix()?,
                Check => check_equal(&dst.first()?, &src.first()?)?,
            })
        })
    }
}

/// To another type, with the check that each value fits.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Cast {
    pub src: Operand,
    pub to: Element,
}

impl Cast {
    /// Of whole numbers that every type holds.
    pub fn new(src: Operand, to: Element) -> Self {
        Self { src: src.of(Values::Under { limit: 100 }), to }
    }

    fn job<T: Scalar + Numeric, U: Scalar + Numeric>(src: Matrix<T>) -> Result<Job> {
        let mut dst = Matrix::<U>::zeros(src.stream(), src.shape())?;
        job!(|step| match step {
            Reuse => src.cast_into(&mut dst)?,
            Allocate => _ = src.cast::<U>()?,
            Check => check_equal(&doubles(&dst)?, &doubles(&src)?)?,
        })
    }
}

fn doubles<T: Scalar>(matrix: &Matrix<T>) -> Result<Vec<f64>> {
    Ok(matrix.to_vec()?.into_iter().map(T::widen).collect())
}

impl Workload for Cast {
    fn bytes(&self) -> usize {
        self.src.bytes() + self.src.shape.0 * self.src.shape.1 * self.to.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        with_castable!(self.src.element, |T| {
            let src = self.src.matrix::<T>(device)?;
            with_castable!(self.to, |U| Self::job::<T, U>(src))
        })
    }
}

/// From `f32` to `bf16`, with a scale.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Scaled {
    pub src: Operand,
}

impl Workload for Scaled {
    fn bytes(&self) -> usize {
        self.src.bytes() * 3 / 2
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let src = self.src.matrix::<f32>(device)?;
        let mut dst = Matrix::<bf16>::zeros(device, src.shape())?;
        job!(|step| match step {
            Reuse => src.scaled_into(1.0, &mut dst)?,
            Allocate => _ = src.scaled::<bf16>(1.0)?,
            Check => check_equal(&dst.to_vec()?, &scaled(&src.to_vec()?, 1.0))?,
        })
    }
}

pub fn scaled(values: &[f32], scale: f32) -> Vec<bf16> {
    Vec::from_iter(values.iter().map(|value| bf16::from_f32(value * scale)))
}

/// With one `f32`. Of one element, it is the emptiest launch that the API can make.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Fill {
    pub len: usize,
    pub waits: bool,
}

impl Workload for Fill {
    fn bytes(&self) -> usize {
        self.len * size_of::<f32>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (mut dst, waits) = (Matrix::zeros(device, (1, self.len))?, self.waits);
        job!(|step| match step {
            Reuse | Allocate if waits => dst.fill(1.0f32).and_then(|()| dst.wait())?,
            Reuse | Allocate => dst.fill(1.0)?,
            Check => check_equal(&dst.to_vec()?, &vec![1.0; dst.len()])?,
        })
    }
}

/// Counts from 0 in `i64`.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Arange {
    pub len: usize,
}

impl Workload for Arange {
    fn bytes(&self) -> usize {
        self.len * size_of::<i64>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (mut dst, end) = (Matrix::zeros(device, (1, self.len))?, self.len as i64);
        job!(|step| match step {
            Reuse => dst.fill_arange(0)?,
            Allocate => _ = Matrix::arange(dst.stream(), 0..end)?,
            Check => check_equal(&dst.to_vec()?, &Vec::from_iter(0..end))?,
        })
    }
}

/// Random `f32`s from the built-in generator.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct FillUniform {
    pub dst: Operand,
}

impl Workload for FillUniform {
    fn bytes(&self) -> usize {
        self.dst.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let mut dst = Matrix::<f32>::zeros(device, self.dst.shape)?;
        let mut state = Matrix::zeros(device, (1, 2))?;
        job!(|step| match step {
            Reuse | Allocate => dst.fill_uniform(&mut state)?,
            Check => {
                let len = dst.len() as f64;
                let mean = dst.to_vec()?.into_iter().map(f64::from).sum::<f64>() / len;
                // Seven standard deviations.
                ensure!((mean - 0.5).abs() < 2.0 / len.sqrt(), "the mean is {mean}");
            }
        })
    }
}
