//! The per-thread default stream, which is another stream on each thread.

use std::thread;

use crate::tests::model::Form;
use crate::tests::model::case::*;
use crate::tests::runtime::streams::busy;
use crate::tests::support::*;
use crate::{Error, Matrix, Result};

const PER_THREAD: usize = 2;

#[test]
fn emulated() -> Result<()> {
    work_stays_on_its_thread(&Target::small_tiles(1))
}

gpu_test! { fn cuda() { work_stays_on_its_thread(&Target::cuda()?) } }

fn work_stays_on_its_thread(device: &Target) -> Result<()> {
    let ours = device.default_stream(PER_THREAD)?;
    for value in 1..4 {
        let (mut matrix, dropped) =
            (Matrix::zeros(&ours, (2, 1))?, Matrix::<u8>::zeros(&ours, (1, 1))?);
        matrix.view_mut().on(&busy(device)?)?.fill(value)?;
        matrix.row_mut(0)?.fill(-value)?;
        let on_another_thread = || {
            let error = assert_error(matrix.fill(0), &["fill", "another thread", "set_stream"]);
            assert!(matches!(error, Error::InvalidStream { .. }));
            drop(dropped);
            let theirs = device.default_stream(PER_THREAD)?;
            assert_ne!(theirs, ours);
            matrix.set_stream(&theirs)?;
            assert_eq!(matrix.gather_rows(&[1, 0])?.to_vec()?, [value, -value]);
            matrix.view_mut().on(&busy(device)?)?.fill(0)?;
            matrix.fill(7)
        };
        thread::scope(|scope| scope.spawn(on_another_thread).join().unwrap())?;
        // That thread has ended without a wait of its own, which would hang the driver.
        assert_eq!(matrix.view().on(&ours)?.to_vec()?, [7, 7]);
    }
    for call in calls(SMALL, &[Form::Slice]).chain(
        calls(LONG_ROWS, &[Form::Slice]).filter(|it| it.operation.name == "gather_rows_into"),
    ) {
        for memories in [ON_DEVICE, FROM_HOST] {
            Case::new(&ours, call, memories)?.run_and_check(&ours)?;
        }
    }
    Ok(())
}
