//! The element types that kernels compute with, and the tables that are generated from them.
//!
//! To add a type, give it a row in [`element_table!`](crate::element_table), and implement the
//! arithmetic that its sets need, here and in `cumat`.

use core::ops::{Index, RangeInclusive};

use crate::number::{bf16, f16};

/// Passes its arguments, and then a row for each element type, to the macro `$then`.
///
/// A row has the [`ElementType`], the Rust type, the type that it is summed as, the one that it is reduced
/// as, and its sets. Every type is in the set `all` too.
///
/// | Set | Its types |
/// |---|---|
/// | `narrow` | are the integers of 8 and 16 bits |
/// | `summed` | have kernels that add. A signed integer needs none: its sums wrap to the same bits. |
/// | `words` | are both `summed` and `native` |
/// | `floats` | can be averaged, and sampled by |
/// | `scaled` | are multiplied in `f32`, and can be cast to one another |
/// | `halves` | accumulate in `f32` |
/// | `native` | accumulate in their own type |
/// | `reduced` | have kernels that reduce. An unsigned integer needs none: they take its sign at run time. |
/// | `totals` | are `reduced`, and finish the reductions of narrower types too |
/// | `reals` | are both `totals` and `floats` |
/// | `long` | are the integers among `totals`, whose sums may not fit in 64 bits |
#[macro_export]
macro_rules! element_table {
    ($($then:ident)::+, $arguments:tt) => {
        $($then)::+! { $arguments
            I8   i8   U8   I8   [narrow reduced]
            U8   u8   U8   I8   [narrow]
            I16  i16  U16  I16  [narrow reduced]
            U16  u16  U16  I16  [narrow]
            I32  i32  U32  I32  [native reduced totals long]
            U32  u32  U32  I32  [native summed words]
            I64  i64  U64  I64  [native reduced totals long]
            U64  u64  U64  I64  [native summed words]
            F16  f16  F16  F16  [halves summed floats scaled reduced]
            Bf16 bf16 Bf16 Bf16 [halves summed floats scaled reduced]
            F32  f32  F32  F32  [native summed words floats scaled reduced totals reals]
            F64  f64  F64  F64  [native summed words floats reduced totals reals]
        }
    };
}

/// `Some($value)` if the set is among those listed, and otherwise `None`, without compiling it.
#[doc(hidden)]
#[macro_export]
macro_rules! if_in_set {
    (all $sets:tt $value:block) => { Some($value) };
    (narrow [narrow $($rest:ident)*] $value:block) => { Some($value) };
    (reduced [reduced $($rest:ident)*] $value:block) => { Some($value) };
    (totals [totals $($rest:ident)*] $value:block) => { Some($value) };
    (long [long $($rest:ident)*] $value:block) => { Some($value) };
    (reals [reals $($rest:ident)*] $value:block) => { Some($value) };
    (summed [summed $($rest:ident)*] $value:block) => { Some($value) };
    (words [words $($rest:ident)*] $value:block) => { Some($value) };
    (floats [floats $($rest:ident)*] $value:block) => { Some($value) };
    (scaled [scaled $($rest:ident)*] $value:block) => { Some($value) };
    (halves [halves $($rest:ident)*] $value:block) => { Some($value) };
    (native [native $($rest:ident)*] $value:block) => { Some($value) };
    ($set:ident [$other:ident $($rest:ident)*] $value:block) => {
        $crate::if_in_set!($set [$($rest)*] $value)
    };
    ($set:ident [] $value:block) => { None };
}

/// `by_element!(T in set => value)` is a [`ByElement`] with a value for each type in the set.
///
/// In `value`, `T` is the Rust type, `T!()` its name, and `ELEMENT` its [`ElementType`]. The caller
/// imports its own `f16` and `bf16`.
#[macro_export]
macro_rules! by_element {
    ($alias:ident in $set:ident => $value:expr) => {
        $crate::element_table!($crate::by_element, ($alias $set $value))
    };
    (($alias:ident $set:ident $value:expr) $($variant:ident $type:ident $sum:ident $reduced:ident $sets:tt)+) => {
        $crate::ByElement([$($crate::if_in_set!($set $sets {
            #[allow(dead_code)]
            type $alias = $type;
            #[allow(dead_code)]
            const ELEMENT: $crate::ElementType = $crate::ElementType::$variant;
            #[allow(unused_macros)]
            macro_rules! $alias {
                () => { stringify!($type) };
            }
            $value
        })),+])
    };
}

macro_rules! element_type {
    (() $($variant:ident $type:ident $sum:ident $reduced:ident $sets:tt)+) => {
        /// The type of a matrix's elements, for operations that do more than move them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ElementType {
            $(#[doc = concat!("`", stringify!($type), "`.")] $variant,)+
        }

        impl ElementType {
            const COUNT: usize = [$(Self::$variant),+].len();

            /// Its name in Rust.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($type),)+
                }
            }

            /// The values of an integer type.
            pub fn range(self) -> Option<RangeInclusive<i128>> {
                let count = 1 << (8 * self.bytes());
                let least = if self.is_unsigned() { 0 } else { -count / 2 };
                (!self.is_float()).then_some(least..=least + count - 1)
            }

            /// The size of an element.
            pub const fn bytes(self) -> u64 {
                match self {
                    $(Self::$variant => size_of::<$type>() as u64,)+
                }
            }

            /// The type in the set `summed` whose sums have the same bits.
            pub const fn summed_as(self) -> Self {
                match self {
                    $(Self::$variant => Self::$sum,)+
                }
            }

            /// The type in the set `reduced` whose kernels take it.
            pub const fn reduced_as(self) -> Self {
                match self {
                    $(Self::$variant => Self::$reduced,)+
                }
            }

            /// Whether it is an unsigned integer.
            pub const fn is_unsigned(self) -> bool {
                self as usize != self.reduced_as() as usize
            }

            /// Whether it is in the set `floats`.
            pub const fn is_float(self) -> bool {
                match self {
                    $(Self::$variant => matches!(if_in_set!(floats $sets {}), Some(())),)+
                }
            }
        }
    };
}

element_table!(element_type, ());

/// A value for each element type of some set. Indexing by a type outside it panics.
pub struct ByElement<V>(pub [Option<V>; ElementType::COUNT]);

impl<V> ByElement<V> {
    /// The value for a type, if that is in the set.
    pub fn get(&self, element: ElementType) -> Option<&V> {
        self.0[element as usize].as_ref()
    }
}

impl<V> Index<ElementType> for ByElement<V> {
    type Output = V;

    fn index(&self, element: ElementType) -> &V {
        self.get(element).expect("the operation's trait admits only these types")
    }
}

/// Values for some of the access widths of 1, 2, 4, 8 and 16 bytes, in ascending order from 1.
///
/// Indexing by an alignment in bytes gives the value for the widest access that it allows.
pub struct ByWidth<V: 'static>(pub &'static [(u64, V)]);

impl<V> Index<u64> for ByWidth<V> {
    type Output = V;

    fn index(&self, alignment: u64) -> &V {
        let widest = self.0.iter().rfind(|(width, _)| *width <= alignment);
        &widest.expect("any address can be accessed by bytes").1
    }
}

/// The type of an access of this many bytes.
#[rustfmt::skip]
macro_rules! access {
    (1) => { u8 };
    (2) => { u16 };
    (4) => { u32 };
    (8) => { u64 };
    (16) => { $crate::Vector };
}

/// Like [`cumat_device::kernels!`], for kernels whose PTX is embedded.
macro_rules! kernels {
    ($params:ty, registers = $cap:literal: $($name:ident = $body:expr,)+) => {$(
        #[doc = concat!("Entry point for `", stringify!($body), "`.")]
        #[allow(non_upper_case_globals)]
        pub static $name: $crate::Kernel<$params> =
            $crate::Kernel::new(cumat_device::raw_kernel!(stringify!($name), $params, $cap, $body));
    )+};
}

/// Declares tables of kernels that share a parameter type, as `name = body, registers = cap;`.
///
/// | Header | Table | Entry points |
/// |---|---|---|
/// | `P, T in set:` | [`ByElement`] | `name_f32`, ... |
/// | `P, I in set, O in set:` | [`ByElement`] for `I`, and then for `O` | `name_f32_f16`, ... |
/// | `P, W in [1 4]:` | [`ByWidth`] | `name_1`, `name_4` |
/// | `P, T in set as "_suffix":` | [`ByElement`] | `name_f32_suffix`, ... |
///
/// The body and the cap may use the header's types. See [`kernels!`](cumat_device::kernels) for both.
macro_rules! kernel_tables {
    ($params:ty, $alias:ident in $widths:tt: $($name:ident = $body:expr, registers = $cap:expr;)+) => {
        $(kernel_tables!(@one $name, $params, $alias in $widths, "", $body, $cap);)+
    };
    ($params:ty, $alias:ident in $set:ident as $suffix:literal:
     $($name:ident = $body:expr, registers = $cap:expr;)+) => {
        $(kernel_tables!(@one $name, $params, $alias in $set, $suffix, $body, $cap);)+
    };
    ($params:ty, $from:ident in $from_set:ident, $to:ident in $to_set:ident:
     $($name:ident = $body:expr, registers = $cap:expr;)+) => {$(
        kernel_tables!(@table $name: $crate::ByElement<$crate::ByElement<$crate::Kernel<$params>>> =
            $crate::by_element!($from in $from_set => $crate::by_element!($to in $to_set =>
                $crate::Kernel::new(cumat_device::raw_kernel!(
                    concat!(stringify!($name), "_", $from!(), "_", $to!()), $params, $cap, $body
                ))
            ))
        );
    )+};
    (@one $name:ident, $params:ty, $alias:ident in [$($width:tt)+], $suffix:literal,
     $body:expr, $cap:expr) => {
        kernel_tables!(@table $name: $crate::ByWidth<$crate::Kernel<$params>> =
            $crate::ByWidth(&[$(($width, {
                type $alias = $crate::element::access!($width);
                $crate::Kernel::new(cumat_device::raw_kernel!(
                    concat!(stringify!($name), "_", $width), $params, $cap, $body
                ))
            })),+])
        );
    };
    (@one $name:ident, $params:ty, $alias:ident in $set:ident, $suffix:literal,
     $body:expr, $cap:expr) => {
        kernel_tables!(@table $name: $crate::ByElement<$crate::Kernel<$params>> =
            $crate::by_element!($alias in $set => $crate::Kernel::new(cumat_device::raw_kernel!(
                concat!(stringify!($name), "_", $alias!(), $suffix), $params, $cap, $body
            )))
        );
    };
    (@table $name:ident: $type:ty = $table:expr) => {
        #[doc = concat!("The `", stringify!($name), "` kernels.")]
        #[allow(non_upper_case_globals)]
        pub static $name: $type = {
            #[allow(unused_imports)]
            use $crate::number::{bf16, f16};
            $table
        };
    };
}

pub(crate) use {access, kernel_tables, kernels};
