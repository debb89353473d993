//! What is done for one group, by a team of threads or by the CPU.

use core::ops::Range;

use cumat_device::algorithm::{Memory, Ptr, Run};

use super::{Encode, Misfit, RUN_LEN, scaling};
use crate::quantised::Format;
use crate::quantised::scale::{Encoder, Extent};

/// One group of one line of the source.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub job: &'a Encode,
    pub format: Format,
    pub line: u64,
    pub number: u64,
}

impl Group<'_> {
    #[inline(always)]
    pub fn columns(&self) -> Range<u64> {
        let columns = &self.job.table.columns;
        self.number * columns.group_len..columns.len.min((self.number + 1) * columns.group_len)
    }

    #[inline(always)]
    pub fn largest(&self) -> u64 {
        self.job.largest.at(self.line, 0)
    }

    #[inline(always)]
    fn scale_at(&self, to: u64) -> Ptr<f32> {
        Ptr::new(self.job.table.scales.at(to, self.number))
    }

    /// The encoder for line `to`, which exists if it has a scale given of its own. `extent` is the group's, if scales are to be found.
    #[inline(always)]
    pub unsafe fn encoder<M: Memory>(&self, mut extent: Extent, to: u64) -> Encoder {
        // SAFETY: the table or the job has what the scaling says.
        unsafe {
            match self.job.scaling {
                _ if self.format.is_packed() => {}
                scaling::GIVEN => return Encoder::given(self.format, M::read(self.scale_at(to))),
                scaling::MEASURED => extent.0[0] = M::read(Ptr::new(self.largest())),
                _ => {}
            }
        }
        Encoder::found(self.format, extent)
    }

    /// Writes the group's own scale, or that of its line if it is the first to share one.
    #[inline(always)]
    pub unsafe fn write_scale<M: Memory>(&self, encoder: &Encoder, to: u64) {
        let (format, Encode { table, scaling, largest, .. }) = (self.format, self.job);
        let leads_line = (self.number == 0) & (largest.line_stride != 0);
        // SAFETY: the caller has this group of the line to itself.
        unsafe {
            if format.is_packed() {
                let pieces = table.pieces(format.tail_bytes().into());
                pieces.write::<M>(table.tail_of(format, to), encoder.tail());
            } else if (*scaling == scaling::FIND) | (*scaling == scaling::MEASURED) & leads_line {
                M::write(self.scale_at(to), encoder.scale);
            }
        }
    }

    /// Writes the measured scale of a whole table, if it has one and this is the first group. Its line may go nowhere.
    #[inline(always)]
    pub unsafe fn write_only_scale<M: Memory>(&self) {
        let is_only = self.job.largest.line_stride == 0;
        if !self.format.is_packed() && is_only & (self.line | self.number == 0) {
            // SAFETY: the table has that scale, which no other group writes.
            unsafe { M::write(self.scale_at(0), self.encoder::<M>(Extent::default(), 0).scale) };
        }
    }

    /// Writes the codes of a run of the source.
    #[inline(always)]
    pub unsafe fn write_codes<M: Memory>(&self, run: Run, codes: [u32; 2], to: u64) {
        let (format, table) = (self.format, &self.job.table);
        let pieces = table.pieces(format.bytes_of(RUN_LEN as u64));
        // SAFETY: the caller has this run of the line to itself.
        unsafe { pieces.write::<M>(table.span_of(format, to, run), codes) };
    }

    /// Reads a value again, which is rare, and spares its register.
    #[inline(always)]
    pub unsafe fn misfit<M: Memory>(&self, column: u64) -> Misfit {
        // SAFETY: the caller vouches for the column.
        let [[value]] = unsafe { self.job.src.read::<M, 1, 1>([Run::single(self.line, column)]) };
        (self.line * self.job.table.columns.len + column, value.to_bits().into())
    }
}
