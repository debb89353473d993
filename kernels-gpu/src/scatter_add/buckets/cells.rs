//! A bucket's [fixed-point](super::fixed_point) sums, in shared memory.
//!
//! Barriers must separate clearing them, raising their tops, adding to them and reading them. Updates of one word take
//! turns, so where a thread's terms in a row have one cell, only the last updates it.

use cumat_device::raw::block::BlockHistogram;
use cumat_device::raw::shared::{SharedLayout, SharedSlice};

use super::fixed_point::FixedPoint;

pub(super) struct CellSums {
    /// The top of each cell, and then each word of their sums in turn.
    words: BlockHistogram,
    pub len: u32,
}

#[inline(always)]
fn goes_on<const K: usize>(cells: [u32; K], k: usize) -> bool {
    k + 1 < K && cells[k + 1] == cells[k]
}

impl CellSums {
    /// Room for `len` sums of this many `words`.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, len: u32, words: u32) -> Self {
        Self { words: BlockHistogram::new(layout, len * (1 + words), 1), len }
    }

    #[inline(always)]
    fn tops(&self) -> SharedSlice<u32> {
        self.words.counters(0)
    }

    #[inline(always)]
    fn word(&self, number: u32) -> SharedSlice<u32> {
        self.tops().skip((1 + number) * self.len)
    }

    #[inline(always)]
    pub unsafe fn clear(&self) {
        // SAFETY: the caller vouches that the whole block is here.
        unsafe { self.words.clear() }
    }

    #[inline(always)]
    pub unsafe fn raise_tops<F: FixedPoint, const K: usize>(&self, cells: [u32; K], terms: [F; K]) {
        let mut top = 0;
        for k in 0..K {
            top = top.max(terms[k].rank());
            if !goes_on(cells, k) {
                // SAFETY: the caller vouches for the cell.
                unsafe { self.tops().atomic_max(cells[k], top) };
                top = 0;
            }
        }
    }

    /// Each term is zero, or has raised its cell's top.
    #[inline(always)]
    pub unsafe fn add<F: FixedPoint, const K: usize>(
        &self,
        cells: [u32; K],
        terms: [F; K],
        count_bits: u32,
    ) {
        let mut sum = 0u128;
        // SAFETY: the caller vouches for the cells and their tops.
        unsafe {
            let tops = cells.map(|cell| self.tops().load(cell));
            for k in 0..K {
                sum = sum.wrapping_add(terms[k].amount(tops[k], count_bits));
                if !goes_on(cells, k) {
                    for word in 0..F::SUM_WORDS {
                        // What the word overflows by is carried to the next.
                        let old = self.word(word).atomic_add(cells[k], sum as u32);
                        sum = sum.wrapping_add(old.into()) >> 32;
                    }
                    sum = 0;
                }
            }
        }
    }

    /// Whether a cell has had any term, and its sum if so.
    #[inline(always)]
    pub unsafe fn total<F: FixedPoint>(&self, cell: u32, count_bits: u32) -> (bool, F) {
        // SAFETY: the caller vouches for the cell.
        unsafe {
            let (top, mut sum) = (self.tops().load(cell), 0);
            for word in 0..F::SUM_WORDS {
                sum |= u128::from(self.word(word).load(cell)) << (32 * word);
            }
            (top != 0, F::total(sum, top, count_bits))
        }
    }
}
