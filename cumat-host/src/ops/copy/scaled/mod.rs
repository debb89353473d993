//! Scaling floats and rounding them to another type, in the pass that moves them. On a GPU, that is
//! part of the plan of a copy, a fetch or a pack.

pub(crate) mod cpu;

use bytemuck::Pod;
use cumat_kernels::ByElement;

use crate::base::number::{ElementType, for_each_element, sealed};
use crate::base::{Region, Result, check_shape};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::ops::copy::copy;
use crate::runtime::Output;

/// `f32`, [`f16`](half::f16) or [`bf16`](half::bf16): the types that the `_scaled` operations
/// convert among.
///
/// They widen each element to `f32`, multiply it by the scale in `f32`, and round it to the nearest
/// value of the result's type, ties to even. One that is too large becomes infinite, and a NaN stays
/// a NaN. With no scale, [`cast`](MatrixBase::cast) converts among all number types.
pub trait Castable: Pod + sealed::Element {}

for_each_element!(T in scaled {
    impl Castable for T {}
});

/// What happens to each item on its way.
#[derive(Clone, Copy)]
pub(crate) struct Cast {
    /// The type that is read, and the one that is written.
    pub types: (ElementType, ElementType),
    pub scale: f32,
}

impl Cast {
    pub fn new<I: Castable, O: Castable>(scale: f32) -> Self {
        Self { types: (I::TYPE, O::TYPE), scale }
    }

    /// Whether the regions' items have the sizes of its types.
    pub fn suits(&self, src: Region, dst: Region) -> bool {
        (self.types.0.bytes(), self.types.1.bytes()) == (src.item_bytes, dst.item_bytes)
    }

    /// The entry for its two types.
    pub fn pick<'a, V>(&self, table: &'a ByElement<ByElement<V>>) -> &'a V {
        &table[self.types.0][self.types.1]
    }
}

impl<T: Castable, S: Storage> MatrixBase<T, S> {
    /// A row-major copy with each element [scaled and cast](Castable).
    ///
    /// ```
    /// # use cumat::{Device, Matrix, f16};
    /// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 2), &[3.0f32, 1e6])?;
    /// assert_eq!(matrix.scaled::<f16>(0.5)?.to_vec()?, [f16::from_f32(1.5), f16::INFINITY]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result does not fit in memory.
    pub fn scaled<U: Castable>(&self, scale: f32) -> Result<Matrix<U>> {
        const OPERATION: &str = "scaled";
        let write =
            &mut |dst: Output| copy(OPERATION, Some(Cast::new::<T, U>(scale)), self.input(), dst);
        // SAFETY: a copy writes every element.
        unsafe { Matrix::build(OPERATION, self.stream(), self.shape(), write) }
    }

    /// Like [`scaled`](Self::scaled), into `dst`.
    ///
    /// # Errors
    /// If the shapes or the devices differ.
    pub fn scaled_into<U: Castable>(&self, scale: f32, dst: &mut impl AsViewMut<U>) -> Result<()> {
        const OPERATION: &str = "scaled_into";
        let dst = output(dst);
        dst.stream.check_same_device(OPERATION, self.stream())?;
        check_shape(OPERATION, "the destination", self.shape(), dst.shape())?;
        copy(OPERATION, Some(Cast::new::<T, U>(scale)), self.input(), dst)
    }
}
