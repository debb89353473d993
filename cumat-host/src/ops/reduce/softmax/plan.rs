//! Softmax on a GPU: one launch for lines that are short or that a block can keep near, and otherwise a reduction and then a map.

use cumat_kernels::WARP;
use cumat_kernels::divisor::TileDivisor;
use cumat_kernels::reduce::along_run_len;
use cumat_kernels::softmax::doubles::{self, DoublesParams};
use cumat_kernels::softmax::short::{self, ITEMS_PER_THREAD, ShortParams};
use cumat_kernels::softmax::{
    self as kernels, NORMALISE_RUNS, NormaliseParams, SOFTMAX_RUNS, SoftmaxParams, widening,
};

use super::Softmax;
use crate::base::Axis;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::map;
use crate::ops::reduce::plan::{reduce, whole_lines};
use crate::runtime::Steps;

pub(crate) fn softmax(steps: &mut Steps, job: &Softmax) {
    let ([src, dst], lines) = (job.lines(), (job.source.axis, job.source.order));
    let batch = (along_run_len(src.item_bytes as usize), SOFTMAX_RUNS);
    if suits_doubles(job) {
        return doubles_in_registers(steps, job);
    }
    if is_short(steps.card, job, batch.0 as u64) {
        return in_tiles(steps, job);
    }
    let Some((schedule, grid)) = whole_lines(steps.card, src, lines, batch) else {
        return steps.scope(|steps| in_two_passes(steps, job));
    };
    let kernels = if job.widens() { &widening::softmax } else { &kernels::softmax };
    let params = SoftmaxParams {
        src: src.as_lines(),
        dst: dst.as_lines(),
        schedule,
        is_log: job.is_log.into(),
    };
    steps.launch(&kernels[job.source.items], grid, &params);
}

/// Whether a thread is to take each line alone. That decides the order of additions, so only the length may count.
fn is_short(card: &Card, Softmax { source, .. }: &Softmax, run_len: u64) -> bool {
    let len = source.count();
    // Registers serve lines of a few whole runs well, unless each exponential is that of an `f64`.
    let suits_runs = len > run_len && len.is_multiple_of(run_len) && source.items.bytes() < 8;
    // A thread takes a few microseconds for this many.
    source.axis != Axis::All && len <= card.tuned(64, 16) && (source.is_across() || !suits_runs)
}

/// Whether the lines are contiguous `f64`s, of a length at which one exponential for each item pays. As for
/// [`is_short`], the number of lines may not count.
fn suits_doubles(Softmax { source, .. }: &Softmax) -> bool {
    // Shorter lines give a team under a sector to load at a time. Longer ones wait more for its warps to join.
    let lengths = 33..=1024;
    let is_along = source.axis != Axis::All && !source.is_across();
    is_along && source.items.bytes() == 8 && lengths.contains(&source.count())
}

fn doubles_in_registers(steps: &mut Steps, job: &Softmax) {
    let [src, dst] = job.lines();
    let team = src.cols.div_ceil(doubles::ITEMS_PER_THREAD as u64).next_power_of_two() as u32;
    let threads = if team > WARP { team } else { steps.card.tuned(128, 64) };
    let blocks = src.rows.div_ceil((threads / team).into());
    let params = DoublesParams {
        src: src.as_lines(),
        dst: dst.as_lines(),
        lines: src.rows,
        len: src.cols as u32,
        team_log2: team.ilog2() as u16,
        is_log: job.is_log.into(),
    };
    let grid = LaunchShape { blocks, threads, shared_bytes: doubles::shared().1 };
    steps.launch(&doubles::softmax_doubles, grid, &params);
}

fn in_tiles(steps: &mut Steps, job: &Softmax) {
    let ([src, dst], is_across) = (job.lines(), job.source.is_across());
    let (lines, len) = (src.t_if(is_across).rows, job.source.count() as u32);
    let (threads, turns) = (steps.card.tuned(256, 32), ITEMS_PER_THREAD as u32);
    let at_most_all = |count: u32| lines.min(count.into()) as u32;
    // Rows of threads that take whole sectors leave none half written.
    let side_by_side =
        |rows: u32| at_most_all(threads / rows / steps.card.tuned(16, 1) * steps.card.tuned(16, 1));
    let ([height, width], step, tile) = match is_across {
        false => {
            let height = threads / len;
            ([height, len], [height, 0], [at_most_all(turns * height), len])
        }
        true if len <= turns => {
            let width = side_by_side(len);
            ([len, width], [0, width], [len, at_most_all(turns * width)])
        }
        true => {
            let height = len.div_ceil(turns);
            let width = side_by_side(height);
            ([height, width], [height, 0], [len, width])
        }
    };
    let params = ShortParams {
        src: src.as_lines(),
        dst: dst.as_lines(),
        lines,
        width: TileDivisor::new(width),
        step,
        tile,
        is_across: is_across.into(),
        is_log: job.is_log.into(),
    };
    let grid = LaunchShape {
        blocks: lines.div_ceil(params.tile_lines().into()),
        threads: height * width,
        shared_bytes: params.shared_bytes(src.item_bytes.max(4) as u32),
    };
    let kernels =
        if job.widens() { &short::widening::softmax_short } else { &short::softmax_short };
    steps.launch(&kernels[job.source.items], grid, &params);
}

fn in_two_passes(steps: &mut Steps, job: &Softmax) {
    let normalisers =
        job.normalisers_at(steps.scratch::<u8>(job.normalisers_at(0).span().end).address);
    reduce(steps, job.first_pass(normalisers));

    let [src, dst] = job.lines();
    let (shape, grid) =
        map::grid(steps.card, src, (along_run_len(dst.item_bytes as usize), NORMALISE_RUNS));
    let kernels = if job.widens() { &widening::normalise } else { &kernels::normalise };
    let (src, dst, normalisers) = (src.as_lines(), dst.as_lines(), job.spread(normalisers));
    let params = NormaliseParams { src, normalisers, dst, shape, is_log: job.is_log.into() };
    steps.launch(&kernels[job.source.items], grid, &params);
}
