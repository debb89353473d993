//! Sorts of rows that no block can hold: a histogram, and then a pass for each byte.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::sort::histogram::*;
use cumat_kernels::sort::pass::*;
use cumat_kernels::sort::{DIGITS, DigitLookBack, ROUND_BATCH, TileList};
use cumat_kernels::{MAX_THREADS, WARP};

use super::RowSort;
use crate::base::Region;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::plan::copy;
use crate::runtime::Steps;

/// Scratch that a sort may take beyond a copy of its results and a twentieth. Sorting fewer rows at a
/// time to save less would only add launches.
const SPARE_BYTES: u64 = 1 << 20;

/// Smaller tiles spend longer looking back than they gain by spreading over more SMs.
const SHORTEST_TILE: u64 = 2048;

/// The tile counters of the passes, and the mask of varying bytes, each have a cache line.
const CONTROL_STRIDE: u64 = 128;

/// Sorts as many rows at a time as the bound on scratch memory allows.
pub(super) fn rows(steps: &mut Steps, sort: &RowSort) {
    let (all, cols) = (sort.src.rows, sort.src.cols);
    let results = sort.src.row_bytes() + sort.positions.map_or(0, |it| it.row_bytes());
    let allowed = all * results + all * results / 20 + SPARE_BYTES;
    let spare = cols * (sort.src.item_bytes + if sort.positions.is_some() { 4 } else { 0 });
    let staged =
        [Some(sort.values), sort.positions].into_iter().flatten().filter(|it| !is_direct(it));
    let each = spare
        + staged.map(|it| it.row_bytes()).sum::<u64>()
        + LongSort::new(*sort).table_bytes(steps.card, 1);
    let batch = all.div_ceil(all.div_ceil((allowed / each).max(1)));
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

/// What the passes work in and by.
#[derive(Clone, Copy)]
pub(super) struct Passes {
    /// The keys that the first reads.
    pub src: Region,
    /// Keys and positions, from [`LongSort::spare`].
    pub spare: (Region, Option<Region>),
    /// [`LongSort::control_bytes`] that are zero before the histogram, whose mask of varying bytes comes first.
    pub control: u64,
    pub starts: u64,
    /// Cleared cells for all tiles.
    pub look_back: u64,
    /// How many tiles there are, or with a list at most.
    pub tiles: u64,
    pub list: TileList,
    /// A bit for each byte that gets a pass, unless it is those that vary.
    pub forced: u32,
}

/// A sort whose destinations have dense rows in device memory. Its values may be narrower than its
/// keys, and are then their ordinals.
pub(crate) struct LongSort {
    pub sort: RowSort,
    /// Low bits of the ordinals that are ignored.
    pub first_bit: u32,
    /// How many bytes above those to sort by. If the host does not say, it is those that vary.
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

    fn key_bytes(&self) -> u64 {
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

    pub(super) fn control_bytes(&self) -> u64 {
        (self.key_bytes() + 1) * CONTROL_STRIDE
    }

    pub(super) fn starts_bytes(&self, rows: u64) -> u64 {
        rows * self.key_bytes() * u64::from(DIGITS) * size_of::<u64>() as u64
    }

    /// All that must be zero at the start.
    fn table_bytes(&self, card: &Card, rows: u64) -> u64 {
        self.control_bytes()
            + self.starts_bytes(rows)
            + DigitLookBack::scratch_bytes(rows * self.line_tiles(card))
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
        let control = steps.zeroed::<u8>(self.table_bytes(card, src.rows)).address;
        let starts = control + self.control_bytes();

        // Keys that the passes cannot read in place are copied to where the first does not write. So
        // the host must know how many passes there are, unless the copy has memory of its own.
        let is_copied = !is_direct(&src) || src.item_bytes != key_bytes;
        let bytes = self.pass_count();
        let is_fixed = !self.may_skip && (is_copied || self.bytes.is_some());
        let forced = if is_fixed { (1 << bytes) - 1 } else { 0 };
        let copy = is_copied.then(|| match bytes.is_multiple_of(2) {
            _ if self.may_skip => steps.matrix_like(src, key_bytes),
            true => values,
            false => spare.0,
        });
        self.histogram(steps, copy, starts, control);
        let (look_back, tiles) =
            (starts + self.starts_bytes(src.rows), src.rows * self.line_tiles(card));
        let (src, list) = (copy.unwrap_or(src), TileList::NONE);
        self.passes(steps, Passes { src, spare, control, starts, look_back, tiles, list, forced });
    }

    pub(super) fn passes(&self, steps: &mut Steps, passes: Passes) {
        let Passes { src, spare, control, starts, look_back, tiles, list, forced } = passes;
        let RowSort { order, values, positions, .. } = self.sort;
        let (card, key_bytes) = (steps.card, self.key_bytes());
        let ((threads, rounds), line_tiles) = (self.tile(card), self.line_tiles(card));
        let shared_bytes = self.shared_bytes(threads, rounds);
        let grid = LaunchShape { blocks: tiles, threads, shared_bytes };
        let kernel =
            if positions.is_some() { &argsort_pass[key_bytes] } else { &sort_pass[key_bytes] };
        let pairs = |keys, positions| Pairs {
            keys: dense_lines(Some(keys)),
            positions: dense_lines(positions),
        };
        for byte in 0..self.pass_count() {
            let params = PassParams {
                order,
                src: pairs(src, self.payload),
                dst: pairs(values, positions),
                spare: pairs(spare.0, spare.1),
                len: src.cols,
                line_tiles: Divisor::new(line_tiles),
                list,
                starts,
                varying: control,
                counter: control + u64::from(byte + 1) * CONTROL_STRIDE,
                look_back: DigitLookBack {
                    scratch: look_back,
                    // No tile has 2^14 keys.
                    chain_log2: card.tuned(15, 1),
                },
                byte,
                first_bit: self.first_bit,
                forced,
                position_width: positions.map_or(0, |it| it.item_bytes as u32),
                rounds: rounds.into(),
            };
            steps.launch(kernel, grid, &params);
        }
    }

    fn histogram(&self, steps: &mut Steps, copy: Option<Region>, starts: u64, varying: u64) {
        let (src, card) = (self.sort.src, steps.card);
        let kernel = match self.key_bytes() == src.item_bytes {
            true => &sort_histogram[src.item_bytes],
            false => &sort_histogram_narrow,
        };
        let threads = card.tuned(MAX_THREADS, WARP);
        let tiles = src.cols.div_ceil(u64::from(threads) * HISTOGRAM_BATCH as u64);
        // One wave of blocks, since each ends with an atomic addition for every digit.
        let wave = card.tuned(card.sms * if src.item_bytes == 8 { 2 } else { 3 }, 3);
        let line_blocks = (wave / src.rows).max(src.cols.div_ceil(1 << 31)).min(tiles);
        let shared_bytes = HistogramShared::new(self.key_bytes() as u32).bytes;
        let params = HistogramParams {
            order: self.sort.order,
            src: src.as_lines(),
            copy: Region::lines_if_any(copy),
            lines: Divisor::new(src.rows),
            len: src.cols,
            line_blocks,
            starts,
            varying,
            first_bit: self.first_bit.into(),
        };
        steps.launch(
            kernel,
            LaunchShape { blocks: src.rows * line_blocks, threads, shared_bytes },
            &params,
        );
    }
}
