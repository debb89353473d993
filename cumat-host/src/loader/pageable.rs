//! A table in ordinary host memory, which a loader can share.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use crate::base::{Error, Layout, Order, Result, Shape};
use crate::matrix::check_values;

/// A row-major table for a [`Loader`](crate::Loader), in memory that is not page-locked. It belongs
/// to no device, and clones share the memory.
///
/// Its rows travel as in [`gather_rows_from_slice`](crate::MatrixBase::gather_rows_from_slice).
///
/// ```
/// # use cumat::PageableTable;
/// let table = PageableTable::new((2, 3), vec![1, 2, 3, 4, 5, 6])?;
/// assert_eq!(table.as_slice()[3..], [4, 5, 6]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[derive(Clone)]
pub struct PageableTable<T> {
    values: Arc<dyn AsRef<[T]> + Send + Sync>,
    shape: Shape,
}

impl<T: Pod> PageableTable<T> {
    /// Takes over `values`, such as a `Vec<T>` or an `Arc<[T]>`, with no copy.
    ///
    /// # Errors
    /// If `values` has another length than `shape`.
    pub fn new(shape: Shape, values: impl AsRef<[T]> + Send + Sync + 'static) -> Result<Self> {
        check_values("PageableTable::new", shape, values.as_ref().len())?;
        Ok(Self { values: Arc::new(values), shape })
    }

    /// Takes over `bytes`, such as a memory-mapped file, with no copy. The elements begin `offset`
    /// bytes in, and are in this machine's byte order.
    ///
    /// ```
    /// # use cumat::PageableTable;
    /// let table = PageableTable::<u8>::from_bytes((2, 2), b"header abcd", 7)?;
    /// assert_eq!(table.as_slice(), b"abcd");
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the table would end past the bytes, or its elements would be misaligned.
    pub fn from_bytes(
        shape: Shape,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        offset: usize,
    ) -> Result<Self> {
        const OPERATION: &str = "PageableTable::from_bytes";
        let len = Layout::dense(OPERATION, Order::RowMajor, shape)?.len();
        // Bytes that lie within their owner move with it, so check them where they will stay.
        let bytes: Box<dyn AsRef<[u8]> + Send + Sync> = Box::new(bytes);
        let (all, (rows, cols), align) = ((*bytes).as_ref(), shape, align_of::<T>());
        let (end, found) = (offset as u128 + len as u128 * size_of::<T>() as u128, all.len());
        if end > found as u128 {
            let reason = format_args!(
                "a {rows} x {cols} table at offset {offset} needs {end} bytes, but got {found}"
            );
            return Err(Error::layout(OPERATION, reason));
        }
        if len > 0 && !all[offset..].as_ptr().addr().is_multiple_of(align) {
            let reason = format_args!("offset {offset} must be at an address that {align} divides");
            return Err(Error::layout(OPERATION, reason));
        }
        let values = Cast { bytes, range: offset..end as usize };
        check_values(OPERATION, shape, AsRef::<[T]>::as_ref(&values).len())?;
        Ok(Self { values: Arc::new(values), shape })
    }

    /// Rows and columns.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The elements, row after row.
    pub fn as_slice(&self) -> &[T] {
        (*self.values).as_ref()
    }
}

/// Some bytes as elements.
struct Cast {
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl<T: Pod> AsRef<[T]> for Cast {
    /// Empty if the owner no longer gives the bytes that were checked, so that a fetch fails.
    fn as_ref(&self) -> &[T] {
        let bytes = (*self.bytes).as_ref().get(self.range.clone());
        bytes.and_then(|bytes| bytemuck::try_cast_slice(bytes).ok()).unwrap_or_default()
    }
}

impl<T> fmt::Debug for PageableTable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PageableTable")
            .field("element", &format_args!("{}", std::any::type_name::<T>()))
            .field("shape", &self.shape)
            .finish()
    }
}
