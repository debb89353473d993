//! Making and refilling bags on the device, and moving the rows that they cut up.

pub(crate) mod cpu;
pub(crate) mod plan;

pub(crate) mod ragged;

use bytemuck::Zeroable;
use cumat_kernels::index::Index;
use cumat_kernels::ragged::{MAX_OFFSET, Offsets, Terms};

use crate::base::{Error, Result, Rule};
use crate::indices::{Bags, Extent, IndexList, IntegerIndex, Known};
use crate::matrix::{AsView, View};
use crate::runtime::{Bound, Call, Output, Stream};

impl Bags {
    /// `count` bags of `len` positions each. `home` is a device or one of its streams.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix, Pool};
    /// # let device = Device::cuda_or_cpu()?;
    /// let table = Matrix::from_slice(&device, (3, 1), &[1, 2, 4])?;
    /// let pairs = Bags::uniform(&device, 2, 2)?;
    /// assert_eq!(table.gather_rows_pooled(&[0, 1, 2, 2], &pairs, Pool::sum())?.to_vec()?, [3, 8]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If they end past `i64::MAX`, or their offsets do not fit in memory.
    pub fn uniform(home: &impl AsRef<Stream>, count: usize, len: usize) -> Result<Self> {
        uniform("Bags::uniform", home.as_ref(), count, len)
    }

    /// Bags from a row or a column of offsets on the device, with one more than there are bags. It copies
    /// them, on their stream, and does not wait.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// let offsets = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 4), &[0, 2, 5, 6])?;
    /// assert_eq!(Bags::from_offsets(&offsets)?.len(), 3);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `offsets` is empty or is not one row or one column, or the copy does not fit in memory.
    /// An offset that is negative or goes back is a [late error](Error#late-errors), unless `offsets` is
    /// [lenient](Self#lenient-bags).
    pub fn from_offsets<I: IntegerIndex>(offsets: &impl AsView<I>) -> Result<Self> {
        Source::of("Bags::from_offsets", Terms::OFFSETS, offsets.as_view())?.build()
    }

    /// Bags from a row or a column on the device, with the length of each. It runs on their stream, and
    /// does not wait.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// let lengths = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 3), &[2, 0, 3])?;
    /// assert_eq!(Bags::from_lengths(&lengths)?.offsets().to_vec()?, [0, 2, 2, 5]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `lengths` is not one row or one column, or the offsets do not fit in memory. A negative length
    /// is a [late error](Error#late-errors), unless `lengths` is [lenient](Self#lenient-bags).
    pub fn from_lengths<I: IntegerIndex>(lengths: &impl AsView<I>) -> Result<Self> {
        Source::of("Bags::from_lengths", Terms::LENGTHS, lengths.as_view())?.build()
    }

    /// Like [`from_offsets`](Self::from_offsets), [in place](Self#refilling). It too runs on the
    /// stream of `offsets`.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut bags = Bags::uniform(&device, 2, 0)?;
    /// bags.set_offsets(&Matrix::from_slice(&device, (3, 1), &[0, 1, 4])?)?;
    /// assert_eq!(bags.offsets().to_vec()?, [0, 1, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If that would change the number of bags, a clone shares them, devices differ, or as for
    /// `from_offsets`.
    pub fn set_offsets<I: IntegerIndex>(&mut self, offsets: &impl AsView<I>) -> Result<()> {
        Source::of("Bags::set_offsets", Terms::OFFSETS, offsets.as_view())?.refill(self)
    }

    /// Like [`from_lengths`](Self::from_lengths), [in place](Self#refilling). It too runs on the
    /// stream of `lengths`.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut bags = Bags::uniform(&device, 2, 0)?;
    /// bags.set_lengths(&Matrix::from_slice(&device, (2, 1), &[1, 3])?)?;
    /// assert_eq!(bags.offsets().to_vec()?, [0, 1, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If that would change the number of bags, a clone shares them, devices differ, or as for
    /// `from_lengths`.
    pub fn set_lengths<I: IntegerIndex>(&mut self, lengths: &impl AsView<I>) -> Result<()> {
        Source::of("Bags::set_lengths", Terms::LENGTHS, lengths.as_view())?.refill(self)
    }
}

fn uniform(operation: &'static str, home: &Stream, count: usize, len: usize) -> Result<Bags> {
    let Some(end) = count.checked_mul(len).filter(|&end| end as u64 <= MAX_OFFSET) else {
        let reason =
            format_args!("{count} bags of {len} end past {MAX_OFFSET}; use fewer or shorter bags");
        return Err(Error::layout(operation, reason));
    };
    let source = Offsets { len: len as u64, ..Zeroable::zeroed() };
    let terms = Terms { method: Terms::UNIFORM, entries: Index::IDENTITY, source };
    let known = Known { end, longest: len.min(end) as u64 };
    // SAFETY: the terms have no entries to read, and the scan writes every offset.
    unsafe {
        Bags::build(operation, home, count, Extent::Known(known), &mut |dst| {
            scan(operation, &terms, None, dst)
        })
    }
}

/// Offsets or lengths on a device, without their type.
struct Source<'a> {
    operation: &'static str,
    list: IndexList<'a>,
    terms: Terms,
    count: usize,
}

impl<'a> Source<'a> {
    fn of<I: IntegerIndex>(
        operation: &'static str,
        method: u64,
        values: View<'a, I>,
    ) -> Result<Self> {
        let what = if method == Terms::OFFSETS { "offsets" } else { "lengths" };
        Self::new(operation, method, IndexList::named(operation, what, values)?)
    }

    fn new(operation: &'static str, method: u64, list: IndexList<'a>) -> Result<Self> {
        let Some(count) = list.len().checked_sub(usize::from(method == Terms::OFFSETS)) else {
            let reason = "there are no offsets, but there must be one more than there are bags";
            return Err(Error::layout(operation, reason));
        };
        let entries = list.below(usize::MAX);
        let entries = Index { limit: entries.limit.min(MAX_OFFSET + 1), ..entries };
        let terms = Terms { method, entries, source: Zeroable::zeroed() };
        Ok(Self { operation, list, terms, count })
    }

    fn build(&self) -> Result<Bags> {
        let Self { operation, list, ref terms, count } = *self;
        // SAFETY: the terms are those of `count` bags, and the scan writes every offset.
        unsafe {
            let write = &mut |dst: Output| scan(operation, terms, Some(list), dst);
            Bags::build(operation, list.entries.stream, count, Extent::of(&list.entries), write)
        }
    }

    fn refill(&self, bags: &mut Bags) -> Result<()> {
        let Self { operation, list, ref terms, count } = *self;
        // SAFETY: the terms are those of `count` bags, and the scan writes every offset.
        unsafe {
            let write = &mut |dst: Output| scan(operation, terms, Some(list), dst);
            bags.refill(operation, list.entries.stream, count, Extent::of(&list.entries), write)
        }
    }
}

/// Writes the dense row of offsets `dst`.
///
/// # Safety
/// `terms` read only `list`, which is enough for that many offsets.
unsafe fn scan(
    operation: &'static str,
    terms: &Terms,
    list: Option<IndexList>,
    dst: Output,
) -> Result<()> {
    let ((mut call, dst), mut ascent) = (Call::writing(operation, dst), None);
    if let Some(list) = list {
        let (entries, limit) = (call.read(list.entries)?, terms.entries.limit);
        match terms.method {
            _ if list.entries.is_lenient => {}
            Terms::OFFSETS => ascent = Some(Rule::Offset(list.kind())),
            _ => call.require(Bound { entries, limit, rule: Rule::Length(list.kind()) }),
        }
    }
    // SAFETY: both read the entries and write `dst`.
    unsafe {
        call.run(
            |steps| plan::offsets(steps, terms, ascent, dst),
            || cpu::check_ascent(terms, ascent, dst.cols).map(|()| cpu::offsets(terms, dst)),
        )
    }
}
