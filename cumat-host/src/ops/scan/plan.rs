//! Prefix sums. Tiles decide the order of additions, so they may depend on the shape and the storage
//! order, but never on an address or a leading dimension.

use cumat_kernels::scan::{self as kernels, LookBack, ScanParams};
use cumat_kernels::tiling::Tiling;
use cumat_kernels::{Kernel, MAX_THREADS, VECTOR_BYTES, WARP};

use super::Scan;
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy;
use crate::ops::copy::method::{access_width, sector_lead};
use crate::runtime::Steps;

/// The numbers that trade one cost for another, measured on an H100.
pub(crate) struct Tuning {
    /// The fewest warps, and the most, in a block that scans whole lines.
    warps: (u32, u32),
    /// The most warps in a block that scans longer lines. It is no more than the most above.
    pub long_warps: u32,
    /// Warps of such blocks that are started. Any that do not fit on the GPU find no tile left.
    pub long_residents: u64,
    /// Threads in a block that scans across lines.
    across_threads: u32,
    /// The fewest columns for which the warps of such a block overlap.
    overlap_cols: u64,
    /// The most lines that one thread scans across by itself.
    serial_lines: u64,
    /// How many times larger than its scratch memory a scan across lines is, at least.
    scratch_ratio: u32,
    /// The base-2 logarithm of a look-back's fan-out, along lines and across them.
    fan_log2: (u32, u32),
    /// How far ahead a scan that looks back prefetches, along lines and across them.
    pub prefetch_bytes: (u64, u64),
}

impl Tuning {
    pub fn of(card: &Card) -> Self {
        // A block takes its two tiles of 4 KiB a warp, and under 2 KiB for its sums and the driver.
        let blocks_per_sm = |warps: u64| card.shared_bytes_per_sm / ((8 * warps + 2) << 10);
        // Five warps are the most that 48 KiB hold. An SM needs two blocks, so that one can load
        // while the other adds.
        let long_warps = (2..=card.tuned(5, 2)).rfind(|&it| blocks_per_sm(it) >= 2).unwrap_or(1);
        // Any further, and the L2 cache evicts tiles before they are used.
        let prefetch_bytes = (card.l2_bytes * 3 / 50, card.l2_bytes * 6 / 50);
        Self {
            warps: card.tuned((4, 8), (1, 2)),
            long_warps: long_warps as u32,
            long_residents: card.sms * long_warps * card.tuned(blocks_per_sm(long_warps).max(1), 2),
            across_threads: card.tuned(256, 64),
            // With 101, the lanes that it wastes cost more than it saves.
            overlap_cols: card.tuned(128, 20),
            // With more lines, a run in registers is at least half full.
            serial_lines: card.tuned(15, 4),
            // With the upper levels of the tree, scratch memory stays under 1% of the data.
            scratch_ratio: card.tuned(128, 1),
            fan_log2: card.tuned((kernels::LONG_FAN_LOG2, kernels::ACROSS_FAN_LOG2), (1, 1)),
            prefetch_bytes: card.tuned(prefetch_bytes, (16 << 10, 16 << 10)),
        }
    }
}

/// The kernels of one type.
struct Kernels {
    along: &'static Kernel<ScanParams>,
    long: &'static Kernel<ScanParams>,
    across: &'static Kernel<ScanParams>,
    overlap: Option<&'static Kernel<ScanParams>>,
    narrow: &'static Kernel<ScanParams>,
    serial: &'static Kernel<ScanParams>,
}

impl Kernels {
    fn new(items: ElementType, widens: bool) -> Self {
        use kernels::{widening as wide, *};
        let tables = match widens {
            false => [&scan_along, &scan_long, &scan_across, &scan_narrow, &scan_serial],
            true => [
                &wide::scan_along,
                &wide::scan_long,
                &wide::scan_across,
                &wide::scan_narrow,
                &wide::scan_serial,
            ],
        };
        let [along, long, across, narrow, serial] = tables.map(|table| &table[items.summed_as()]);
        let overlap = if widens { &wide::scan_overlap } else { &scan_overlap };
        let overlap = overlap.get(items.summed_as());
        Self { along, long, across, overlap, narrow, serial }
    }
}

/// A scan that changes the storage order writes one item to each memory sector. A transposing copy
/// and then a scan in place is faster, where the types allow it.
fn should_transpose_first(src: Region, dst: Region) -> bool {
    src.item_bytes == dst.item_bytes
        && src.rows.min(src.cols) > 1
        && src.has_dense_rows() != dst.has_dense_rows()
}

/// The regions have one shape, and may be the same. `src` has `items`, and `dst` has too, or `f32`s
/// if its items are wider.
pub(crate) fn scan(steps: &mut Steps, items: ElementType, scan: Scan, src: Region, dst: Region) {
    sum(steps, items, scan, false, src, dst);
}

/// Like [`scan`] along rows, into `f32`s or `f64`s. A negative weight counts as NaN.
pub(crate) fn sum_weights(steps: &mut Steps, items: ElementType, src: Region, dst: Region) {
    sum(steps, items, Scan::along_rows(), true, src, dst);
}

fn sum(
    steps: &mut Steps,
    items: ElementType,
    scan: Scan,
    are_weights: bool,
    mut src: Region,
    dst: Region,
) {
    if should_transpose_first(src, dst) {
        copy::plan::copy(steps, src, dst);
        src = dst;
    }
    let tuning = &Tuning::of(steps.card);
    let [src, dst] = [src, dst].map(|region| region.t_if(scan.down_cols));
    let is_along = src.rows == 1 || src.has_dense_rows();
    let [src, dst] = [src, dst].map(|region| match (is_along, scan.reverse) {
        (true, false) => region,
        // Turning the rows around too keeps a dense matrix evenly spaced.
        (true, true) => region.flip_rows().t().flip_rows().t(),
        (false, false) => region.t(),
        (false, true) => region.t().flip_rows(),
    });

    let kernels = Kernels::new(items, dst.item_bytes > src.item_bytes);
    let Schedule { kernel, tiling, mut look_back, grid, prefetch_bytes } = match is_along {
        true if src.cols <= u64::from(tuning.warps.1) * warp_items(dst) => {
            along(tuning, &kernels, src, dst)
        }
        true => long(tuning, &kernels, src, dst),
        false if src.rows <= tuning.serial_lines => serial(tuning, &kernels, src, dst),
        false => across(tuning, &kernels, src, dst),
    };
    let tile_bytes = u64::from(tiling.tile_lines() * tiling.tile_slots().get()) * src.item_bytes;
    let line_starts = (0..u32::BITS).step_by(tiling.tile_slots().get() as usize);
    let scans = if is_along { src.rows } else { src.cols };
    steps.scope(|steps| {
        look_back.scratch =
            steps.zeroed::<u8>(look_back.scratch_bytes(scans, sum_bytes(dst))).address;
        let params = ScanParams {
            src: src.as_lines(),
            dst: dst.as_lines(),
            tiling,
            look_back,
            tiles: tiling.tiles() as u32,
            prefetch_tiles: (prefetch_bytes / tile_bytes) as u32,
            line_starts: line_starts.fold(0, |mask, start| mask | 1 << start),
            exclusive: scan.exclusive.into(),
            are_weights: are_weights.into(),
        };
        steps.launch(kernel, grid, &params);
    });
}

/// How one kernel covers the matrix.
struct Schedule {
    kernel: &'static Kernel<ScanParams>,
    tiling: Tiling,
    look_back: LookBack,
    grid: LaunchShape,
    prefetch_bytes: u64,
}

fn sum_bytes(dst: Region) -> u64 {
    dst.item_bytes.max(4)
}

fn warp_items(dst: Region) -> u64 {
    u64::from(WARP) * kernels::run_items(dst.item_bytes as usize) as u64
}

fn along(tuning: &Tuning, kernels: &Kernels, src: Region, dst: Region) -> Schedule {
    let room = |warps: u32| u64::from(warps) * warp_items(dst);
    // With a multiple of this many lines, every tile of a dense matrix is whole vectors.
    let vector_lines = VECTOR_BYTES / access_width(src.row_bytes());
    let lines = |warps: u32| match room(warps) / src.cols {
        lines if lines >= vector_lines => lines / vector_lines * vector_lines,
        lines => lines,
    };
    // Beyond seven eighths full, a smaller block is worth more than a fuller one.
    let fill = |warps: u32| (lines(warps) * src.cols * 64 / room(warps)).min(56);
    let rank = |&warps: &u32| (fill(warps) + 8 * u64::from(lines(warps) >= vector_lines), !warps);
    let best = (tuning.warps.0..=tuning.warps.1).max_by_key(rank);
    let tile_lines = best.map_or(1, lines).clamp(1, src.rows);

    let tiling = Tiling::new((src.rows, src.cols), (tile_lines as u32, src.cols as u32));
    let threads = (tile_lines * src.cols).div_ceil(room(1)) as u32 * WARP;
    let shared_bytes = kernels::along_shared_bytes(threads, dst.item_bytes as usize);
    let grid = LaunchShape { blocks: tiling.tiles(), threads, shared_bytes };
    Schedule {
        kernel: kernels.along,
        tiling,
        look_back: LookBack::new(1, 1),
        grid,
        prefetch_bytes: 0,
    }
}

fn long(tuning: &Tuning, kernels: &Kernels, src: Region, dst: Region) -> Schedule {
    let steps = src.cols.div_ceil(u64::from(tuning.long_warps) * warp_items(dst));
    let warps = src.cols.div_ceil(steps * warp_items(dst));
    let tiling = Tiling::new((src.rows, src.cols), (1, (warps * warp_items(dst)) as u32));
    let look_back = LookBack::new(tiling.line_tiles() as u32, tuning.fan_log2.0);
    let threads = warps as u32 * WARP;
    let shared_bytes =
        kernels::long_shared_bytes(threads, dst.item_bytes as usize, look_back.levels());
    let blocks = tiling.tiles().min(tuning.long_residents / warps);
    let grid = LaunchShape { blocks, threads, shared_bytes };
    Schedule {
        kernel: kernels.long,
        tiling,
        look_back,
        grid,
        prefetch_bytes: tuning.prefetch_bytes.0,
    }
}

fn serial(tuning: &Tuning, kernels: &Kernels, src: Region, dst: Region) -> Schedule {
    let threads = tuning.across_threads;
    let tile_items = threads * kernels::serial_items_per_thread(dst.item_bytes as usize) as u32;
    let tiling = Tiling::new((src.rows, src.cols), (src.rows as u32, tile_items));
    let grid = LaunchShape { blocks: tiling.tiles(), threads, shared_bytes: 0 };
    Schedule {
        kernel: kernels.serial,
        tiling,
        look_back: LookBack::new(1, 1),
        grid,
        prefetch_bytes: 0,
    }
}

/// Whether warps should overlap, so as to store whole sectors. That leaves the order of additions as
/// it is, so it may depend on addresses. In place, a warp would read what the next has written.
fn should_overlap(tuning: &Tuning, src: Region, dst: Region) -> bool {
    dst.has_dense_rows()
        && sector_lead(dst) > 0
        && src.address != dst.address
        && src.cols >= tuning.overlap_cols
}

fn across(tuning: &Tuning, kernels: &Kernels, src: Region, dst: Region) -> Schedule {
    let run = kernels::run_items(dst.item_bytes as usize) as u64;
    let (threads, warp) = (u64::from(tuning.across_threads), u64::from(WARP));

    // Each column of a tile has a cell of twice its sum's size, so tiles must be tall.
    let min_lines = u64::from(tuning.scratch_ratio) * 2 * sum_bytes(dst) / src.item_bytes;
    let max_runs = (threads / src.cols.min(warp)).max(min_lines / run);
    let steps = src.rows.div_ceil(max_runs * run);
    let runs = src.rows.div_ceil(steps * run);
    let warps = (threads / runs / warp).max(1);
    let overlapping = kernels.overlap.filter(|_| should_overlap(tuning, src, dst));
    let overlap = overlapping.map_or(0, |_| kernels::overlap_items(dst.item_bytes as usize));
    let own_lanes = u64::from(WARP - overlap);
    let tile_items = match warps * warp {
        _ if overlap > 0 => warps.min(src.cols.div_ceil(own_lanes)) * own_lanes,
        // A strip of a few leftover columns would be mostly idle threads.
        items if src.cols < 2 * items && src.cols * runs <= MAX_THREADS.into() => src.cols,
        items => items.min(src.cols),
    } as u32;

    let tiling = Tiling::new((src.rows, src.cols), ((runs * run) as u32, tile_items));
    let look_back = LookBack::new(tiling.bands() as u32, tuning.fan_log2.1);
    let shared_bytes = kernels::across_shared_bytes(
        tile_items + overlap,
        dst.item_bytes as usize,
        runs as u32,
        look_back.levels(),
    );
    let (kernel, run_threads) = match overlapping {
        Some(kernel) => (kernel, tile_items / own_lanes as u32 * WARP),
        None if kernels::is_narrow(tile_items, dst.item_bytes as usize) => {
            (kernels.narrow, tile_items)
        }
        None => (kernels.across, tile_items),
    };
    let grid =
        LaunchShape { blocks: tiling.tiles(), threads: runs as u32 * run_threads, shared_bytes };
    Schedule { kernel, tiling, look_back, grid, prefetch_bytes: tuning.prefetch_bytes.1 }
}
