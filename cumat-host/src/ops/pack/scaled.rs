//! Packing and unpacking parts of another type of float.

use super::PackPlan;
use crate::base::Result;
use crate::matrix::{AsView, AsViewMut, Matrix, input, output};
use crate::ops::copy::scaled::{Cast, Castable};
use crate::ops::pack::parts::{Parts, Typed};

/// The buffer's elements are `T`s, by which the alignment is counted too, and the parts' are `P`s.
/// Each is [scaled and cast](Castable) on its way, in the same one launch.
///
/// ```
/// use cumat::{Align, Device, Matrix, PackPlan, bf16};
///
/// let device = Device::cuda_or_cpu()?;
/// let gradient = Matrix::from_slice(&device, (1, 2), &[4.0f32, 10.0])?;
/// let plan = PackPlan::<bf16>::new(&device, &[gradient.shape()], Align::NONE)?;
/// let bucket = plan.pack_scaled(&[&gradient], 0.25)?;
/// assert_eq!(plan.unpack_scaled::<f32>(&bucket, 1.0)?[0].to_vec()?, [1.0, 2.5]);
/// # Ok::<(), cumat::Error>(())
/// ```
impl<T: Castable> PackPlan<T> {
    /// Like [`pack`](Self::pack), with a scale and a cast.
    ///
    /// # Errors
    /// As for `pack`.
    pub fn pack_scaled<P: Castable>(
        &self,
        parts: &[impl AsView<P>],
        scale: f32,
    ) -> Result<Matrix<T>> {
        self.new_packed("pack_scaled", Some(Cast::new::<P, T>(scale)), parts)
    }

    /// Like [`pack_into`](Self::pack_into), with a scale and a cast.
    ///
    /// # Errors
    /// As for `pack_into`.
    pub fn pack_scaled_into<P: Castable>(
        &self,
        parts: &[impl AsView<P>],
        scale: f32,
        packed: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        self.plan.run(
            "pack_scaled_into",
            Some(Cast::new::<P, T>(scale)),
            Parts::join(&Typed::new(parts), output(packed)),
        )
    }

    /// Like [`unpack`](Self::unpack), with a scale and a cast.
    ///
    /// # Errors
    /// As for `unpack`.
    pub fn unpack_scaled<P: Castable>(
        &self,
        packed: &impl AsView<T>,
        scale: f32,
    ) -> Result<Vec<Matrix<P>>> {
        self.new_parts("unpack_scaled", Some(Cast::new::<T, P>(scale)), packed)
    }

    /// Like [`unpack_into`](Self::unpack_into), with a scale and a cast.
    ///
    /// # Errors
    /// As for `unpack_into`.
    pub fn unpack_scaled_into<P: Castable>(
        &self,
        packed: &impl AsView<T>,
        scale: f32,
        parts: &mut [impl AsViewMut<P>],
    ) -> Result<()> {
        self.plan.run(
            "unpack_scaled_into",
            Some(Cast::new::<T, P>(scale)),
            Parts::split(input(packed), &Typed::new(parts)),
        )
    }
}
