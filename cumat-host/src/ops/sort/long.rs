//! Sorts of rows that no block can hold: a histogram, and then a pass for each byte that needs one.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::sort::histogram::*;
use cumat_kernels::sort::pass::*;
use cumat_kernels::sort::{
    DIGITS, DenseLines, DigitLookBack, Pairs, ROUND_BATCH, Survey, TileList, Turns,
};
use cumat_kernels::{ByWidth, MAX_THREADS, WARP};

use super::RowSort;
use super::listed::ListedSort;
use super::runs::Runs;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::plan::copy;
use crate::runtime::Steps;

/// Scratch that a sort may take beyond a copy of its results and a twentieth. Sorting fewer rows at a
/// time to save less would only add launches.
const SPARE_BYTES: u64 = 1 << 20;

/// Smaller tiles spend longer looking back than they gain by spreading over more SMs.
const SHORTEST_TILE: u64 = 2048;

/// The histogram's findings, and the passes' two counters of turns, each have a cache line.
const CONTROL_STRIDE: u64 = 128;
pub(super) const CONTROL_BYTES: u64 = 3 * CONTROL_STRIDE;

/// Sorts as many rows at a time as the bound on scratch memory allows.
pub(super) fn rows(steps: &mut Steps, sort: &RowSort) {
    let (all, cols) = (sort.src.rows, sort.src.cols);
    let staged =
        [Some(sort.values), sort.positions].into_iter().flatten().filter(|it| !is_direct(it));
    let long = LongSort::new(*sort);
    let each = long.row_scratch(steps.card) + staged.map(|it| it.row_bytes()).sum::<u64>();
    let most =
        if Runs::of(&long, steps.card).is_some() { 1 } else { long.allowed_scratch(all) / each };
    let batch = all.div_ceil(all.div_ceil(most.max(1)));
    for first in (0..all).step_by(batch as usize) {
        let part = |region: Region| region.block(first..all.min(first + batch), 0..cols);
        let (values, positions) = (part(sort.values), sort.positions.map(part));
        let sort = RowSort { src: part(sort.src), values, positions, ..*sort };
        with_direct_results(steps, sort, |steps, sort| LongSort::new(sort).run(steps));
    }
}

/// Runs `plan` with destinations in which the passes can work, and copies from any that stand in for others.
pub(super) fn with_direct_results(
    steps: &mut Steps,
    sort: RowSort,
    plan: impl FnOnce(&mut Steps, RowSort),
) {
    steps.scope(|steps| {
        let mut stage = |dst: Region| {
            if is_direct(&dst) { dst } else { steps.matrix_like(dst, dst.item_bytes) }
        };
        let (values, positions) = (stage(sort.values), sort.positions.map(stage));
        plan(steps, RowSort { values, positions, ..sort });
        let copies = [Some((values, sort.values)), positions.zip(sort.positions)];
        for (from, to) in copies.into_iter().flatten().filter(|(from, to)| from != to) {
            copy(steps, from, to);
        }
    });
}

/// Whether the passes can work in a region.
pub(super) fn is_direct(region: &Region) -> bool {
    region.has_dense_rows() && !region.on_host
}

/// All lines of a [`TileList`] lie in one row, and so have no stride.
fn dense_lines(region: Option<Region>) -> DenseLines {
    region.map_or(DenseLines::zeroed(), |it| DenseLines {
        address: it.address,
        stride: if it.rows > 1 { it.row_stride } else { 0 },
    })
}

/// The look-back of the passes, whose cells are at this address.
pub(super) fn look_back(card: &Card, scratch: u64) -> DigitLookBack {
    // No tile has 2^14 keys.
    DigitLookBack { scratch, chain_log2: card.tuned(15, 1) }
}

/// What the passes work in and by.
#[derive(Clone, Copy)]
pub(super) struct Passes {
    /// The keys that the first reads, and what travels with them, unless that is their positions.
    pub src: (Region, Option<Region>),
    /// Keys and positions, from [`LongSort::spare`].
    pub spare: (Region, Option<Region>),
    /// [`CONTROL_BYTES`] that are zero before the histogram, whose findings come first.
    pub control: u64,
    pub starts: u64,
    /// Cleared cells for all tiles.
    pub look_back: DigitLookBack,
    /// How many tiles there are, or with a list at most.
    pub tiles: u64,
    pub list: TileList,
}

/// A sort whose destinations have dense rows in device memory. Its values may be narrower than its
/// keys, and are then their ordinals.
pub(crate) struct LongSort {
    pub sort: RowSort,
    /// Low bits of the ordinals that are ignored.
    pub first_bit: u32,
    /// How many bytes above those to sort by, if not all.
    pub bytes: Option<u32>,
    /// Whether some of those bytes are likely not to vary, which is worth a third copy of the keys.
    pub may_skip: bool,
    /// `u32`s that travel with the keys in place of their positions.
    pub payload: Option<Region>,
}

impl LongSort {
    pub fn new(sort: RowSort) -> Self {
        Self { sort, first_bit: 0, bytes: None, may_skip: false, payload: None }
    }

    pub(super) fn key_bytes(&self) -> u64 {
        self.sort.values.item_bytes
    }

    fn shared_bytes(&self, threads: u32, rounds: u32) -> u32 {
        PassShared::new(threads, rounds, self.key_bytes() as u32, self.sort.positions.is_some())
            .bytes
    }

    /// The threads in a block of a pass, and the keys that each takes. Tiles are as long as they can
    /// be while every SM gets one, and cut a row evenly.
    fn tile(&self, card: &Card) -> (u32, u32) {
        let (src, threads, batch) =
            (self.sort.src, card.tuned(MAX_THREADS, WARP), ROUND_BATCH as u32);
        let mut most = most_rounds(self.key_bytes() as usize, self.sort.positions.is_some()) as u32;
        while self.shared_bytes(threads, most) > card.shared_bytes_per_block {
            most -= batch;
        }
        let fair = (src.rows * src.cols).div_ceil(card.sms).max(card.tuned(SHORTEST_TILE, 128));
        let len = src.cols.div_ceil(src.cols.div_ceil(fair.min((threads * most).into()))) as u32;
        let rounds = len.div_ceil(threads).next_multiple_of(batch);
        (len.div_ceil(rounds).next_multiple_of(WARP), rounds)
    }

    pub(super) fn tile_len(&self, card: &Card) -> u64 {
        let (threads, rounds) = self.tile(card);
        (threads * rounds).into()
    }

    fn line_tiles(&self, card: &Card) -> u64 {
        self.sort.src.cols.div_ceil(self.tile_len(card))
    }

    pub(super) fn starts_bytes(&self, rows: u64) -> u64 {
        rows * self.key_bytes() * u64::from(DIGITS) * size_of::<u64>() as u64
    }

    /// All that must be zero at the start, with a look-back for this many tiles.
    fn table_bytes(&self, rows: u64, tiles: u64) -> u64 {
        CONTROL_BYTES + self.starts_bytes(rows) + DigitLookBack::scratch_bytes(tiles)
    }

    /// The scratch that the passes need for a row.
    pub(super) fn row_scratch(&self, card: &Card) -> u64 {
        let position_bytes = if self.sort.positions.is_some() { 4 } else { 0 };
        self.sort.src.cols * (self.key_bytes() + position_bytes)
            + self.table_bytes(1, self.line_tiles(card))
    }

    /// The documented bound on the scratch of a sort of this many rows.
    pub(super) fn allowed_scratch(&self, rows: u64) -> u64 {
        let RowSort { values, positions, .. } = self.sort;
        let results = rows * (values.row_bytes() + positions.map_or(0, |it| it.row_bytes()));
        results + results / 20 + SPARE_BYTES
    }

    /// Room for the keys and positions between passes.
    pub(super) fn spare(&self, steps: &mut Steps) -> (Region, Option<Region>) {
        let RowSort { src, positions, .. } = self.sort;
        (steps.matrix_like(src, self.key_bytes()), positions.map(|_| steps.matrix_like(src, 4)))
    }

    fn pass_count(&self) -> u32 {
        self.bytes.unwrap_or(self.key_bytes() as u32)
    }

    pub fn run(&self, steps: &mut Steps) {
        let (RowSort { src, values, .. }, card) = (self.sort, steps.card);
        let (key_bytes, spare) = (self.key_bytes(), self.spare(steps));
        let runs = Runs::of(self, card).filter(|_| src.rows == 1);
        let tiles = src.rows * self.line_tiles(card);
        let (for_runs, cells) =
            runs.as_ref().map_or((0, tiles), |it| (ListedSort::ZEROED_BYTES, it.most_tiles(card)));
        let zeroed = steps.zeroed::<u8>(for_runs + self.table_bytes(src.rows, cells)).address;
        let (control, starts) = (zeroed + for_runs, zeroed + for_runs + CONTROL_BYTES);

        // Keys that the passes cannot read in place are copied to where the first is not expected to write. If it
        // does, that costs a pass.
        let is_copied = !is_direct(&src) || src.item_bytes != key_bytes;
        let copy = is_copied.then(|| match self.pass_count().is_multiple_of(2) {
            _ if self.may_skip => steps.matrix_like(src, key_bytes),
            true => values,
            false => spare.0,
        });
        let survey = runs.as_ref().map_or(Survey::zeroed(), |it| it.survey(card));
        self.histogram(steps, copy, (starts, control), survey);
        let passes = Passes {
            src: (copy.unwrap_or(src), self.payload),
            spare,
            control,
            starts,
            look_back: look_back(card, starts + self.starts_bytes(src.rows)),
            tiles,
            list: TileList::NONE,
        };
        self.passes(steps, passes);
        runs.inspect(|runs| runs.sort(steps, passes, zeroed));
    }

    pub(super) fn passes(&self, steps: &mut Steps, passes: Passes) {
        let Passes { src, spare, control, starts, look_back, tiles, list } = passes;
        let RowSort { order, values, positions, .. } = self.sort;
        let (card, key_bytes) = (steps.card, self.key_bytes());
        let (threads, rounds) = self.tile(card);
        let pairs = |(keys, positions)| Pairs {
            keys: dense_lines(Some(keys)),
            positions: dense_lines(positions),
        };
        let turns = Turns {
            src: pairs(src),
            dst: pairs((values, positions)),
            spare: pairs(spare),
            len: values.cols,
            line_tiles: Divisor::new(self.line_tiles(card)),
            list,
            starts,
            findings: control,
            taken: control + CONTROL_STRIDE,
            finished: control + 2 * CONTROL_STRIDE,
            tiles: tiles as u32,
            bytes: self.pass_count(),
            first_bit: self.first_bit,
            position_width: positions.map_or(4, |it| it.item_bytes as u32),
        };
        let shared_bytes = self.shared_bytes(threads, rounds);
        let mut launch = |kernels: [&ByWidth<_>; 2], blocks, pass| {
            let kernel = &kernels[usize::from(positions.is_some())][key_bytes];
            let params = PassParams { order, turns, look_back, rounds, pass };
            steps.launch(kernel, LaunchShape { blocks, threads, shared_bytes }, &params);
        };
        // Listed tiles are often none, and then one launch that does nothing is enough.
        if list.exists() || self.has_one_launch() {
            let sm_blocks =
                sm_blocks(key_bytes as usize, positions.is_some()) * (MAX_THREADS / threads);
            let blocks = tiles.min(card.tuned(card.sms * u64::from(sm_blocks), 3));
            launch([&sort_passes, &argsort_passes], blocks, 0);
        } else {
            (0..self.pass_count())
                .for_each(|pass| launch([&sort_pass, &argsort_pass], tiles, pass));
        }
    }

    /// Whether one launch makes all passes, so that those that do not run cost nothing. Where two blocks share an SM,
    /// such passes take up to 8% longer.
    pub(super) fn has_one_launch(&self) -> bool {
        self.key_bytes() == 8 && self.sort.positions.is_some()
    }

    fn histogram(
        &self,
        steps: &mut Steps,
        copy: Option<Region>,
        (starts, findings): (u64, u64),
        survey: Survey,
    ) {
        let (src, card) = (self.sort.src, steps.card);
        let kernel = match self.key_bytes() == src.item_bytes {
            true => &sort_histogram[src.item_bytes],
            false => &sort_histogram_narrow,
        };
        let threads = card.tuned(MAX_THREADS, WARP);
        let tiles = src.cols.div_ceil(u64::from(threads) * HISTOGRAM_BATCH as u64);
        // One wave of blocks, since each ends with an atomic addition for every digit.
        let wave = card.tuned(card.sms * if src.item_bytes == 8 { 2 } else { 3 }, 3);
        let counting = wave.saturating_sub(survey.blocks.into());
        let line_blocks = (counting / src.rows).max(src.cols.div_ceil(1 << 31)).min(tiles);
        let blocks = u64::from(survey.blocks) + src.rows * line_blocks;
        let shared_bytes =
            HistogramShared::new(self.key_bytes() as u32).bytes.max(Survey::SHARED_BYTES);
        let params = HistogramParams {
            order: self.sort.order,
            src: src.as_lines(),
            copy: Region::lines_if_any(copy),
            lines: Divisor::new(src.rows),
            len: src.cols,
            line_blocks,
            starts,
            findings,
            survey,
            first_bit: self.first_bit.into(),
        };
        steps.launch(kernel, LaunchShape { blocks, threads, shared_bytes }, &params);
    }
}
