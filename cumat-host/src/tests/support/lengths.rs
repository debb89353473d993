//! Offsets of bags, with the mixes of lengths that are hard.

use fastrand::Rng;

use super::{Target, random_len};
use crate::{Bags, Matrix, Result};

/// How many mixes there are.
pub const MIXES: usize = 8;

/// Offsets from zero to `len`.
pub fn mixed_offsets(rng: &mut Rng, mix: usize, len: usize) -> Vec<usize> {
    let (mut offsets, typical) = (vec![0], random_len(rng, len));
    while offsets[offsets.len() - 1] < len {
        let (end, count) = (offsets[offsets.len() - 1], offsets.len());
        let bag = match mix % MIXES {
            0 => len,
            1 => 1,
            2 => 127,
            // The edges of runs, tiles and spans.
            3 => (1 << rng.u32(2..13)) - end % 4,
            // Crowds of empty bags, between long ones.
            4 if !count.is_multiple_of(len / 3 + 2) => 0,
            4 => len / 3 + 1,
            5 => rng.usize(..3),
            6 => rng.usize(..=typical),
            _ => random_len(rng, len) - usize::from(rng.bool()),
        };
        offsets.push(len.min(end + bag));
    }
    offsets.extend([len].repeat(rng.usize(..3)));
    offsets
}

/// Any of those. A third of them leave out some of the list, at one end or at both.
pub fn random_offsets(rng: &mut Rng, len: usize) -> Vec<usize> {
    let mix = rng.usize(..2 * MIXES).min(MIXES - 1);
    let offsets = mixed_offsets(rng, mix, len);
    let first = if rng.u8(..5) == 0 { rng.usize(..offsets.len()) } else { 0 };
    let last = if rng.u8(..5) == 0 { rng.usize(first..offsets.len()) } else { offsets.len() - 1 };
    offsets[first..=last].to_vec()
}

/// Bags that the host knows nothing of.
pub fn bags_on_device(device: &Target, offsets: &[usize]) -> Result<Bags> {
    Bags::from_offsets(&Matrix::from_slice(device, (1, offsets.len()), offsets)?)
}
