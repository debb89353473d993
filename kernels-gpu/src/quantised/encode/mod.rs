//! Copies, scatters and dispatches that encode.
//!
//! A *team* of threads takes one group of one line. It finds the group's extent, and from that its scale, and then
//! writes the codes to each of the line's destinations. A group that takes each thread one batch stays in registers,
//! and a longer one is read again, from the caches.

mod cpu;
mod group;
mod team;

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::Memory;
use cumat_device::raw::intrinsics::opaque;

use super::{ByFormat, Floats, Format, Table, by_format};
use crate::check::{Checks, Note};
use crate::divisor::Divisor;
use crate::index::Index;
use crate::lines::Lines;
use crate::on_host::on_host;
use crate::{Kernel, MAX_THREADS, OnHost, WARP};

/// Values in a run: a vector of halves.
pub const RUN_LEN: usize = 8;

/// Runs in a thread's batch.
pub const RUNS: usize = 4;

/// The shared memory of a block: a word of each warp, for each of three joins.
pub const SHARED_BYTES: u32 = 3 * 4 * MAX_THREADS / WARP;

/// Where the scales come from.
pub mod scaling {
    /// Each team finds its own, and writes it.
    pub const FIND: u32 = 0;
    /// The table has them.
    pub const GIVEN: u32 = 1;
    /// Nothing is written but the largest magnitudes, for scales that several teams share.
    pub const MEASURE: u32 = 2;
    /// They are found from those, and written.
    pub const MEASURED: u32 = 3;
}

/// Each line of the source goes to `copies` lines of the table.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Encode {
    /// What is read.
    pub src: Floats,
    /// Its lines.
    pub len: u64,
    /// What is written. Its scales are read if they are given.
    pub table: Table,
    /// The lines of the table, for one line of the source after another. One that is out of range is skipped.
    pub to: Index,
    /// Entries of `to` for each line.
    pub copies: u32,
    /// A constant from [`scaling`].
    pub scaling: u32,
    /// If scales are shared: the bits of the largest magnitude of each line, or with a stride of zero of all.
    pub largest: Lines,
}

impl Encode {
    /// Whether a line of the source goes anywhere. Only those that do count towards a shared scale.
    ///
    /// # Safety
    /// The list is in this memory, and the source has the line.
    #[inline(always)]
    unsafe fn is_written<M: Memory>(&self, line: u64) -> bool {
        let (first, mut copy) = (line * u64::from(self.copies), 0);
        // SAFETY: the list has an entry for each copy.
        let entry = |copy: u32| unsafe { self.to.read::<M, 1>([first + u64::from(copy)]) }[0];
        while copy < self.copies && entry(copy) >= self.to.limit {
            copy = opaque(copy + 1);
        }
        copy < self.copies
    }
}

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct EncodeParams {
    /// What is read and written.
    pub job: Encode,
    /// The groups of a line.
    pub groups: Divisor,
    /// The teams that take each group: one, or if each copy has a scale given of its own, one for each.
    pub repeats: Divisor,
    /// The base-2 logarithm of the threads in a team. A block is whole teams.
    pub team_log2: u32,
    /// Not zero if a team must look through the rest of `to`, to learn whether its line is superseded.
    pub searches: u32,
    /// Or a byte for each line, which is not zero if it is. Or zero if no destination comes twice.
    pub marks: u64,
    /// Receives the first value that is not finite, and whose code and scale would be.
    pub misfit: Note,
    /// The position of the first value, for that.
    pub first_position: u64,
    /// Lists that are checked first.
    pub checks: Checks,
}

/// The kernel for each format, for groups that fit in one batch and are whole runs, aligned on both sides.
pub static WHOLE: ByFormat<Kernel<EncodeParams>> = by_format!(FORMAT, name => Kernel::new(
    cumat_device::raw_kernel!(concat!("encode_", name!()), EncodeParams, if FORMAT == Format::I8 as u32 { 80 } else { 72 },
        team::encode_whole::<FORMAT>)
));

/// That for any groups and layouts.
pub static ANY: ByFormat<Kernel<EncodeParams>> = by_format!(FORMAT, name => Kernel::new(
    cumat_device::raw_kernel!(concat!("encode_any_", name!()), EncodeParams, 128, team::encode_any::<FORMAT>)
));

/// The position of a value in the source, and its bits.
pub type Misfit = (u64, u64);

/// For the CPU: encodes some lines of the source in turn, to those of their destinations that are in the second range.
/// It gives the first misfit. A measure takes all lines at once.
pub type EncodeOnHost = unsafe fn(&Encode, Range<u64>, Range<u64>) -> Option<Misfit>;

/// That for each format.
pub static ON_HOST: ByFormat<OnHost<EncodeOnHost>> = by_format!(FORMAT, name =>
    on_host!(cpu::encode::<FORMAT>, (job: &Encode, lines: Range<u64>, owned: Range<u64>) -> Option<Misfit>)
);
