//! Where the codes and the scales of a table lie.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{Place, Run};

use super::Format;
use super::words::Pieces;
use crate::divisor::Divisor;
use crate::index::Index;
use crate::lines::Lines;

/// The columns of a table, in groups that each have a scale. The last group may be short.
///
/// An algorithm sees each group padded to a multiple of the longest run, so no run ever has two scales:
///
/// ```text
/// columns   aaaaaaaaaaaabbbbbbbbbbbbccccc
/// items     aaaaaaaaaaaa....bbbbbbbbbbbb....ccccc
/// ```
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Columns {
    /// How many there are.
    pub len: u64,
    /// Those in a group.
    pub group_len: u64,
    padded_len: Divisor,
}

impl Columns {
    const LONGEST_RUN: u64 = 16;

    /// `len` columns in groups of `group_len`, which is cut to that.
    pub fn new(len: u64, group_len: u64) -> Self {
        let group_len = group_len.min(len).max(1);
        let padded_len = Divisor::new(group_len.next_multiple_of(Self::LONGEST_RUN));
        Self { len, group_len, padded_len }
    }

    /// How many groups there are.
    pub fn groups(&self) -> u64 {
        self.len.div_ceil(self.group_len)
    }

    /// The items that an algorithm sees in a line.
    pub fn items(&self) -> u64 {
        self.len + self.groups().saturating_sub(1) * (self.padded_len.get() - self.group_len)
    }

    /// The group of a run of items, and its columns, of which there may be none.
    #[inline(always)]
    pub(super) fn locate(&self, format: Format, run: Run) -> (u64, Run) {
        let (mut group, mut item, mut end) = (0, run.start.item, self.len);
        if !format.is_packed() && self.group_len < self.len {
            (group, item) = self.padded_len.div_rem(item);
            item += group * self.group_len;
            end = end.min((group + 1) * self.group_len);
        }
        let len = end.saturating_sub(item).min(run.len.into()) as u32;
        (group, Run { start: Place { item, ..run.start }, len })
    }
}

/// A quantised table.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Table {
    /// The bytes of each line.
    pub codes: Lines,
    /// An `f32` for each group of each line, unless the format is packed. Strides of zero repeat one.
    pub scales: Lines,
    /// Its columns.
    pub columns: Columns,
    /// If it is 4 or more, lines are contiguous, and each group's codes start and end at multiples of it.
    pub alignment: u64,
}

impl Table {
    /// For spans of up to `bytes`.
    #[inline(always)]
    pub(super) fn pieces(&self, bytes: u64) -> Pieces {
        Pieces { width: (self.alignment as u32).min(bytes as u32), stride: self.codes.item_stride }
    }

    /// The address and the number of the bytes that hold some columns of a line. A run starts on a byte, unless it has one column.
    #[inline(always)]
    pub(super) fn span_of(&self, format: Format, line: u64, Run { start, len }: Run) -> (u64, u32) {
        let len = if format == Format::Packed4 { len.div_ceil(2) } else { len };
        (self.codes.at(line, format.bytes_of(start.item)), len)
    }

    /// The same for the scale and the bias of a packed line.
    #[inline(always)]
    pub(super) fn tail_of(&self, format: Format, line: u64) -> (u64, u32) {
        (self.codes.at(line, format.bytes_of(self.columns.len)), format.tail_bytes())
    }
}

/// A table that is read by index.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Source {
    /// The table. The line of its codes at each position is the member there.
    pub table: Table,
    /// The line of its scales at each position, if the codes are a copy and so have other lines. Otherwise the
    /// identity. It also decides which members are in range.
    pub scale_lines: Index,
    /// Zero.
    pub never: u64,
}
