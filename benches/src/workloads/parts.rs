//! Separately allocated parts joined into one matrix, and taken out of it.

use cumat::{Align, PackPlan, Shape, bf16};

use super::copy::scaled;
use super::prelude::*;

#[derive(Clone, Serialize)]
pub struct Parts {
    pub element: Element,
    pub shapes: Vec<Shape>,
}

impl Parts {
    fn len(&self) -> usize {
        self.shapes.iter().map(|(rows, cols)| rows * cols).sum()
    }

    fn bytes(&self) -> usize {
        self.len() * self.element.bytes()
    }

    /// Part after part.
    fn values(&self) -> Operand {
        Operand::new(self.element, (1, self.len()))
    }

    fn random<T: Scalar>(&self, device: &Device) -> cumat::Result<Vec<Matrix<T>>> {
        let (values, mut end) =
            (Matrix::from_slice(device, (1, self.len()), &self.values().host())?, 0);
        let part = |&shape @ (rows, cols): &Shape| {
            end += rows * cols;
            values.cols(end - rows * cols..end)?.reshape(shape)?.to_matrix()
        };
        self.shapes.iter().map(part).collect()
    }

    fn zeros<T: Scalar>(&self, device: &Device) -> cumat::Result<Vec<Matrix<T>>> {
        self.shapes.iter().map(|&shape| Matrix::zeros(device, shape)).collect()
    }

    /// The shape of them all, and the size of each along the axis on which they are joined.
    fn joined(&self, is_side_by_side: bool) -> (Shape, Vec<usize>) {
        let size = |shape: &Shape| if is_side_by_side { shape.1 } else { shape.0 };
        let sizes = Vec::from_iter(self.shapes.iter().map(size));
        let (total, (rows, cols)) = (sizes.iter().sum(), self.shapes[0]);
        (if is_side_by_side { (rows, total) } else { (total, cols) }, sizes)
    }
}

/// Each of `lines` equal stretches of `whole` must be that stretch of each part in turn.
fn check_joined<T: Scalar>(whole: &Matrix<T>, parts: &[Matrix<T>], lines: usize) -> Result<()> {
    let parts = parts.iter().map(Matrix::to_vec).collect::<cumat::Result<Vec<_>>>()?;
    let mut expected = Vec::with_capacity(whole.len());
    for line in 0..lines {
        for part in &parts {
            let len = part.len() / lines;
            expected.extend(&part[line * len..][..len]);
        }
    }
    check_equal(&whole.to_vec()?, &expected)
}

#[derive(Serialize)]
#[serde(tag = "operation")]
pub struct Concat {
    pub parts: Parts,
    pub is_side_by_side: bool,
}

impl Workload for Concat {
    fn bytes(&self) -> usize {
        2 * self.parts.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (is_side_by_side, (shape, _)) =
            (self.is_side_by_side, self.parts.joined(self.is_side_by_side));
        with_any!(self.parts.element, |T| {
            let (parts, mut dst) = (self.parts.random::<T>(device)?, Matrix::zeros(device, shape)?);
            job!(|step| match step {
                Reuse if is_side_by_side => cumat::concat_cols_into(&parts, &mut dst)?,
                Reuse => cumat::concat_rows_into(&parts, &mut dst)?,
                Allocate if is_side_by_side => _ = cumat::concat_cols(&parts)?,
                Allocate => _ = cumat::concat_rows(&parts)?,
                Check => check_joined(&dst, &parts, if is_side_by_side { shape.0 } else { 1 })?,
            })
        })
    }
}

/// Of `f32`.
#[derive(Serialize)]
#[serde(tag = "operation")]
pub struct Split {
    pub parts: Parts,
    pub is_side_by_side: bool,
}

impl Workload for Split {
    fn bytes(&self) -> usize {
        2 * self.parts.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (is_side_by_side, (shape, sizes)) =
            (self.is_side_by_side, self.parts.joined(self.is_side_by_side));
        let (src, mut parts) =
            (Operand::f32(shape).matrix::<f32>(device)?, self.parts.zeros(device)?);
        job!(|step| match step {
            Reuse if is_side_by_side => src.split_cols_into(&mut parts)?,
            Reuse => src.split_rows_into(&mut parts)?,
            Allocate if is_side_by_side => _ = src.split_cols(&sizes)?,
            Allocate => _ = src.split_rows(&sizes)?,
            Check => check_joined(&src, &parts, if is_side_by_side { shape.0 } else { 1 })?,
        })
    }
}

/// With no gaps, by a plan that is reused.
#[derive(Serialize)]
#[serde(tag = "operation")]
pub struct Pack {
    pub parts: Parts,
}

impl Workload for Pack {
    fn bytes(&self) -> usize {
        2 * self.parts.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let values = self.parts.values();
        with_any!(self.parts.element, |T| {
            let parts = self.parts.random::<T>(device)?;
            let plan = PackPlan::new(device, &self.parts.shapes, Align::NONE)?;
            let mut dst = Matrix::zeros(device, values.shape)?;
            job!(|step| match step {
                Reuse => plan.pack_into(&parts, &mut dst)?,
                Allocate => _ = plan.pack(&parts)?,
                Check => check_equal(&dst.to_vec()?, &values.host())?,
            })
        })
    }
}

/// Parts of `f32`, scaled and cast into a buffer of `bf16`.
#[derive(Serialize)]
#[serde(tag = "operation")]
pub struct PackScaled {
    pub parts: Parts,
    pub scale: f32,
}

impl Workload for PackScaled {
    fn bytes(&self) -> usize {
        self.parts.bytes() * 3 / 2
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (parts, values) = (self.parts.random::<f32>(device)?, self.parts.values());
        let plan = PackPlan::<bf16>::new(device, &self.parts.shapes, Align::NONE)?;
        let (mut dst, scale) = (Matrix::zeros(device, values.shape)?, self.scale);
        job!(|step| match step {
            Reuse => plan.pack_scaled_into(&parts, scale, &mut dst)?,
            Allocate => _ = plan.pack_scaled(&parts, scale)?,
            Check => check_equal(&dst.to_vec()?, &scaled(&values.host(), scale))?,
        })
    }
}

/// Of `f32`.
#[derive(Serialize)]
#[serde(tag = "operation")]
pub struct Unpack {
    pub parts: Parts,
}

impl Workload for Unpack {
    fn bytes(&self) -> usize {
        2 * self.parts.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (src, mut parts) =
            (self.parts.values().matrix::<f32>(device)?, self.parts.zeros(device)?);
        let plan = PackPlan::new(device, &self.parts.shapes, Align::NONE)?;
        job!(|step| match step {
            Reuse => plan.unpack_into(&src, &mut parts)?,
            Allocate => _ = plan.unpack(&src)?,
            Check => check_joined(&src, &parts, 1)?,
        })
    }
}

/// A buffer of `bf16`, scaled and cast into parts of `f32`.
#[derive(Serialize)]
#[serde(tag = "operation")]
pub struct UnpackScaled {
    pub parts: Parts,
    pub scale: f32,
}

impl Workload for UnpackScaled {
    fn bytes(&self) -> usize {
        self.parts.bytes() * 3 / 2
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (src, scale) = (self.parts.values().matrix::<bf16>(device)?, self.scale);
        let mut parts = self.parts.zeros::<f32>(device)?;
        let plan = PackPlan::new(device, &self.parts.shapes, Align::NONE)?;
        job!(|step| match step {
            Reuse => plan.unpack_scaled_into(&src, scale, &mut parts)?,
            Allocate => _ = plan.unpack_scaled::<f32>(&src, scale)?,
            Check => check_joined(&src.scaled(scale)?, &parts, 1)?,
        })
    }
}
