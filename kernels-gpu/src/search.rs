//! Searches of sorted lines, and draws from lines of running sums.
//!
//! | Kernel | A query takes | Loads in a row, for `n` items |
//! |---|---|---|
//! | `search_thread_T`, `sample_thread_T` | a thread | `log2(n)` |
//! | `search_warp_T`, `sample_warp_T` | a warp | `log33(n)` |
//!
//! Blocks are whole warps, and the grid covers the queries in order.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, load, store, thread_idx_x};
use cumat_device::raw::warp;

use crate::element::{kernel_tables, kernels};
use crate::lines::Lines;
use crate::number::{Number, bf16, f16};
use crate::{ByElement, WARP, by_element};

/// The result of a draw that cannot be made.
pub const NO_SAMPLE: i64 = -1;

/// Parameters of every search and sample kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SearchParams {
    /// The lines to search.
    pub sorted: Lines,
    /// For each line, the values to look for, or the uniform numbers to draw by. Those are `f64`s
    /// for the `wide` kernels, and otherwise `f32`s.
    pub queries: Lines,
    /// An `i64` for each query.
    pub dst: Lines,
    /// Queries for each line.
    pub line_queries: Divisor,
    /// Lines of queries.
    pub lines: u64,
    /// Items in a sorted line, which is not empty.
    pub items: u64,
    /// Not zero if a search passes over equal items. A draw always does.
    pub past_equal: u64,
}

kernel_tables! { SearchParams, T in all:
    search_thread = search::<T, 1>, registers = 32;
    search_warp = search::<T, WARP>, registers = 32;
}

kernels! { SearchParams, registers = 32:
    sample_thread_f32 = sample::<f32, f32, 1>,
    sample_thread_f64 = sample::<f64, f32, 1>,
    sample_thread_wide = sample::<f64, f64, 1>,
    sample_warp_wide = sample::<f64, f64, WARP>,
    sample_warp_f32 = sample::<f32, f32, WARP>,
    sample_warp_f64 = sample::<f64, f32, WARP>,
}

/// An item of a sorted line.
trait Item: Pod {
    /// The same number, in a type that the GPU compares.
    fn key(self) -> impl PartialOrd + Copy;
}

const _: ByElement<()> = by_element!(T in native => {
    impl Item for T {
        #[inline(always)]
        fn key(self) -> impl PartialOrd + Copy {
            self
        }
    }
});

const _: ByElement<()> = by_element!(T in narrow => {
    impl Item for T {
        #[inline(always)]
        fn key(self) -> impl PartialOrd + Copy {
            i32::from(self)
        }
    }
});

const _: ByElement<()> = by_element!(T in halves => {
    impl Item for T {
        #[inline(always)]
        fn key(self) -> impl PartialOrd + Copy {
            self.widen()
        }
    }
});

/// Whether `value` belongs after `item`. NaNs are equal, and larger than all else.
#[inline(always)]
pub fn belongs_after<K: PartialOrd + Copy>(value: K, item: K, past_equal: bool) -> bool {
    let is_nan = |key: K| key.ne(&key);
    match past_equal {
        true => (item <= value) | is_nan(value),
        false => (item < value) | (is_nan(value) & !is_nan(item)),
    }
}

/// A running sum of weights.
pub trait WeightSum: Pod + PartialOrd + Into<f64> {
    /// The nearest sum.
    fn nearest(value: f64) -> Self;
    /// The next sum down from a positive one.
    fn previous(self) -> Self;
}

macro_rules! weight_sums {
    ($($sum:ty),+) => {$(
        impl WeightSum for $sum {
            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn previous(self) -> Self {
                Self::from_bits(self.to_bits().wrapping_sub(1))
            }
        }
    )+};
}

weight_sums!(f32, f64);

/// A draw picks the first entry whose running sum exceeds this, which is in `0..total`.
///
/// It is `uniform * total`, rounded down. Rounding to nearest could give `total` itself, and would
/// move whole entries' shares when the total is subnormal.
#[inline(always)]
pub fn threshold<S: WeightSum>(total: S, uniform: f64) -> Option<S> {
    /// 2^512, which takes any product below out of the subnormal range, exactly.
    const MAGNIFIER: f64 = f64::from_bits((1023 + 512) << 52);

    let total: f64 = total.into();
    if !(total > 0.0 && total < f64::INFINITY && (0.0..1.0).contains(&uniform)) {
        return None;
    }
    let nearest = S::nearest(uniform * total);
    let scale = if total < 1.0 { MAGNIFIER } else { 1.0 };
    let rounded_up = nearest.into() * scale > uniform * (total * scale);
    Some(if rounded_up { nearest.previous() } else { nearest })
}

#[inline(always)]
unsafe fn search<T: Item, const LANES: u32>(p: Params<SearchParams>) {
    let Some((line, query)) = own_query::<LANES>(&p) else { return };
    // SAFETY: the query and its line exist, and all the lanes that share it get here.
    unsafe {
        let value = load::<T>(p.queries.at(line, query));
        let position = locate::<T, LANES>(&p.sorted, line, p.items, value, p.past_equal != 0);
        answer::<LANES>(p.dst.at(line, query), position as i64);
    }
}

#[inline(always)]
unsafe fn sample<S: Item + WeightSum, U: Pod + Into<f64>, const LANES: u32>(
    p: Params<SearchParams>,
) {
    let Some((line, query)) = own_query::<LANES>(&p) else { return };
    let last = p.items - 1;
    // SAFETY: the query and its line exist, and all the lanes that share it take the same arm.
    unsafe {
        let total = load::<S>(p.sorted.at(line, last));
        let pick = match threshold(total, load::<U>(p.queries.at(line, query)).into()) {
            Some(threshold) => locate::<S, LANES>(&p.sorted, line, last, threshold, true) as i64,
            None => NO_SAMPLE,
        };
        answer::<LANES>(p.dst.at(line, query), pick);
    }
}

/// The line of this thread's query, and its place there.
#[inline(always)]
fn own_query<const LANES: u32>(p: &SearchParams) -> Option<(u64, u64)> {
    let (line, query) = p.line_queries.div_rem(index_1d() / u64::from(LANES));
    (line < p.lines).then_some((line, query))
}

/// Where `value` belongs among a line's first `len` items. `LANES` threads make this call together.
///
/// `value` belongs after the item before the result, and not after the item at it. So those two differ,
/// which keeps a draw off a zero weight.
#[inline(always)]
unsafe fn locate<T: Item, const LANES: u32>(
    sorted: &Lines,
    line: u64,
    mut len: u64,
    value: T,
    past_equal: bool,
) -> u64 {
    if LANES == 1 && (len | sorted.item_stride) <= u32::MAX.into() {
        let line = (sorted.at(line, 0), sorted.item_stride as u32);
        // SAFETY: these are the same items.
        return unsafe { bisect(line, len as u32, value, past_equal) }.into();
    }
    let lane = u64::from(thread_idx_x() % LANES);
    let mut first = 0;
    while len > 0 {
        // The probes cut the items in question into `LANES + 1` parts, each shorter than a step.
        let step = len / u64::from(LANES + 1) + 1;
        let probe = (lane + 1) * step - 1;
        let is_after = probe < len && {
            // SAFETY: `first + len` never grows, so the item is among those the caller vouches for.
            let item = unsafe { load::<T>(sorted.at(line, first + probe)) };
            belongs_after(value.key(), item.key(), past_equal)
        };
        let passed_probes = if LANES == 1 {
            is_after.into()
        } else {
            // SAFETY: `len` is the same throughout the warp, so all of it is here.
            unsafe { warp::ballot(is_after) }.trailing_ones()
        };
        let passed = u64::from(passed_probes) * step;
        (first, len) = (first + passed, (len - passed).min(step - 1));
    }
    first
}

/// [`locate`] for one thread, in 32 bits. In a line that the cache holds, instructions are what counts.
#[inline(always)]
unsafe fn bisect<T: Item>(
    (line, stride): (u64, u32),
    mut end: u32,
    value: T,
    past_equal: bool,
) -> u32 {
    let mut first = 0;
    while first < end {
        let middle = first + (end - first) / 2;
        // SAFETY: the item is before `end`, which never grows.
        let item = unsafe { load::<T>(line + u64::from(middle) * u64::from(stride)) };
        let is_after = belongs_after(value.key(), item.key(), past_equal);
        (first, end) = if is_after { (middle + 1, end) } else { (first, middle) };
    }
    first
}

#[inline(always)]
unsafe fn answer<const LANES: u32>(address: u64, result: i64) {
    if thread_idx_x().is_multiple_of(LANES) {
        // SAFETY: the caller vouches for the address, and one lane writes it.
        unsafe { store(address, result) };
    }
}
