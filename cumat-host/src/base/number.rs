//! The element types that operations compute with. The CPU reads, adds and writes them as kernels do.

pub(crate) use cumat_device::operator::Addend;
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
