//! The kinds of code, and what each stands for before it is scaled.

use core::ops::Index;

use cumat_device::raw::intrinsics::{e4m3_to_f32, f32_to_e4m3, low_bytes, permute_bytes};

/// How a line is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An E4M3 float for each column. Scales are kept apart.
    Fp8,
    /// An `i8` for each column. Scales are kept apart.
    I8,
    /// A `u8` for each column, and then a scale and a bias as `f32`s.
    Packed8,
    /// Four bits for each column, the lower ones first, and then a scale and a bias as `f16`s.
    Packed4,
}

/// A value for each format.
pub struct ByFormat<V>(pub [V; 4]);

impl<V> Index<Format> for ByFormat<V> {
    type Output = V;

    fn index(&self, format: Format) -> &V {
        &self.0[format as usize]
    }
}

/// A [`ByFormat`]. In `value`, `FORMAT` is the format's number, and `$name!()` its name.
macro_rules! by_format {
    ($format:ident, $name:ident => $value:expr) => {
        by_format!(@each $format, $name, $value; Fp8 "fp8" I8 "i8" Packed8 "packed8" Packed4 "packed4")
    };
    (@each $format:ident, $name:ident, $value:expr; $($variant:ident $text:literal)+) => {
        $crate::quantised::ByFormat([$({
            const $format: u32 = $crate::quantised::Format::$variant as u32;
            #[allow(unused_macros)]
            macro_rules! $name {
                () => { $text };
            }
            $value
        }),+])
    };
}

pub(crate) use by_format;

/// The last bit of a float from here to twice as much is worth one. So its low bits are an integer, and converting
/// between the two takes an addition. The hardware's own conversions run at an eighth of that rate.
const UNITS: f32 = (1 << 23) as f32;

/// The high bit of each byte. Flipping it turns an `i8` into a `u8` that is 128 more.
const SIGNS: u32 = 0x8080_8080;

impl Format {
    /// The one that has this number.
    #[inline(always)]
    pub(crate) const fn of(number: u32) -> Self {
        match number {
            0 => Self::Fp8,
            1 => Self::I8,
            2 => Self::Packed8,
            _ => Self::Packed4,
        }
    }

    /// The size of the scale and the bias at the end of a line, if they are there.
    #[inline(always)]
    pub const fn tail_bytes(self) -> u32 {
        match self {
            Self::Fp8 | Self::I8 => 0,
            Self::Packed8 => 8,
            Self::Packed4 => 4,
        }
    }

    /// Whether they are.
    #[inline(always)]
    pub const fn is_packed(self) -> bool {
        self.tail_bytes() > 0
    }

    /// The whole bytes that this many codes fill.
    #[inline(always)]
    pub const fn bytes_of(self, codes: u64) -> u64 {
        if matches!(self, Self::Packed4) { codes / 2 } else { codes }
    }

    /// The number that code `i` of a word stands for.
    #[inline(always)]
    pub(super) fn number(self, word: u32, i: u32) -> f32 {
        match self {
            Self::Fp8 => e4m3_to_f32(word, i),
            Self::I8 => above_units(word ^ SIGNS, i) - (UNITS + 128.0),
            Self::Packed8 => above_units(word, i) - UNITS,
            Self::Packed4 => above_units(word >> (4 * (i % 2)) & 0x0f0f_0f0f, i / 2) - UNITS,
        }
    }

    /// The codes that are nearest to eight numbers, with ties to even. An integer code gets its least for a NaN.
    #[inline(always)]
    pub(super) fn codes(self, numbers: [f32; 8]) -> [u32; 2] {
        let (least, most) = match self {
            Self::Fp8 => return bytemuck::cast::<_, [[f32; 4]; 2]>(numbers).map(f32_to_e4m3),
            Self::I8 => (-128.0, 127.0),
            Self::Packed8 => (0.0, 255.0),
            Self::Packed4 => (0.0, 15.0),
        };
        let mut integers = [0; 8];
        for i in 0..8 {
            integers[i] = (numbers[i].max(least).min(most) + 1.5 * UNITS).to_bits();
        }
        let [a, b, c, d, e, f, g, h] = integers;
        match self {
            Self::Packed4 => [low_bytes([a, c, e, g]) | low_bytes([b, d, f, h]) << 4, 0],
            _ => [low_bytes([a, b, c, d]), low_bytes([e, f, g, h])],
        }
    }
}

/// [`UNITS`] plus one byte of a word.
#[inline(always)]
fn above_units(word: u32, byte: u32) -> f32 {
    f32::from_bits(permute_bytes([word, UNITS.to_bits()], 0x7650 | byte))
}
