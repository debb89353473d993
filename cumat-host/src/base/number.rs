//! The element types that operations compute with. The CPU reads, adds and writes them as kernels do.

use bytemuck::Pod;
pub(crate) use cumat_device::raw::number::{Accumulator, Number};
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

/// The bits of a number, and then zeros.
pub(crate) fn bits_of<T: Pod>(value: T) -> u64 {
    let mut bits = [0; 8];
    bits[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    u64::from_le_bytes(bits)
}

pub(crate) mod sealed {
    /// A type in the kernels' table. It seals the public traits for the table's sets.
    pub trait Element {
        const TYPE: super::ElementType;
    }

    /// A result of this type can be written as a `U`.
    pub trait Widens<U> {}
}

for_each_element!(T in all {
    impl sealed::Element for T {
        const TYPE: ElementType = ELEMENT;
    }
});

/// An integer of 8, 16, 32 or 64 bits, [`f16`](half::f16), [`bf16`](half::bf16), `f32` or `f64`.
pub trait Numeric: Pod + sealed::Element {
    /// The type of its sums: `i64` or `u64` for an integer, and otherwise itself.
    type Sum: Numeric;
    /// The type of its means and variances: `f64` for an integer, and otherwise itself.
    type Mean: Numeric;
}

/// [`f16`](half::f16), [`bf16`](half::bf16), `f32` or `f64`. Results of the first two can have `f32` as their
/// `Output`.
pub trait Real<Output = Self>: Numeric + sealed::Widens<Output> {}

impl<T: Numeric> sealed::Widens<T> for T {}

macro_rules! integers {
    ($($($integer:ty),+ => $sum:ty;)+) => {$($(
        impl Numeric for $integer {
            type Sum = $sum;
            type Mean = f64;
        }
    )+)+};
}

integers! {
    i8, i16, i32, i64 => i64;
    u8, u16, u32, u64 => u64;
}

for_each_element!(T in floats {
    impl Numeric for T {
        type Sum = T;
        type Mean = T;
    }

    impl Real for T {}
});

for_each_element!(T in halves {
    impl sealed::Widens<f32> for T {}
    impl Real<f32> for T {}
});
