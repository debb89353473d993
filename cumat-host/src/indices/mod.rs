//! Lists of row numbers, and how they are checked.

mod bags;
pub(crate) mod cpu;
mod element;
mod host;
mod list;
mod over;
mod source;

use std::fmt;
use std::ops::{Range, RangeBounds};
use std::sync::Arc;

pub use bags::Bags;
pub(crate) use bags::{Extent, Known, Segments, last_offset_bound, offsets_in};
pub(crate) use element::check_fits;
pub use element::{FloatIndex, IntegerIndex};
pub(crate) use host::HostIndices;
pub use list::Lenient;
pub(crate) use list::{IndexList, Integers, entries_of, read_ids};
pub use over::Over;
pub use source::AsIndices;
pub(crate) use source::{Checked, Entries, IndexSource, sealed};

use crate::base::{Region, Result, check_range};
use crate::matrix::Matrix;
use crate::runtime::transfer::{download_dense, upload_dense};
use crate::runtime::{Input, Output, Stream};

/// Row numbers, prepared on a device. Clones and slices share them.
///
/// It is an immutable snapshot that knows its maximum, so an operation checks all of it at once,
/// without a wait. An entry that is negative or too large is an error of the operation that uses it.
///
/// ```
/// use cumat::{Device, Indices, Matrix};
///
/// let device = Device::cuda_or_cpu()?;
/// let table = Matrix::from_slice(&device, (4, 1), &[10, 11, 12, 13])?;
/// let order = Indices::from_slice(&device, &[3, 1, 0, 2])?;
/// let mut batch = Matrix::zeros(&device, (2, 1))?;
/// table.gather_rows_into(&order.slice(2..4)?, &mut batch)?;
/// assert_eq!(batch.to_vec()?, [10, 12]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[derive(Clone)]
pub struct Indices {
    snapshot: Arc<Snapshot>,
    range: Range<usize>,
}

pub(crate) struct Snapshot {
    /// One row of entries, as bytes.
    pub bytes: Matrix<u8>,
    pub width: usize,
    pub signed: bool,
    /// The largest entry, read as unsigned: a negative one is larger than any that is in range.
    pub max: u64,
}

impl Indices {
    /// Copies indices from the host. `home` is a device or one of its streams.
    ///
    /// # Errors
    /// If they do not fit in memory.
    pub fn from_slice<I: IntegerIndex>(home: &impl AsRef<Stream>, values: &[I]) -> Result<Self> {
        Self::upload("Indices::from_slice", home.as_ref(), HostIndices::new(values))
    }

    /// The number of indices.
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Some of the indices, at no cost.
    ///
    /// The slice inherits the maximum. Only if that is too large for a table does an operation
    /// download the slice's own entries to check them, which waits.
    ///
    /// # Errors
    /// If the range is out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let Range { start, end } = check_range("Indices::slice", "indices", range, self.len())?;
        let range = self.range.start + start..self.range.start + end;
        Ok(Self { snapshot: self.snapshot.clone(), range })
    }

    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self { range: 0..snapshot.bytes.len() / snapshot.width, snapshot: Arc::new(snapshot) }
    }

    /// Stores 32 bits an entry where that loses nothing, to halve what kernels read.
    pub(crate) fn upload(
        operation: &'static str,
        home: &Stream,
        values: HostIndices,
    ) -> Result<Self> {
        let ((width, signed), mut high_bits, mut max) = (values.kind(), 0, 0);
        let narrow = &mut |dst: Output| {
            upload_dense(operation, dst, |start, chunk| {
                let found = values.narrow(start / 4, bytemuck::cast_slice_mut(chunk));
                (high_bits, max) = (high_bits | found.0, max.max(found.1));
            })
        };
        // SAFETY: the upload writes every byte.
        let bytes = unsafe { Matrix::build(operation, home, (1, 4 * values.len()), narrow) }?;
        if high_bits == 0 {
            let (signed, max) = (signed && width == 4, max.into());
            return Ok(Self::new(Snapshot { bytes, width: 4, signed, max }));
        }
        let max = (0..values.len()).map(|position| values.get(position)).max().unwrap_or(0);
        let bytes = Matrix::uploaded(operation, home, (1, values.bytes().len()), values.bytes())?;
        Ok(Self::new(Snapshot { bytes, width, signed, max }))
    }

    fn list(&self) -> IndexList<'_> {
        let Snapshot { ref bytes, width, signed, .. } = *self.snapshot;
        let whole = bytes.input();
        let address = whole.region.address + (self.range.start * width) as u64;
        let region = Region::dense(address, (1, self.len() as u64), width as u64);
        IndexList { entries: Input { region, ..whole }, signed }
    }

    /// Whether the maximum alone shows that all entries are in `0..limit`.
    fn is_all_below(&self, limit: usize) -> bool {
        self.snapshot.max < self.list().below(limit).limit
    }

    pub(crate) fn check(
        &self,
        operation: &'static str,
        limit: usize,
        what: &'static str,
    ) -> Result<()> {
        if self.is_all_below(limit) {
            return Ok(());
        }
        let entries = self.list().entries;
        match (self.snapshot.width, self.snapshot.signed) {
            (4, true) => {
                HostIndices::I32(&download_dense(operation, entries)?).check(operation, limit, what)
            }
            (4, false) => {
                HostIndices::U32(&download_dense(operation, entries)?).check(operation, limit, what)
            }
            (_, true) => {
                HostIndices::I64(&download_dense(operation, entries)?).check(operation, limit, what)
            }
            (_, false) => {
                HostIndices::U64(&download_dense(operation, entries)?).check(operation, limit, what)
            }
        }
    }
}

impl fmt::Debug for Indices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.snapshot.bytes.device();
        f.debug_struct("Indices").field("len", &self.len()).field("device", &device).finish()
    }
}
