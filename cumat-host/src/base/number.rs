//! The element types that operations compute with, and how the CPU reads, adds and writes them.

use std::num::Wrapping;
use std::ops::{Add, Mul};

use bytemuck::Pod;
pub(crate) use cumat_kernels::ElementType;

/// [`cumat_kernels::by_element`], with the host's types.
macro_rules! by_element {
    ($($arguments:tt)+) => {{
        #[allow(unused_imports)]
        use half::{bf16, f16};
        cumat_kernels::by_element!($($arguments)+)
    }};
}

/// `for_each_element!(T in set { .. })` repeats `impl` blocks for each type in the set.
macro_rules! for_each_element {
    ($alias:ident in $set:ident $items:block) => {
        const _: cumat_kernels::ByElement<()> =
    $crate::base::number::by_element!($alias in $set => $items);
    };
}

pub(crate) use {by_element, for_each_element};

pub(crate) mod sealed {
    /// A type in the kernels' table. It seals the public traits for the table's sets.
    pub trait Element {
        const TYPE: super::ElementType;
    }
}

for_each_element!(T in all {
    impl sealed::Element for T {
        const TYPE: ElementType = ELEMENT;
    }
});

/// A running sum.
pub(crate) trait Accumulator:
    Pod + Send + Sync + Add<Output = Self> + Mul<Output = Self>
{
    /// Changes nothing when added. For floats that is -0.0, since `-0.0 + 0.0` is `0.0`.
    const IDENTITY: Self;
    const ONE: Self;

    fn from_bits(bits: u64) -> Self;
    /// Divides by `count`, or by one if that is zero.
    fn over(self, count: u64) -> Self;
}

/// An item in memory.
pub(crate) trait Number: Pod {
    type Sum: Accumulator;

    fn widen(self) -> Self::Sum;
    fn round(sum: Self::Sum) -> Self;
}

macro_rules! native {
    ($($number:ty => $sum:ty as $bits:ty: $identity:expr, $one:expr, $count:expr;)+) => {$(
        impl Accumulator for $sum {
            const IDENTITY: Self = $identity;
            const ONE: Self = $one;

            fn from_bits(bits: u64) -> Self {
                bytemuck::cast(bits as $bits)
            }

            fn over(self, count: u64) -> Self {
                self / $count(count.max(1))
            }
        }

        impl Number for $number {
            type Sum = $sum;

            #[inline]
            fn widen(self) -> $sum {
                bytemuck::must_cast(self)
            }

            #[inline]
            fn round(sum: $sum) -> Self {
                bytemuck::must_cast(sum)
            }
        }
    )+};
}

native! {
    u32 => Wrapping<u32> as u32: Wrapping(0), Wrapping(1), |count| Wrapping(count as u32);
    u64 => Wrapping<u64> as u64: Wrapping(0), Wrapping(1), Wrapping;
    f32 => f32 as u32: -0.0, 1.0, |count| count as f32;
    f64 => f64 as u64: -0.0, 1.0, |count| count as f64;
}

for_each_element!(T in halves {
    impl Number for T {
        type Sum = f32;

        #[inline]
        fn widen(self) -> f32 {
            self.to_f32()
        }

        #[inline]
        fn round(sum: f32) -> Self {
            Self::from_f32(sum)
        }
    }
});
