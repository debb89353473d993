//! The arithmetic of penalties, log-probabilities and speculation, which the kernels and the CPU device share.

use core::f32::consts::LN_2;

use bytemuck::{Pod, Zeroable};
use cumat_device::GpuFloat;
use cumat_device::raw::intrinsics::{exp2, f32_to_u64};

use crate::draw::rules::Scale;

/// In a token's *tally*, the bit for being in the prompt. The others count it in the output.
pub const IN_PROMPT: u32 = 1 << 31;

/// Whether a draw can have this repetition penalty.
#[inline(always)]
pub fn is_repetition(value: f32) -> bool {
    (f32::MIN_POSITIVE..f32::INFINITY).contains(&value)
}

/// The valid penalties of one request.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Penalties {
    repetition: f32,
    reciprocal: f32,
    frequency: f32,
    presence: f32,
}

impl Penalties {
    /// There are none if one is invalid.
    #[inline(always)]
    pub fn new(repetition: f32, frequency: f32, presence: f32) -> Option<Self> {
        (is_repetition(repetition) & frequency.is_finite() & presence.is_finite()).then_some(Self {
            repetition,
            reciprocal: 1.0 / repetition,
            frequency,
            presence,
        })
    }

    /// Whether they change no logit.
    #[inline(always)]
    pub fn are_off(&self) -> bool {
        !self.see_prompt() & (self.frequency == 0.0) & (self.presence == 0.0)
    }

    /// Whether the prompt matters to them.
    #[inline(always)]
    pub fn see_prompt(&self) -> bool {
        self.repetition != 1.0
    }

    /// The logit of a token with this [tally](IN_PROMPT), which is not zero.
    #[inline(always)]
    pub fn apply(&self, logit: f32, tally: u32) -> f32 {
        // One step of correction rounds the quotient as a division would, with no branch.
        let rough = logit * self.reciprocal;
        let lack = GpuFloat::mul_add(-rough, self.repetition, logit);
        let quotient = GpuFloat::mul_add(lack, self.reciprocal, rough);
        let logit = if logit > 0.0 { quotient } else { logit * self.repetition };
        let count = tally & !IN_PROMPT;
        if count == 0 { logit } else { logit - self.frequency * count as f32 - self.presence }
    }
}

/// What a task draws from.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Distribution {
    /// That of the temperature, below `max`.
    pub scale: Scale,
    /// The largest logit, which is finite.
    pub max: f32,
    /// The sum of the probabilities that are kept, as a multiple of the largest.
    pub total: f32,
    /// The filters keep the logits above this one, and those that equal it up to a position.
    pub last: f32,
    /// That position.
    pub last_tie: u32,
}

impl Distribution {
    /// Whether the filters keep a token, and it is not masked.
    #[inline(always)]
    pub fn keeps(&self, token: u32, logit: f32) -> bool {
        (logit >= f32::MIN)
            & ((logit > self.last) | (logit == self.last) & (token <= self.last_tie))
    }

    /// Negative infinity for a token that is not kept.
    #[inline(always)]
    pub fn log_probability(&self, token: u32, logit: f32) -> f32 {
        let log = self.scale.exponent(logit, self.max) * LN_2 - GpuFloat::ln(self.total);
        if self.keeps(token, logit) { log } else { f32::NEG_INFINITY }
    }

    /// Zero for a token that is not kept.
    #[inline(always)]
    pub fn probability(&self, token: u32, logit: f32) -> f32 {
        let probability = exp2(self.scale.exponent(logit, self.max)) * (1.0 / self.total);
        if self.keeps(token, logit) { probability } else { 0.0 }
    }
}

/// Whether the model that made the drafts can have given this.
#[inline(always)]
pub fn is_probability(value: f32) -> bool {
    (0.0..=1.0).contains(&value)
}

/// Whether a random `share` of 2^64 accepts a draft, whose probabilities are `target` here and `proposed`
/// where it was drawn.
#[inline(always)]
pub fn accepts(target: f32, proposed: f32, share: u64) -> bool {
    /// Within the accuracy of `target`, so that rounding never refuses a draft from the same distribution.
    const GRACE: f64 = 1.0 - 1.0 / (1 << 17) as f64;

    let uniform = share as f64 * (GRACE / (1u128 << 64) as f64);
    (proposed > 0.0) & (uniform * f64::from(proposed) < f64::from(target))
}

/// The mass of a residual of one.
const RESIDUAL_UNIT: f32 = (1u64 << 61) as f32;

/// What is left of a token's probability for the draw after a refusal. It has a [mass](residual_mass),
/// unless it is zero.
#[inline(always)]
pub fn residual(target: f32, proposed: f32) -> f32 {
    let left = target - proposed;
    if left >= 1.0 / RESIDUAL_UNIT { left } else { 0.0 }
}

/// A sum of residuals as an integer.
#[inline(always)]
pub fn residual_mass(residual: f32) -> u64 {
    f32_to_u64(residual * RESIDUAL_UNIT)
}
