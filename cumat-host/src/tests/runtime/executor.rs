//! What the executor makes of a plan that is wrong, or too large.

use cumat_kernels::copy::fill::{FillParams, fill};

use crate::base::Region;
use crate::driver::{LaunchShape, Step};
use crate::matrix::output;
use crate::ops::copy::plan::copy;
use crate::runtime::{Call, Steps};
use crate::tests::support::spy::Spy;
use crate::tests::support::{Target, assert_error};
use crate::{Emulation, Error, Matrix, Result};

/// Runs a plan that gets a row that its call reads, one that it writes, and one that it has not named.
fn run(device: &Target, plan: impl Fn(&mut Steps, [Region; 3])) -> Result<()> {
    let mut matrix = Matrix::<u32>::zeros(device, (3, 8))?;
    let unnamed = matrix.row(2)?.input().region;
    let (mut written, rest) = matrix.split_at_row_mut(1)?;
    let read = rest.row(0)?;
    let (mut call, dst) = Call::writing("a test", output(&mut written));
    let src = call.read(read.input())?;
    // SAFETY: the emulator checks every access.
    unsafe { call.run_on_gpu(|steps| plan(steps, [src, dst, unnamed])) }?;
    device.synchronize()
}

#[test]
fn the_emulator_fails_a_kernel_that_touches_what_its_call_did_not_declare() -> Result<()> {
    let copy_between = |from: usize, to: usize| {
        // A strided copy takes a kernel.
        let column = |row: Region| Region { col_stride: 8, cols: 4, ..row };
        run(&Target::small_tiles(0), |steps, rows| {
            copy(steps, column(rows[from]), column(rows[to]))
        })
    };
    assert_error(copy_between(2, 1), &["read", "did not declare"]);
    assert_error(copy_between(1, 0), &["written", "did not declare"]);
    let past_its_scratch = |steps: &mut Steps, _| {
        let src = steps.scratch::<u8>(100).address;
        steps.push(Step::Copy { src, dst: src + 60, bytes: 41 });
    };
    assert_error(run(&Target::small_tiles(0), past_its_scratch), &["did not declare"]);
    copy_between(0, 1)
}

#[test]
fn scratch_larger_than_the_device_is_refused_without_an_allocation() {
    let spy = Spy::emulated(Emulation::new());
    let result = run(&spy.open().unwrap(), |steps, _| {
        spy.arm(None);
        steps.zeroed::<u64>(u64::MAX);
    });
    assert!(matches!(result, Err(Error::OutOfMemory { .. })));
    assert!(!spy.books().calls.contains_key(&crate::tests::support::spy::Call::Allocate));
}

#[test]
fn a_grid_that_no_gpu_takes_is_an_error_and_no_fault() -> Result<()> {
    let device = Target::small_tiles(0);
    for blocks in [1 << 31, (1 << 32) + 1] {
        let (grid, params): (_, FillParams) =
            (LaunchShape { blocks, threads: 32, shared_bytes: 0 }, bytemuck::Zeroable::zeroed());
        let result = run(&device, |steps, _| steps.launch(&fill, grid, &params));
        assert!(matches!(result, Err(Error::TooMany { found, .. }) if found as u64 == blocks));
    }
    assert_eq!(Matrix::<u8>::zeros(&device, (1, 2))?.to_vec()?, [0, 0]);
    Ok(())
}
