//! A stable sort of each row, which other plans build on too.

mod plan;

use bytemuck::Pod;
use cumat_kernels::key::KeyOrder;
pub(crate) use plan::positions;

use crate::base::number::{ElementType, for_each_element, sealed};

/// Which keys come first. Equal keys keep their order either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// The smallest first, and NaNs last.
    Ascending,
    /// NaNs first, and then the largest.
    Descending,
}

impl Direction {
    pub(crate) fn of(self, key: ElementType) -> KeyOrder {
        KeyOrder::new(key, self == Self::Descending)
    }
}

/// An element that can be put in order: [`f16`](half::f16), [`bf16`](half::bf16), `f32`, `f64`,
/// `i32`, `u32`, `i64` and `u64`.
///
/// The order is NumPy's: `-0.0` equals `0.0`, and all NaNs are equal, and greater than infinity.
pub trait Sortable: Pod + sealed::Element {}

for_each_element!(T in all {
    impl Sortable for T {}
});
