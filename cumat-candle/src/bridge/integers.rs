//! Tensors of indices and offsets, as cumat's checked copies of them.
//!
//! A copy cannot change between its check and its use, or before a backward pass. Making one waits
//! for the GPU, unless the tensor is on the CPU.

use candle_core::{DType, Tensor};
use cumat::{Bags, Indices};

use super::{Queue, for_dtype, lines};
use crate::error::Result;

macro_rules! checked_copy {
    ($list:ident, $queue:expr, $tensor:expr) => {{
        let (queue, integers) = ($queue, flat_integers($tensor)?);
        for_dtype!(I = integers.dtype(), [u32, i32, i64], {
            if integers.device().is_cpu() && !queue.device.is_cpu() {
                Ok($list::from_slice(&queue.stream, &integers.to_vec1::<I>()?)?)
            } else {
                queue.read::<I, _>(&integers, 0, |row| Ok($list::from_matrix(&row)?))
            }
        })
    }};
}

impl Queue {
    /// All elements of `indices`, in row-major order.
    pub fn indices(&self, indices: &Tensor) -> Result<Indices> {
        checked_copy!(Indices, self, indices)
    }

    pub fn bags(&self, offsets: &Tensor) -> Result<Bags> {
        checked_copy!(Bags, self, offsets)
    }
}

/// candle also indexes by bytes, which cumat does not.
fn flat_integers(tensor: &Tensor) -> Result<Tensor> {
    let flat = lines::flat(tensor)?;
    Ok(match flat.dtype() {
        DType::U8 if flat.elem_count() == 0 => Tensor::zeros(0, DType::U32, flat.device())?,
        DType::U8 => lines::converted(&flat, DType::U32)?,
        _ => flat,
    })
}
