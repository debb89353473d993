//! A filter as a user would instantiate it, with a predicate and a store that cumat has no use for.

use cumat_device::algorithm::filter::{Predicate, Schedule, filter};
use cumat_device::algorithm::{Global, Load, Memory, Place, Ptr, Run, Store, Strided};
use cumat_device::kernel;

/// What unused places get.
pub const PADDING: f64 = 0.25;

/// The addresses of dense lines.
#[derive(Clone, Copy, Debug)]
pub struct Operands {
    /// One for each position.
    pub scores: *const i16,
    /// The same.
    pub weights: *const f32,
    /// One for each place.
    pub totals: *mut f64,
}

#[inline(always)]
fn line<T>(first: *const T) -> Strided<T> {
    let origin = Ptr::new(first.expose_provenance() as u64);
    Strided { origin, line_stride: 0, item_stride: size_of::<T>() as u64 }
}

impl Operands {
    /// Keeps a score that is above its weight, unless its position ends in 7.
    #[inline(always)]
    pub fn predicate(self) -> impl Predicate {
        let pairs = line(self.scores).zip(line(self.weights));
        pairs.map(|(score, weight), place| (f32::from(score) > weight) & (place.item % 10 != 7))
    }

    /// A weight plus its position.
    #[inline(always)]
    pub fn values(self) -> impl Load<Value = f64> {
        line(self.weights).map(|weight, place| f64::from(weight) + place.item as f64)
    }

    /// Adds to the totals, so that a place that is written twice shows it.
    #[inline(always)]
    pub fn store(self) -> impl Store<f64> {
        Accumulate(line(self.totals))
    }
}

#[derive(Clone, Copy)]
struct Accumulate(Strided<f64>);

impl Store<f64> for Accumulate {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [f64; N]) {
        for (i, value) in values.into_iter().enumerate().take(run.len as usize) {
            let total = self.0.at(run.place(i));
            // SAFETY: the item is in the run, which is this thread's.
            unsafe { M::write(total, M::read(total) + value) };
        }
    }
}

/// `counts` gets the count, and after it the running count at each position.
#[inline(always)]
unsafe fn keep<const N: usize, const K: usize>(
    schedule: &Schedule,
    scratch: *mut u64,
    it: Operands,
    counts: *mut u64,
) {
    let (scratch, counts) = (line(scratch).origin, line(counts));
    // SAFETY: the launch follows the schedule, which has the sizes of the lines.
    unsafe {
        let kept = filter::<N, K, _>(schedule, scratch, it.predicate(), it.values(), it.store());
        kept.pad(PADDING, it.store());
        kept.write_running_counts(Strided {
            origin: counts.at(Place { line: 0, item: 1 }),
            ..counts
        });
        if let Some(count) = kept.count() {
            Global::write(counts.origin, count);
        }
    }
}

/// A thread takes 32 items in a round, 4 or 1.
#[kernel]
pub fn keep_high_scores(
    schedule: Schedule,
    thread_items: u32,
    scratch: *mut u64,
    scores: *const i16,
    weights: *const f32,
    totals: *mut f64,
    counts: *mut u64,
) {
    let operands = Operands { scores, weights, totals };
    // SAFETY: whoever launches it vouches for the schedule and the lines. All threads take the same arm.
    unsafe {
        match thread_items {
            32 => keep::<32, 8>(&schedule, scratch, operands, counts),
            4 => keep::<4, 2>(&schedule, scratch, operands, counts),
            _ => keep::<1, 1>(&schedule, scratch, operands, counts),
        }
    }
}
