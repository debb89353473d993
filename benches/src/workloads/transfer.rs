//! Whole matrices of `f32` to and from the device, and checked indices from values that are on it.

use cumat::{HostMatrix, Indices};

use super::prelude::*;

/// The host's side of a transfer.
#[derive(Clone, Copy, Serialize)]
pub enum Host {
    /// Pageable, and the call allocates its result.
    New,
    /// Pageable, with both sides allocated beforehand.
    Slice,
    /// This is the limit of all that crosses PCIe.
    PageLocked,
}

/// Each call waits for the matrix, as PyTorch's does.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Upload {
    pub src: Operand,
    pub host: Host,
}

impl Workload for Upload {
    fn bytes(&self) -> usize {
        self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let Self { src, host } = *self;
        let (mut dst, values) = (Matrix::zeros(device, src.shape)?, src.host::<f32>());
        let mut locked = None;
        if matches!(host, Host::PageLocked) {
            // The device fills it, as it does PyTorch's. PCIe reads more slowly from the host's caches.
            let locked = locked.insert(HostMatrix::zeros(device, src.shape)?);
            locked.copy_from(&Matrix::from_slice(device, src.shape, &values)?)?;
        }
        let device = device.clone();
        job!(|step| {
            match (step, host, &locked) {
                (Check, ..) => return check_equal(&dst.to_vec()?, &values),
                (Allocate, Host::New, _) => {
                    return Ok(Matrix::from_slice(&device, src.shape, &values).map(drop)?);
                }
                (_, _, Some(locked)) => dst.copy_from(locked)?,
                (_, Host::Slice, _) => dst.copy_from_slice(&values)?,
                _ => dst = Matrix::from_slice(&device, src.shape, &values)?,
            }
            dst.wait()?
        })
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Download {
    pub src: Operand,
    pub host: Host,
}

impl Workload for Download {
    fn bytes(&self) -> usize {
        self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (operand, src) = (self.src, self.src.matrix::<f32>(device)?);
        match self.host {
            Host::New => job!(|step| match step {
                Reuse | Allocate => _ = src.to_vec()?,
                Check => check_equal(&src.to_vec()?, &operand.host())?,
            }),
            Host::Slice => {
                let mut dst = vec![0.0; src.len()];
                job!(|step| match step {
                    Reuse | Allocate => src.copy_to_slice(&mut dst)?,
                    Check => check_equal(&dst, &operand.host())?,
                })
            }
            Host::PageLocked => {
                let mut dst = HostMatrix::zeros(device, src.shape())?;
                job!(|step| match step {
                    Reuse | Allocate => dst.copy_from(&src).and_then(|()| dst.wait())?,
                    Check => check_equal(dst.as_slice()?, &operand.host())?,
                })
            }
        }
    }
}

/// Takes a checked copy of `len` indices that are on the device.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Snapshot {
    pub len: usize,
}

impl Workload for Snapshot {
    fn bytes(&self) -> usize {
        2 * self.len * size_of::<i64>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let values = Vec::from_iter(0..self.len as i64);
        let src = Matrix::from_slice(device, (self.len, 1), &values)?;
        job!(|step| match step {
            Reuse | Allocate => _ = Indices::from_matrix(&src)?,
            Check => {
                let indices = Indices::from_matrix(&src)?;
                check_equal(&src.gather_rows(&indices)?.to_vec()?, &values)?;
                ensure!(src.rows(1..)?.gather_rows(&indices).is_err(), "the maximum is wrong");
            }
        })
    }
}
