//! How much a thread takes at once, from the sizes of a function's types alone, so that its author tunes nothing.

use super::arguments::Parameters;
use super::body::Body;
use crate::algorithm::staging::MAX_RUN_BYTES;

/// The figures that a kernel is compiled for.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    /// Items in a run.
    pub run_len: usize,
    /// Runs that are loaded together.
    pub runs: usize,
    /// The cap on a thread's registers. A function that needs more is slower, but still right.
    pub registers: u32,
}

/// The largest power of two in `least..=most` for which so many things of this size have at most `room` bytes, or
/// else the least.
const fn fitting(room: usize, bytes: usize, (least, most): (usize, usize)) -> usize {
    let mut count = most;
    while count > least && count * bytes > room {
        count /= 2;
    }
    count
}

const fn max(a: usize, b: usize) -> usize {
    if a > b { a } else { b }
}

/// The bytes of one element of each operand, and of the widest.
const fn operands<B: Body>() -> (usize, usize) {
    let (mut sizes, mut all, mut widest) = (B::Parameters::SIZES, 0, 0);
    while let [(bytes, is_matrix), rest @ ..] = sizes {
        if *is_matrix {
            (all, widest) = (all + *bytes, max(widest, *bytes));
        }
        sizes = rest;
    }
    (all, widest)
}

/// Whether a line stays in registers between its reduction and its map. Several operands would take too many, and are
/// better read again from the nearest cache.
pub(super) const fn keeps_line<B: Body>() -> bool {
    let (all, widest) = operands::<B>();
    all == widest
}

impl Batch {
    /// It leaves the function about 48 registers, beside those that hold these bytes.
    const fn new(run_len: usize, runs: usize, held_bytes: usize) -> Self {
        let registers = (48 + held_bytes / 4).next_multiple_of(16);
        Self { run_len, runs, registers: if registers > 128 { 128 } else { registers as u32 } }
    }

    /// A run is one access of the widest type, and a thread has 64 bytes of loads in flight.
    pub const fn map<B: Body>() -> Self {
        let (all, widest) = operands::<B>();
        let run_len = fitting(16, max(widest, size_of::<B::Output>()), (2, 16));
        let bytes = run_len * (all + size_of::<B::Words>());
        let runs = fitting(64, bytes, (1, fitting(16, run_len, (1, 4))));
        Self::new(run_len, runs, runs * bytes)
    }

    /// For a reduction along lines, with or without a map after it.
    pub const fn along<B: Body>() -> Self {
        assert!(size_of::<B::Total>() > 0, "a total has at least one byte");
        let (all, widest) = operands::<B>();
        let run_len = fitting(16, widest, (2, 8));
        let runs = fitting(128, run_len * max(all, size_of::<B::Words>() / 2), (1, 4));
        Self::new(run_len, runs, 128 + 4 * (size_of::<B::Words>() - 4))
    }

    /// Each item of a run has a total of its own.
    pub const fn across<B: Body>() -> Self {
        let ((all, widest), total) = (operands::<B>(), size_of::<B::Words>());
        let run_len = fitting(16, max(widest, total / 4), (2, 4));
        let runs = fitting(128, run_len * max(all, total / 2), (1, 8));
        Self::new(run_len, runs, run_len * (runs * all + total))
    }

    /// For the totals that an earlier pass has left.
    pub const fn totals<B: Body>() -> Self {
        Self::new(1, 4, 6 * size_of::<B::Words>())
    }

    /// A run is as long as a buffer holds.
    pub const fn scan<B: Body>() -> Self {
        assert!(size_of::<B::Total>() > 0, "a total has at least one byte");
        let total = size_of::<B::Words>();
        let run_len = fitting(MAX_RUN_BYTES, max(total, operands::<B>().0), (4, 16));
        Self::new(run_len, 1, (run_len + 8) * max(total, operands::<B>().0))
    }

    /// Over bags, a thread takes one item of each of its lines.
    pub const fn bags<B: Body>() -> Self {
        let bytes = max(operands::<B>().0, size_of::<B::Words>());
        let lines = fitting(128, bytes, (4, 32));
        Self::new(1, lines, lines * bytes + 4 * (size_of::<B::Words>() - 4))
    }

    /// For the map that follows, whose runs have totals beside their items.
    pub const fn map_bags<B: Body>() -> Self {
        let ((all, widest), total) = (operands::<B>(), size_of::<B::Words>());
        let run_len = fitting(16, max(widest, total / 2), (2, 4));
        Self::new(run_len, fitting(192, run_len * (all + total), (1, 4)), 192)
    }

    /// The same for single items.
    pub const fn map_narrow_bags<B: Body>() -> Self {
        Self::new(1, fitting(128, operands::<B>().0 + size_of::<B::Words>(), (1, 8)), 192)
    }

    /// For a filter's values: a thread holds 128 bytes of a tile.
    pub const fn values<B: Body>() -> Self {
        let (all, widest) = operands::<B>();
        let run_len = fitting(16, widest, (1, 4));
        let runs = fitting(128, run_len * all, (1, 8));
        Self::new(run_len, runs, run_len * runs * all)
    }

    /// For its positions: a run is what a thread tests in a round, with a few loads in flight.
    pub const fn positions<B: Body>() -> Self {
        let all = operands::<B>().0;
        Self::new(32, fitting(64, all, (1, 8)), if all <= 4 { 0 } else { 64 })
    }
}
