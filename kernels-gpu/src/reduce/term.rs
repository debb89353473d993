//! Items as reductions compare, add and average them.

use bytemuck::Pod;
use cumat_device::operator::{Addend, Scalar};
use cumat_device::raw::real::Real;

use super::Job;
use crate::number::{Number, bf16, f16};

/// A type in the set `reduced`. A signed integer stands for the unsigned one too.
pub trait Term: Pod {
    /// What it is compared as.
    type Key: Scalar + PartialEq;
    /// What it is added as.
    type Sum: Addend;
    /// What it is averaged as.
    type Real: Real;

    /// Whether it is one.
    const IS_INTEGER: bool = false;

    /// A key that is larger for an item that is wanted more.
    fn key(self, job: &Job) -> Self::Key;
    /// The bits of the item that has a key.
    fn of_key(key: Self::Key, job: &Job) -> u64;
    /// Its part in a sum.
    fn addend(self, job: &Job) -> Self::Sum;
    /// The bits of the sum of all items, from that of their parts.
    fn of_sum(sum: Self::Sum, job: &Job) -> u64;
    /// The value of that sum.
    fn real_sum(sum: Self::Sum, job: &Job) -> Self::Real;
    /// Its value.
    fn real(self, job: &Job) -> Self::Real;
}

macro_rules! integers {
    ($($signed:ty, $unsigned:ty => $key:ty;)+) => {$(
        impl Term for $signed {
            type Key = $key;
            type Sum = i64;
            type Real = f64;

            const IS_INTEGER: bool = true;

            #[inline(always)]
            fn key(self, job: &Job) -> $key {
                (self ^ job.flip as Self).into()
            }

            #[inline(always)]
            fn of_key(key: $key, job: &Job) -> u64 {
                key as u64 ^ job.flip
            }

            #[inline(always)]
            fn addend(self, job: &Job) -> i64 {
                self.key(job).into()
            }

            #[inline(always)]
            fn of_sum(sum: i64, job: &Job) -> u64 {
                // Flipping the top bit of an unsigned item has subtracted that bit's value.
                (sum as u64).wrapping_add(job.count.wrapping_mul(job.flip))
            }

            #[inline(always)]
            fn real_sum(sum: i64, job: &Job) -> f64 {
                Self::of_sum(sum, job) as i64 as f64
            }

            #[inline(always)]
            fn real(self, job: &Job) -> f64 {
                match size_of::<Self>() {
                    8 if job.flip == 0 => self as f64,
                    8 => self as $unsigned as f64,
                    _ => self.key(job) as f64 + job.flip as f64,
                }
            }
        }
    )+};
}

integers! {
    i8, u8 => i32;
    i16, u16 => i32;
    i32, u32 => i32;
    i64, u64 => i64;
}

macro_rules! floats {
    ($($float:ty => $real:ty, $bits:ty;)+) => {$(
        impl Term for $float {
            type Key = $real;
            type Sum = $real;
            type Real = $real;

            #[inline(always)]
            fn key(self, job: &Job) -> $real {
                <$real>::from_bits(self.widen().to_bits() ^ job.flip as $bits)
            }

            #[inline(always)]
            fn of_key(key: $real, job: &Job) -> u64 {
                job.round(key.key(job))
            }

            #[inline(always)]
            fn addend(self, _: &Job) -> $real {
                self.widen()
            }

            #[inline(always)]
            fn of_sum(sum: $real, job: &Job) -> u64 {
                job.round(Self::real_sum(sum, job))
            }

            #[inline(always)]
            fn real_sum(sum: $real, _: &Job) -> $real {
                // Sums start from -0.0, but NumPy's from 0.0.
                sum + 0.0
            }

            #[inline(always)]
            fn real(self, _: &Job) -> $real {
                self.widen()
            }
        }
    )+};
}

floats! {
    f16 => f32, u32;
    bf16 => f32, u32;
    f32 => f32, u32;
    f64 => f64, u64;
}
