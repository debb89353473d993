//! Finding the scale of some values, and turning those into codes.

use cumat_device::raw::intrinsics::{E4M3_MAX, f16_to_f32, f32_to_f16, fma};

use super::Format;

/// What a scale is found from. Zeros are the extent of no values.
///
/// For a packed format, the words are the ordinals of the largest value and of the negated least. For the others,
/// the first has the bits of the largest magnitude. Either way, a NaN wins.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent(pub [u32; 2]);

impl Extent {
    /// All values are within it.
    pub const ANY: Self = Self([u32::MAX; 2]);

    /// Takes in the first `len` values. The others are zero.
    #[inline(always)]
    pub fn add(&mut self, format: Format, values: [f32; 8], len: u32) {
        let Self([first, second]) = self;
        if !format.is_packed() {
            return *first = largest_magnitude(values).max(*first);
        }
        for i in 0..8 {
            let bits = values[i].to_bits();
            let ordinal = bits ^ ((bits as i32 >> 31) as u32 | 1 << 31);
            if (i as u32) < len {
                (*first, *second) = (ordinal.max(*first), (!ordinal).max(*second));
            }
        }
    }

    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        Self([self.0[0].max(other.0[0]), self.0[1].max(other.0[1])])
    }

    #[inline(always)]
    fn least_and_most(self) -> [f32; 2] {
        [!self.0[1], self.0[0]].map(
            #[inline(always)]
            |ordinal| f32::from_bits(ordinal ^ (!(ordinal as i32 >> 31) as u32 | 1 << 31)),
        )
    }
}

#[inline(always)]
fn largest_magnitude(values: [f32; 8]) -> u32 {
    let mut doubled = 0;
    for i in 0..8 {
        doubled = doubled.max(values[i].to_bits() << 1);
    }
    doubled >> 1
}

/// With any larger scale, the code 127 would stand for infinity.
const LARGEST_SCALE: f32 = (f32::MAX / 127.0).next_down();

/// While a scale is within this factor of one, and no value is larger, no step of a division leaves the normal floats
/// unless its code is zero anyway.
const ORDINARY: f32 = (1u64 << 60) as f32;

/// A scale, and for a packed format a bias, ready to make codes with.
#[derive(Clone, Copy)]
pub(super) struct Encoder {
    format: Format,
    pub scale: f32,
    bias: f32,
    /// A power of two that makes the scale ordinary. Values are multiplied by it too.
    factor: f32,
    /// The scale after that, and its inverse.
    divisor: f32,
    inverse: f32,
}

impl Encoder {
    /// For a format that is not packed.
    #[inline(always)]
    pub fn given(format: Format, scale: f32) -> Self {
        let factor = match scale.abs() {
            size if size < 1.0 / ORDINARY => (1u128 << 100) as f32,
            size if size > ORDINARY => 1.0 / (1u128 << 100) as f32,
            _ => 1.0,
        };
        // In place of zero, so that zeros stay so. Any other value saturates.
        let divisor = if scale == 0.0 { 1.0 / ORDINARY } else { scale * factor };
        Self { format, scale, bias: 0.0, factor, divisor, inverse: 1.0 / divisor }
    }

    #[inline(always)]
    fn packed(format: Format, [scale, bias]: [f32; 2], inverse: f32) -> Self {
        Self { format, scale, bias, factor: 1.0, divisor: scale, inverse }
    }

    /// The packed formats take PyTorch's steps, so that they round as it does. If a value is not finite, nor is the
    /// scale, and so nor is anything that it decodes.
    #[inline(always)]
    pub fn found(format: Format, extent: Extent) -> Self {
        let [least, most] = extent.least_and_most();
        match format {
            Format::Fp8 | Format::I8 => {
                let largest = f32::from_bits(extent.0[0]);
                let scale = largest / if format == Format::Fp8 { E4M3_MAX } else { 127.0 };
                let scale = scale.clamp(f32::MIN_POSITIVE, LARGEST_SCALE);
                Self::given(format, if largest.is_finite() { scale } else { f32::NAN })
            }
            Format::Packed8 => {
                let range = most - least;
                Self::packed(format, [range / 255.0, least], 255.0 / (range + 1e-8))
            }
            Format::Packed4 => {
                let bias = f16_to_f32(f32_to_f16(least));
                let scale = f16_to_f32(f32_to_f16((most - bias) / 15.0));
                let scale = if scale == 0.0 { 1.0 } else { scale };
                Self::packed(format, [scale, bias], 1.0 / scale)
            }
        }
    }

    /// The end of a packed line.
    #[inline(always)]
    pub fn tail(&self) -> [u32; 2] {
        match self.format {
            Format::Packed4 => [bytemuck::cast([f32_to_f16(self.scale), f32_to_f16(self.bias)]), 0],
            _ => [self.scale.to_bits(), self.bias.to_bits()],
        }
    }

    /// The codes of `K` runs of values, which are within `extent`. Also a bit for each value that is not finite, if
    /// the codes cannot show that.
    #[inline(always)]
    pub fn codes<const K: usize>(
        &self,
        runs: [[f32; 8]; K],
        extent: Extent,
    ) -> ([[u32; 2]; K], u32) {
        let is_ordinary = (self.factor == 1.0) & (extent.0[0] <= ORDINARY.to_bits());
        if self.format.is_packed() || is_ordinary {
            return (
                self.each_code(
                    runs,
                    #[inline(always)]
                    |value| value,
                ),
                0,
            );
        }
        core::hint::cold_path();
        let mut misfits = 0;
        for number in 0..8 * K {
            misfits |=
                u32::from(self.format == Format::I8 && !runs[number / 8][number % 8].is_finite())
                    << number;
        }
        (
            self.each_code(
                runs,
                #[inline(always)]
                |value| self.made_ordinary(value),
            ),
            misfits,
        )
    }

    #[inline(always)]
    fn each_code<const K: usize>(
        &self,
        runs: [[f32; 8]; K],
        ordinary: impl Fn(f32) -> f32,
    ) -> [[u32; 2]; K] {
        let mut codes = [[0; 2]; K];
        for k in 0..K {
            codes[k] = self.format.codes(runs[k].map(
                #[inline(always)]
                |value| self.number(ordinary(value)),
            ));
        }
        codes
    }

    /// A value that has the same code, in the units of the divisor. An `fp8` would saturate an infinity, which so
    /// becomes a NaN.
    #[inline(always)]
    fn made_ordinary(&self, value: f32) -> f32 {
        let saturated = 512.0 * self.divisor.abs();
        match self.format {
            Format::Fp8 if !value.is_finite() => f32::NAN,
            Format::I8 if value.is_nan() => 0.0,
            _ => (value * self.factor).max(-saturated).min(saturated),
        }
    }

    /// What an ordinary value's code should be nearest to.
    #[inline(always)]
    fn number(&self, value: f32) -> f32 {
        if self.format.is_packed() {
            return (value - self.bias) * self.inverse;
        }
        // One correction makes the product the correctly rounded quotient, at a fraction of a division's cost.
        let estimate = value * self.inverse;
        fma(-fma(estimate, self.divisor, -value), self.inverse, estimate)
    }
}
