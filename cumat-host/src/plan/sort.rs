//! A stable sort of an index's positions, by some bits of their entries.

use std::ops::Range;

use cumat_kernels::index::Index;
use cumat_kernels::scan::ScanParams;
use cumat_kernels::sort::*;

use super::scan::{SumType, scan};
use super::{Launch, Tuning};
use crate::Scan;
use crate::gpu::Grid;
use crate::region::Region;

/// The launches of one pass, in order. The scan's scratch memory must be zeroed first.
pub(crate) struct Pass {
    pub count: Launch<SortParams>,
    pub scan: Launch<ScanParams>,
    pub scan_scratch_bytes: u64,
    pub place: Launch<SortParams>,
}

/// Its scratch memory holds two lists of positions and two of keys, the counts, and the scan's scratch.
pub(crate) struct Sort<'a> {
    tuning: &'a Tuning,
    keys: Index,
    len: u32,
    bits: Range<u32>,
}

impl<'a> Sort<'a> {
    /// Sorts by the highest `bits` that an entry can have. `len` is not zero.
    pub fn new(tuning: &'a Tuning, keys: Index, len: u32, bits: u32) -> Self {
        let end = (keys.limit | 1).ilog2() + 1;
        Self { tuning, keys, len, bits: end.saturating_sub(bits)..end }
    }

    pub fn scratch_bytes(&self) -> u64 {
        let pass = self.pass(0, 0);
        pass.scan.params.look_back.scratch + pass.scan_scratch_bytes
    }

    pub fn passes(&self, scratch: u64) -> impl Iterator<Item = Pass> {
        (0..self.pass_count()).map(move |number| self.pass(scratch, number))
    }

    /// Where the last pass leaves the positions.
    pub fn order(&self, scratch: u64) -> Index {
        self.order_before(scratch, self.pass_count())
    }

    /// Their keys.
    pub fn keys(&self, scratch: u64) -> Keys {
        self.keys_before(scratch, self.pass_count())
    }

    fn pass_count(&self) -> u32 {
        (self.bits.end - self.bits.start).div_ceil(DIGIT_BITS)
    }

    fn tiles(&self) -> u32 {
        self.len.div_ceil(SORT_TILE)
    }

    fn list_bytes(&self) -> u64 {
        4 * u64::from(self.tiles() * SORT_TILE)
    }

    /// Of the two lists at `lists`, the one that a pass reads.
    fn list_before(&self, lists: u64, pass: u32) -> Index {
        let address = lists + u64::from(pass % 2) * self.list_bytes();
        Index { address, stride: 4, limit: self.keys.limit, width: 4 }
    }

    fn order_before(&self, scratch: u64, pass: u32) -> Index {
        match pass {
            0 => Index::IDENTITY,
            _ => Index { limit: u64::MAX, ..self.list_before(scratch, pass) },
        }
    }

    /// Keys of 32 bits travel with their positions. Wider ones are looked up at each pass.
    fn carried_keys_before(&self, scratch: u64, pass: u32) -> Option<Index> {
        let is_carried = pass > 0 && self.bits.end <= u32::BITS;
        is_carried.then(|| self.list_before(scratch + 2 * self.list_bytes(), pass))
    }

    fn keys_before(&self, scratch: u64, pass: u32) -> Keys {
        match self.carried_keys_before(scratch, pass) {
            Some(entries) => Keys { entries, order: Index::IDENTITY },
            None => Keys { entries: self.keys, order: self.order_before(scratch, pass) },
        }
    }

    fn pass(&self, scratch: u64, number: u32) -> Pass {
        let counts =
            Region::dense(scratch + 4 * self.list_bytes(), (1, (DIGITS * self.tiles()).into()), 4);
        let params = SortParams {
            order: self.order_before(scratch, number),
            keys: self.keys_before(scratch, number),
            sorted: self.order_before(scratch, number + 1).address,
            sorted_keys: self.carried_keys_before(scratch, number + 1).map_or(0, |it| it.address),
            counts: counts.address,
            len: self.len,
            shift: self.bits.start + number * DIGIT_BITS,
        };
        let firsts = Scan::along_rows().exclusive();
        let (mut scan, scan_scratch_bytes) =
            scan(self.tuning, SumType::U32, firsts, counts, counts);
        scan.params.look_back.scratch = counts.span().end;
        let launch = |kernel, shared_bytes| {
            let grid = Grid { blocks: self.tiles().into(), threads: DIGITS, shared_bytes };
            Launch { kernel, grid, params }
        };
        let (count, place) =
            (launch(&sort_count, COUNT_SHARED_BYTES), launch(&sort_place, PLACE_SHARED_BYTES));
        Pass { count, scan, scan_scratch_bytes, place }
    }
}

#[cfg(all(test, feature = "emulator"))]
mod tests {
    use crate::ops::route::sort;
    use crate::{Device, Emulation, Matrix};

    use super::*;

    /// No table that a test can allocate has more than 2^32 rows.
    #[test]
    fn sorts_stably_by_keys_of_any_width() -> crate::Result<()> {
        let (device, rng) = (Device::emulated(Emulation::new()), &mut fastrand::Rng::with_seed(1));
        let gpu = device.stream().gpu().unwrap();
        for (len, limit) in [(1, 0), (33, 255), (4500, u32::MAX.into()), (4097, 1 << 32)] {
            let entries = Vec::from_iter((0..len).map(|_| rng.u64(..) >> rng.u32(28..64)));
            let list = Matrix::from_slice(&device, (1, len), &entries)?;
            let keys = Index { address: list.operand().region.address, stride: 8, limit, width: 8 };
            let plan = Sort::new(&gpu.tuning, keys, len as u32, u64::BITS);
            let words = Matrix::<u32>::zeros(&device, (1, plan.scratch_bytes() as usize / 4))?;
            let (scratch, stream) = (words.operand().region.address, device.stream().id());
            let accesses = [list.operand().read(), words.operand().write()];
            // SAFETY: both are declared, and the second is as large as the plan needs.
            let order =
                gpu.submit(stream, accesses, |queue| unsafe { sort(queue, &plan, scratch) });

            let mut expected = Vec::from_iter(0..len as u32);
            expected.sort_by_key(|&position| entries[position as usize].min(limit));
            let start = (order.unwrap().address - scratch) as usize / 4;
            assert_eq!(words.cols(start..start + len)?.to_vec()?, expected, "{limit}");
        }
        Ok(())
    }
}
