//! Sampling on a GPU: a scan into scratch memory, and then a search of the sums for each draw. A few draws from long
//! rows store only some of the sums.

use cumat_kernels::WARP;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::scan::sample::*;
use cumat_kernels::search::*;

use super::Draws;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::cast::{self, Conversion};
use crate::ops::copy::plan::thread_for_each;
use crate::ops::scan;
use crate::ops::sort::search::{self, Side};
use crate::runtime::Steps;

pub(crate) fn sample(steps: &mut Steps, draws: &Draws) {
    let room_for_sums = |steps: &mut Steps| {
        let bytes = draws.weights.rows * draws.weights.cols * draws.sum_bytes();
        draws.running_sums(steps.scratch::<u8>(bytes).address)
    };
    let widened = draws.widens().then(|| {
        let (types, wide) = ((draws.items, ElementType::F64), room_for_sums(steps));
        cast::plan::cast(steps, Conversion::saturating(types, draws.weights, wide));
        wide
    });
    let draws =
        &widened.map_or(*draws, |weights| Draws { items: ElementType::F64, weights, ..*draws });
    if let Some(trees) = trees(steps.card, draws) {
        return by_descent(steps, draws, trees);
    }

    let sums = widened.unwrap_or_else(|| room_for_sums(steps));
    scan::plan::sum_weights(steps, draws.items, draws.weights, sums);
    let kernels = match draws.items {
        _ if draws.has_wide_uniforms() => [&sample_thread_wide, &sample_warp_wide],
        ElementType::F64 => [&sample_thread_f64, &sample_warp_f64],
        _ => [&sample_thread_f32, &sample_warp_f32],
    };
    search::plan::launch(steps, kernels, Side::Right, sums, draws.uniforms, draws.dst);
}

/// The trees in which a scan would add the rows, unless it would add them otherwise or they do not pay.
fn trees(card: &Card, draws @ &Draws { items, weights, .. }: &Draws) -> Option<Trees> {
    let span = u64::from(WARP * RUN_BYTES) / draws.sum_bytes();
    // Each draw reads a span again. That costs less than writing all sums, up to a whole row.
    if !weights.has_dense_rows() || draws.dst.cols * span > weights.cols {
        return None;
    }
    let (tile_spans, fan_log2) = scan::plan::long_tree(card, items, weights, draws.sum_bytes())?;
    let tiles = Divisor::new(weights.cols.div_ceil(span * u64::from(tile_spans)));
    let (rows, cols, weights) = (weights.rows, weights.cols, weights.as_lines());
    Some(Trees { weights, rows, cols, totals: 0, tiles, tile_spans, fan_log2 })
}

fn by_descent(
    steps: &mut Steps,
    draws @ &Draws { items, uniforms, dst, .. }: &Draws,
    trees: Trees,
) {
    let top = (1..).find(|&level| trees.len(level) <= trees.fan(level)).expect("levels shrink");
    let lines = trees.rows * u64::from(top + 1);
    let totals = steps.matrix((lines, trees.len(0).into()), draws.sum_bytes()).address;
    let trees = Trees { totals, ..trees };
    let grid =
        |blocks, threads| LaunchShape { blocks, threads, shared_bytes: shared_bytes(threads) };

    let tiles = trees.rows * trees.tiles.get();
    steps.launch(&sample_tiles[items], grid(tiles, trees.tile_spans * WARP), &trees);
    let sum = if items == ElementType::F64 { items } else { ElementType::F32 };
    for level in 2..=top {
        let nodes = Divisor::new(trees.len(level).into());
        let grid = thread_for_each(steps.card, trees.rows * nodes.get());
        steps.launch(&sample_nodes[sum], grid, &NodeParams { trees, level: level.into(), nodes });
    }
    let params = DescentParams {
        trees,
        uniforms: uniforms.as_lines(),
        dst: dst.as_lines(),
        row_draws: Divisor::new(dst.cols),
        uniform_bytes: uniforms.item_bytes as u32,
        top,
    };
    steps.launch(&sample_descend[items], grid(dst.rows * dst.cols, WARP), &params);
}
