//! Copies on the GPU of some rows of a host table: reading them in its place, and keeping them equal.

use cumat_kernels::hot_rows::{LocateParams, locate_rows};
use cumat_kernels::index::Index;
use cumat_kernels::lines::Lines;

use super::row_copy::{self, IndexedRows, RowCopy};
use crate::base::{Region, Result};
use crate::ops::copy::plan::thread_for_each;
use crate::runtime::{Call, Input, Output, Steps};

/// The copies as operands: an [`Input`] or an [`Output`].
#[derive(Clone, Copy)]
pub(crate) struct HotRows<'a, Copies> {
    /// Dense rows.
    pub copies: Copies,
    /// A `u32` for each row of the table, which is its place among the copies or else out of range.
    pub places: Input<'a>,
}

impl<'a> HotRows<'a, Input<'a>> {
    /// Makes them inputs of `call`, unless a graph is recording it. That would go on reading copies that
    /// have been replaced.
    pub fn read_in(hot: Option<Self>, call: &mut Call<'a>) -> Result<Option<Cache>> {
        let stream = call.stream;
        hot.filter(|_| !stream.is_captured())
            .map(|hot| Ok(Cache::new(call.read(hot.copies)?, call.read(hot.places)?)))
            .transpose()
    }
}

/// A table that an operation changes by index, and any copies that must change with it.
#[derive(Clone, Copy)]
pub(crate) struct TableMut<'a> {
    pub rows: Output<'a>,
    pub hot: Option<HotRows<'a, Output<'a>>>,
}

impl<'a> TableMut<'a> {
    pub fn plain(rows: Output<'a>) -> Self {
        Self { rows, hot: None }
    }

    /// A call that writes both, so that neither changes without the other.
    pub fn call(self, operation: &'static str) -> Result<(Call<'a>, Region, Option<Cache>)> {
        let (mut call, rows) = Call::writing(operation, self.rows);
        let cache = match self.hot {
            Some(hot) => Some(Cache::new(call.write(hot.copies)?, call.read(hot.places)?)),
            None => None,
        };
        Ok((call, rows, cache))
    }
}

/// The copies as plans see them.
#[derive(Clone, Copy)]
pub(crate) struct Cache {
    pub copies: Region,
    pub places: Index,
}

impl Cache {
    fn new(copies: Region, places: Region) -> Self {
        let places = Index { address: places.address, stride: 4, limit: copies.rows, width: 4 };
        Self { copies, places }
    }

    /// The address of each of `len` rows of `table`, which is that of its copy if it has one.
    pub fn addresses(&self, steps: &mut Steps, table: Region, rows: Index, len: u64) -> Index {
        self.locate(steps, [self.copies.as_lines(), table.as_lines()], rows, len)
    }

    /// Gives the copies of `len` rows the values that the table has been given, which are those of `src`.
    pub fn refresh(&self, steps: &mut Steps, src: IndexedRows, rows: Index, len: u64) {
        // With these strides, a copy's location is its place, and any other is out of range.
        let numbers = Lines { address: 0, line_stride: 1, item_stride: 0 };
        let nowhere = Lines { address: u64::MAX, line_stride: 0, item_stride: 0 };
        let places =
            Index { limit: self.copies.rows, ..self.locate(steps, [numbers, nowhere], rows, len) };
        row_copy::plan::copy(steps, &RowCopy::new(src, IndexedRows::new(self.copies, places), len));
    }

    fn locate(
        &self,
        steps: &mut Steps,
        [copies, table]: [Lines; 2],
        rows: Index,
        len: u64,
    ) -> Index {
        let locations = steps.scratch::<u64>(len).address;
        let params = LocateParams { rows, len, places: self.places, copies, table, locations };
        steps.launch(&locate_rows, thread_for_each(steps.card, len), &params);
        Index { address: locations, stride: 8, limit: u64::MAX, width: 8 }
    }
}
