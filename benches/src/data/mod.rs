//! Descriptions of random inputs, from which cumat and the peers each make their own.

mod buffer;
mod element;
mod lengths;
mod operand;
mod picks;

use fastrand::Rng;
use rayon::prelude::*;

pub use buffer::{Buffer, Placement};
pub use element::{Element, Scalar};
pub(crate) use element::{with_any, with_castable, with_number, with_one_of};
pub use lengths::Lengths;
pub use operand::{Arrangement, Operand, Values};
pub use picks::{Lookup, Picks, Spread};

/// The same values for the same seed, on any number of threads.
fn fill_random<T: Scalar>(values: &mut [T], seed: u32, draw: impl Fn(&mut Rng) -> T + Sync) {
    values.par_chunks_mut(1 << 16).enumerate().for_each(|(number, chunk)| {
        let mut rng = Rng::with_seed(u64::from(seed) << 32 | number as u64).fork();
        chunk.fill_with(|| draw(&mut rng));
    });
}
