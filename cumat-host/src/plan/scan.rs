//! Prefix sums. Tiles decide the order of additions, so they may depend on the shape and the storage
//! order, but never on an address or a leading dimension.

use cumat_kernels::scan::{self as kernels, LookBack, ScanParams};
use cumat_kernels::tiling::Tiling;
use cumat_kernels::{Kernel, MAX_THREADS, VECTOR_BYTES, WARP};

use super::{Launch, Tuning, access_width};
use crate::Scan;
use crate::gpu::Grid;
use crate::region::Region;

/// What a scan reads and writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SumType {
    U32,
    U64,
    F32,
    F64,
    F16,
    Bf16,
    F16ToF32,
    Bf16ToF32,
}

/// The kernels of one type.
struct Kernels {
    along: &'static Kernel<ScanParams>,
    long: &'static Kernel<ScanParams>,
    across: &'static Kernel<ScanParams>,
    narrow: &'static Kernel<ScanParams>,
    serial: &'static Kernel<ScanParams>,
}

impl SumType {
    fn kernels(self) -> Kernels {
        use kernels::*;
        let [along, long, across, narrow, serial] = match self {
            Self::U32 => [
                &scan_along_u32,
                &scan_long_u32,
                &scan_across_u32,
                &scan_narrow_u32,
                &scan_serial_u32,
            ],
            Self::U64 => [
                &scan_along_u64,
                &scan_long_u64,
                &scan_across_u64,
                &scan_narrow_u64,
                &scan_serial_u64,
            ],
            Self::F32 => [
                &scan_along_f32,
                &scan_long_f32,
                &scan_across_f32,
                &scan_narrow_f32,
                &scan_serial_f32,
            ],
            Self::F64 => [
                &scan_along_f64,
                &scan_long_f64,
                &scan_across_f64,
                &scan_narrow_f64,
                &scan_serial_f64,
            ],
            Self::F16 => [
                &scan_along_f16,
                &scan_long_f16,
                &scan_across_f16,
                &scan_narrow_f16,
                &scan_serial_f16,
            ],
            Self::Bf16 => [
                &scan_along_bf16,
                &scan_long_bf16,
                &scan_across_bf16,
                &scan_narrow_bf16,
                &scan_serial_bf16,
            ],
            Self::F16ToF32 => [
                &scan_along_f16_f32,
                &scan_long_f16_f32,
                &scan_across_f16_f32,
                &scan_narrow_f16_f32,
                &scan_serial_f16_f32,
            ],
            Self::Bf16ToF32 => [
                &scan_along_bf16_f32,
                &scan_long_bf16_f32,
                &scan_across_bf16_f32,
                &scan_narrow_bf16_f32,
                &scan_serial_bf16_f32,
            ],
        };
        Kernels { along, long, across, narrow, serial }
    }
}

/// A scan that changes the storage order writes one item to each memory sector. A transposing copy
/// and then a scan in place is faster, where the types allow it.
pub(crate) fn should_transpose_first(src: Region, dst: Region) -> bool {
    src.item_bytes == dst.item_bytes
        && src.rows.min(src.cols) > 1
        && src.has_dense_rows() != dst.has_dense_rows()
}

/// The launch, and the size of the zeroed scratch memory that its look-back still needs.
pub(crate) fn scan(
    tuning: &Tuning,
    sum: SumType,
    scan: Scan,
    src: Region,
    dst: Region,
) -> (Launch<ScanParams>, u64) {
    let [src, dst] = [src, dst].map(|region| region.t_if(scan.down_cols));
    let is_along = src.rows == 1 || src.has_dense_rows();
    let [src, dst] = [src, dst].map(|region| match (is_along, scan.reverse) {
        (true, false) => region,
        // Turning the rows around too keeps a dense matrix evenly spaced.
        (true, true) => region.flip_rows().t().flip_rows().t(),
        (false, false) => region.t(),
        (false, true) => region.t().flip_rows(),
    });

    let kernels = sum.kernels();
    let Cut { kernel, tiling, look_back, grid, prefetch_bytes } = match is_along {
        true if src.cols <= u64::from(tuning.scan_warps.1) * warp_items(dst) => {
            along(tuning, &kernels, src, dst)
        }
        true => long(tuning, &kernels, src, dst),
        false if src.rows <= tuning.scan_serial_lines => serial(tuning, &kernels, src, dst),
        false => across(tuning, &kernels, src, dst),
    };
    let tile_bytes = u64::from(tiling.tile_lines() * tiling.tile_slots().get()) * src.item_bytes;
    let line_starts = (0..u32::BITS).step_by(tiling.tile_slots().get() as usize);
    let params = ScanParams {
        src: src.side(),
        dst: dst.side(),
        tiling,
        look_back,
        tiles: tiling.tiles() as u32,
        prefetch_tiles: (prefetch_bytes / tile_bytes) as u32,
        line_starts: line_starts.fold(0, |mask, start| mask | 1 << start),
        exclusive: scan.exclusive.into(),
    };
    let scans = if is_along { src.rows } else { src.cols };
    (Launch { kernel, grid, params }, look_back.scratch_bytes(scans, sum_bytes(dst)))
}

struct Cut {
    kernel: &'static Kernel<ScanParams>,
    tiling: Tiling,
    look_back: LookBack,
    grid: Grid,
    prefetch_bytes: u64,
}

fn sum_bytes(dst: Region) -> u64 {
    dst.item_bytes.max(4)
}

fn warp_items(dst: Region) -> u64 {
    u64::from(WARP) * kernels::run_items(dst.item_bytes as usize) as u64
}

fn along(tuning: &Tuning, kernels: &Kernels, src: Region, dst: Region) -> Cut {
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
    let best = (tuning.scan_warps.0..=tuning.scan_warps.1).max_by_key(rank);
    let tile_lines = best.map_or(1, lines).clamp(1, src.rows);

    let tiling = Tiling::new((src.rows, src.cols), (tile_lines as u32, src.cols as u32));
    let threads = (tile_lines * src.cols).div_ceil(room(1)) as u32 * WARP;
    let shared_bytes = kernels::along_shared_bytes(threads, dst.item_bytes as usize);
    let grid = Grid { blocks: tiling.tiles(), threads, shared_bytes };
    Cut { kernel: kernels.along, tiling, look_back: LookBack::new(1, 1), grid, prefetch_bytes: 0 }
}

fn long(tuning: &Tuning, kernels: &Kernels, src: Region, dst: Region) -> Cut {
    let steps = src.cols.div_ceil(u64::from(tuning.scan_long_warps) * warp_items(dst));
    let warps = src.cols.div_ceil(steps * warp_items(dst));
    let tiling = Tiling::new((src.rows, src.cols), (1, (warps * warp_items(dst)) as u32));
    let look_back = LookBack::new(tiling.line_tiles() as u32, tuning.scan_fan_log2.0);
    let threads = warps as u32 * WARP;
    let shared_bytes =
        kernels::long_shared_bytes(threads, dst.item_bytes as usize, look_back.levels());
    let blocks =
        tiling.tiles().min(tuning.multiprocessors * u64::from(tuning.scan_long_residents) / warps);
    let grid = Grid { blocks, threads, shared_bytes };
    Cut {
        kernel: kernels.long,
        tiling,
        look_back,
        grid,
        prefetch_bytes: tuning.scan_prefetch_bytes.0,
    }
}

fn serial(tuning: &Tuning, kernels: &Kernels, src: Region, dst: Region) -> Cut {
    let threads = tuning.scan_across_threads;
    let tile_items = threads * kernels::serial_items_per_thread(dst.item_bytes as usize) as u32;
    let tiling = Tiling::new((src.rows, src.cols), (src.rows as u32, tile_items));
    let grid = Grid { blocks: tiling.tiles(), threads, shared_bytes: 0 };
    Cut { kernel: kernels.serial, tiling, look_back: LookBack::new(1, 1), grid, prefetch_bytes: 0 }
}

fn across(tuning: &Tuning, kernels: &Kernels, src: Region, dst: Region) -> Cut {
    let run = kernels::run_items(dst.item_bytes as usize) as u64;
    let (threads, warp) = (u64::from(tuning.scan_across_threads), u64::from(WARP));

    // Each column of a tile has a cell of twice its sum's size, so tiles must be tall.
    let min_lines = u64::from(tuning.scan_scratch_ratio) * 2 * sum_bytes(dst) / src.item_bytes;
    let max_runs = (threads / src.cols.min(warp)).max(min_lines / run);
    let steps = src.rows.div_ceil(max_runs * run);
    let runs = src.rows.div_ceil(steps * run);
    let tile_items = match (threads / runs / warp).max(1) * warp {
        // A strip of a few leftover columns would be mostly idle threads.
        items if src.cols < 2 * items && src.cols * runs <= MAX_THREADS.into() => src.cols,
        items => items.min(src.cols),
    } as u32;

    let tiling = Tiling::new((src.rows, src.cols), ((runs * run) as u32, tile_items));
    let look_back = LookBack::new(tiling.bands() as u32, tuning.scan_fan_log2.1);
    let shared_bytes = kernels::across_shared_bytes(
        tile_items,
        dst.item_bytes as usize,
        runs as u32,
        look_back.levels(),
    );
    let grid = Grid { blocks: tiling.tiles(), threads: runs as u32 * tile_items, shared_bytes };
    let is_narrow = kernels::is_narrow(tile_items, dst.item_bytes as usize);
    let kernel = if is_narrow { kernels.narrow } else { kernels.across };
    Cut { kernel, tiling, look_back, grid, prefetch_bytes: tuning.scan_prefetch_bytes.1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes() -> impl Iterator<Item = u64> + Clone {
        (0..36)
            .flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1, 3 << power])
            .skip(1)
    }

    #[test]
    fn every_shape_fits_a_gpu_with_little_scratch() {
        let types = [
            (SumType::F16, 2, 2),
            (SumType::F16ToF32, 2, 4),
            (SumType::F32, 4, 4),
            (SumType::F64, 8, 8),
        ];
        let shapes = sizes().flat_map(|rows| sizes().map(move |cols| (rows, cols)));
        for shape in shapes.filter(|(rows, cols)| rows.saturating_mul(*cols) <= 1 << 36) {
            for (sum, src_bytes, dst_bytes) in types {
                for axis in [Scan::along_rows(), Scan::down_cols()] {
                    let [src, dst] =
                        [src_bytes, dst_bytes].map(|item| Region::dense(256, shape, item));
                    let (Launch { grid, .. }, scratch) = scan(&Tuning::GPU, sum, axis, src, dst);
                    let context = format!("{shape:?} {sum:?} {axis:?}: {grid:?}, {scratch}");
                    assert!(grid.blocks <= i32::MAX as u64, "{context}");
                    assert!(
                        grid.threads <= MAX_THREADS && grid.shared_bytes <= 48 << 10,
                        "{context}"
                    );
                    assert!(
                        scratch <= (shape.0 * shape.1 * src_bytes / 100).max(1 << 20),
                        "{context}"
                    );
                }
            }
        }
    }
}
