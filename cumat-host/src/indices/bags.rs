//! Offsets that cut a list of indices into bags.

use std::fmt;
use std::sync::Arc;

use cumat_kernels::ragged::{MAX_OFFSET, Offsets};

use super::IntegerIndex;
use crate::base::{Error, Region, Result, Rule, check_len};
use crate::matrix::{Matrix, View};
use crate::runtime::transfer::upload_dense;
use crate::runtime::{Bound, Call, Input, Output, Stream};

/// Consecutive ranges of a list: the bags of [`gather_rows_pooled`](crate::MatrixBase::gather_rows_pooled),
/// the groups of [`group_by`](crate::MatrixBase::group_by), or the rows of a CSR matrix. Clones share
/// them.
///
/// Bag `i` is `offsets[i]..offsets[i + 1]`, so there is one more offset than there are bags: PyTorch's
/// `include_last_offset`, or the row pointers of a CSR matrix.
///
/// ```
/// # use cumat::{Bags, Device};
/// let bags = Bags::from_slice(&Device::cuda_or_cpu()?, &[0, 2, 2, 5])?;
/// assert_eq!(bags.len(), 3);
/// # Ok::<(), cumat::Error>(())
/// ```
///
/// # Checks
///
/// | Bags from | Their offsets | The list that they cut up |
/// |---|---|---|
/// | [`from_slice`](Self::from_slice), [`from_matrix`](Self::from_matrix), [`uniform`](Self::uniform) | Are known to the host. They begin with zero, and never decrease. | Ends at the last offset. |
/// | Anything else, on the device and with no wait | Are not negative, and never decrease. | May go on after the last offset. Positions from there, or before the first, are in no bag. |
///
/// A fault is an error of the call in the first case, and a [late error](Error#late-errors) in the second.
///
/// # Lenient bags
///
/// Bags that are made from [lenient](View::lenient) offsets or lengths, or along with a lenient destination,
/// give no such errors:
///
/// - A negative offset or length counts as zero, as does an unsigned one of 2^63 or more.
/// - An offset that is below an earlier one is raised to it. Sums of lengths stop at `i64::MAX`.
/// - Each operation cuts the bags at the end of its list.
///
/// # Refilling
///
/// [`set_offsets`](Self::set_offsets), [`set_lengths`](Self::set_lengths) and the `_into` operations
/// overwrite the offsets in place, which a CUDA graph can record. The bags keep their number and their
/// home stream, and the host no longer knows their offsets. It is an error if a clone shares them.
///
/// A graph's replay writes the memory that was recorded, so a clone made after the capture sees it too.
/// A graph that reads offsets which the host knows is tuned for them, and for much longer bags is slow and
/// may round differently. So refill bags once before the capture, if you will refill them after it.
#[derive(Clone)]
pub struct Bags {
    /// One row, which ascends from zero or more. Kernels stay in bounds even if it does not.
    offsets: Arc<Matrix<i64>>,
    extent: Extent,
}

/// How far bags reach.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Known(Known),
    /// Each operation has the device check it.
    Unknown,
    /// Each operation cuts it.
    Lenient,
}

impl Extent {
    /// That of bags which the device makes from an operand, or along with it.
    pub fn of(operand: &Input) -> Self {
        if operand.is_lenient { Self::Lenient } else { Self::Unknown }
    }
}

/// What the host knows of offsets that it has seen.
#[derive(Clone, Copy)]
pub(crate) struct Known {
    pub end: usize,
    pub longest: u64,
}

/// Bags over a list, as the plans of the algorithms over them see it.
#[derive(Clone, Copy)]
pub(crate) struct Segments {
    pub offsets: Offsets,
    /// No bag is longer, as far as the host knows.
    pub longest: u64,
}

impl Bags {
    /// Checks offsets, and copies them from the host. `home` is a device or one of its streams.
    ///
    /// # Errors
    /// If they do not begin with zero, decrease, or do not fit in memory.
    pub fn from_slice<I: IntegerIndex>(home: &impl AsRef<Stream>, offsets: &[I]) -> Result<Self> {
        Self::checked("Bags::from_slice", home.as_ref(), offsets)
    }

    /// The number of bags: one less than that of offsets.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The offsets on the device, as one row of [`len`](Self::len)` + 1`. They never decrease.
    ///
    /// The last is where the bags end, even if that is past the end of a list: it is the true count
    /// after an operation that had too little room.
    ///
    /// ```
    /// # use cumat::{Bags, Device};
    /// let bags = Bags::uniform(&Device::cuda_or_cpu()?, 3, 4)?;
    /// assert_eq!(bags.offsets().to_vec()?, [0, 4, 8, 12]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    #[doc(alias("indptr", "crow_indices", "cu_seqlens"))]
    #[must_use]
    pub fn offsets(&self) -> View<'_, i64> {
        self.offsets.view()
    }

    pub(crate) fn checked<I: IntegerIndex>(
        operation: &'static str,
        home: &Stream,
        offsets: &[I],
    ) -> Result<Self> {
        if offsets.first().is_none_or(|first| first.index_value() != 0) {
            let found = offsets.first().map_or("missing".into(), |it| it.index_value().to_string());
            let reason = format_args!(
                "the first offset is {found}, but must be 0; begin the offsets with it"
            );
            return Err(Error::layout(operation, reason));
        }
        let (end, longest) =
            (offsets[offsets.len() - 1].index_value(), longest(operation, offsets)?);
        let upload = &mut |dst: Output| {
            upload_dense(operation, dst, |start, chunk| {
                let chunk: &mut [u64] = bytemuck::cast_slice_mut(chunk);
                let pairs = chunk.iter_mut().zip(&offsets[start / size_of::<u64>()..]);
                pairs.for_each(|(wide, offset)| *wide = offset.index_bits().min(MAX_OFFSET));
            })
        };
        let known = Known { end: end as usize, longest };
        // SAFETY: the upload writes every offset.
        unsafe { Self::build(operation, home, offsets.len() - 1, Extent::Known(known), upload) }
    }

    /// `count` bags whose offsets `write` makes, as one row.
    ///
    /// # Safety
    /// `write` writes every offset, or fails.
    pub(crate) unsafe fn build(
        operation: &'static str,
        home: &Stream,
        count: usize,
        extent: Extent,
        write: &mut dyn FnMut(Output) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: `write` writes every element. No memory holds a number that saturates.
        let offsets =
            unsafe { Matrix::build(operation, home, (1, count.saturating_add(1)), write) }?;
        Ok(Self { offsets: Arc::new(offsets), extent })
    }

    /// Like [`Bags::build`], in the memory of these. It runs on `stream`.
    pub(crate) unsafe fn refill(
        &mut self,
        operation: &'static str,
        stream: &Stream,
        count: usize,
        extent: Extent,
        write: &mut dyn FnMut(Output) -> Result<()>,
    ) -> Result<()> {
        stream.check_same_device(operation, self.offsets.stream())?;
        check_len(operation, "bags to refill", count, self.len())?;
        let Some(offsets) = Arc::get_mut(&mut self.offsets) else {
            let reason =
                "a clone shares the bags to refill; drop it first, or make new bags".into();
            return Err(Error::InvalidOption { operation, reason });
        };
        let result = write(offsets.view_mut().on(stream)?.output());
        // Only after these errors can the offsets have changed.
        if matches!(result, Ok(()) | Err(Error::Device { .. } | Error::TooLittleRoom { .. })) {
            self.extent = extent;
        }
        result
    }

    pub(crate) fn known(&self) -> Option<Known> {
        match self.extent {
            Extent::Known(known) => Some(known),
            _ => None,
        }
    }

    /// Fails if the host knows that they do not end at `len`. `what` is one of
    /// [`counted`](crate::base::counted).
    pub(crate) fn check_end(&self, operation: &'static str, what: &str, len: usize) -> Result<()> {
        self.known().map_or(Ok(()), |known| check_len(operation, what, known.end, len))
    }

    /// Like [`Bags::read_in`], for a source list of `len`, which they must suit. `what` is as for
    /// [`Bags::check_end`].
    pub(crate) fn read_over<'a>(
        &'a self,
        call: &mut Call<'a>,
        what: &'static str,
        len: usize,
    ) -> Result<Offsets> {
        let offsets = self.read_in(call, len)?;
        self.check_end(call.operation, what, len)?;
        if !matches!(self.extent, Extent::Lenient) {
            self.require_end(call, len, Rule::End { len, what });
        }
        Ok(offsets)
    }

    /// Like [`Bags::read_over`], with what the host knows of their lengths.
    pub(crate) fn read_segments<'a>(
        &'a self,
        call: &mut Call<'a>,
        what: &'static str,
        len: usize,
    ) -> Result<Segments> {
        let offsets = self.read_over(call, what, len)?;
        Ok(Segments {
            offsets,
            longest: self.known_during(call).map_or(offsets.len, |known| known.longest),
        })
    }

    /// Like [`Bags::read_in`], for a destination with a place for each position, of which it has `room`.
    pub(crate) fn read_into<'a>(
        &'a self,
        call: &mut Call<'a>,
        dst: &Output,
        room: usize,
    ) -> Result<Offsets> {
        let offsets = self.read_in(call, room)?;
        let rule = dst.room_for("positions in the bags", room, usize::MAX);
        if let Some(rule) = rule.filter(|_| !matches!(self.extent, Extent::Lenient)) {
            let end = self.known().map_or(0, |known| known.end as u64);
            Rule::check_room(Some(rule), end).map_err(|fault| fault.during(call.operation))?;
            self.require_end(call, room, rule);
        }
        Ok(offsets)
    }

    /// What the host knows, if it will still hold when `call` runs. A graph may be replayed after a refill.
    pub(crate) fn known_during(&self, call: &Call) -> Option<Known> {
        self.known().filter(|_| !call.stream.is_captured())
    }

    fn require_end(&self, call: &mut Call, most: usize, rule: Rule) {
        if self.known_during(call).is_none() {
            call.require(last_offset_bound(self.offsets.input().region, most as u64, rule));
        }
    }

    /// Makes the offsets an input of `call`, and gives them as kernels see them, over `len` positions.
    fn read_in<'a>(&'a self, call: &mut Call<'a>, len: usize) -> Result<Offsets> {
        call.read(self.offsets.input()).map(|row| offsets_in(row, len))
    }
}

/// The length of the longest bag, if the offsets, which begin with zero, never decrease.
fn longest<I: IntegerIndex>(operation: &'static str, offsets: &[I]) -> Result<u64> {
    let pairs =
        || offsets.iter().zip(&offsets[1..]).map(|(a, b)| (a.index_value(), b.index_value()));
    // A pass with no early exit is the quicker one for good offsets.
    let (ascend, longest) = pairs().fold((true, 0), |(ascend, longest), (begin, end)| {
        (ascend & (begin <= end), u64::max(longest, (end as u64).wrapping_sub(begin as u64)))
    });
    let decrease = || pairs().zip(1..).find(|((begin, end), _)| end < begin);
    let Some(((end, offset), position)): Option<(_, usize)> = (!ascend).then(decrease).flatten()
    else {
        return Ok(longest);
    };
    let reason = format_args!(
        "offset {offset} at position {position} follows {end}; offsets must not decrease"
    );
    Err(Error::layout(operation, reason))
}

/// The bags whose offsets are `row`, over `len` positions.
pub(crate) fn offsets_in(row: Region, len: usize) -> Offsets {
    Offsets { address: row.address, bags: row.cols - 1, len: len as u64 }
}

/// That the offsets in `row` end at `most` or before.
pub(crate) fn last_offset_bound(row: Region, most: u64, rule: Rule) -> Bound {
    Bound { entries: row.block(0..1, row.cols - 1..row.cols), limit: most.saturating_add(1), rule }
}

impl fmt::Debug for Bags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.offsets.device();
        f.debug_struct("Bags").field("len", &self.len()).field("device", &device).finish()
    }
}
