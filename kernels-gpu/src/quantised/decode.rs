//! Gathers and copies that decode.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::{Global, Host, Load, Memory, Place, Run, Store};
use cumat_device::raw::intrinsics::index_1d;

use super::{ByFormat, Decoded, Floats, Format, Source, by_format};
use crate::check::Checks;
use crate::divisor::Divisor;
use crate::index::Index;
use crate::on_host::on_host;
use crate::reduce::Part;
use crate::{Kernel, OnHost};

/// Items in a run: a vector of halves.
pub const RUN_LEN: usize = 8;

/// A thread takes the same run of this many adjacent lines, so it finds its group and its columns once.
pub const LINES: usize = 4;

/// Line `i` of the destination gets the values of line `members[i]`, or zeros.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Decode {
    /// What is read.
    pub source: Source,
    /// Its lines.
    pub members: Index,
    /// What is written.
    pub dst: Floats,
}

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DecodeParams {
    /// What is read and written.
    pub job: Decode,
    /// The lines of the destination.
    pub lines: u64,
    /// The runs in the items of the table's [columns](super::Columns). Each has a thread for every [`LINES`].
    pub runs: Divisor,
    /// Lists that are checked first.
    pub checks: Checks,
}

/// The kernel for each format.
pub static KERNELS: ByFormat<Kernel<DecodeParams>> = by_format!(FORMAT, name => Kernel::new(
    cumat_device::raw_kernel!(concat!("decode_", name!()), DecodeParams, 64, decode::<FORMAT>)
));

/// For the CPU: decodes some items of some lines. They start at a multiple of [`RUN_LEN`].
pub type DecodeOnHost = unsafe fn(&Decode, Part);

/// That for each format.
pub static ON_HOST: ByFormat<OnHost<DecodeOnHost>> =
    by_format!(FORMAT, name => on_host!(on_host::<FORMAT>, (job: &Decode, part: Part)));

impl Decode {
    /// Decodes the run at `item` in the `K` lines from `first` on, of which at least one is before `end`.
    #[inline(always)]
    unsafe fn run<M: Memory, const K: usize>(
        &self,
        format: u32,
        Place { line: first, item }: Place,
        end: u64,
    ) {
        let load = Decoded::new(Format::of(format), &self.source, self.members);
        let run = |line| Run { start: Place { line, item }, len: RUN_LEN as u32 };
        let (mut lines, mut exists, count) =
            ([0; K], [true; K], (end - first).min(K as u64) as u32);
        for k in 0..K {
            (lines[k], exists[k]) =
                (first + u64::from((k as u32).min(count - 1)), k == 0 || (k as u32) < count);
        }
        // SAFETY: the caller has these runs to itself. Both sides cut them to their columns.
        unsafe {
            let items = load.read_lines::<M, RUN_LEN, K>(run(first), (lines, exists), || ());
            for k in 0..K {
                if exists[k] {
                    let values = items[k].map(
                        #[inline(always)]
                        |item| load.value(item, run(first).start),
                    );
                    load.results(self.dst).write::<M, RUN_LEN>(run(first + k as u64), values);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn decode<const FORMAT: u32>(p: Params<DecodeParams>) {
    // SAFETY: the launch contract.
    unsafe { p.checks.run() };
    let (band, run) = p.runs.div_rem(index_1d());
    let first = Place { line: band * LINES as u64, item: run * RUN_LEN as u64 };
    if first.line < p.lines {
        // SAFETY: the launch contract.
        unsafe { p.job.run::<Global, LINES>(FORMAT, first, p.lines) }
    }
}

#[inline(always)]
unsafe fn on_host<const FORMAT: u32>(_: bool, job: &Decode, (lines, items): Part) {
    for line in lines {
        for item in items.clone().step_by(RUN_LEN) {
            // SAFETY: the operands are host memory, of which the caller has this part to itself.
            unsafe { job.run::<Host, 1>(FORMAT, Place { line, item }, line + 1) };
        }
    }
}
