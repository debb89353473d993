//! For each item, the combination of all items up to it: in one pass, and with the same bits on every run.
//!
//! 1. Describe the work as a [`Scan`]: a load, an operator and a store.
//! 2. On the host, make a [`Plan`] for the shape from the scan's [`Sizes`].
//! 3. Launch a kernel that calls [`Scan::run_along`] or [`Scan::run_across`], with the plan's grid and schedule,
//!    and zeroed scratch memory.
//!
//! On the CPU, [`Scan::along_on_host`] and [`Scan::across_on_host`] need no plan.
//!
//! ```
//! use cumat_device::algorithm::scan::{Plan, Scan, Schedule, Tuning};
//! use cumat_device::algorithm::{Load, Ptr, Store, Strided};
//! use cumat_device::operator::Maximum;
//! use cumat_device::kernel;
//!
//! /// The largest magnitude so far, along one line.
//! #[inline(always)]
//! fn peaks(src: u64, dst: u64) -> Scan<impl Load<Value = f32>, Maximum, impl Store<f32>> {
//!     let line = |address| Strided::<f32> { origin: Ptr::new(address), line_stride: 0, item_stride: 4 };
//!     let load = line(src).map(|value, _| value.abs());
//!     Scan { load, operator: Maximum, store: line(dst), exclusive: None }
//! }
//!
//! #[kernel]
//! pub fn running_peak(src: *const f32, dst: *mut f32, scratch: *mut u64, schedule: Schedule) {
//!     let schedule = schedule.with_scratch(Ptr::new(scratch as u64));
//!     // SAFETY: the host launches this as the plan says.
//!     unsafe { peaks(src as u64, dst as u64).run_along::<32>(&schedule) }
//! }
//!
//! let plan = Plan::along((1, 1_000_000), peaks(0, 0).sizes::<32>(), &Tuning::H100);
//! assert_eq!((plan.blocks, plan.threads), (196, 160));
//!
//! let (values, mut results) = ([1.0f32, -3.0, 2.0], [0.0f32; 3]);
//! let scan = peaks(values.as_ptr().expose_provenance() as u64, results.as_mut_ptr().expose_provenance() as u64);
//! // SAFETY: both lines have three items.
//! unsafe { scan.along_on_host(0, 3) };
//! assert_eq!(results, [1.0, 3.0, 3.0]);
//! ```
//!
//! # Runs
//!
//! A thread takes `N` consecutive items, where `N` is 4, 8, 16 or 32. Choose the largest for which `N` values
//! have at most 128 bytes. [`Strided`](super::Strided) matrices move fastest if `N` is at least 16.
//!
//! # Order
//!
//! Earlier values are always on the left. Where runs are cut follows from the plan, and never from addresses or
//! timing. No fold is longer than a block has threads, so rounding errors grow with the logarithm of the length.
//! To scan in reverse, give the matrices negative strides.
//!
//! For a [monotone](Operator::IS_MONOTONE) operator, every level (thread, warp, block, tiles) joins runs by one rule:
//!
//! ```text
//! scan(A B) = scan(A), then last(scan(A)) + each of scan(B)
//! ```
//!
//! Rounded addition never decreases when an operand grows, and adding zero is exact, so the rule keeps a sum of
//! non-negative terms from decreasing, and makes a zero repeat the previous output. It only holds if each level's
//! prefix is added to the *elements* in turn: `a + (b + x)` and `(a + b) + x` round differently. Other operators
//! join the prefixes first, and then go through the run once.

mod across;
mod host;
mod long;
mod plan;
mod schedule;
mod serial;
mod short;
mod tuning;

use bytemuck::Pod;
pub use plan::{Plan, Sizes};
pub use schedule::{Method, Schedule};
pub use tuning::Tuning;

use super::{Load, Store, staging};
use crate::operator::Operator;

/// What a scan reads, computes and writes.
#[derive(Clone, Copy, Debug)]
pub struct Scan<L: Load, O, S> {
    /// The values, which are plain data of up to 32 bytes.
    pub load: L,
    /// How they combine.
    pub operator: O,
    /// Where each result goes: over the item that it came from, or to memory that the load does not read.
    pub store: S,
    /// `None` if each result includes its own item. Otherwise it does not, and this is each line's first result:
    /// the operator's identity, or something that stands for it, as 0.0 does for a sum's -0.0.
    pub exclusive: Option<L::Value>,
}

impl<T: Pod, L: Load<Value = T>, O: Operator<T>, S: Store<T>> Scan<L, O, S> {
    /// What a [`Plan`] must know of it, for runs of `N`. That depends only on its types.
    #[inline(always)]
    pub fn sizes<const N: usize>(&self) -> Sizes {
        const {
            assert!(matches!(N, 4 | 8 | 16 | 32), "a run has 4, 8, 16 or 32 items");
            let (values, results) = (N * size_of::<T>(), N * S::STAGED_BYTES);
            assert!(
                values <= staging::MAX_RUN_BYTES && results <= staging::MAX_RUN_BYTES,
                "a run has at most 128 bytes"
            );
            assert!(values % 16 == 0 && results % 16 == 0, "a run is a multiple of 16 bytes");
        }
        Sizes {
            run_len: N,
            item_bytes: size_of::<L::Item>(),
            value_bytes: size_of::<T>(),
            result_bytes: S::STAGED_BYTES,
            staged_bytes: staging::loaded_bytes::<L, N>().max(S::STAGED_BYTES),
        }
    }

    /// The body of a kernel for any [`Plan::along`].
    ///
    /// It has the code of two [`Method`]s, and the registers of the larger. For the last few percent of speed, write
    /// a kernel for each, which calls the function of that name.
    ///
    /// # Safety
    /// - The schedule is that of such a plan for these [`sizes`](Self::sizes), and the launch has the plan's grid
    ///   and shared memory, which the scan uses from its start.
    /// - The schedule has been given the plan's scratch memory, which is zero at the launch.
    /// - The load and the store have the plan's shape, and nothing else uses their items meanwhile.
    #[inline(always)]
    pub unsafe fn run_along<const N: usize>(&self, schedule: &Schedule) {
        // SAFETY: the caller vouches for the launch, and each method gets its own plans.
        unsafe {
            match schedule.method() {
                Method::Short => self.short::<N>(schedule),
                _ => self.long::<N>(schedule),
            }
        }
    }

    /// The same for any [`Plan::across`] or [`Plan::across_unaligned`], with the code of the other methods.
    ///
    /// # Safety
    /// As for [`Scan::run_along`].
    #[inline(always)]
    pub unsafe fn run_across<const N: usize>(&self, schedule: &Schedule) {
        // SAFETY: the caller vouches for the launch, and each method gets its own plans.
        unsafe {
            match schedule.method() {
                Method::Across => self.across::<N>(schedule),
                Method::Overlapping => self.overlapping::<N>(schedule),
                Method::Narrow => self.narrow::<N>(schedule),
                _ => self.serial::<N>(schedule),
            }
        }
    }

    /// The first result of an exclusive scan.
    #[inline(always)]
    fn empty(&self) -> T {
        self.exclusive.unwrap_or(O::IDENTITY)
    }
}
