//! Division by a number that the host knows, as a multiplication. GPUs have no integer divider.

use bytemuck::{Pod, Zeroable};

/// Divides any `u64`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Divisor {
    value: u64,
    reciprocal: u64,
}

impl Divisor {
    /// Prepares division by `value`, which is not zero.
    pub const fn new(value: u64) -> Self {
        Self { value, reciprocal: u64::MAX / value }
    }

    /// The number to divide by.
    #[inline(always)]
    pub const fn get(self) -> u64 {
        self.value
    }

    /// Quotient and remainder.
    #[inline(always)]
    pub fn div_rem(self, n: u64) -> (u64, u64) {
        // The reciprocal is low by at most 2^-64, so the estimate is low by at most one.
        let estimate = ((u128::from(n) * u128::from(self.reciprocal)) >> 64) as u64;
        let rest = n - estimate * self.value;
        if rest >= self.value { (estimate + 1, rest - self.value) } else { (estimate, rest) }
    }

    /// The same in a quarter of the instructions, if the divisor is under 2^31.
    #[inline(always)]
    pub fn div_rem_u32(self, n: u32) -> (u32, u32) {
        let value = self.value as u32;
        // The reciprocal's high half is low by at most 2^-32.
        let estimate = ((u64::from(n) * (self.reciprocal >> 32)) >> 32) as u32;
        let rest = n - estimate * value;
        if rest >= value { (estimate + 1, rest - value) } else { (estimate, rest) }
    }
}

/// Divides positions within a tile, in three instructions.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct TileDivisor {
    value: u32,
    reciprocal: u32,
}

impl TileDivisor {
    /// Neither operand may exceed this: results are exact while their product is under 2^31.
    pub const MAX: u32 = 1 << 15;

    /// Prepares division by `value`, which is in `1..=MAX`.
    pub const fn new(value: u32) -> Self {
        assert!(value <= Self::MAX);
        Self { value, reciprocal: (1u32 << 31).div_ceil(value) }
    }

    /// The number to divide by.
    #[inline(always)]
    pub const fn get(self) -> u32 {
        self.value
    }

    /// Quotient and remainder.
    #[inline(always)]
    pub fn div_rem(self, n: u32) -> (u32, u32) {
        let quotient = ((u64::from(2 * n) * u64::from(self.reciprocal)) >> 32) as u32;
        (quotient, n - quotient * self.value)
    }
}
