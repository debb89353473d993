//! The arithmetic that defines a draw, which the kernels and the CPU device share.

use core::f32::consts::LOG2_E;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::scale_and_add;

/// The longest row. Its masses still have 32 bits.
pub const MAX_COLUMNS: usize = 1 << 30;

/// What a row that cannot be drawn from gives: -1 at either width.
pub const NO_TOKEN: u64 = u64::MAX;

/// One value for all rows, or a column with one for each.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Setting {
    /// The bits of the one value, or the address of the column.
    pub value: u64,
    /// Bytes from one item of the column to the next.
    pub stride: u64,
    /// Bytes in an item: 4 or 8, or zero if there is no column.
    pub item_bytes: u64,
}

impl Setting {
    /// The address of a row's item.
    #[inline(always)]
    pub fn at(&self, row: u64) -> u64 {
        self.value.wrapping_add(row.wrapping_mul(self.stride))
    }
}

/// The options of a draw. All but `top_k` are `f32`s.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Settings {
    /// What the logits are divided by.
    pub temperature: Setting,
    /// How many tokens to keep. Zero keeps them all. So does a negative number, whose bits exceed
    /// [`MAX_COLUMNS`] at either width.
    pub top_k: Setting,
    /// The share of those to keep.
    pub top_p: Setting,
    /// The least probability to keep, as a fraction of the largest.
    pub min_p: Setting,
}

/// Whether a draw can have this temperature.
#[inline(always)]
pub fn is_temperature(value: f32) -> bool {
    (0.0..f32::INFINITY).contains(&value)
}

/// Whether a draw can have this top-p or min-p.
#[inline(always)]
pub fn is_share(value: f32) -> bool {
    (0.0..=1.0).contains(&value)
}

/// What turns a difference of logits into a power of two: `log2(e) / temperature`, as two factors.
///
/// With one, the factor would overflow at the lowest temperatures, and the difference at the highest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Scale {
    /// A power of two, which multiplies the logits before they are subtracted. It is usually one.
    stretch: f32,
    /// Multiplies the difference. It is finite, so that equal logits give no NaN.
    factor: f32,
}

impl Scale {
    /// Between this temperature and its reciprocal, a difference that overflows has no mass anyway.
    const EXTREME: f32 = (1u128 << 100) as f32;

    /// For a valid temperature.
    #[inline(always)]
    pub fn new(temperature: f32) -> Self {
        let temperature = temperature.abs();
        let stretch = if temperature > Self::EXTREME { 0.25 } else { 1.0 };
        let stretch = if temperature < 1.0 / Self::EXTREME { (1u64 << 32) as f32 } else { stretch };
        Self { stretch, factor: (LOG2_E / (temperature * stretch)).min(f32::MAX) }
    }

    /// The scale for logits up to `max`. A large one would overflow if it were stretched, and need not
    /// be: the next logit is so far below it that the factor alone leaves that no mass.
    #[inline(always)]
    pub fn below(self, max: f32) -> Self {
        Self { stretch: if max.abs() < 1.0 { self.stretch } else { self.stretch.min(1.0) }, ..self }
    }

    /// A logit's probability is two to this power times that of `max`, which was given to [`Scale::below`].
    #[inline(always)]
    pub fn exponent(self, logit: f32, max: f32) -> f32 {
        scale_and_add(logit, self.stretch, -max * self.stretch) * self.factor
    }

    /// The inverse of [`Scale::exponent`], but for rounding.
    #[inline(always)]
    fn logit(self, exponent: f32, max: f32) -> f32 {
        // The reciprocal of a power of two, with no division.
        let shrink = f32::from_bits(2 * 1.0f32.to_bits() - self.stretch.to_bits());
        let logit = scale_and_add(max, self.stretch, exponent / self.factor) * shrink;
        // A subnormal `max` may not have survived the round trip.
        if exponent == 0.0 { max } else { logit }
    }
}

/// The valid settings of one row.
#[derive(Clone, Copy)]
pub struct Filters {
    /// That of the temperature.
    pub scale: Scale,
    /// Unless it keeps the whole row.
    pub top_k: Option<u32>,
    /// As a fraction of 2^64, unless it is one.
    pub top_p: Option<u64>,
    /// Zero keeps everything.
    pub min_p: f32,
}

impl Filters {
    /// There are none if a setting is invalid. `read` gives a setting's bits for the row.
    #[inline(always)]
    pub fn new(settings: &Settings, cols: u32, read: impl Fn(&Setting) -> u64) -> Option<Self> {
        let temperature = f32::from_bits(read(&settings.temperature) as u32);
        let top_k = read(&settings.top_k);
        let top_p = f32::from_bits(read(&settings.top_p) as u32);
        let min_p = f32::from_bits(read(&settings.min_p) as u32);
        let is_valid = is_temperature(temperature) & is_share(top_p) & is_share(min_p);
        let top_k = if temperature == 0.0 { 1 } else { top_k };
        let share = (top_p * (1u128 << 64) as f32) as u64;
        is_valid.then_some(Self {
            scale: Scale::new(temperature),
            top_k: (1..cols.into()).contains(&top_k).then_some(top_k as u32),
            // Less what rounding to an `f32` can have added: 0.3 of ten equal tokens is three.
            top_p: (top_p < 1.0).then_some(share - (share >> f32::MANTISSA_DIGITS)),
            min_p,
        })
    }

    /// Whether they keep every token, whatever the logits.
    #[inline(always)]
    pub fn keep_all(&self) -> bool {
        self.top_k.is_none() & self.top_p.is_none() & (self.min_p == 0.0)
    }
}

/// The `f32` or `f64` with these bits and this size as a fraction of 2^64, if it is in `[0, 1)`.
#[inline(always)]
pub fn fraction(bits: u64, bytes: u64) -> Option<u64> {
    let uniform =
        if bytes == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
    (0.0..1.0).contains(&uniform).then_some((uniform * (1u128 << 64) as f64) as u64)
}

/// That fraction of a mass, rounded down. So it is less than the mass, unless that is zero.
#[inline(always)]
pub fn part_of(mass: u64, fraction: u64) -> u64 {
    ((u128::from(mass) * u128::from(fraction)) >> 64) as u64
}

const SIGN: u32 = 1 << 31;
const ZERO_ORDINAL: u32 = f32::INFINITY.to_bits();

/// The ordinal of negative infinity.
pub const LAST_ORDINAL: u32 = 2 * ZERO_ORDINAL;

/// The place of a logit in descending order, from zero for infinity. It is not NaN, and both zeros are
/// one. The low bits that are zero in a widened half are zero here too.
#[inline(always)]
pub fn ordinal(logit: f32) -> u32 {
    let bits = logit.to_bits();
    if bits < SIGN { ZERO_ORDINAL.wrapping_sub(bits) } else { ZERO_ORDINAL + (bits - SIGN) }
}

/// The logit with this ordinal.
#[inline(always)]
pub fn logit(ordinal: u32) -> f32 {
    let sign = if ordinal > ZERO_ORDINAL { SIGN } else { 0 };
    f32::from_bits(sign | ordinal.abs_diff(ZERO_ORDINAL))
}

/// What the filters keep. Of two cuts, the lesser keeps less.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct Cut(u64);

impl Cut {
    /// The least.
    pub const NOTHING: Self = Self(0);

    /// Everything before `ordinal`, and up to `ties` of the first tokens that have it.
    #[inline(always)]
    pub fn new(ordinal: u32, ties: u64) -> Self {
        Self(u64::from(ordinal) << 32 | ties.min(u32::MAX.into()))
    }

    /// Everything up to `ordinal`.
    #[inline(always)]
    pub fn through(ordinal: u32) -> Self {
        Self::new(ordinal, u64::MAX)
    }

    /// Enough tokens of `ordinal`, which each have `mass`, to make up what is `lacking`, and at least one.
    #[inline(always)]
    pub fn making_up(ordinal: u32, mass: u64, lacking: u64) -> Self {
        Self::new(ordinal, lacking.saturating_sub(1) / mass.max(1) + 1)
    }

    /// The last that it keeps any of.
    #[inline(always)]
    pub fn ordinal(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The most that it keeps of those.
    #[inline(always)]
    pub fn ties(self) -> u32 {
        self.0 as u32
    }
}

/// How the logits of one row become masses.
#[derive(Clone, Copy)]
pub struct Softmax {
    /// The largest logit, which is finite.
    pub max: f32,
    /// That of the temperature, below it.
    pub scale: Scale,
    /// The mass of that logit: a power of two that keeps the row's total within 2^62.
    pub unit: f32,
}

impl Softmax {
    /// For a row of `cols` logits, which is not empty. There is none unless the largest is finite.
    #[inline(always)]
    pub fn new(max: f32, scale: Scale, cols: u32) -> Option<Self> {
        let unit = (1u64 << (30 + (cols - 1).leading_zeros())) as f32;
        max.is_finite().then_some(Self { max, scale: scale.below(max), unit })
    }

    /// A logit's probability is two to this power times the largest.
    #[inline(always)]
    pub fn exponent(&self, logit: f32) -> f32 {
        self.scale.exponent(logit, self.max)
    }

    /// The last ordinal whose exponent is at least `exponent`, and no earlier than the largest logit's.
    #[inline(always)]
    pub fn last_from(&self, exponent: f32) -> u32 {
        let exponent = exponent.min(0.0);
        let least = self.scale.logit(exponent, self.max);
        // That sum may have been rounded down.
        ordinal(least) - u32::from(self.exponent(least) < exponent)
    }
}
