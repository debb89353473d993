//! What the emulator says of a wrong kernel, and what a launch refuses.

// The emulator checks these kernels, and on a GPU the wrong ones are never launched.
#![allow(clippy::undocumented_unsafe_blocks)]

use super::kernels;
use crate::tests::support::{Target, assert_error};
use crate::{Device, Emulation, Function, Grid, Matrix, Result, SharedLen};

fn make_mistake(device: &Device, kind: u32, blocks: usize) -> Result<Vec<u32>> {
    // The second row is not the kernel's.
    let mut values = Matrix::from_slice(device, (2, 64), &[9; 128])?;
    let arguments = (kind, &mut values.rows_mut(..1)?, SharedLen(64));
    unsafe { load!(device, mistake)?.launch(Grid::new(blocks, 64), arguments) }?;
    values.to_vec()
}

#[test]
fn the_emulator_names_the_kernel_the_thread_and_the_access() {
    let mistakes: [(usize, &[&str]); 7] = [
        (1, &["thread 63: `View::load` at", "element (0, 64) is outside a matrix of 1 x 64"]),
        (1, &["thread 5: `ViewMut::store` at", "element (1, 5) is outside"]),
        (1, &["thread 7: `Shared::load` at", "index 64 is outside 64 items"]),
        (2, &["thread 0: `ViewMut::store` at", "element (0, 0) races with a store by block"]),
        (1, &["`Shared::load` at", "barrier"]),
        (1, &["thread 0: deadlock: it waits in `sync_threads` at", "thread 9 has returned"]),
        (1, &["element (0, 0) races with a"]),
    ];
    for (kind, (blocks, words)) in (0..).zip(mistakes) {
        for seed in 0..6 {
            let result = make_mistake(&Device::emulated(Emulation::new().seed(seed)), kind, blocks);
            assert_error(result, &[words, &["mistake: block ", "kernels.rs:"]].concat());
        }
    }
}

kernel_tests!(a_bad_launch_is_refused_and_changes_nothing);

fn a_bad_launch_is_refused_and_changes_nothing(device: &Target) -> Result<()> {
    let (increment, mistake) = (load!(device, increment)?, load!(device, mistake)?);
    let mut values = Matrix::zeros(device.stream(), (1, 3))?;
    let mut launch = |grid| unsafe { increment.launch(grid, (&mut values,)) };
    for threads in [0, 48, 1024] {
        assert_error(launch(Grid::new(1, threads)), &["a multiple of 32 threads, up to 512"]);
    }
    assert_error(launch(Grid::new_3d([1, 2, 1], [32, 1, 1])), &["one dimension"]);
    assert_error(launch(Grid::new(1 << 31, 32)), &["2147483648 blocks"]);
    launch(Grid::new(0, 32))?;
    launch(Grid::new(1, 32))?;

    for len in [1 << 20, usize::MAX] {
        let result = unsafe { mistake.launch(Grid::new(1, 32), (1, &mut values, SharedLen(len))) };
        assert_error(result, &["bytes of shared memory"]);
    }
    let mut elsewhere = Matrix::zeros(&Device::cpu(), (1, 3))?;
    assert_error(
        unsafe { increment.launch(Grid::new(1, 32), (&mut elsewhere,)) },
        &["another on cpu"],
    );
    unsafe { increment.launch(Grid::new(1, 32), (&mut values.cols_mut(..0)?,)) }?;
    assert_eq!(values.to_vec()?, [1; 3]);

    let other = include_str!("ptx/cooperate.ptx");
    assert_error(
        Function::load(device, &kernels::increment, other),
        &["no kernel `increment`", "cooperate"],
    );
    let stale = other.replace("cooperate", "increment");
    assert_error(Function::load(device, &kernels::increment, &stale), &["[40, 40] bytes", "again"]);
    Ok(())
}

#[test]
fn the_cpu_device_names_the_emulator() {
    assert_error(load!(&Device::cpu(), increment), &["Function::load", "Device::emulated"]);
}
