//! Random numbers, and drawing with them from weights or logits.

pub(crate) mod draw;
pub(crate) mod random;
pub(crate) mod sample;
