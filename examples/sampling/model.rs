//! What stands in for a language model.

use cumat::{Device, Matrix, bf16};
use fastrand::Rng;

/// The model remembers only this much of a sequence: a context, which its last token decides.
pub const CONTEXTS: usize = 3;
pub const END_TOKEN: usize = 0;
/// Values in a token's key, and in its value.
pub const WIDTH: usize = 4;
/// What the codes in the caches are multiplied by. A real model is calibrated to find it.
pub const CACHE_SCALE: f32 = 1.0 / 16.0;

pub fn context_after(token: usize) -> usize {
    token % CONTEXTS
}

/// Side by side. They are the token's hexadecimal digits, which an `fp8` holds exactly.
pub fn key_and_value(token: usize) -> [bf16; 2 * WIDTH] {
    std::array::from_fn(|digit| bf16::from((token >> (4 * digit)) as u8 % 16))
}

/// A row for each context. In the last, the end is among the likelier tokens.
pub fn random_logits(vocabulary: usize) -> Vec<bf16> {
    let rng = &mut Rng::with_seed(0);
    let mut logits =
        Vec::from_iter((0..CONTEXTS * vocabulary).map(|_| bf16::from_f32(-(1.0 - rng.f32()).ln())));
    logits[(CONTEXTS - 1) * vocabulary + END_TOKEN] =
        bf16::from_f32((vocabulary as f32 / 10.0).ln());
    logits
}

pub struct Model {
    /// A row for each context.
    pub logits: Matrix<bf16>,
    /// These have a row for each token.
    pub keys_and_values: Matrix<bf16>,
    pub next_contexts: Matrix<u32>,
}

impl Model {
    pub fn new(device: &Device, logits: &[bf16]) -> cumat::Result<Self> {
        let vocabulary = logits.len() / CONTEXTS;
        let keys_and_values = Vec::from_iter((0..vocabulary).flat_map(key_and_value));
        let next_contexts = Vec::from_iter((0..vocabulary).map(|it| context_after(it) as u32));
        Ok(Self {
            logits: Matrix::from_slice(device, (CONTEXTS, vocabulary), logits)?,
            keys_and_values: Matrix::from_slice(device, (vocabulary, 2 * WIDTH), &keys_and_values)?,
            next_contexts: Matrix::from_slice(device, (vocabulary, 1), &next_contexts)?,
        })
    }
}
