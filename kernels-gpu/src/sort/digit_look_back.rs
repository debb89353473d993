//! How a tile learns, for each digit, how many keys the tiles before it have.
//!
//! It is the classic decoupled look-back rather than cumat-device's tree. Integer sums do not depend
//! on their order, and with 256 scans at once the cells must be small and shared by all passes.
//!
//! A tile publishes its own count, walks back until it meets a running total, and publishes its own.
//! Totals have 30 bits, so a very long line is several *chains*, whose totals are added up.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{
    block_dim_x, load_relaxed_u32, opaque, spin_loop, store, store_relaxed_u32, thread_idx_x,
};

use cumat_device::raw::warp::{all, any};

use super::DIGITS;

/// Cells that a thread loads at once. More cost instructions and traffic, and save no time.
const WINDOW: usize = 4;

const TILE_BYTES: u64 = 4 * DIGITS as u64;

// A cell's top two bits go up by one with each publication, and wrap. A pass subtracts what earlier
// ones added, and so finds the cells as good as cleared.
const OWN_COUNT: u32 = 1 << 30;
const RUNNING_TOTAL: u32 = 2 << 30;

/// The place of the cells in scratch memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DigitLookBack {
    /// The address of [`DigitLookBack::scratch_bytes`] bytes that are zero before the first pass.
    pub scratch: u64,
    /// The base-2 logarithm of the tiles in a chain, which has fewer than 2^30 keys.
    pub chain_log2: u64,
}

impl DigitLookBack {
    /// Scratch memory for this many tiles, in all lines. A window may reach before the first.
    pub fn scratch_bytes(tiles: u64) -> u64 {
        (WINDOW as u64 + tiles) * TILE_BYTES
    }

    /// Clears the cells of the tiles with these numbers. The whole block must make this call.
    #[inline(always)]
    pub(super) unsafe fn clear(&self, tiles: Range<u32>) {
        let first = self.cell(tiles.start, 0, 0, 0).address;
        let mut cell = thread_idx_x();
        while cell < tiles.len() as u32 * DIGITS {
            // SAFETY: the caller vouches for the tiles, and no other thread has this cell.
            unsafe { store(first + 4 * u64::from(cell), 0u32) };
            cell = opaque(cell + block_dim_x());
        }
    }

    /// The cell of `digit` in the tile with this `number` among all, and among those of its line,
    /// after `passes` passes.
    #[inline(always)]
    pub(super) fn cell(&self, number: u32, in_line: u32, digit: u32, passes: u32) -> Cell {
        let tile = self.scratch + (WINDOW as u64 + u64::from(number)) * TILE_BYTES;
        Cell {
            address: tile + 4 * u64::from(digit),
            in_line,
            chain_log2: self.chain_log2 as u32,
            cleared: passes.wrapping_mul(RUNNING_TOTAL),
        }
    }
}

/// One tile's cell for one digit.
pub(super) struct Cell {
    address: u64,
    in_line: u32,
    chain_log2: u32,
    /// What the top bits are until this pass writes them.
    cleared: u32,
}

impl Cell {
    #[inline(always)]
    fn in_chain(&self) -> u32 {
        self.in_line & !(u32::MAX << self.chain_log2)
    }

    #[inline(always)]
    unsafe fn write(&self, value: u32) {
        // SAFETY: the cell exists, and is only accessed atomically.
        unsafe { store_relaxed_u32(self.address, value.wrapping_add(self.cleared)) }
    }

    #[inline(always)]
    unsafe fn read(&self, address: u64) -> u32 {
        // SAFETY: the address is that of a cell or of the padding, which are only accessed atomically.
        unsafe { load_relaxed_u32(address) }.wrapping_sub(self.cleared)
    }

    /// Publishes the tile's own count. It must not first wait for any tile.
    #[inline(always)]
    pub unsafe fn publish(&self, count: u32) {
        // SAFETY: the cell exists.
        unsafe { self.write(count | if self.in_chain() == 0 { RUNNING_TOTAL } else { OWN_COUNT }) }
    }

    /// Waits for the total of the line's earlier tiles, after [`Cell::publish`] of `count`. The whole warp must make this
    /// call, for cells of one tile. Its lanes wait together, or ptxas would guard every vote of the next tile.
    #[inline(always)]
    pub unsafe fn total_before(&self, count: u32) -> u64 {
        let (mut total, mut next) = (0u32, self.address - TILE_BYTES);
        let mut is_done = self.in_chain() == 0;
        // SAFETY: a chain's first tile only ever has a running total, so the walk ends there at the
        // latest. Every tile that it waits for has a lower number, so it is running or done.
        unsafe {
            while any(!is_done) {
                let mut cells = [0; WINDOW];
                for i in 0..WINDOW {
                    cells[i] = self.read(next - i as u64 * TILE_BYTES);
                }
                let (mut is_open, mut taken) = (!is_done, 0u32);
                for i in 0..WINDOW {
                    if is_open & (cells[i] >= OWN_COUNT) {
                        (total, taken) = (total.wrapping_add(cells[i]), i as u32 + 1);
                    }
                    is_open &= cells[i] as i32 >= OWN_COUNT as i32;
                }
                next -= u64::from(taken) * TILE_BYTES;
                // The top bits of the sum count the cells, and one more for a running total.
                total = total.wrapping_sub(taken.wrapping_mul(OWN_COUNT));
                is_done |= total >= OWN_COUNT;
                if all(taken == 0) {
                    spin_loop();
                }
            }
            total %= OWN_COUNT;
            self.write(RUNNING_TOTAL | (total + count));

            let (mut total, mut behind) = (u64::from(total), self.in_chain() + 1);
            while any(behind <= self.in_line) {
                let cell = self.read(self.address - u64::from(behind) * TILE_BYTES);
                if all(cell >= RUNNING_TOTAL) {
                    total += u64::from(cell % OWN_COUNT);
                    behind += 1 << self.chain_log2;
                } else {
                    spin_loop();
                }
            }
            total
        }
    }
}
