//! Copies of rows with an index on either side: what fetch, scatter, exchange and the cache share.

pub(crate) mod copy_engine;
pub(crate) mod cpu;
mod inverted;
pub(crate) mod plan;
pub(super) mod tiles;

use cumat_kernels::index::Index;

use super::hot_rows::Cache;
use crate::base::Region;
use crate::ops::copy::scaled::Cast;

/// The rows of one side.
#[derive(Clone, Copy)]
pub(crate) struct IndexedRows {
    pub region: Region,
    pub index: Index,
}

impl IndexedRows {
    pub fn new(region: Region, index: Index) -> Self {
        Self { region, index }
    }

    /// A row for each position.
    pub fn all(region: Region) -> Self {
        Self { region, index: Index::IDENTITY }
    }

    fn has_index(&self) -> bool {
        self.index.width != 0
    }
}

/// `len` rows that go from `src` to `dst`, whose rows are not empty. Among positions with one
/// destination, the last wins.
#[derive(Clone, Copy)]
pub(crate) struct RowCopy {
    pub src: IndexedRows,
    pub dst: IndexedRows,
    pub len: u64,
    /// Copies of some source rows.
    pub cache: Option<Cache>,
    /// Only for a [fetch](RowCopy::is_fetch).
    pub cast: Option<Cast>,
}

impl RowCopy {
    pub fn new(src: IndexedRows, dst: IndexedRows, len: u64) -> Self {
        Self { src, dst, len, cache: None, cast: None }
    }

    /// Whether it is a gather of contiguous rows from the host to the GPU.
    pub fn is_fetch(&self) -> bool {
        let is_inward = self.src.region.on_host && !self.dst.region.on_host;
        is_inward && self.cache.is_none() && self.has_dense_rows() && !self.dst.has_index()
    }

    pub fn has_dense_rows(&self) -> bool {
        self.src.region.has_dense_rows() && self.dst.region.has_dense_rows()
    }
}
