//! Philox4x32-10 (Salmon et al., 2011). Its sequence is a stored format, and must never change.

/// cumat's random numbers, for your own code. They are not for cryptography.
///
/// A seed and a step name a sequence, and any thread can compute any of its numbers, so threads share nothing.
/// Number `n` is the one that `Matrix::fill_uniform` would write to element `n` from the state `[seed, step]`. It is
/// the same on every device, and in every release.
///
/// ```
/// use cumat_device::prelude::*;
///
/// /// Pass another step each time.
/// fn dropout(x: f32, position: u64, seed: u64, step: u64) -> f32 {
///     if Philox::new(seed, step).f32_at(position) < 0.1 { 0.0 } else { x / 0.9 }
/// }
/// assert_eq!(Philox::new(0, 0).f32_at(1), 0.88052016);
/// ```
///
/// Numbers come in *blocks* of 128 bits, and one number costs as much as its whole block.
#[doc(alias("rand", "random", "rng", "curand"))]
#[derive(Clone, Copy, Debug)]
pub struct Philox {
    seed: u64,
    step: u64,
}

impl Philox {
    /// The sequence of a state.
    #[inline(always)]
    pub const fn new(seed: u64, step: u64) -> Self {
        Self { seed, step }
    }

    /// The bits of a block.
    #[inline(always)]
    pub fn bits(self, block: u64) -> [u32; 4] {
        const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
        const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

        let (block, step, mut key) = (halves(block), halves(self.step), halves(self.seed));
        let mut counter = [block[0], block[1], step[0], step[1]];
        for _ in 0..10 {
            let [low, high] = halves(MULTIPLIERS[0] * u64::from(counter[0]));
            let [other_low, other_high] = halves(MULTIPLIERS[1] * u64::from(counter[2]));
            counter =
                [other_high ^ counter[1] ^ key[0], other_low, high ^ counter[3] ^ key[1], low];
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        counter
    }

    /// A block as four numbers in `[0, 1)`, of 24 bits each.
    #[inline(always)]
    pub fn f32s(self, block: u64) -> [f32; 4] {
        let words = self.bits(block);
        let single = |i: usize| (words[i] >> 8) as f32 / (1 << 24) as f32;
        [single(0), single(1), single(2), single(3)]
    }

    /// A block as two numbers in `[0, 1)`, of 53 bits each.
    #[inline(always)]
    pub fn f64s(self, block: u64) -> [f64; 2] {
        let words = self.bits(block);
        let bits = |i: usize| u64::from(words[i + 1]) << 32 | u64::from(words[i]);
        let double = |i: usize| (bits(i) >> 11) as f64 / (1u64 << 53) as f64;
        [double(0), double(2)]
    }

    /// Number `n` of all the [`f32s`](Self::f32s).
    #[inline(always)]
    pub fn f32_at(self, n: u64) -> f32 {
        // An index would put the array in local memory.
        let [a, b, c, d] = self.f32s(n / 4);
        let (even, odd) = if n & 2 == 0 { (a, b) } else { (c, d) };
        if n.is_multiple_of(2) { even } else { odd }
    }

    /// Number `n` of all the [`f64s`](Self::f64s).
    #[inline(always)]
    pub fn f64_at(self, n: u64) -> f64 {
        let [even, odd] = self.f64s(n / 2);
        if n.is_multiple_of(2) { even } else { odd }
    }
}

#[inline(always)]
fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}
