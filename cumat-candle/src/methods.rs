//! The methods that tensors gain.

use candle_core::shape::Dim;
use candle_core::{Result, Tensor};
use cumat::Direction;

use crate::error::named;
use crate::ops::{add, bag, draw, nonzero, order, scan, unique};
use crate::{Pool, Sampler, Scan, Unique};

mod sealed {
    pub trait Sealed {}

    impl Sealed for candle_core::Tensor {}
}

/// cumat's operations as methods of [`Tensor`].
///
/// - They take `f16`, `bf16`, `f32`, `f64`, `u32`, `i32` and `i64`, unless they say otherwise, with any
///   strides.
/// - Results are new and contiguous, and the same input gives the same bits. Positions, counts and
///   tokens are `u32`.
/// - Indices and offsets are `u8`, `u32`, `i32` or `i64`. One that is out of range is an error, and so
///   is the largest value of the type, which candle takes as padding. To check them a call waits for
///   the GPU, unless they are on the CPU, which they always may be.
/// - Keys are in NumPy's order: both zeros are equal, and so are all NaNs, which come after infinity.
///
/// # Errors
/// Each method fails if an operand has the wrong shape, dtype or device, or memory runs out.
pub trait CumatOps: sealed::Sealed {
    /// The running sums along `dim`. Halves are summed in `f32`, and integers wrap. It has a gradient.
    ///
    /// ```
    /// # use candle_core::{Device, Tensor};
    /// # use cumat_candle::{CumatOps, Scan};
    /// let lengths = Tensor::new(&[2u32, 0, 3], &Device::Cpu)?;
    /// assert_eq!(lengths.prefix_sum(0, Scan::exclusive())?.to_vec1::<u32>()?, [0, 2, 2]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[doc(alias = "cumsum")]
    fn prefix_sum(&self, dim: impl Dim, scan: Scan) -> Result<Tensor>;

    /// The values in order along `dim`, and the position that each came from. The sort is stable in both
    /// directions. The values have a gradient.
    ///
    /// ```
    /// # use candle_core::{Device, Tensor};
    /// # use cumat_candle::{CumatOps, Direction};
    /// let keys = Tensor::new(&[3f32, 1.0, 3.0], &Device::Cpu)?;
    /// let (values, positions) = keys.sort(0, Direction::Descending)?;
    /// assert_eq!(values.to_vec1::<f32>()?, [3.0, 3.0, 1.0]);
    /// assert_eq!(positions.to_vec1::<u32>()?, [0, 2, 1]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[doc(alias = "argsort")]
    fn sort(&self, dim: impl Dim, direction: Direction) -> Result<(Tensor, Tensor)>;

    /// The first `k` values and positions of [`sort`](Self::sort), without sorting the rest.
    /// [`Direction::Descending`] gives the largest. The values have a gradient.
    #[doc(alias = "topk")]
    fn top_k(&self, k: usize, dim: impl Dim, direction: Direction) -> Result<(Tensor, Tensor)>;

    /// The distinct values among all elements. It waits for their number. A backward pass through the
    /// values is an error.
    fn unique(&self) -> Result<Unique>;

    /// A row of coordinates for each element that is not zero, in row-major order: a tensor of
    /// `(count, rank)`. It also takes `u8`, as comparisons give. It waits for the count.
    ///
    /// ```
    /// # use candle_core::{Device, Tensor};
    /// # use cumat_candle::CumatOps;
    /// let scores = Tensor::new(&[[0.1f32, 0.9], [0.7, 0.2]], &Device::Cpu)?;
    /// assert_eq!(scores.gt(0.5)?.nonzero()?.to_vec2::<u32>()?, [[0, 1], [1, 0]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[doc(alias = "argwhere")]
    fn nonzero(&self) -> Result<Tensor>;

    /// Looks up rows of this table of floats, and pools each bag of them, with no temporary for the rows.
    /// The table and the weights have gradients.
    ///
    /// Unless there are [offsets](Pool::offsets), each bag lies along the last dimension of `indices`.
    /// The result has the dimensions of the bags, and then the table's after its first.
    ///
    /// ```
    /// # use candle_core::{Device, Tensor};
    /// # use cumat_candle::{CumatOps, Pool};
    /// let table = Tensor::new(&[[1f32], [2.0], [4.0]], &Device::Cpu)?;
    /// let pairs = Tensor::new(&[[0u32, 2], [1, 1]], &Device::Cpu)?;
    /// assert_eq!(table.embedding_bag(&pairs, Pool::mean())?.to_vec2::<f32>()?, [[2.5], [2.0]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    fn embedding_bag(&self, indices: &Tensor, pool: Pool<'_>) -> Result<Tensor>;

    /// [`Tensor::index_add`], with the same arguments: a copy of this tensor, with slice `i` of `source`
    /// along `dim` added to slice `indices[i]`. This tensor and `source` have gradients.
    #[doc(alias = "index_add")]
    fn add_at(&self, indices: &Tensor, source: &Tensor, dim: impl Dim) -> Result<Tensor>;

    /// Draws a token from each row of logits along `dim`, which the result lacks. The logits are `f16`,
    /// `bf16` or `f32`, and negative infinity masks a token.
    ///
    /// A row that has a NaN, a positive infinity or no finite logit is an error, as is an option that is
    /// out of range. To find those it waits for the GPU, unless the sampler is
    /// [lenient](Sampler::lenient).
    #[doc(alias("sample", "multinomial"))]
    fn draw(&self, dim: impl Dim, sampler: &mut Sampler) -> Result<Tensor>;
}

impl CumatOps for Tensor {
    fn prefix_sum(&self, dim: impl Dim, scan: Scan) -> Result<Tensor> {
        along("prefix_sum", self, dim, |dim| scan::prefix_sum(self, dim, scan))
    }

    fn sort(&self, dim: impl Dim, direction: Direction) -> Result<(Tensor, Tensor)> {
        along("sort", self, dim, |dim| order::first("sort", self, self.dims()[dim], dim, direction))
    }

    fn top_k(&self, k: usize, dim: impl Dim, direction: Direction) -> Result<(Tensor, Tensor)> {
        along("top_k", self, dim, |dim| order::first("top_k", self, k, dim, direction))
    }

    fn unique(&self) -> Result<Unique> {
        named("unique", || unique::unique(self))
    }

    fn nonzero(&self) -> Result<Tensor> {
        named("nonzero", || nonzero::nonzero(self))
    }

    fn embedding_bag(&self, indices: &Tensor, pool: Pool<'_>) -> Result<Tensor> {
        named("embedding_bag", || bag::embedding_bag(self, indices, pool))
    }

    fn add_at(&self, indices: &Tensor, source: &Tensor, dim: impl Dim) -> Result<Tensor> {
        along("add_at", self, dim, |dim| add::add_at(self, indices, source, dim))
    }

    fn draw(&self, dim: impl Dim, sampler: &mut Sampler) -> Result<Tensor> {
        along("draw", self, dim, |dim| draw::draw(self, dim, sampler))
    }
}

fn along<R>(
    method: &'static str,
    tensor: &Tensor,
    dim: impl Dim,
    body: impl FnOnce(usize) -> crate::error::Result<R>,
) -> Result<R> {
    named(method, || body(dim.to_index(tensor.shape(), method)?))
}
