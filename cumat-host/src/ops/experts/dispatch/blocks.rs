//! The option that rounds each expert's share of a dispatch up to whole blocks of rows.

use crate::base::limits::{MAX_BLOCK_ROWS, MAX_BLOCKED_EXPERTS, MAX_GROUPED_KEYS};
use crate::base::{Error, Result, check_limit, check_shape};
use crate::indices::{Bags, IntegerIndex, check_fits};
use crate::matrix::{AsViewMut, output};
use crate::runtime::Output;

/// What receives the experts' shares of a [dispatch](crate::MatrixBase::dispatch_rows_into): [`Bags`], or
/// [`Blocks`]. It cannot be implemented outside cumat.
pub trait Shares: sealed::Shares {}

impl Shares for Bags {}
impl Shares for Blocks<'_> {}

pub(super) mod sealed {
    use super::{Bags, Blocks, Rounding};

    pub trait Shares {
        fn parts(&mut self) -> (&mut Bags, Option<Rounding<'_>>);
    }

    impl Shares for Bags {
        fn parts(&mut self) -> (&mut Bags, Option<Rounding<'_>>) {
            (self, None)
        }
    }

    impl Shares for Blocks<'_> {
        fn parts(&mut self) -> (&mut Bags, Option<Rounding<'_>>) {
            (self.bags, Some(self.rounding))
        }
    }
}

/// Has a [dispatch](crate::MatrixBase::dispatch_rows_into) round each expert's rows up to whole blocks, as
/// grouped matrix products need, and tell each block's expert. That takes no further launch.
///
/// The destination and the order then have a place for each row of each block. A place with no token is zeros
/// in the one and -1 in the other. The offsets of the bags are multiples of a block.
///
/// ```
/// # use cumat::{Bags, Blocks, Device, Matrix};
/// # let device = Device::cuda_or_cpu()?;
/// let tokens = Matrix::from_slice(&device, (3, 1), &[10, 20, 30])?;
/// let experts = Matrix::from_slice(&device, (3, 1), &[2, 0, 2])?;
/// let count = Blocks::most(experts.len(), 3, 2);
/// let (mut rows, mut order) = (Matrix::zeros(&device, (2 * count, 1))?, Matrix::zeros(&device, (1, 2 * count))?);
/// let (mut inverse, mut owners) = (experts.to_matrix()?, Matrix::<i32>::zeros(&device, (1, count))?);
/// let mut bags = Bags::uniform(&device, 3, 0)?;
/// let mut blocks = Blocks::new(2, &mut bags, &mut owners);
/// tokens.dispatch_rows_into(&experts, &mut rows, &mut order, &mut inverse, &mut blocks)?;
/// assert_eq!(rows.to_vec()?, [20, 0, 10, 30, 0, 0]);
/// assert_eq!(owners.to_vec()?, [0, 2, -1]);
/// assert_eq!(bags.offsets().to_vec()?, [0, 2, 2, 4]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias("moe_align_block_size", "m_indices", "expert_ids"))]
pub struct Blocks<'a> {
    bags: &'a mut Bags,
    rounding: Rounding<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Rounding<'a> {
    pub(super) rows: usize,
    pub(super) experts: Output<'a>,
}

impl<'a> Blocks<'a> {
    /// Blocks of `rows`, from 1 to 65,536, for up to 4,096 experts. `experts` is a row or a column that
    /// receives the expert of each block, or -1 after the last that is used.
    pub fn new<I: IntegerIndex>(
        rows: usize,
        bags: &'a mut Bags,
        experts: &'a mut impl AsViewMut<I>,
    ) -> Self {
        Self { bags, rounding: Rounding { rows, experts: output(experts) } }
    }

    /// The most blocks of `rows` that so many `choices` in all can need among so many `experts`.
    pub fn most(choices: usize, experts: usize, rows: usize) -> usize {
        // Each expert's first choice opens a block, and each further `rows` another.
        let first = choices.min(experts);
        first + (choices - first) / rows.max(1)
    }
}

impl Rounding<'_> {
    /// Checks it against a dispatch into `dst`, whose places are `I`s. Returns it with its experts as a row.
    pub(super) fn checked<I: IntegerIndex>(
        self,
        operation: &'static str,
        (choices, experts): (usize, usize),
        dst: Output,
    ) -> Result<Self> {
        if self.rows == 0 {
            return Err(Error::InvalidOption {
                operation,
                reason: "a block has no rows; use 1 or more".into(),
            });
        }
        check_limit(operation, "rows in a block", MAX_BLOCK_ROWS, self.rows)?;
        check_limit(operation, "experts with blocks", MAX_BLOCKED_EXPERTS, experts)?;
        let blocks = self.experts.into_row(operation, "the blocks' experts")?;
        let places = blocks.ncols().saturating_mul(self.rows);
        check_limit(operation, "rows in all blocks", MAX_GROUPED_KEYS, places)?;
        check_shape(
            operation,
            "the destination, with a row for each of each block",
            (places, dst.ncols()),
            dst.shape(),
        )?;
        check_fits::<I>(
            operation,
            (Blocks::most(choices, experts, self.rows) * self.rows).saturating_sub(1),
        )?;
        Ok(Self { experts: blocks, ..self })
    }
}
