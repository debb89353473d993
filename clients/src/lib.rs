//! What the clients share, and a C interface through which Python calls cumat.

mod bridge;
mod capsule;
#[cfg(feature = "cudarc")]
pub mod communicator;
mod gradient;
mod handle;
mod operations;
mod order;
mod quantised;
pub mod sharded;

use anyhow::{Result, ensure};
use cumat::{Device, Matrix, Stream};

/// Keeps a GPU's stream from reaching new work for tens of milliseconds, so that a missing wait
/// shows.
///
/// # Errors
/// If the GPU has no 2 GiB to spare.
pub fn keep_busy(stream: &Stream) -> cumat::Result<()> {
    let len = if stream.device() == Device::cpu() { 1 } else { 1 << 29 };
    let mut ballast = Matrix::<u32>::zeros(stream, (1, len))?;
    (1..=80).try_for_each(|value| ballast.fill(value))
}

/// Runs a check of ordering three times, since a first call may load code and wait for the GPU.
/// A round returns whether all of it was queued while its stream was still busy.
///
/// # Errors
/// If a round fails, or none could have shown a missing wait.
pub fn in_rounds(name: &str, round: impl FnMut(usize) -> Result<bool>) -> Result<()> {
    let result = (0..3).map(round).collect::<Result<Vec<bool>>>().and_then(|overlapped| {
        ensure!(overlapped.contains(&true), "the results are right, but the host had waited");
        Ok(())
    });
    match &result {
        Ok(()) => println!("ok    {name}"),
        Err(error) => println!("FAIL  {name}: {error:#}"),
    }
    result
}

/// Small whole numbers, whose sums and products are exact in `f32`.
pub fn whole_numbers(len: usize, seed: usize) -> Vec<f32> {
    let hash = |i: usize| (i + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60;
    (0..len).map(|i| hash(i) as f32 - 7.0).collect()
}

/// Compares two lists.
///
/// # Errors
/// With their first difference.
pub fn ensure_same(what: &str, found: &[f32], expected: &[f32]) -> Result<()> {
    ensure!(found.len() == expected.len(), "{what} has {} elements", found.len());
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        ensure!(found == expected, "element {i} of {what} is {found}, not {expected}");
    }
    Ok(())
}
