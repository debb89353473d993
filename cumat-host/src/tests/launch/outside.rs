//! What a GPU says of an index outside a view, and what is no fault.

// Each thread writes one element of its own, and the views check every other access.
#![allow(clippy::undocumented_unsafe_blocks)]

use super::kernels;
use crate::tests::support::Target;
use crate::{Error, Function, Grid, Matrix, Result, SharedLen};

const THREADS: usize = 64;
const LEN: usize = 5 * THREADS;

/// The first thread that strays.
const FIRST: usize = 3 * THREADS + 37;

kernel_tests!(get_and_vectors_past_the_end_of_a_row_are_no_fault);

/// Returns what the wait gave. Whatever that is, each stray access must have given zero, and changed nothing.
fn stray(device: &Target, kind: u32) -> Result<Result<()>> {
    // The second row is not the kernel's.
    let mut values = Matrix::from_slice(device, (2, LEN), &[9; 2 * LEN])?;
    let arguments = (kind, FIRST as u32, &mut values.rows_mut(..1)?, SharedLen(8));
    unsafe { load!(device, stray)?.launch(Grid::new(LEN / THREADS, THREADS), arguments) }?;
    let waited = values.wait();
    let expected = (0..2 * LEN).map(|at| if (FIRST..LEN).contains(&at) { 0 } else { 9 });
    assert_eq!(values.to_vec()?, Vec::from_iter(expected), "{kind}");
    Ok(waited)
}

fn get_and_vectors_past_the_end_of_a_row_are_no_fault(device: &Target) -> Result<()> {
    (8..=10).try_for_each(|kind| stray(device, kind)?)
}

gpu_test! {
    alone fn on_cuda_any_other_access_is_a_late_error_that_names_the_first_thread() {
        let device = &Target::cuda()?;
        for kind in 0..8 {
            assert_eq!(stray(device, kind)?, Err(Error::OutsideView { kernel: "stray", block: 3, thread: 37 }), "{kind}");
        }
        Ok(())
    }
}

gpu_test! {
    /// It has no parameter for a note.
    fn on_cuda_ptx_from_the_first_release_still_runs() {
        let device = &Target::cuda()?;
        let increment = Function::load(device, &kernels::increment, include_str!("released/increment.ptx"))?;
        let mut values = Matrix::from_slice(device, (1, LEN), &[4; LEN])?;
        unsafe { increment.launch(Grid::new(2, THREADS), (&mut values,)) }?;
        assert_eq!(values.to_vec()?, [5; LEN]);
        Ok(())
    }
}
