//! A check takes no launch and no wait of its own, and the notes take little memory.

use super::indices::on_each_path;
use super::{assert_bad_gather, gather, row};
use crate::tests::model::Form;
use crate::tests::model::case::Case;
use crate::tests::support::Target;
use crate::tests::support::spy::{Call, Spy};
use crate::{Emulation, Matrix, Result};

late_tests!(queued: thousands_of_calls_need_no_wait_and_little_memory);

#[test]
fn a_checked_call_makes_the_launches_and_waits_of_a_lenient_one() -> Result<()> {
    compare_with_lenient_twins(&Spy::emulated(Emulation::new()))?;
    compare_with_lenient_twins(&Spy::emulated(Emulation::new().small_tiles()))
}

gpu_test! { fn it_does_so_on_cuda_with_long_lists() { compare_with_lenient_twins(&Spy::cuda()) } }

fn compare_with_lenient_twins(spy: &Spy) -> Result<()> {
    let device = spy.open().unwrap();
    for (call, memories) in on_each_path(&device) {
        let mut case = Case::new(device.stream(), call, memories)?;
        let [lenient, checked] = [Form::Marked, Form::Checked].map(|form| {
            device.synchronize().unwrap();
            case.call.form = form;
            spy.arm(None);
            let _leftovers = case.run(device.stream()).unwrap();
            let counted = [Call::Launch, Call::Synchronize, Call::Copy, Call::CopyBatch];
            counted.map(|call| spy.books().calls.get(&call).copied().unwrap_or(0))
        });
        // Only the lenient forms of these have padding to count, or to fill.
        let has_padding = ["pooled", "rows_or"].iter().any(|it| call.operation.name.contains(it));
        let saves = has_padding && checked[0] < lenient[0];
        let same = usize::from(saves)..;
        assert_eq!(checked[same.clone()], lenient[same], "{call:?}, {memories:?}");
    }
    Ok(())
}

#[test]
fn asking_a_stream_with_a_long_queue_takes_few_polls() -> Result<()> {
    let spy = Spy::emulated(Emulation::new());
    let device = spy.open().unwrap();
    let mut filled = row(&device, &[0])?;
    (0..2000).try_for_each(|value| filled.fill(value))?;
    spy.arm(None);
    device.stream().check()?;
    let calls = spy.books().calls.clone();
    assert!(calls[&Call::IsDone] < 300 && calls.len() == 1, "{calls:?}");
    Ok(())
}

/// The second stream reads each result, so it has as much to remember.
fn thousands_of_calls_need_no_wait_and_little_memory(device: &Target) -> Result<()> {
    device.release_unused_memory()?;
    let before = device.memory_usage();
    {
        let (table, good, bad) =
            (Matrix::zeros(device, (2, 1))?, row(device, &[1, 0, 0])?, row(device, &[1, 7, 0])?);
        let (mut rows, mut copy) = (gather(device, false)?, gather(&device.new_stream()?, false)?);
        let locked = device.memory_usage().page_locked_bytes;
        for step in 0..5000 {
            table.gather_rows_into(if step == 10 { &bad } else { &good }, &mut rows)?;
            copy.copy_from(&rows)?;
        }
        assert_eq!(device.memory_usage().page_locked_bytes, locked);
        assert_bad_gather(copy.to_vec(), "the first wait");
    }
    device.release_unused_memory()?;
    assert_eq!(device.memory_usage(), before);
    Ok(())
}
