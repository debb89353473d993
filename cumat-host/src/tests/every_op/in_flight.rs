//! Every operation, with its operands written, dropped and moved while work on them is queued.
//!
//! Each test fails if a wait is missing: always on the emulator, and on a GPU because the stream
//! that should be waited for is kept busy.

use std::thread;

use crate::tests::model::case::*;
use crate::tests::model::{Call, Form, Role};
use crate::tests::support::*;
use crate::{Device, Matrix, Result, Stream};

conformance!(
    no_operation_overtakes_a_write,
    no_write_overtakes_an_operation,
    inputs_can_be_dropped_or_forgotten,
);

/// Each way that operations have of reaching the device.
fn paths() -> impl Iterator<Item = (Call, Memories)> {
    let moves_rows = |call: &Call| {
        let names = ["gather_rows_into", "scatter_rows", "copy_rows", "exchange_rows", "copy_from"];
        names.contains(&call.operation.name)
    };
    let crosses_pcie =
        move |call: &Call| moves_rows(call) || call.operation.name == "gather_rows_scaled_into";
    let by_kernel = calls(SMALL, &[Form::Lenient]).filter(crosses_pcie);
    let by_engine = calls(LONG_ROWS, &[Form::Slice]).filter(moves_rows);
    let over_pcie = by_kernel.chain(by_engine).flat_map(|it| [(it, FROM_HOST), (it, TO_HOST)]);
    let on_device = calls(SMALL, &[Form::Lenient, Form::Uploaded, Form::Snapshot, Form::Checked]);
    on_device.map(|call| (call, ON_DEVICE)).chain(over_pcie)
}

/// Loads the kernels, which would otherwise outlast a busy stream.
fn warmed_up(home: &Stream, call: Call, memories: Memories) -> Result<Case> {
    let mut case = Case::new(home, call, memories)?;
    case.run_and_check(home).map(|()| case)
}

/// Gives every operand new values, so that the results of an earlier run cannot pass for the next.
fn refresh(case: &mut Case, home: &Stream) -> Result<()> {
    (0..case.operands.len()).try_for_each(|number| case.upload(number, home))?;
    home.synchronize()
}

/// The writes are delayed one at a time, because a wait for one would cover the others.
fn no_operation_overtakes_a_write(device: &Target) -> Result<()> {
    let (home, mut delay) = (&device.new_stream()?, Delay::new(device)?);
    for (call, memories) in paths() {
        let mut case = warmed_up(home, call, memories)?;
        for number in case.matrices() {
            refresh(&mut case, home)?;
            case.queue_write(number, delay.busy_stream()?)?;
            case.run_and_check(home)?;
        }
        // Now it is the upload of indices, bags or a table that is late.
        refresh(&mut case, home)?;
        case.run_and_check(delay.busy_stream()?)?;
    }
    Ok(())
}

/// It is the host that writes, if the operand is in its memory.
fn no_write_overtakes_an_operation(device: &Target) -> Result<()> {
    let (idle, mut delay) = (&device.new_stream()?, Delay::new(device)?);
    for (call, memories) in paths() {
        let mut case = warmed_up(idle, call, memories)?;
        for number in case.matrices() {
            refresh(&mut case, idle)?;
            let busy = delay.busy_stream()?;
            case.set_stream(busy)?;
            let _leftovers = case.run(idle)?;
            case.upload(number, idle)?;
            idle.synchronize()?;
            busy.synchronize()?;
            case.check()?;
        }
    }
    Ok(())
}

/// Two busy streams read them, and a third would get their memory.
fn inputs_can_be_dropped_or_forgotten(device: &Target) -> Result<()> {
    let (idle, mut delays) = (&device.new_stream()?, [Delay::new(device)?, Delay::new(device)?]);
    for ((call, memories), forget) in paths().flat_map(|path| [(path, false), (path, true)]) {
        let mut case = Case::new(idle, call, memories)?;
        let inputs = case.specs.iter().filter(|spec| spec.role != Role::Output).count();
        let (mut results, mut leftovers) = (Vec::new(), Vec::new());
        for delay in &mut delays {
            case.operands.truncate(inputs);
            for number in inputs..case.specs.len() {
                let output = case.new_operand(idle, number)?;
                case.operands.push(output);
            }
            case.set_stream(delay.busy_stream()?)?;
            leftovers.extend(case.run(idle)?);
            results.extend(case.operands.drain(inputs..));
        }

        let lens = Vec::from_iter(case.specs.iter().map(|spec| spec.len() + 64));
        if forget {
            std::mem::forget((case, leftovers))
        } else {
            drop((case, leftovers))
        }
        let reuse = |&len| Matrix::from_slice(idle, (1, len), &vec![f32::NAN; len]);
        let _reused = lens.iter().map(reuse).collect::<Result<Vec<_>>>()?;
        idle.synchronize()?;
        results.iter().try_for_each(|result| result.check(&(call, memories, forget)))?;
    }
    Ok(())
}

/// No handle to the device is left after the first thread.
fn made_used_and_dropped_on_three_threads(open: fn() -> Result<Device>) -> Result<()> {
    let make = move || {
        let home = Stream::new(&open()?)?;
        let cases = paths().map(|(call, memories)| Case::new(&home, call, memories));
        cases.collect::<Result<Vec<_>>>().map(|cases| (cases, home))
    };
    let (mut cases, home) = thread::spawn(make).join().unwrap()?;
    let run = move || {
        let leftovers = cases.iter_mut().map(|case| case.run(&home)).collect::<Result<Vec<_>>>();
        leftovers.map(|leftovers| (cases, leftovers))
    };
    let (cases, leftovers) = thread::spawn(run).join().unwrap()?;
    let finish = move || {
        drop(leftovers);
        cases.into_iter().try_for_each(|case| case.check())
    };
    thread::spawn(finish).join().unwrap()
}

#[test]
fn operands_outlive_their_device_on_other_threads() -> Result<()> {
    made_used_and_dropped_on_three_threads(|| Ok(Device::cpu()))?;
    made_used_and_dropped_on_three_threads(|| Ok(Target::small_tiles(0).device))
}

gpu_test! {
    fn operands_outlive_their_gpu_on_other_threads() {
        made_used_and_dropped_on_three_threads(|| Device::cuda(0))
    }
}

/// A stream that can be held up again and again.
struct Delay {
    ballast: Matrix<u32>,
}

impl Delay {
    fn new(device: &Target) -> Result<Self> {
        let len = if device.is_cuda() { 1 << 27 } else { 1 };
        Ok(Self { ballast: Matrix::zeros(&device.new_stream()?, (1, len))? })
    }

    /// On a GPU, it will not reach new work for some milliseconds.
    fn busy_stream(&mut self) -> Result<&Stream> {
        let fills = if self.ballast.len() > 1 { 16 } else { 0 };
        (0..fills).try_for_each(|value| self.ballast.fill(value))?;
        Ok(self.ballast.stream())
    }
}
