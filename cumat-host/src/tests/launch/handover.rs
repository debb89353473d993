//! Releases, acquires and fences.

// The right kernels order each use of an element, and only the emulator gets the wrong ones.
#![allow(clippy::undocumented_unsafe_blocks)]

use super::handover_kernels as kernels;
use crate::tests::support::{Target, assert_error};
use crate::{Device, Emulation, Grid, Matrix, Result, SharedLen};

const THREADS: usize = 64;

kernel_tests!(blocks_hand_rows_on);

fn blocks_hand_rows_on(device: &Target) -> Result<()> {
    let blocks = if device.is_cuda() { 3000 } else { 9 };
    relay(device, 0, blocks)?;
    last_block_sums(device, 0, blocks)
}

#[test]
fn the_emulator_finds_each_missing_step() {
    for (omitted, seed) in (1..=3).flat_map(|omitted| [(omitted, 0), (omitted, 1)]) {
        let device = || Device::emulated(Emulation::new().seed(seed));
        assert_error(relay(&device(), omitted, 4), &["`View::load` at", "races with a store"]);
        assert_error(last_block_sums(&device(), omitted, 4), &["races with a store"]);
    }
}

fn relay(device: &Device, omitted: u32, blocks: usize) -> Result<()> {
    let mut expected = Vec::from_iter(0..THREADS as u32);
    expected.resize((blocks + 1) * THREADS, 0);
    let mut rows = Matrix::from_slice(device, (blocks + 1, THREADS), &expected)?;
    let mut flags = Matrix::zeros(device, (1, blocks + 1))?;
    let arguments = (omitted, &mut rows, &mut flags, SharedLen(1));
    unsafe { load!(device, kernels::relay)?.launch(Grid::new(blocks, THREADS), arguments) }?;
    for (row, col) in (0..blocks * THREADS).map(|at| (at / THREADS, at % THREADS)) {
        let next = (row + 1) * THREADS;
        expected[next + col] =
            expected[next - 1 - col].wrapping_add(expected[row / 2 * THREADS + col]);
    }
    assert_eq!(rows.to_vec()?, expected);
    Ok(())
}

fn last_block_sums(device: &Device, omitted: u32, blocks: usize) -> Result<()> {
    let (mut rows, mut finished) =
        (Matrix::zeros(device, (blocks, THREADS))?, Matrix::zeros(device, (1, 1))?);
    let function = load!(device, kernels::last_block_sums)?;
    unsafe { function.launch(Grid::new(blocks, THREADS), (omitted, &mut rows, &mut finished)) }?;
    let sums = (0..THREADS).map(|col| (col * blocks * (blocks - 1) / 2) as u32);
    assert_eq!(rows.to_vec()?[..THREADS], Vec::from_iter(sums));
    assert_eq!(finished.to_vec()?, [0]);
    Ok(())
}
