//! Counters in shared memory, and the step from them to a radix select.

use crate::Vector;
use crate::operator::{Addend, Unsigned};
use crate::raw::intrinsics::{block_dim_x, opaque, thread_idx_x};
use crate::raw::shared::{SharedLayout, SharedSlice};

const VECTOR_COUNTERS: u32 = 4;

/// A counter for each bin, or several adjacent *copies* of it. Lanes that add to different copies do not queue
/// for one bank, however skewed their keys are.
///
/// Block barriers must separate its clearing, the additions, and the reading.
#[derive(Clone, Copy)]
pub struct BlockHistogram {
    vectors: SharedSlice<Vector>,
    bins: u32,
    copies: u32,
}

impl BlockHistogram {
    /// Room for `bins`, whose `copies` are one or a multiple of four.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, bins: u32, copies: u32) -> Self {
        Self { vectors: layout.slice(Self::vectors(bins, copies)), bins, copies }
    }

    #[inline(always)]
    const fn vectors(bins: u32, copies: u32) -> u32 {
        if copies == 1 { bins.div_ceil(VECTOR_COUNTERS) } else { bins * (copies / VECTOR_COUNTERS) }
    }

    /// Sets every counter to zero.
    ///
    /// # Safety
    /// The whole block must make this call.
    #[inline(always)]
    pub unsafe fn clear(self) {
        // SAFETY: the vector exists, and is this thread's own.
        for_own(Self::vectors(self.bins, self.copies), |at| unsafe {
            self.vectors.store(at, [0; 4])
        });
    }

    /// The counters from those of `bin` on, four at a time, for a thread that clears and reads bins of its own.
    /// With one copy, `bin` is a multiple of four.
    #[inline(always)]
    pub const fn vectors_from(self, bin: u32) -> SharedSlice<Vector> {
        self.vectors.cast::<u32>().skip(bin * self.copies).cast()
    }

    /// One copy of each bin, for [`SharedSlice::atomic_add`].
    #[inline(always)]
    pub const fn counters(self, copy: u32) -> SharedSlice<u32> {
        self.vectors.cast().skip(copy).step_by(self.copies)
    }

    /// The sum of a bin's copies.
    ///
    /// # Safety
    /// The bin must exist, and the sum must fit.
    #[inline(always)]
    pub unsafe fn total(self, bin: u32) -> u32 {
        // SAFETY: these are the bin's counters.
        unsafe {
            if self.copies == 1 {
                return self.counters(0).load(bin);
            }
            let mut total = 0;
            for i in 0..self.copies / VECTOR_COUNTERS {
                let [a, b, c, d] = self.vectors_from(bin).load(i);
                total += a + b + c + d;
            }
            total
        }
    }

    /// Shares out the bins that are not empty among the threads, which `visit` each with its total.
    ///
    /// # Safety
    /// The whole block must make this call. Each total must fit.
    #[inline(always)]
    pub unsafe fn for_each_total(self, visit: impl Fn(u32, u32)) {
        // SAFETY: the bin exists.
        for_own(self.bins, |bin| match unsafe { self.total(bin) } {
            0 => {}
            total => visit(bin, total),
        });
    }
}

#[inline(always)]
fn for_own(len: u32, visit: impl Fn(u32)) {
    let mut number = thread_idx_x();
    while number < len {
        visit(number);
        number = opaque(number + block_dim_x());
    }
}

/// The step of a radix select that picks a bin. If the running total reaches `goal` in one of a thread's adjacent
/// `bins`, it calls `found` with that bin's place among them, and with the weight before it. `ahead` is the weight
/// before the first.
#[inline(always)]
pub fn pick_bin<T: Unsigned + Addend, const N: usize>(
    mut ahead: T,
    bins: [T; N],
    goal: T,
    found: impl Fn(u32, T),
) {
    for i in 0..N {
        let through = ahead.plus(bins[i]);
        if (ahead < goal) & (goal <= through) {
            found(i as u32, ahead);
        }
        ahead = through;
    }
}
