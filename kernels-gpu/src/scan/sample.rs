//! A few draws from long rows of weights, without storing their running sums.
//!
//! A long scan adds in a fixed tree: a warp sums a *span*, a tile sums its spans, and each node above sums its
//! children from left to right. These kernels store only the totals in that tree. A draw descends it, and scans one
//! span again. It so compares the very bits that a prefix sum would give.
//!
//! | Kernel | Takes | Does |
//! |---|---|---|
//! | [`sample_tiles`] | a block for each tile | Writes the totals of levels 0 and 1: the spans and the tiles. |
//! | [`sample_nodes`] | a thread for each node | Writes those of one higher level. |
//! | [`sample_descend`] | a block of one warp for each draw | Picks its column. |

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::staging::Span;
use cumat_device::algorithm::{Load, Place};
use cumat_device::operator::{Add, Addend};
use cumat_device::raw::block::TileBuffer;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{
    block_dim_x, block_idx_x, index_1d, load, opaque, store, sync_threads, thread_idx_x,
};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{Team, WarpPrefix, lane_id, segmented_scan, shuffle, warp_id};
use cumat_device::{Params, WARP};

use super::weights::{Term, Terms};
use crate::element::kernel_tables;
use crate::lines::Lines;
use crate::search::{NO_SAMPLE, WeightSum, threshold};

/// The bytes of the sums in a lane's run, as in the scans of [`super::sums`].
pub const RUN_BYTES: u32 = 128;

/// Rows of weights, and the totals in their trees.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Trees {
    /// A dense line for each row.
    pub weights: Lines,
    /// How many rows there are.
    pub rows: u64,
    /// Weights in a row.
    pub cols: u64,
    /// Room for a total of each span of each row, at each level.
    pub totals: u64,
    /// Tiles in a row.
    pub tiles: Divisor,
    /// Spans in a tile: at most 32.
    pub tile_spans: u32,
    /// A node above the tiles has two to this power children, and at most 32.
    pub fan_log2: u32,
}

impl Trees {
    /// A row's totals at a level.
    #[inline(always)]
    pub fn len(&self, level: u32) -> u32 {
        let tiles = self.tiles.get() as u32;
        match level {
            0 => tiles * self.tile_spans,
            _ => ((tiles - 1) >> (self.fan_log2 * (level - 1))) + 1,
        }
    }

    /// How many of those share a parent.
    #[inline(always)]
    pub fn fan(&self, level: u32) -> u32 {
        if level == 0 { self.tile_spans } else { 1 << self.fan_log2 }
    }

    #[inline(always)]
    fn total_at<S>(&self, row: u64, level: u32, node: u32) -> u64 {
        let line = u64::from(level) * self.rows + row;
        self.totals + (line * u64::from(self.len(0)) + u64::from(node)) * size_of::<S>() as u64
    }
}

/// Parameters of `sample_nodes`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct NodeParams {
    /// They have the totals of the level below.
    pub trees: Trees,
    /// From 2 up.
    pub level: u64,
    /// A row's nodes at that level.
    pub nodes: Divisor,
}

/// Parameters of `sample_descend`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct DescentParams {
    /// They have all their totals.
    pub trees: Trees,
    /// A line of `f32`s or `f64`s for each row.
    pub uniforms: Lines,
    /// An `i64` for each of those.
    pub dst: Lines,
    /// Draws from each row.
    pub row_draws: Divisor,
    /// Bytes in a uniform number.
    pub uniform_bytes: u32,
    /// The level whose totals all have the root as their parent. It is under 32.
    pub top: u32,
}

kernel_tables! { Trees, T in floats as "":
    sample_tiles = sum_tile::<T, { run_len::<T>() }>, registers = 64;
}

kernel_tables! { NodeParams, S in reals as "":
    sample_nodes = sum_node::<S>, registers = 32;
}

kernel_tables! { DescentParams, T in floats as "":
    sample_descend = descend::<T, { run_len::<T>() }>, registers = 80;
}

const fn run_len<T: Term>() -> usize {
    RUN_BYTES as usize / size_of::<T::Sum>()
}

/// The shared memory of a block that reads weights.
pub const fn shared_bytes(threads: u32) -> u32 {
    let mut layout = SharedLayout::new();
    shared::<f64>(&mut layout, threads);
    layout.bytes()
}

#[inline(always)]
const fn shared<S: Pod>(layout: &mut SharedLayout, threads: u32) -> (TileBuffer, SharedSlice<S>) {
    (TileBuffer::new(layout, threads, RUN_BYTES), layout.slice(threads / WARP))
}

#[inline(always)]
unsafe fn sum_tile<T: Term, const N: usize>(trees: Params<Trees>) {
    let (row, tile) = trees.tiles.div_rem_u32(block_idx_x());
    let (row, first_span) = (u64::from(row), tile * trees.tile_spans);
    let (buffer, span_totals) = shared::<T::Sum>(&mut SharedLayout::new(), block_dim_x());
    // SAFETY: the row has the tile, and the block a warp for each of its spans. Each total has one writer, and the
    // barrier follows those in shared memory.
    unsafe {
        let scan = SpanScan::<T::Sum, N>::new::<T>(&trees, row, first_span, buffer);
        if lane_id() == WARP - 1 {
            span_totals.store(warp_id(), scan.through_run);
            store(trees.total_at::<T::Sum>(row, 0, first_span + warp_id()), scan.through_run);
        }
        sync_threads();
        if thread_idx_x() == 0 {
            store(trees.total_at::<T::Sum>(row, 1, tile), span_totals.fold(trees.tile_spans, Add));
        }
    }
}

#[inline(always)]
unsafe fn sum_node<S: Addend>(p: Params<NodeParams>) {
    let ((row, node), trees, below) = (p.nodes.div_rem(index_1d()), &p.trees, p.level as u32 - 1);
    if row >= trees.rows {
        return;
    }
    let (first, mut total) = (node as u32 * trees.fan(below), S::IDENTITY);
    // SAFETY: an earlier launch has written the children, and only this thread has the node.
    unsafe {
        for child in first..trees.len(below).min(first + trees.fan(below)) {
            total = total.plus(load(trees.total_at::<S>(row, below, child)));
        }
        store(trees.total_at::<S>(row, below + 1, node as u32), total);
    }
}

#[inline(always)]
unsafe fn descend<T: Term<Sum: WeightSum>, const N: usize>(p: Params<DescentParams>) {
    let (row, draw) = p.row_draws.div_rem(block_idx_x().into());
    // SAFETY: the row has the draw, and the whole warp makes the call.
    unsafe {
        let uniform = match p.uniform_bytes {
            4 => load::<f32>(p.uniforms.at(row, draw)).into(),
            _ => load::<f64>(p.uniforms.at(row, draw)),
        };
        let pick = pick::<T, N>(&p.trees, row, p.top, uniform);
        if lane_id() == 0 {
            store(p.dst.at(row, draw), pick.map_or(NO_SAMPLE, |column| column as i64));
        }
    }
}

/// The first column whose running sum exceeds its share of the total. The whole warp makes this call.
#[inline(always)]
unsafe fn pick<T: Term<Sum: WeightSum>, const N: usize>(
    trees: &Trees,
    row: u64,
    top: u32,
    uniform: f64,
) -> Option<u64> {
    let (warp, zero) = (Team::new(WARP), T::Sum::IDENTITY);
    let mut path = Path { prefixes: zero, level: top + 1, top };
    let (mut node, mut share) = (0, zero);
    // SAFETY: all lanes take the same arms. The running sum at the end of a node's last child is the node's own. So
    // at each level some child exceeds the share, and the first that does has a weight, and so exists.
    unsafe {
        while path.level > 0 {
            let (level, lane) = (path.level - 1, warp.member);
            let first = node * trees.fan(level);
            let exists = (lane < trees.fan(level)) & (first + lane < trees.len(level));
            let own = match exists {
                true => load(trees.total_at::<T::Sum>(row, level, first + lane)),
                false => zero,
            };
            let mut before = zero;
            for left in 0..WARP - 1 {
                let total = shuffle(own, left);
                before = if left < lane { before.plus(total) } else { before };
            }
            let [through] = path.apply([before.plus(own)]);
            if level == top {
                share = threshold(shuffle(through, WARP - 1), uniform)?;
            }
            let child = warp.first(through > share);
            let prefix = shuffle(before, child);
            path.prefixes = if lane == level { prefix } else { path.prefixes };
            (node, path.level) = (first + child, opaque(level));
        }

        let (buffer, _) = shared::<T::Sum>(&mut SharedLayout::new(), WARP);
        let SpanScan { mut sums, lanes_before, .. } =
            SpanScan::<T::Sum, N>::new::<T>(trees, row, node, buffer);
        for i in 0..N {
            sums[i] = lanes_before.apply(sums[i], Add);
        }
        let (sums, mut passed) = (path.apply(sums), 0);
        for i in 0..N {
            passed += u32::from(sums[i] <= share);
        }
        Some(u64::from(node) * u64::from(WARP) * N as u64 + u64::from(warp.total(passed)))
    }
}

/// The nodes that a descent has passed, from `top` down to `level`.
struct Path<S> {
    /// In the lane with a level's number, the total of the siblings to the left of its node.
    prefixes: S,
    level: u32,
    top: u32,
}

impl<S: Addend> Path<S> {
    /// Turns sums from the start of the last node into sums from the start of the row. The whole warp makes this call.
    #[inline(always)]
    unsafe fn apply<const N: usize>(&self, mut sums: [S; N]) -> [S; N] {
        let mut level = self.level;
        while level <= self.top {
            // SAFETY: all lanes are here, and the level is under 32.
            let prefix = unsafe { shuffle(self.prefixes, level) };
            for i in 0..N {
                sums[i] = prefix.plus(sums[i]);
            }
            level = opaque(level + 1);
        }
        sums
    }
}

/// One lane's part in the scan of a span.
struct SpanScan<S, const N: usize> {
    /// From the start of its run.
    sums: [S; N],
    lanes_before: WarpPrefix<S>,
    /// From the start of the span to the end of its run.
    through_run: S,
}

impl<S: Addend, const N: usize> SpanScan<S, N> {
    /// The block's warps take the spans from `first` on, which the row has. Weights past its end count as zeros.
    #[inline(always)]
    unsafe fn new<T: Term<Sum = S>>(
        trees: &Trees,
        row: u64,
        first: u32,
        buffer: TileBuffer,
    ) -> Self {
        let start = Place { line: row, item: u64::from(first) * u64::from(WARP) * N as u64 };
        let count = (trees.cols - start.item).min((block_dim_x() * N as u32).into()) as u32;
        let items = trees.weights.contiguous_if::<T>(true).typed();
        let (terms, buffer) =
            (Terms::<T> { items, are_weights: true }, buffer.for_this_warp::<N>());
        // SAFETY: all lanes are here, the row has these weights, and the buffer is used once.
        unsafe {
            terms.stage(buffer, &Span { start, count, line_items: None });
            let (weights, len) =
                (terms.staged(buffer), count.saturating_sub(buffer.run_position(0)));
            let mut sum = S::IDENTITY;
            let mut sums = [sum; N];
            for i in 0..N {
                sum = if (i as u32) < len { sum.plus(weights[i].widen()) } else { sum };
                sums[i] = sum;
            }
            let (through_run, lanes_before) = segmented_scan::<S, 1, _>(sum, Add, u32::MAX, true);
            Self { sums, lanes_before, through_run }
        }
    }
}
