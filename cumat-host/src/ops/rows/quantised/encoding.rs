//! A quantised table without its types: as a call checks it, and as plans see it.

use std::ops::Range;

use cumat_kernels::index::Index;
use cumat_kernels::lines::Lines;
use cumat_kernels::quantised::{Columns, Floats, Format, Source, Table};

use super::Per;
use crate::base::number::ElementType;
use crate::base::{Blocks, Error, Region, Result, check_shape};
use crate::ops::copy::method::access_width;
use crate::ops::rows::hot_rows::Cache;
use crate::runtime::host::TASK_BYTES;
use crate::runtime::{Call, Input, Output};

/// What gives codes their values.
#[derive(Clone, Copy)]
pub(crate) struct Encoding<'a> {
    pub format: Format,
    /// `None` if the format is packed.
    pub scales: Option<ScaleMatrix<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct ScaleMatrix<'a> {
    pub values: Input<'a>,
    pub per: Per,
    pub are_found: bool,
}

impl<'a> Encoding<'a> {
    /// The values in a row of this many bytes.
    pub fn ncols(&self, bytes: usize) -> usize {
        let codes = bytes.saturating_sub(self.format.tail_bytes() as usize);
        if self.format == Format::Packed4 { codes.saturating_mul(2) } else { codes }
    }

    /// The same with any scales turned to have a row for each row, if it suits the codes.
    pub fn checked(mut self, operation: &'static str, codes: Input) -> Result<Self> {
        let (width, tail) = (codes.ncols(), self.format.tail_bytes() as usize);
        if width < tail {
            let reason = format_args!(
                "a packed row ends with {tail} bytes of scale and bias, but these rows have only {width}; \
                 `Packed::row_bytes` gives the width"
            );
            return Err(Error::layout(operation, reason));
        }
        if let Some(ScaleMatrix { values, per, .. }) = &mut self.scales {
            codes.stream.check_same_device(operation, values.stream)?;
            *values = values.t_if(*per == Per::Row && values.shape() == (1, codes.nrows()));
            let expected = per.shape(operation, codes.shape())?;
            let operand = format_args!("the matrix of scales for `Per::{per:?}`");
            check_shape(operation, operand, expected, values.shape())?;
        }
        Ok(self)
    }

    /// Makes any scales an input of `call`, which reads the codes. It has been checked against those.
    pub fn read_in(self, call: &mut Call<'a>, codes: Region) -> Result<Encoded> {
        let scales = self.scales.map(|it| call.read(it.values)).transpose()?;
        Ok(self.over(codes, scales))
    }

    /// The same for a call that writes the codes, and so any scales that are found.
    ///
    /// # Safety
    /// The table that it describes is mutably borrowed.
    pub unsafe fn write_in(self, call: &mut Call<'a>, codes: Region) -> Result<Encoded> {
        match self.scales {
            Some(ScaleMatrix { values, are_found: true, .. }) => {
                // SAFETY: scales are found only in a matrix that can be written, which the table holds.
                Ok(self.over(codes, Some(call.write(unsafe { Output::new(values) })?)))
            }
            _ => self.read_in(call, codes),
        }
    }

    fn over(&self, codes: Region, scales: Option<Region>) -> Encoded {
        let (per, mut scales) =
            (self.scales.map_or(Per::Row, |it| it.per), Region::lines_if_any(scales));
        if !matches!(per, Per::Cols(_)) {
            scales.item_stride = 0;
        }
        if per == Per::Matrix {
            scales.line_stride = 0;
        }
        Encoded {
            format: self.format,
            codes,
            scales,
            per,
            are_found: self.scales.is_none_or(|it| it.are_found),
            cols: self.ncols(codes.shape().1) as u64,
        }
    }
}

/// The table as plans see it.
#[derive(Clone, Copy)]
pub(crate) struct Encoded {
    pub format: Format,
    pub codes: Region,
    /// A stride is zero along an axis that shares one.
    pub scales: Lines,
    pub per: Per,
    pub are_found: bool,
    /// The values in a row.
    pub cols: u64,
}

impl Encoded {
    /// Its columns, by the scale that they have.
    pub fn columns(&self) -> Columns {
        Columns::new(self.cols, if let Per::Cols(len) = self.per { len as u64 } else { self.cols })
    }

    pub fn rows(&self, rows: Range<u64>) -> Self {
        let scales = Lines { address: self.scales.at(rows.start, 0), ..self.scales };
        Self { codes: self.codes.block(rows, 0..self.codes.cols), scales, ..*self }
    }

    /// The CPU's tasks for `rows` of results, each of which is made of this many rows. They start on whole runs.
    pub fn tasks(&self, rows: u64, terms: u64) -> Blocks {
        let items = Region::dense(0, (rows, self.columns().items()), 1);
        items.chunks((TASK_BYTES / 4 / terms.max(1)).next_power_of_two().max(1024))
    }

    /// For a kernel that takes these groups of its columns.
    pub fn table(&self, columns: Columns) -> Table {
        let group_bytes = if columns.groups() > 1 { columns.group_len } else { 0 };
        let bits = self.codes.row_address_bits() | self.format.bytes_of(self.cols) | group_bytes;
        Table {
            codes: self.codes.as_lines(),
            scales: self.scales,
            columns,
            alignment: if self.codes.has_dense_rows() { access_width(bits) } else { 1 },
        }
    }

    /// For a kernel that reads it by index.
    pub fn source(&self) -> Source {
        Source { table: self.table(self.columns()), scale_lines: Index::IDENTITY, never: 0 }
    }

    /// The same for a kernel that is given the [addresses](Cache::addresses) of its `members`' codes.
    pub fn source_by_address(&self, cache: Cache, members: Index) -> Source {
        let mut table = self.source().table;
        table.codes = Lines { address: 0, line_stride: 1, ..table.codes };
        table.alignment = table.alignment.min(access_width(cache.copies.row_address_bits()));
        Source { table, scale_lines: members, ..self.source() }
    }
}

/// A matrix of `f32`, `f16` or `bf16`, for the kernels of quantised rows.
pub(crate) fn floats(region: Region, element: ElementType) -> Floats {
    Floats { lines: region.as_lines(), element: element as u64 }
}

/// The entries of a list from `first` on. The identity stays as it is.
pub(super) fn skip(index: Index, first: u64) -> Index {
    Index { address: index.address + first * index.stride, ..index }
}
