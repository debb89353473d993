//! Searches of sorted lines, and draws from lines of running sums.
//!
//! | Kernel | A query takes | Loads in a row, for `n` items |
//! |---|---|---|
//! | `search_thread_T`, `sample_thread_T` | a thread | `log2(n)` |
//! | `search_warp_T`, `sample_warp_T` | a warp | `log33(n)` |
//! | [`tree::search_tree`] | a thread | `log2(n)`, less the levels that shared memory holds |
//!
//! Blocks are whole warps. For the first two, the grid covers the queries in order.

pub mod tree;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::{Global, Memory, Strided};
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, load, store, thread_idx_x};
use cumat_device::raw::search::{bisect, by_team};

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
/// In a sorted line, `value` belongs after the item before the result, and not after the item at it. So those
/// two differ, which keeps a draw off a zero weight.
#[inline(always)]
unsafe fn locate<T: Item, const LANES: u32>(
    sorted: &Lines,
    line: u64,
    len: u64,
    value: T,
    past_equal: bool,
) -> u64 {
    let Strided { origin, item_stride, .. } = sorted.skip(line, 0).typed::<T>();
    let is_after = |offset: u64| {
        // SAFETY: each search stays among the `len` items.
        let item = unsafe { Global::read(origin.byte_add(offset)) };
        belongs_after(value.key(), item.key(), past_equal)
    };
    if LANES > 1 {
        // SAFETY: a team is a whole warp, and has one query.
        unsafe { by_team::<LANES>(len, |item| is_after(item.wrapping_mul(item_stride))) }
    } else if (len | item_stride) < u32::MAX.into() {
        let offset = |item: u32| u64::from(item) * u64::from(item_stride as u32);
        bisect::<u32, 1>(0, len as u32 + 1, |_, place| is_after(offset(place - 1)))[0].into()
    } else {
        bisect::<u64, 1>(0, len + 1, |_, place| is_after((place - 1).wrapping_mul(item_stride)))[0]
    }
}

#[inline(always)]
unsafe fn answer<const LANES: u32>(address: u64, result: i64) {
    if thread_idx_x().is_multiple_of(LANES) {
        // SAFETY: the caller vouches for the address, and one lane writes it.
        unsafe { store(address, result) };
    }
}
