//! Uniform sampling of a graph's neighbours, without replacement.

use cumat_device::prelude::*;

/// Fills a row of `sampled`, of at most 32 columns, for each of a column of `seeds`: with the targets of
/// distinct edges of that node, and with -1 if it has too few. A seed outside the graph has none.
///
/// The graph is in CSR form: a row of `offsets` into a column of `edges`. `uniforms` has the shape of
/// `sampled`. It takes a warp for each seed, with a lane for each pick.
#[kernel]
pub fn sample_neighbours(
    offsets: View<i64>,
    edges: View<i64>,
    seeds: View<i64>,
    uniforms: View<f64>,
    sampled: ViewMut<i64>,
) {
    let (row, lane) = (thread::index_1d() / warp::WARP_SIZE, warp::lane_id() as usize);
    let Some(node) = seeds.get(row, 0).map(|seed| seed as usize) else { return };
    let range = offsets.get(0, node).zip(offsets.get(0, node.wrapping_add(1)));
    let (first, end) = range.map_or((0, 0), |(first, end)| (first as usize, end as usize));
    let degree = end.saturating_sub(first);
    let picks = degree.min(sampled.ncols()).min(warp::WARP_SIZE);

    // Floyd's algorithm: each pick is drawn from one more edge than the one before it. If that edge is taken,
    // it gets its newest edge instead, which no earlier pick could have.
    let newest = degree - picks + lane;
    let uniform = uniforms.get(row, lane).unwrap_or(0.0);
    let mut edge = ((uniform * (newest + 1) as f64) as usize).min(newest);
    for turn in 1..picks {
        let drawn = warp::shuffle(edge, turn as u32);
        if warp::any(lane < turn && edge == drawn) && lane == turn {
            edge = newest;
        }
    }
    if lane < sampled.ncols() {
        sampled.store(row, lane, if lane < picks { edges.load(first + edge, 0) } else { -1 });
    }
}
