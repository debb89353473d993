//! Scatters that combine the lines with one key, and then that result with the key's line of the destination.
//!
//! A *recipe* has the arithmetic: that of [`sums`], [`extremes`] or [`winners`]. They run in these ways:
//!
//! | Way | Is | For |
//! |---|---|---|
//! | [`ordered`] | [`runs`](cumat_device::algorithm::runs), over a list that is sorted or short | Anything |
//! | [`atomic`] | Atomic updates, with no sort | Items of 4 or 8 bytes in device memory, whose order makes no difference |
//! | [`buckets`] | Integer sums in shared memory, with no sort | Sums of many narrow rows of floats |
//! | [`OnHostFn`] | The same `runs` in plain loops | The CPU device |

pub mod atomic;
pub mod buckets;
mod class;
pub mod extremes;
pub mod gradient;
mod list;
pub mod ordered;
mod recipe;
pub mod rounding;
pub mod sums;
pub mod winners;

use bytemuck::{Pod, Zeroable};
pub use class::MOST_KEYS_PER_THREAD;
pub use list::{Optional, SortedList};
pub use recipe::OnHostFn;
use rounding::Rounding;

use crate::lines::Lines;
use crate::ordinals::Ordinals;

/// What every way is given, besides its list.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Operands {
    /// The lines that are combined.
    pub src: Lines,
    /// The lines that the results go to.
    pub dst: Lines,
    /// What becomes of the items that are there. Atomic updates always keep them.
    pub old: Old,
    /// For sums: the bits of an accumulator that each is multiplied by.
    pub scale: u64,
    /// For sums: how they become items.
    pub rounding: Rounding,
    /// For extremes: which item wins.
    pub ordinals: Ordinals,
}

/// What becomes of the destination's items.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Old(u64);

impl Old {
    /// Each is combined with its result.
    pub const KEPT: Self = Self(0);
    /// They are not read, and count as zeros.
    pub const REPLACED: Self = Self(1);
}
