//! Spares a very long row the passes by its low bytes, if a sample of its keys allows. See [`cumat_kernels::sort::runs`].

use cumat_kernels::sort::histogram::HISTOGRAM_BATCH;
use cumat_kernels::sort::runs::*;
use cumat_kernels::sort::{DigitLookBack, Survey};
use cumat_kernels::{MAX_THREADS, WARP};

use super::RowSort;
use super::listed::ListedSort;
use super::long::{LongSort, Passes};
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

/// A block holds at least this many runs of the mean length. The one that its tile ends in is read again.
const TILE_RUNS: u64 = 3;

/// With more keys than this in the mean key's bucket, comparing them can take longer than two passes.
const MOST_IN_BUCKET: u64 = 4;

/// The survey takes this many pairs for each key. With fewer, chance would often decide.
const PAIRS_PER_KEY: u64 = 2;

#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    sort: &'a LongSort,
    threads: u32,
    sections: u64,
}

impl<'a> Runs<'a> {
    /// For one row of a sort, if that is worth a survey.
    pub fn of(sort: &'a LongSort, card: &Card) -> Option<Self> {
        let (len, key_bytes) = (sort.sort.src.cols, sort.key_bytes());
        // If the keys do not suit, three launches do nothing. In a shorter row, they could take over a twentieth of the
        // time, unless the passes are one launch. Two passes of narrow keys alone take hardly longer than the runs.
        let shortest = match (key_bytes, sort.sort.positions) {
            _ if sort.has_one_launch() => 1 << 22,
            (8, _) => 1 << 24,
            (4, Some(_)) => 1 << 25,
            _ => return None,
        };
        if sort.bytes.is_some() || !(card.tuned(shortest, 1000)..1 << 31).contains(&len) {
            return None;
        }
        let most = card.tuned(MAX_THREADS, WARP);
        let fits = RunSortShared::new(most, key_bytes as u32).bytes <= card.shared_bytes_per_block;
        // Each section may leave a line for a long sort, whose tables must fit the bound on scratch.
        let scratch = |lines| {
            ListedSort::scratch_bytes(sort, card, lines) + DigitLookBack::scratch_bytes(lines)
        };
        let left = sort.allowed_scratch(1).saturating_sub(sort.row_scratch(card) + scratch(1));
        let affordable = left / (scratch(2) - scratch(1));
        // Two blocks fill an SM.
        let sections = card.tuned(affordable.min(2 * card.sms), 3);
        let threads = if fits { most } else { most / 2 };
        (sections >= card.tuned(card.sms, 1)).then_some(Self { sort, threads, sections })
    }

    pub fn survey(&self, card: &Card) -> Survey {
        let (len, key_bytes) = (self.sort.sort.src.cols, self.sort.key_bytes());
        let sample = u64::from(card.tuned(MAX_THREADS, WARP)) * HISTOGRAM_BATCH as u64;
        let pairs = sample * (sample - 1) / 2;
        let samples = (PAIRS_PER_KEY * len).div_ceil(pairs);
        let tile_len = u64::from(self.threads) * run_rounds(key_bytes as usize) as u64;
        // Tests get runs that are too long, and buckets that are too full.
        let (in_run, in_bucket) =
            card.tuned((tile_len / TILE_RUNS, MOST_IN_BUCKET), (tile_len, tile_len / 2));
        Survey {
            blocks: most_low_bytes(key_bytes) + 1 - FEWEST_LOW_BYTES,
            most_in_runs: (in_run * pairs / len) as u32,
            run_keys: ((len << 8) / pairs) as u32,
            samples: samples as u32,
            most_in_buckets: in_bucket * samples * pairs / len,
        }
    }

    /// Follows the `passes`. `zeroed` is for the [`ListedSort`] of what the blocks leave.
    pub fn sort(&self, steps: &mut Steps, passes: Passes, zeroed: u64) {
        let (Self { sort, threads, sections }, Passes { spare, control, .. }) = (*self, passes);
        let RowSort { order, src, values, positions } = sort.sort;
        let unsorted = ListedSort::new(steps, sort, sections, zeroed);
        let addresses = |(keys, positions): (Region, Option<Region>)| {
            [keys.address, positions.map_or(0, |it| it.address)]
        };
        let params = RunSortParams {
            order,
            findings: control,
            src: addresses(spare),
            dst: addresses((values, positions)),
            position_width: positions.map_or(0, |it| it.item_bytes),
            len: src.cols as u32,
            section_len: src.cols.div_ceil(sections) as u32,
            unsorted: unsorted.lines,
        };
        let shared_bytes = RunSortShared::new(threads, sort.key_bytes() as u32).bytes;
        let grid = LaunchShape { blocks: sections, threads, shared_bytes };
        steps.launch(&sort_runs[sort.key_bytes()], grid, &params);
        unsorted.run(steps, spare, spare, passes.look_back.scratch);
    }

    /// The tiles of those lines, whose look-back takes the place of the passes'.
    pub fn most_tiles(&self, card: &Card) -> u64 {
        ListedSort::most_tiles(self.sort, card, self.sections)
    }
}
