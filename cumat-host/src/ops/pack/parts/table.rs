//! Building a table of parts, with no allocation if it fits in the kernel's parameters.

use bytemuck::Pod;
use cumat_kernels::Kernel;
use cumat_kernels::table::{INLINE_WORDS, WithTable};

use crate::base::Result;
use crate::driver::LaunchShape;
use crate::matrix::Matrix;
use crate::runtime::{Call, Input};

/// A launch that reads a table, and the table if it did not fit in the parameters.
pub(crate) struct TableLaunch<H: 'static> {
    pub kernel: &'static Kernel<WithTable<H>>,
    pub grid: LaunchShape,
    pub params: WithTable<H>,
    overflow: Vec<u64>,
    /// That table on the device.
    uploaded: Option<Matrix<u64>>,
}

impl<H> TableLaunch<H> {
    /// Puts the table where the kernel will look for it.
    pub fn upload(&mut self, call: &Call) -> Result<()> {
        let words = std::mem::take(&mut self.overflow);
        if !words.is_empty() {
            let table =
                self.uploaded.insert(Matrix::constant(call.operation, call.stream, &words)?);
            self.params.address = table.input().region.address;
        }
        Ok(())
    }

    pub fn device_table(&self) -> Option<Input<'_>> {
        self.uploaded.as_ref().map(Matrix::input)
    }
}

pub(crate) struct Table {
    inline: [u64; INLINE_WORDS],
    records: usize,
    pub overflow: Vec<u64>,
}

impl Table {
    pub fn new() -> Self {
        Self { inline: [0; INLINE_WORDS], records: 0, overflow: Vec::new() }
    }

    /// All records of a table have one type.
    pub fn push<R: Pod>(&mut self, record: R) {
        let words: &[u64] = bytemuck::cast_slice(std::slice::from_ref(&record));
        let start = self.records * words.len();
        self.records += 1;
        if let Some(place) = self.inline.get_mut(start..start + words.len()) {
            return place.copy_from_slice(words);
        }
        if self.overflow.is_empty() {
            self.overflow.extend(&self.inline[..start]);
        }
        self.overflow.extend(words);
    }

    pub fn launch<H>(
        self,
        kernel: &'static Kernel<WithTable<H>>,
        grid: LaunchShape,
        header: H,
    ) -> TableLaunch<H> {
        let params =
            WithTable { header, len: self.records as u64, address: 0, inline: self.inline };
        TableLaunch { kernel, grid, params, overflow: self.overflow, uploaded: None }
    }
}
