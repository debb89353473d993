//! Tests that make the driver fail, call by call, under every operation.

mod after_fault;
mod driver;
mod steps;

use std::collections::BTreeSet;

use crate as cumat;
use crate::device::Context;
use crate::emulator::Emulator;
use crate::error::Fault;
use crate::gpu::{Driver, Gpu, StreamId};
use crate::plan::{self, Tuning};
use crate::region::Region;
use crate::{Device, Emulation, Error, Matrix, MemoryUsage, Result, Stream};
use driver::{Call, Failing, Failure, Spread};
use steps::{Operands, STEPS, Step};

/// A failing driver, on which to open one device after another.
struct Bench {
    driver: Failing,
    tuning: Tuning,
}

impl Bench {
    fn new(driver: impl Driver + 'static, tuning: Tuning) -> Self {
        Self { driver: Failing::new(driver), tuning: steps::in_small_pieces(tuning) }
    }

    fn emulated() -> Self {
        Self::new(Emulator::new(1), Tuning::SMALL)
    }

    fn open(&self) -> Result<Device, Fault> {
        let gpu = Gpu::new(self.driver.clone(), self.tuning)?;
        Ok(Device::from_context(Context::new("failing".into(), Some(gpu))))
    }

    /// Fails up to `most` calls to each method in each step: the first few, and the last. Returns
    /// the methods that have failed.
    fn sweep(&self, most: usize, spread: Spread, applies: fn(Call) -> bool) -> BTreeSet<Call> {
        let mut failed = BTreeSet::new();
        for &(name, step) in STEPS {
            let case = Case::new(name, step).unwrap();
            let (device, mut operands) = self.set_up();
            self.driver.arm(None);
            step(&mut operands).unwrap();
            let calls = self.driver.books().calls.clone();
            assert!(operands.contents().unwrap() == case.after, "{name}");
            drop((device, operands));
            self.driver.reset().unwrap();

            for (call, count) in calls.into_iter().filter(|&(call, _)| applies(call)) {
                // The events of a stream's ring are all made alike.
                let most = if call == Call::CreateEvent { 3 } else { most };
                for number in (0..count).filter(|&number| number + 1 < most || number + 1 == count)
                {
                    failed.extend(
                        self.check(&case, Failure { call, number, spread }).then_some(call),
                    );
                }
            }
        }
        failed
    }

    fn set_up(&self) -> (Device, Operands) {
        let device = self.open().unwrap();
        let operands = Operands::new(&device).unwrap();
        (device, operands)
    }

    /// Returns whether the step got as far as the failure: how often it polls depends on timing.
    fn check(&self, case: &Case, failure: Failure) -> bool {
        let Failure { call, spread, .. } = failure;
        let context = format!("{}, {failure:?}", case.name);
        let (device, mut operands) = self.set_up();
        self.driver.arm(Some(failure));
        let result = (case.step)(&mut operands);
        let has_failed = self.driver.books().has_failed;
        if spread != Spread::Everything || !has_failed {
            self.driver.arm(None);
        }

        // Work that has no event cannot be waited for, so nothing may follow it.
        let may_be_dead = has_failed && (spread == Spread::Everything || call == Call::Record);
        let is_shortage =
            matches!(call, Call::Allocate | Call::LockPages) && spread != Spread::Everything;
        match (&result, operands.contents()) {
            (Ok(()) | Err(Error::Device { .. }), Err(Error::Device { .. })) if may_be_dead => {}
            (Ok(()), Ok(contents)) => assert!(contents == case.after, "wrong result: {context}"),
            (Err(Error::OutOfMemory { .. }), Ok(contents)) if has_failed && is_shortage => {
                assert!((call, spread) != (Call::Allocate, Spread::None), "no retry: {context}");
                assert!(contents == case.before, "the destination has changed: {context}");
            }
            (Err(Error::Device { .. }), Ok(_)) if has_failed && !is_shortage => {}
            (_, contents) => panic!("{result:?}, then {:?}: {context}", contents.err()),
        }
        drop(operands);

        if !may_be_dead {
            let mut operands = Operands::new(&device).expect(&context);
            (case.step)(&mut operands).expect(&context);
            assert!(operands.contents().expect(&context) == case.after, "afterwards: {context}");
            drop(operands);
            device.release_unused_memory().expect(&context);
            assert_eq!(device.memory_usage(), MemoryUsage::default(), "{context}");

            // If one of these fails for a free, the device might still reach that memory.
            let may_leak =
                matches!(call, Call::Wait | Call::Synchronize | Call::Free | Call::UnlockPages);
            let books = self.driver.books();
            let leaked = books.allocated.len() + books.locked.len();
            drop(books);
            assert!(leaked <= usize::from(may_leak), "{leaked} leaks: {context}");
        }
        drop(device);
        self.driver.reset().expect(&context);
        has_failed
    }
}

/// A step, and the operands before and after it on the CPU.
struct Case {
    name: &'static str,
    step: Step,
    before: ([Vec<f32>; 3], Vec<u8>),
    after: ([Vec<f32>; 3], Vec<u8>),
}

impl Case {
    fn new(name: &'static str, step: Step) -> Result<Self> {
        let mut operands = Operands::new(&Device::cpu())?;
        let before = operands.contents()?;
        step(&mut operands)?;
        Ok(Self { name, step, before, after: operands.contents()? })
    }
}

fn takes_memory(call: Call) -> bool {
    matches!(call, Call::Allocate | Call::LockPages)
}

#[test]
fn any_one_call_may_fail() {
    let failed = Bench::emulated().sweep(usize::MAX, Spread::None, |_| true);
    assert_eq!(failed.len(), Call::Launch as usize + 1, "only {failed:?} were reached");
}

#[test]
fn memory_may_run_out_at_any_point() {
    assert_eq!(Bench::emulated().sweep(usize::MAX, Spread::SameCall, takes_memory).len(), 2);
}

#[test]
fn the_device_may_die_at_any_point() {
    let failed = Bench::emulated().sweep(usize::MAX, Spread::Everything, |_| true);
    assert_eq!(failed.len(), Call::Launch as usize + 1, "only {failed:?} were reached");
}

/// For each method, only a step's last call fails, and for memory its first too.
fn sweep_briefly(bench: Bench) {
    let failed = bench.sweep(1, Spread::None, |_| true);
    assert!(failed.is_superset(&[Call::Launch, Call::Copy, Call::Record, Call::Free].into()));
    assert_eq!(bench.sweep(2, Spread::SameCall, takes_memory).len(), 2);
}

#[test]
fn calls_may_fail_with_the_tiles_of_a_gpu() {
    sweep_briefly(Bench::new(Emulator::new(2), Tuning::GPU));
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
fn calls_may_fail_on_cuda() {
    #[cfg(feature = "cuda")]
    let bench = crate::cuda::connect(0).map(|(driver, tuning, _)| Bench::new(driver, tuning));
    #[cfg(not(feature = "cuda"))]
    let bench = Device::cuda(0).map(|_| -> Bench { unreachable!() });
    sweep_briefly(bench.unwrap());
}

#[test]
fn a_stream_or_a_timer_that_fails_to_start_loses_no_handle() -> Result<()> {
    let handles_after = |failures: &[(Call, usize)]| {
        let bench = Bench::emulated();
        let device = bench.open().unwrap();
        let start = || Stream::new(&device)?.time(|| Result::<()>::Ok(()));
        for &(call, number) in failures {
            bench.driver.arm(Some(Failure { call, number, spread: Spread::None }));
            assert!(matches!(start(), Err(Error::Device { .. })), "{call:?} {number}");
        }
        bench.driver.arm(None);
        start().map(|_| bench.driver.books().handles())
    };
    let failures = [
        (Call::CreateEvent, 100),
        (Call::CreateStream, 0),
        (Call::CreateEvent, 1),
        (Call::Record, 0),
    ];
    assert_eq!(handles_after(&failures)?, handles_after(&[])?);
    Ok(())
}

#[test]
fn a_device_that_fails_to_open_is_an_error() {
    for (call, number) in
        [(Call::CreateEvent, 0), (Call::CreateEvent, 100), (Call::CreateStream, 0)]
    {
        let bench = Bench::emulated();
        bench.driver.arm(Some(Failure { call, number, spread: Spread::None }));
        assert!(matches!(bench.open(), Err(Fault::Device(_))));
    }
}

#[test]
fn scratch_larger_than_the_device_is_refused_without_a_call() {
    let bench = Bench::emulated();
    let device = bench.open().unwrap();
    bench.driver.arm(None);
    let gpu = device.stream().gpu().unwrap();
    let result = gpu.submit_with_scratch(StreamId::OWN, u64::MAX, [], |_, _| Ok(()));
    assert!(matches!(result, Err(Fault::OutOfMemory { .. })));
    assert!(bench.driver.books().calls.is_empty());
}

#[test]
fn a_grid_that_no_gpu_takes_is_an_error_and_no_fault() -> Result<()> {
    let device = Device::emulated(Emulation::new());
    let gpu = device.stream().gpu().unwrap();
    let mut launch = plan::fill::fill(&gpu.tuning, Region::dense(256, (1, 1), 1), &[0]).unwrap();
    for blocks in [1 << 31, (1 << 32) + 1] {
        launch.grid.blocks = blocks;
        // SAFETY: the emulator checks every access.
        let result = gpu.submit(StreamId::OWN, [], |queue| unsafe { queue.launch(&launch) });
        assert!(matches!(result, Err(Fault::TooMany { found, .. }) if found as u64 == blocks));
    }
    assert_eq!(Matrix::<u8>::zeros(&device, (1, 2))?.to_vec()?, [0, 0]);
    Ok(())
}

#[test]
fn after_an_emulated_fault_calls_fail_and_drops_do_not() -> Result<()> {
    after_fault::run(Device::emulated(Emulation::new().small_tiles()), |device| {
        let gpu = device.stream().gpu().unwrap();
        // SAFETY: the emulator checks every access.
        gpu.submit(StreamId::OWN, [], |queue| unsafe { queue.zero(8, 8) }).unwrap();
        assert!(device.synchronize().is_err());
    })
}
