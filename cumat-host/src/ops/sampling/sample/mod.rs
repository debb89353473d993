//! Sampling from rows of weights.

mod cpu;
pub(crate) mod plan;

use bytemuck::{Pod, bytes_of};
use cumat_kernels::search::NO_SAMPLE;

use crate::base::limits::MAX_SAMPLED_COLUMNS;
use crate::base::number::{ElementType, for_each_element, sealed};
use crate::base::{Region, Result, check_limit, counted};
use crate::matrix::storage::Storage;
use crate::matrix::{AsView, AsViewMut, Matrix, MatrixBase, input, output};
use crate::ops::copy::fill::fill;
use crate::runtime::{Call, Input, Output};

/// An element that can be sampled by: [`f16`](half::f16), [`bf16`](half::bf16) and `f32`, which
/// are summed in `f32`, and `f64`.
pub trait Weight: Pod + sealed::Element {}

for_each_element!(T in floats {
    impl Weight for T {}
});

impl<T: Weight, S: Storage> MatrixBase<T, S> {
    /// Draws columns from each row, with replacement and in proportion to the row's weights, which
    /// need not sum to one. `uniforms` has a row for each row, and a number in `[0, 1)` for each
    /// draw. The result has its shape, and is row-major.
    ///
    /// A number `u` picks the first column whose [running sum](Self::prefix_sum) exceeds `u` times
    /// the row's total, so draws are as repeatable as those sums.
    ///
    /// - **A weight of zero is never picked**, wherever it is in the row. Nor is one that is too
    ///   small to change the running sum.
    /// - **A draw that cannot be made gives -1**, which [`Lenient`](crate::Lenient) indices take as
    ///   padding. That is so if the row has a negative weight, if its total is not positive and finite,
    ///   if there are no columns, or if `u` is NaN or outside `[0, 1)`.
    ///
    /// **Resolution.** A uniform `f32` has 2^24 steps, and so has an `f32` sum. A column's chance is
    /// therefore right to about 2^-24, and one with a smaller share may never be drawn. That suits a
    /// vocabulary; for millions of weights, use [`sample_f64`](Self::sample_f64).
    ///
    /// The sums take scratch memory of 4 bytes a weight (8 for `f64`), which is kept for later calls. On a GPU, a
    /// few draws from each long row of a row-major matrix take under 1% of that.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let weights = Matrix::from_slice(&device, (2, 4), &[0.0, 3.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0])?;
    /// let uniforms = Matrix::from_slice(&device, (2, 3), &[0.0, 0.7, 0.99, 0.0, 0.7, 0.99])?;
    /// assert_eq!(weights.sample(&uniforms)?.to_vec()?, [1, 1, 2, -1, -1, -1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `uniforms` has the wrong number of rows or is on another device, a row has more than 2^24
    /// weights, or the sums or the result do not fit in memory.
    #[doc(alias("multinomial", "choice"))]
    pub fn sample(&self, uniforms: &impl AsView<f32>) -> Result<Matrix<i64>> {
        self.sample_new("sample", input(uniforms))
    }

    /// Like [`sample`](Self::sample), into `dst`, which has the shape of `uniforms`.
    ///
    /// # Errors
    /// If `dst` has the wrong shape or device, or as for `sample`.
    pub fn sample_into(
        &self,
        uniforms: &impl AsView<f32>,
        dst: &mut impl AsViewMut<i64>,
    ) -> Result<()> {
        sample("sample_into", T::TYPE, self.input(), input(uniforms), output(dst))
    }

    /// Like [`sample`](Self::sample), with `f64` uniform numbers and `f64` running sums, whatever the
    /// weights' type. A column's chance is right to about 2^-53, and a row may have any length. The
    /// sums take 8 bytes a weight.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let weights = Matrix::from_slice(&device, (1, 3), &[1.0f32, 1e-12, 1.0])?;
    /// let uniforms = Matrix::from_slice(&device, (1, 3), &[0.25, 0.5, 0.75])?;
    /// assert_eq!(weights.sample_f64(&uniforms)?.to_vec()?, [0, 1, 2]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `uniforms` has the wrong number of rows or is on another device, or the sums or the result
    /// do not fit in memory.
    pub fn sample_f64(&self, uniforms: &impl AsView<f64>) -> Result<Matrix<i64>> {
        self.sample_new("sample_f64", input(uniforms))
    }

    /// Like [`sample_f64`](Self::sample_f64), into `dst`, which has the shape of `uniforms`.
    ///
    /// # Errors
    /// If `dst` has the wrong shape or device, or as for `sample_f64`.
    pub fn sample_f64_into(
        &self,
        uniforms: &impl AsView<f64>,
        dst: &mut impl AsViewMut<i64>,
    ) -> Result<()> {
        sample("sample_f64_into", T::TYPE, self.input(), input(uniforms), output(dst))
    }

    fn sample_new(&self, operation: &'static str, uniforms: Input) -> Result<Matrix<i64>> {
        // Bad input is refused before the result is allocated.
        declare(&mut Call::on(operation, self.stream()), self.input(), uniforms)?;
        let write = &mut |dst: Output| sample(operation, T::TYPE, self.input(), uniforms, dst);
        // SAFETY: the draws write every element.
        unsafe { Matrix::build(operation, self.stream(), uniforms.shape(), write) }
    }
}

/// The operands of a sample, none of which is empty.
#[derive(Clone, Copy)]
pub(crate) struct Draws {
    /// The type of the weights.
    pub items: ElementType,
    pub weights: Region,
    /// `f32`s or `f64`s, with a row for each row of weights.
    pub uniforms: Region,
    /// An `i64` for each of those.
    pub dst: Region,
}

impl Draws {
    fn has_wide_uniforms(&self) -> bool {
        self.uniforms.item_bytes == 8
    }

    fn sum_bytes(&self) -> u64 {
        self.weights.item_bytes.max(self.uniforms.item_bytes)
    }

    /// Whether the weights become `f64`s before they are summed.
    fn widens(&self) -> bool {
        self.has_wide_uniforms() && self.items != ElementType::F64
    }

    /// Dense room for the running sums. It has the weights' storage order, which a scan prefers.
    fn running_sums(&self, address: u64) -> Region {
        let is_transposed = !self.weights.has_dense_rows();
        let sums = Region { item_bytes: self.sum_bytes(), ..self.weights };
        sums.t_if(is_transposed).dense_at(address).t_if(is_transposed)
    }
}

fn sample(
    operation: &'static str,
    items: ElementType,
    weights: Input,
    uniforms: Input,
    output: Output,
) -> Result<()> {
    let (mut call, dst) = Call::writing(operation, output);
    let (weights, uniforms) = declare(&mut call, weights, uniforms)?;
    call.check_shape("the destination", uniforms.shape(), dst)?;
    if weights.is_empty() || dst.is_empty() {
        return fill(operation, output, bytes_of(&NO_SAMPLE));
    }
    let draws = Draws { items, weights, uniforms, dst };
    // SAFETY: the shapes agree, and each caller takes `items` from the weights' type.
    unsafe { call.run(|steps| plan::sample(steps, &draws), || cpu::sample(&draws)) }
}

/// Checks and declares the weights and the uniform numbers.
fn declare<'a>(
    call: &mut Call<'a>,
    weights: Input<'a>,
    uniforms: Input<'a>,
) -> Result<(Region, Region)> {
    let ((rows, cols), draws) = (weights.shape(), uniforms.ncols());
    let (weights, uniforms) = (call.read(weights)?, call.read(uniforms)?);
    call.check_shape("the matrix of uniform numbers", (rows, draws), uniforms)?;
    if uniforms.item_bytes == 4 && !uniforms.is_empty() {
        check_limit(call.operation, counted::SAMPLED_COLUMNS, MAX_SAMPLED_COLUMNS, cols)?;
    }
    Ok((weights, uniforms))
}
