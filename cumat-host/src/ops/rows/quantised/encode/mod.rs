//! Copies and scatters into a quantised table.

pub(crate) mod cpu;
pub(crate) mod plan;

use cumat_kernels::index::Index;
use cumat_kernels::lines::Lines;
use cumat_kernels::quantised::encode::{Encode, scaling};
use cumat_kernels::quantised::{self as kernels, Columns};

use super::encoding::{Encoded, Encoding, floats};
use super::format::row_bytes;
use super::{Code, CodesMut, Format, Per, Quantised, unwritten};
use crate::base::number::ElementType;
use crate::base::{Error, Region, Result, Rule, check_shape};
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::storage::Storage;
use crate::matrix::{AsView, Matrix, MatrixBase, input};
use crate::ops::copy::scaled::Castable;
use crate::ops::rows::hot_rows::TableMut;
use crate::runtime::{Call, Input};

impl<T: Castable, S: Storage> MatrixBase<T, S> {
    /// A [`Quantised`] copy in device memory, whose scales are [found](crate::Scales::found) as it is written.
    ///
    /// `Q` is [`F8E4M3`](crate::F8E4M3) or `i8` with a [`Per`], or `u8` with a [`Packed`](crate::Packed).
    ///
    /// ```
    /// # use cumat::{Device, F8E4M3, Matrix, Packed, Per};
    /// let x = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 4), &[254.0f32, -5.0, 0.0, 0.0])?;
    /// let bytes = x.quantise::<i8>(Per::Row)?;
    /// assert_eq!(bytes.codes().to_vec()?, [127, -2, 0, 0]);
    /// assert_eq!(bytes.format().matrix().to_vec()?, [2.0]);
    ///
    /// assert_eq!(x.quantise::<F8E4M3>(Per::Cols(2))?.format().matrix().shape(), (1, 2));
    /// assert_eq!(x.quantise::<u8>(Packed::Bits4)?.codes().shape(), (1, 6));
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the columns do not fit the format, or the result does not fit in memory.
    #[doc(alias(
        "quantize",
        "prepack",
        "embedding_bag_byte_prepack",
        "embedding_bag_4bit_prepack"
    ))]
    pub fn quantise<Q: Code>(&self, scheme: Q::Scheme) -> Result<Quantised<Matrix<Q>, Q::Format>> {
        use super::format::sealed::Format as _;
        const OPERATION: &str = "quantise";
        let (home, shape @ (rows, cols)) = (self.stream(), self.shape());
        // SAFETY: the table is returned only if all its rows have been written.
        let mut table = unsafe {
            let format = Q::unwritten(OPERATION, scheme, home, shape)?;
            let bytes = row_bytes(OPERATION, format.describe().0.format, cols)?;
            Quantised { codes: unwritten(OPERATION, home, (rows, bytes), shape)?, format }
        };
        table.encode(OPERATION, (self.input(), T::TYPE), None).map(|()| table)
    }

    /// Like [`quantise`](Self::quantise), into `dst`, which says whether its scales are found or given.
    ///
    /// # Errors
    /// If the shapes or the devices differ, or as [`Scales::given`](crate::Scales::given) says.
    pub fn quantise_into<C: CodesMut>(
        &self,
        dst: &mut Quantised<C, impl Format<C::Code>>,
    ) -> Result<()> {
        dst.encode("quantise_into", (self.input(), T::TYPE), None)
    }
}

impl<C: CodesMut, F: Format<C::Code>> Quantised<C, F> {
    /// Overwrites row `indices[i]` with row `i` of `src`, and any scales that are found with those of that row. Among
    /// duplicates the last wins. A [`Lenient`](crate::Lenient) index that is out of range is skipped.
    ///
    /// ```
    /// # use cumat::{Device, F8E4M3, Matrix, Per, Quantised, Scales};
    /// # let device = Device::cuda_or_cpu()?;
    /// let scale = Scales::given(Matrix::from_slice(&device, (1, 1), &[0.5])?, Per::Matrix);
    /// let mut cache = Quantised::new(Matrix::<F8E4M3>::zeros(&device, (2, 2))?, scale)?;
    /// cache.scatter_rows(&[1], &Matrix::from_slice(&device, (1, 2), &[1.03f32, 1e6])?)?;
    /// assert_eq!(cache.dequantise::<f32>()?.to_vec()?, [0.0, 0.0, 1.0, 224.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range, `src` has the wrong shape, devices differ, one scale is to be found for the whole
    /// table, or as [`Scales::given`](crate::Scales::given) says.
    pub fn scatter_rows<T: Castable>(
        &mut self,
        indices: &(impl AsIndices + ?Sized),
        src: &impl AsView<T>,
    ) -> Result<()> {
        self.encode(
            "Quantised::scatter_rows",
            (input(src), T::TYPE),
            Some(IndexSource::of(indices)),
        )
    }

    fn encode(
        &mut self,
        operation: &'static str,
        src: (Input, ElementType),
        to: Option<IndexSource>,
    ) -> Result<()> {
        // SAFETY: this table is mutably borrowed.
        self.change_table(operation, &mut |table, encoding| unsafe {
            encode(operation, src, to, (table, encoding))
        })
    }
}

/// # Safety
/// The encoding is that of the table.
unsafe fn encode(
    operation: &'static str,
    src: (Input, ElementType),
    to: Option<IndexSource>,
    (table, encoding): (TableMut, Encoding),
) -> Result<()> {
    let (mut call, codes, cache) = table.call(operation)?;
    // SAFETY: the table is mutably borrowed.
    let mut job = unsafe { Job::declare(&mut call, src, (*table.rows, encoding)) }?;
    let rows = to.map_or(codes.shape().0, IndexSource::len);
    check_shape(operation, "the source", (rows, job.table.cols as usize), src.0.shape())?;
    if to.is_some() && job.finds_one_scale() {
        let reason = "a new scale for the whole table would change its other rows; use `Scales::given`, \
                      or a scale for each row";
        return Err(Error::InvalidOption { operation, reason: reason.into() });
    }
    let to = to.map(|it| it.check(&call, codes.shape().0)).transpose()?;
    if let Some(to) = &to {
        (job.to, job.may_repeat) = (to.read_in(&mut call)?, true);
    }
    // SAFETY: the shapes are as `Job` says, and entries are checked.
    unsafe { call.run(|steps| plan::encode(steps, &job, cache), || cpu::encode(&job)) }
}

/// Each row of `src` goes to `copies` rows of a table with as many columns.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub src: Region,
    pub element: ElementType,
    pub table: Encoded,
    /// The rows of the table, for one row of `src` after another.
    pub to: Index,
    pub copies: u32,
    /// Whether a row may come twice in that. There is then one copy.
    pub may_repeat: bool,
    /// That no NaN or infinity is lost.
    pub rule: Option<Rule>,
}

impl Job {
    /// One copy of each row, in order. `call` already writes the codes.
    ///
    /// # Safety
    /// The table that they are of is mutably borrowed.
    pub unsafe fn declare<'a>(
        call: &mut Call<'a>,
        (src, element): (Input<'a>, ElementType),
        (codes, encoding): (Input, Encoding<'a>),
    ) -> Result<Self> {
        row_bytes(call.operation, encoding.format, src.ncols())?;
        // SAFETY: the caller vouches for the table.
        let table = unsafe { encoding.write_in(call, codes.region) }?;
        let can_lose = table.format == kernels::Format::I8 && !table.are_found;
        let rule = Rule::Fits { from: ElementType::F32, to: ElementType::I8 };
        Ok(Self {
            src: call.read(src)?,
            element,
            table,
            to: Index { limit: codes.region.rows, ..Index::IDENTITY },
            copies: 1,
            may_repeat: false,
            rule: (can_lose && !src.is_lenient).then_some(rule),
        })
    }

    fn finds_one_scale(&self) -> bool {
        self.table.are_found && self.table.per == Per::Matrix
    }

    fn has_work(&self) -> bool {
        !self.src.is_empty() && !self.table.codes.is_empty()
    }

    /// For code that takes these groups of the columns, and finds or reads a scale for each.
    fn operands(&self, columns: Columns) -> Encode {
        Encode {
            src: floats(self.src, self.element),
            len: self.src.rows,
            table: self.table.table(columns),
            to: self.to,
            copies: self.copies,
            scaling: if self.table.are_found { scaling::FIND } else { scaling::GIVEN },
            largest: Lines { address: 0, line_stride: 0, item_stride: 0 },
        }
    }
}
