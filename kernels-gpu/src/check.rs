//! Checks of integers that only the device has seen, which cost no launch of their own.
//!
//! Kernels stay in bounds whatever their indices hold, so a check only has to tell the host. Those that take
//! a list of indices begin with [`Checks`], whose work is apart from their own. Those that take a matrix of
//! ids give each to a [`Screen`] as they load it. `check_entries` is for a call that launches neither kind.

use core::array::from_fn;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, grid_dim_x, index_1d, opaque, thread_idx_x,
};
pub use cumat_device::raw::note::Note;

use crate::element::kernels;
use crate::index::{Index, load_integers};
use crate::lines::Lines;

/// Entries that a thread loads at once.
pub const CHECK_BATCH: usize = 4;

/// A list, all of whose entries must be in range.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Check {
    /// The entries.
    pub entries: Index,
    /// How many there are.
    pub len: u64,
    /// Receives the first that is out of range.
    pub note: Note,
}

/// Lists that a kernel checks before its own work. One with no note ends them.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Checks(pub [Check; 2]);

impl Checks {
    /// Does this thread's share. Every thread of the grid must make this call.
    #[inline(always)]
    pub(crate) unsafe fn run(&self) {
        // A loop keeps to one copy of the code, and choosing by index would take local memory.
        let (mut check, mut turn) = (self.0[0], 0);
        while check.note.is_wanted() & (turn < 2) {
            // So that the code of a kernel with nothing to check is in one piece.
            core::hint::cold_path();
            // SAFETY: the launch contract.
            unsafe { check.run() };
            (check, turn) = (self.0[1], opaque(turn + 1));
        }
    }
}

impl Check {
    #[inline(always)]
    unsafe fn run(&self) {
        // Hidden, or the thread's number would stay in registers for the kernel's own work.
        let block = u64::from(opaque(block_idx_x())) * u64::from(opaque(block_dim_x()));
        let (mut first, step) = (block + u64::from(opaque(thread_idx_x())), grid_threads());
        // SAFETY: the launch contract. Positions are clamped to the list.
        unsafe {
            while first < self.len {
                let positions: [_; CHECK_BATCH] =
                    from_fn(|i| (first + i as u64 * step).min(self.len - 1));
                let addresses = positions.map(|it| self.entries.address + it * self.entries.stride);
                let entries = load_integers(addresses, self.entries.width);
                if entries.iter().fold(0, |most, &it| it.max(most)) >= self.entries.limit {
                    break;
                }
                first += CHECK_BATCH as u64 * step;
            }
            // Finding which it was apart from the batch saves registers.
            for_own(
                first,
                self.len,
                #[inline(always)]
                |position| {
                    let Index { address, stride, limit, width } = self.entries;
                    let [entry] = load_integers([address + position * stride], width);
                    if entry >= limit {
                        self.note.report(position, entry);
                    }
                    entry < limit
                },
            );
        }
    }
}

#[inline(always)]
fn grid_threads() -> u64 {
    u64::from(grid_dim_x()) * u64::from(block_dim_x())
}

/// Visits every position under `len` that is this thread's, from `first` on, while `visit` returns true.
#[inline(always)]
pub(crate) fn for_own(mut first: u64, len: u64, visit: impl Fn(u64) -> bool) {
    while first < len && visit(first) {
        first += grid_threads();
    }
}

/// What a kernel does with an id that is out of range.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Screen {
    /// Receives the first such id.
    pub note: Note,
    /// The id that is padding, and so no fault. Zero if there is none.
    pub padding: u64,
}

impl Screen {
    /// Reports an id that is out of range, unless it is padding.
    #[inline(always)]
    pub(crate) unsafe fn reject(&self, position: u64, id: u64) {
        if (id != self.padding) | (id == 0) {
            // SAFETY: the launch contract.
            unsafe { self.note.report(position, id) };
        }
    }
}

/// A matrix of ids that are to be screened, and the parameters of `check_entries`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CheckParams {
    /// The entries, read as unsigned.
    pub entries: Lines,
    /// Entries in a line.
    pub line_items: Divisor,
    /// How many there are in all.
    pub len: u64,
    /// Bytes in an entry: 4 or 8.
    pub width: u64,
    /// Entries from here up are out of range.
    pub limit: u64,
    /// What becomes of those.
    pub screen: Screen,
}

kernels! { CheckParams, registers = 32:
    check_entries = check,
}

#[inline(always)]
unsafe fn check(p: Params<CheckParams>) {
    // SAFETY: the launch contract.
    unsafe { p.run() }
}

impl CheckParams {
    /// Does this thread's share. Every thread of the grid must make this call.
    #[inline(always)]
    pub(crate) unsafe fn run(&self) {
        for_own(
            index_1d(),
            self.len,
            #[inline(always)]
            |position| {
                let (line, item) = self.line_items.div_rem(position);
                // SAFETY: the launch contract; the entry exists.
                unsafe {
                    let [entry] = load_integers([self.entries.at(line, item)], self.width);
                    if entry >= self.limit {
                        self.screen.reject(position, entry);
                    }
                }
                true
            },
        );
    }
}
