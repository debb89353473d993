//! Offsets that cut a list of indices into bags.

use std::fmt;

use cumat_kernels::index::Index;

use super::{HostIndices, Indices, IntegerIndex};
use crate::base::{Error, Result, check_len, counted};
use crate::runtime::{Call, Stream};

/// Consecutive ranges of a list of indices, for [`gather_rows_pooled`](crate::MatrixBase::gather_rows_pooled).
/// Clones share them.
///
/// Bag `i` is `offsets[i]..offsets[i + 1]`. The first offset is zero, and the last is the number of
/// indices: PyTorch's `include_last_offset`, or the row pointers of a CSR matrix.
///
/// ```
/// # use cumat::{Bags, Device};
/// let bags = Bags::from_slice(&Device::cuda_or_cpu()?, &[0, 2, 2, 5])?;
/// assert_eq!(bags.len(), 3);
/// # Ok::<(), cumat::Error>(())
/// ```
#[derive(Clone)]
pub struct Bags {
    offsets: Indices,
    end: usize,
    longest: u64,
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
        let (mut end, mut longest) = (0, 0);
        for (position, offset) in offsets.iter().map(|offset| offset.index_value()).enumerate() {
            if offset < end {
                let reason = format_args!(
                    "offset {offset} at position {position} follows {end}; offsets must not decrease"
                );
                return Err(Error::layout(operation, reason));
            }
            (end, longest) = (offset, longest.max(offset - end));
        }
        let offsets = Indices::upload(operation, home, HostIndices::new(offsets))?;
        Ok(Self { offsets, end: end as usize, longest: longest as u64 })
    }

    /// Makes the offsets an input of `call`, if they cut up `len` indices. Returns them as kernels
    /// see them, and a length that no bag exceeds.
    pub(crate) fn read_in<'a>(&'a self, call: &mut Call<'a>, len: usize) -> Result<(Index, u64)> {
        let offsets = self.offsets.list();
        call.read(offsets.entries)?;
        check_len(call.operation, counted::BAG_INDICES, self.end, len)?;
        Ok((offsets.below(usize::MAX), self.longest))
    }
}

impl fmt::Debug for Bags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bags").field("offsets", &self.offsets).finish_non_exhaustive()
    }
}
