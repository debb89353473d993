//! A host table whose busiest rows are also on the device.

use std::fmt;

use bytemuck::Pod;

use super::gather::Table;
use super::hot_rows::{HotRows, TableMut};
use crate::base::limits::MAX_HOT_ROWS;
use crate::base::{Error, Result, check_limit, try_vec};
use crate::indices::Indices;
use crate::matrix::{HostMatrix, Matrix};
use crate::ops::scan::Scan;

/// A table in host memory, with copies of its *hot* rows on the device.
///
/// One gather serves hot rows at the speed of device memory, and the rest over PCIe. The
/// cache owns its table, which can change only through its methods, so it never serves a stale row.
/// [`scatter_rows`](Self::scatter_rows) and the additions write through to the table, at a cost in
/// proportion to their indices. [`update`](Self::update) allows any change, and copies all hot rows again.
///
/// The copies serve only if the table is row-major, and for a plain gather its destination too. They never
/// serve in a CUDA graph. A change is an error while a graph is recording the table's stream, since a replay
/// would not follow [`set_hot_rows`](Self::set_hot_rows).
///
/// Besides the hot rows it takes four bytes of device memory for each row of the table.
///
/// ```
/// use cumat::{CachedTable, Device, HostMatrix};
///
/// let table = HostMatrix::from_vec(&Device::cuda_or_cpu()?, (3, 1), vec![10, 11, 12])?;
/// let mut cached = CachedTable::new(table);
/// cached.set_hot_rows(&[2])?;
/// cached.update(|table| table.row_mut(2)?.fill(99))?;
/// assert_eq!(cached.gather_rows(&[2, 0])?.to_vec()?, [99, 10]);
/// # Ok::<(), cumat::Error>(())
/// ```
pub struct CachedTable<T> {
    table: HostMatrix<T>,
    hot_rows: Vec<usize>,
    /// `None` whenever it might differ from the table, which then serves every row.
    copies: Option<Copies<T>>,
}

/// Copies on the GPU of some rows of the table.
struct Copies<T> {
    rows: Matrix<T>,
    /// For each row of the table, its place in `rows`, or `u32::MAX`.
    places: Matrix<u32>,
}

impl<T: Pod> CachedTable<T> {
    /// Takes over a table, with no row hot yet.
    pub fn new(table: HostMatrix<T>) -> Self {
        Self { table, hot_rows: Vec::new(), copies: None }
    }

    /// The table.
    pub fn table(&self) -> &HostMatrix<T> {
        &self.table
    }

    /// Gives the table back.
    pub fn into_table(self) -> HostMatrix<T> {
        self.table
    }

    /// Copies these rows to the device, in place of those that were hot.
    ///
    /// # Errors
    /// If a row is out of range, or the copies do not fit beside the old ones, which then stay.
    pub fn set_hot_rows(&mut self, rows: &[usize]) -> Result<()> {
        const OPERATION: &str = "set_hot_rows";
        let mut hot_rows = try_vec(OPERATION, rows.len())?;
        hot_rows.extend_from_slice(rows);
        self.copies = self.copy_rows(rows).map_err(|error| error.within(OPERATION))?;
        self.hot_rows = hot_rows;
        Ok(())
    }

    /// Lets `change` write the table, and then copies the hot rows again, even if it failed.
    ///
    /// # Errors
    /// Those of `change`, or of the copy. After the latter, gathers are right but not cached. If a
    /// CUDA graph is recording the table's stream, `change` is not called.
    pub fn update<R, E: From<Error>>(
        &mut self,
        change: impl FnOnce(&mut HostMatrix<T>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.check_not_recorded("CachedTable::update")?;
        self.copies = None;
        let result = change(&mut self.table);
        self.copies = self.copy_rows(&self.hot_rows).map_err(|error| error.within("update"))?;
        result
    }

    /// What a gather reads.
    pub(crate) fn as_table(&self) -> Table<'_> {
        let hot = self
            .copies
            .as_ref()
            .map(|it| HotRows { copies: it.rows.input(), places: it.places.input() });
        Table { hot, ..Table::of(&self.table) }
    }

    /// Runs an operation that changes the table and then its copies.
    pub(crate) fn change_table(
        &mut self,
        operation: &'static str,
        run: impl FnOnce(&'static str, TableMut) -> Result<()>,
    ) -> Result<()> {
        self.check_not_recorded(operation)?;
        let rows = self.table.output();
        let hot = self
            .copies
            .as_mut()
            .map(|it| HotRows { copies: it.rows.output(), places: it.places.input() });
        let result = run(operation, TableMut { rows, hot });
        // The driver may have refused the launch between the two.
        if matches!(result, Err(Error::Device { .. })) {
            self.copies = None;
        }
        result
    }

    /// The replay of a recorded change would leave the copies stale.
    fn check_not_recorded(&self, operation: &'static str) -> Result<()> {
        let stream = self.table.stream();
        let running = stream.gpu().map_or(Ok(()), |gpu| gpu.check_running(stream.id()));
        running.map_err(|fault| fault.during(operation))
    }

    fn copy_rows(&self, hot_rows: &[usize]) -> Result<Option<Copies<T>>> {
        let (stream, rows) = (self.table.stream(), self.table.nrows());
        check_limit("set_hot_rows", "hot rows", MAX_HOT_ROWS, hot_rows.len())?;
        let indices = Indices::from_slice(stream, hot_rows)?;
        indices.check("set_hot_rows", rows, "rows")?;
        // The CPU has no faster memory to keep them in.
        if hot_rows.is_empty() || self.table.input().region.is_empty() || stream.gpu().is_none() {
            return Ok(None);
        }
        let mut places = Matrix::zeros(stream, (rows, 1))?;
        places.fill(u32::MAX)?;
        let mut numbers = Matrix::zeros(stream, (hot_rows.len(), 1))?;
        numbers.fill(1)?;
        numbers.prefix_sum_in_place(Scan::down_cols().exclusive())?;
        places.scatter_rows(&indices, &numbers)?;
        Ok(Some(Copies { rows: self.table.gather_rows(&indices)?, places }))
    }
}

impl<T: Pod> fmt::Debug for CachedTable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CachedTable")
            .field("shape", &self.table.shape())
            .field("hot_rows", &self.hot_rows.len())
            .finish_non_exhaustive()
    }
}
