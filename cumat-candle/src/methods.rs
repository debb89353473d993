//! The methods that tensors gain.

use candle_core::shape::Dim;
use candle_core::{Result, Tensor};
use cumat::{Bags, Direction};

use crate::error::named;
use crate::ops::{add, bags, draw, embedding, experts, nonzero, order, scan, unique};
use crate::{Dispatched, Element, Lent, LentMut, Pool, Reduce, Running, Sampler, Scan, Unique};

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
///   is the largest value of a wider type than `u8`, which candle takes as padding. A GPU checks its own with no
///   wait, so that error is [late](crate::check). Unless a method says otherwise, they may be on the CPU instead.
/// - Keys are in NumPy's order: both zeros are equal, and so are all NaNs, which come after infinity.
///
/// # Errors
/// Each method fails if an operand has the wrong shape, dtype or device, or memory runs out.
pub trait CumatOps: sealed::Sealed {
    /// This tensor, for [`lend`](crate::lend) to make a view of. `T` is the type of its elements. It is copied only if its rows
    /// are not evenly spaced.
    fn lent<T: Element>(&self) -> Lent<T>;

    /// Likewise, for a view that writes it in place.
    fn lent_mut<T: Element>(&self) -> LentMut<T>;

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

    /// The running sums, products, minima or maxima along `dim`.
    ///
    /// ```
    /// # use candle_core::{Device, Tensor};
    /// # use cumat_candle::{CumatOps, Running, Scan};
    /// let prices = Tensor::new(&[2f32, 5.0, 3.0], &Device::Cpu)?;
    /// assert_eq!(prices.scan(0, Scan::inclusive(), Running::Max)?.to_vec1::<f32>()?, [2.0, 5.0, 5.0]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[doc(alias("cumprod", "cummax", "cummin"))]
    fn scan(&self, dim: impl Dim, scan: Scan, running: Running) -> Result<Tensor>;

    /// Each state `h = factors * h + self` along `dim`, from zero, as in a linear RNN or a discounted return. Both tensors are
    /// floats of one shape and dtype, and have gradients.
    ///
    /// ```
    /// # use candle_core::{Device, Tensor};
    /// # use cumat_candle::{CumatOps, Scan};
    /// let rewards = Tensor::new(&[1f32, 0.0, 4.0], &Device::Cpu)?;
    /// let returns = rewards.recurrence(&Tensor::full(0.5f32, 3, &Device::Cpu)?, 0, Scan::inclusive().reverse())?;
    /// assert_eq!(returns.to_vec1::<f32>()?, [2.0, 2.0, 4.0]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    fn recurrence(&self, factors: &Tensor, dim: impl Dim, scan: Scan) -> Result<Tensor>;

    /// One slice for each of the `bags`, which cut the first dimension of these floats. An empty bag gives zeros. It has a
    /// gradient.
    ///
    /// ```
    /// # use candle_core::{Device, Tensor};
    /// # use cumat_candle::{Bags, CumatOps, Reduce, cumat_stream};
    /// let messages = Tensor::new(&[[1f32, 8.0], [5.0, 2.0], [3.0, 4.0]], &Device::Cpu)?;
    /// let nodes = Bags::from_slice(&cumat_stream(&Device::Cpu)?, &[0, 2, 3])?;
    /// assert_eq!(messages.reduce_bags(&nodes, Reduce::Max)?.to_vec2::<f32>()?, [[5.0, 8.0], [3.0, 4.0]]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "segment_reduce")]
    fn reduce_bags(&self, bags: &Bags, reduce: Reduce) -> Result<Tensor>;

    /// The softmax within each of the `bags`, which cut the first dimension of these floats. A slice that is in
    /// none gives 0. It has a gradient.
    #[doc(alias("edge_softmax", "segment_softmax"))]
    fn softmax_bags(&self, bags: &Bags) -> Result<Tensor>;

    /// The logarithm of [`softmax_bags`](Self::softmax_bags). It has a gradient.
    fn log_softmax_bags(&self, bags: &Bags) -> Result<Tensor>;

    /// A [`scan`](Self::scan) along the first dimension, which begins anew in each of the `bags`, and after the last.
    fn scan_bags(&self, bags: &Bags, scan: Scan, running: Running) -> Result<Tensor>;

    /// Copies each token, which lies along the last dimension, to each of its experts. It has a gradient, unless it is `f64`.
    ///
    /// `experts` is on the same device, and has each token's choices along its last dimension. -1 is padding. `shares` has a bag
    /// for each expert, and is overwritten so that it cuts the rows of the result among them.
    ///
    /// ```
    /// # use candle_core::{Device, Tensor};
    /// # use cumat_candle::{Bags, CumatOps, cumat_stream};
    /// let tokens = Tensor::new(&[[10f32], [20.0]], &Device::Cpu)?;
    /// let mut shares = Bags::uniform(&cumat_stream(&Device::Cpu)?, 3, 0)?;
    /// let sent = tokens.dispatch(&Tensor::new(&[[2u32, 0], [0, 1]], &Device::Cpu)?, &mut shares)?;
    /// assert_eq!(sent.rows.to_vec2::<f32>()?, [[10.0], [20.0], [20.0], [10.0]]);
    /// assert_eq!(shares.offsets().to_vec()?, [0, 2, 3, 4]);
    ///
    /// let weights = Tensor::new(&[[0.5f32, 0.25], [1.0, 1.0]], &Device::Cpu)?;
    /// assert_eq!(sent.rows.combine(&sent.positions, &weights)?.to_vec2::<f32>()?, [[7.5], [40.0]]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[doc(alias = "moe_permute")]
    fn dispatch(&self, experts: &Tensor, shares: &mut Bags) -> Result<Dispatched>;

    /// Brings these rows back to the tokens that were [dispatched](Self::dispatch): each token gets the weighted sum of the
    /// rows at its `positions`, which are on the same device. The rows are `f16`, `bf16` or `f32`. They and the weights have gradients.
    #[doc(alias = "moe_unpermute")]
    fn combine(&self, positions: &Tensor, weights: &Tensor) -> Result<Tensor>;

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
    /// Unless there are [offsets](Pool::offsets) or [bags](Pool::bags), each bag lies along the last dimension of `indices`.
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

    /// Draws a token from each row of logits along `dim`, which the result lacks, with all of a server's
    /// [options](Sampler). The logits are `f16`,
    /// `bf16` or `f32`, and negative infinity masks a token.
    ///
    /// A row that has a NaN, a positive infinity or no finite logit is an error, as is an option that is
    /// out of range. To find those it waits for the GPU, unless the sampler is
    /// [lenient](Sampler::lenient).
    #[doc(alias("sample", "multinomial"))]
    fn draw(&self, dim: impl Dim, sampler: &mut Sampler) -> Result<Tensor>;

    /// Like [`draw`](Self::draw), in place into `tokens`. So each replay of a graph writes the same tensor.
    fn draw_into(&self, dim: impl Dim, sampler: &mut Sampler, tokens: &Tensor) -> Result<()>;
}

impl CumatOps for Tensor {
    fn lent<T: Element>(&self) -> Lent<T> {
        Lent::rows(self)
    }

    fn lent_mut<T: Element>(&self) -> LentMut<T> {
        Lent::rows(self).written()
    }

    fn prefix_sum(&self, dim: impl Dim, scan: Scan) -> Result<Tensor> {
        along("prefix_sum", self, dim, |dim| {
            scan::scan("prefix_sum", self, dim, scan, Running::Sum)
        })
    }

    fn scan(&self, dim: impl Dim, scan: Scan, running: Running) -> Result<Tensor> {
        along("scan", self, dim, |dim| scan::scan("scan", self, dim, scan, running))
    }

    fn recurrence(&self, factors: &Tensor, dim: impl Dim, scan: Scan) -> Result<Tensor> {
        along("recurrence", self, dim, |dim| scan::recurrence(self, factors, dim, scan))
    }

    fn reduce_bags(&self, bags: &Bags, reduce: Reduce) -> Result<Tensor> {
        named("reduce_bags", || bags::reduce(self, bags, reduce))
    }

    fn softmax_bags(&self, bags: &Bags) -> Result<Tensor> {
        named("softmax_bags", || bags::softmax("softmax_bags", self, bags, false))
    }

    fn log_softmax_bags(&self, bags: &Bags) -> Result<Tensor> {
        named("log_softmax_bags", || bags::softmax("log_softmax_bags", self, bags, true))
    }

    fn scan_bags(&self, bags: &Bags, scan: Scan, running: Running) -> Result<Tensor> {
        named("scan_bags", || scan::scan_bags(self, bags, scan, running))
    }

    fn dispatch(&self, experts: &Tensor, shares: &mut Bags) -> Result<Dispatched> {
        named("dispatch", || experts::dispatch(self, experts, shares))
    }

    fn combine(&self, positions: &Tensor, weights: &Tensor) -> Result<Tensor> {
        named("combine", || experts::combine(self, positions, weights))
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
        named("embedding_bag", || embedding::embedding_bag(self, indices, pool))
    }

    fn add_at(&self, indices: &Tensor, source: &Tensor, dim: impl Dim) -> Result<Tensor> {
        along("add_at", self, dim, |dim| add::add_at(self, indices, source, dim))
    }

    fn draw(&self, dim: impl Dim, sampler: &mut Sampler) -> Result<Tensor> {
        along("draw", self, dim, |dim| draw::draw(self, dim, sampler))
    }

    fn draw_into(&self, dim: impl Dim, sampler: &mut Sampler, tokens: &Tensor) -> Result<()> {
        along("draw_into", self, dim, |dim| draw::draw_into(self, dim, sampler, tokens))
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
