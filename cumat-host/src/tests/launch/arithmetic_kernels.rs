//! Kernels that each evaluate a list of plain Rust expressions, which the host can evaluate too.

// The expressions are written in the forms that tempt the compiler.
#![allow(clippy::manual_clamp, clippy::modulo_one, clippy::eq_op)]

use cumat_device::prelude::*;

/// An operand or a result.
trait Bits {
    fn from_word(word: u128) -> Self;
    fn to_word(self) -> u128;
}

macro_rules! integer_bits {
    ($($type:ty),+) => {$(
        impl Bits for $type {
            #[inline(always)]
            fn from_word(word: u128) -> Self {
                word as Self
            }

            #[inline(always)]
            fn to_word(self) -> u128 {
                self as u128
            }
        }
    )+};
}

integer_bits!(i8, u8, i16, u16, i32, u32, i64, u64, i128, u128);

macro_rules! float_bits {
    ($($type:ty),+) => {$(
        impl Bits for $type {
            #[inline(always)]
            fn from_word(word: u128) -> Self {
                Self::from_bits(word as _)
            }

            /// Rust leaves the bits of a NaN open.
            #[inline(always)]
            fn to_word(self) -> u128 {
                if self.is_nan() { u128::MAX } else { self.to_bits().into() }
            }
        }
    )+};
}

float_bits!(f32, f64);

/// Declares a kernel, whose column `n` of results is expression `n` of each row of operands, and a module
/// with the expressions for the host.
macro_rules! expressions {
    ($kernel:ident, $module:ident: |$a:ident, $b:ident: $type:ty| $($expression:expr,)+) => {
        #[doc = concat!("The expressions of `", stringify!($kernel), "`.")]
        pub mod $module {
            use super::Bits;

            /// Their source.
            pub const TEXTS: &[&str] = &[$(stringify!($expression)),+];

            /// The bits of one of them.
            #[inline(always)]
            pub fn evaluate(mut number: usize, a: u128, b: u128) -> u128 {
                let ($a, $b) = (<$type>::from_word(a), <$type>::from_word(b));
                $(
                    if number == 0 {
                        return $expression.to_word();
                    }
                    number -= 1;
                )+
                number as u128
            }
        }

        /// It takes a block for each expression.
        #[kernel]
        pub fn $kernel(operands: View<u128>, results: ViewMut<u128>) {
            let (mut row, number) = (thread::thread_idx_x() as usize, thread::block_idx_x() as usize);
            while let (Some(a), Some(b)) = (operands.get(row, 0), operands.get(row, 1)) {
                results.store(row, number, $module::evaluate(number, a, b));
                row += thread::block_dim_x() as usize;
            }
        }
    };
}

macro_rules! floats {
    ($($kernel:ident, $module:ident: $type:ty;)+) => {$(
        expressions! { $kernel, $module: |a, b: $type|
            a % b, -(-a % -b), a % b.abs(), a % a, 7.0 % b, 0.0 % b, a % (b as u32 as $type),
            a % 3.0, a % -0.1, a % 1.0, -a % -1.0, a % 2.0, a % 0.5, a % 0.0, (a * b) % 1.0 + b,
            a % b % 0.3, if b > 1.0 { a } else { a % b },
            // `rem_euclid`, which only `std` has.
            if a % b < 0.0 { a % b + b.abs() } else { a % b },
            a + b, a - b, a * b, a / b, a / 3.0, a.recip(), a * b + a, b - a * a, a * a - b * b,
            -a, a.abs(), a.copysign(b), a.signum(), a.midpoint(b), a.to_degrees(), a.next_up(),
            // These may give either zero.
            a.min(b) + 0.0, a.max(b) + 0.0, a.min(0.0) + 0.0,
            a.clamp(0.0, 1.0), a.clamp(-1.0, 0.0), if a < b { a } else { b },
            if a < 0.0 { a } else { 0.0 }, if a < 0.0 { 0.0 } else { a },
            if a > 0.0 { a } else { 0.0 }, if a > 0.0 { 0.0 } else { a },
            if a > -0.0 { a } else { -0.0 }, if a < 0.0 { -a } else { a },
            a.partial_cmp(&b).map_or(2, |it| it as i8), a.total_cmp(&b) as i8, a.classify() as u8,
            a as i8, a as u8, a as i16, a as u16, a as i32, a as u32, a as i64, a as u64,
            a as f32, a as f64, a as i32 as $type,
        }
    )+};
}

floats! {
    arithmetic_f32, of_f32: f32;
    arithmetic_f64, of_f64: f64;
}

macro_rules! integers {
    ($($kernel:ident, $module:ident: $type:ty, |$a:ident, $b:ident| $($more:expr),*;)+) => {$(
        expressions! { $kernel, $module: |$a, $b: $type|
            $a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_neg(),
            $a.saturating_add($b), $a.saturating_sub($b), $a.saturating_mul($b),
            if $b == 0 { 1 } else { $a.wrapping_div($b) }, $a / 7, $a % 8,
            if $b == 0 { 1 } else { $a.wrapping_rem_euclid($b) },
            $a.wrapping_shl($b as u32), $a.wrapping_shr($b as u32), $a.unbounded_shl($b as u32),
            $a.unbounded_shr($b as u32), $a.rotate_left($b as u32), $a.rotate_right(3), $a >> 3 & 0x3f,
            $a.leading_zeros(), $a.trailing_zeros(), $a.count_ones(), $a.reverse_bits(), $a.swap_bytes(),
            $a.min($b), $a.cmp(&$b) as i8, $a.abs_diff($b), $a.midpoint($b), $($more,)*
        }
    )+};
}

integers! {
    arithmetic_i8, of_i8: i8, |a, b| a.wrapping_abs(), a as f32, i32::from(a) * i32::from(b);
    arithmetic_u8, of_u8: u8, |a, b| a as f32, u32::from(a) * u32::from(b);
    arithmetic_i16, of_i16: i16, |a, b| a.wrapping_abs(), a as f32, i32::from(a) << 15,
        a.wrapping_neg() as f32, a.wrapping_abs().max(b), i32::from(a.wrapping_neg()) * i32::from(b);
    arithmetic_u16, of_u16: u16, |a, b| a as f32, u32::from(a) * u32::from(b);
    arithmetic_i32, of_i32: i32, |a, b| a.wrapping_abs(), a as f32, a as f64, i64::from(a) << 31;
    arithmetic_u32, of_u32: u32, |a, b| a as f32, a as f64, u64::from(a) * u64::from(b);
    arithmetic_i64, of_i64: i64, |a, b| a.wrapping_abs(), a as f32, a as f64, i128::from(a) * i128::from(b);
    arithmetic_u64, of_u64: u64, |a, b| a as f32, a as f64, u128::from(a) * u128::from(b);
    arithmetic_i128, of_i128: i128, |a, b| a.wrapping_abs();
    arithmetic_u128, of_u128: u128, |a, b| ;
}

/// Each thread adds the second column of its row to the first, and leaves the old value in the second.
#[kernel]
pub fn add_atomically(pairs: ViewMut<f32>) {
    let row = thread::index_1d();
    if let Some(term) = pairs.get(row, 1) {
        pairs.store(row, 1, pairs.atomic_add(row, 0, term));
    }
}

/// All threads add to one element.
#[kernel]
pub fn add_together(total: ViewMut<f32>, term: f32) {
    total.atomic_add(0, 0, term);
}
