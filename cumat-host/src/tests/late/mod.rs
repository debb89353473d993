//! Faults that only the device can see: what their errors say, and which wait gets them.

mod bags;
mod cast;
mod cost;
mod graphs;
mod indices;
mod pooling;
mod quantised;
mod room;
mod streams;
mod waits;

use std::fmt::Debug;

use crate::tests::support::{Target, assert_error};
use crate::{Error, Matrix, Pod, Result, Stream};

fn row<T: Pod>(home: &impl AsRef<Stream>, values: &[T]) -> Result<Matrix<T>> {
    Matrix::from_slice(home, (1, values.len()), values)
}

/// A call that does not wait has failed, with one error that begins with `message`. A GPU gives that to the
/// next wait.
#[track_caller]
fn assert_late<T>(device: &Target, result: Result<T>, message: &str) {
    assert_eq!(result.is_err(), device.is_cpu(), "{message}: {:?}", result.err());
    let error = assert_error(result.and_then(|_| device.stream().synchronize()), &[]).to_string();
    assert!(error.starts_with(message), "{message:?} does not begin: {error}");
    assert_eq!(device.synchronize(), Ok(()), "after {message}");
}

/// Gathers three zeros, by indices of which the second is 7 if it `is_bad`.
fn gather(home: &impl AsRef<Stream>, is_bad: bool) -> Result<Matrix<i32>> {
    Matrix::zeros(home, (2, 1))?.gather_rows(&row(home, &[1, if is_bad { 7 } else { 0 }, 0])?)
}

/// It is the error of a bad [`gather`], or of its `_into` form.
#[track_caller]
fn assert_bad_gather<T: Debug>(result: Result<T>, context: impl Debug) {
    let is_right = matches!(
        result,
        Err(Error::IndexOutOfRange { operation, position: 1, value: 7, limit: 2, what: "rows" })
            if operation.starts_with("gather_rows")
    );
    assert!(is_right, "{context:?} gave {result:?}");
}

/// Long enough for several blocks, and for the paths of long lists.
fn long(device: &Target) -> usize {
    match device.stream().gpu() {
        Some(gpu) if gpu.card.small_tiles => 700,
        Some(_) if !device.is_cuda() => 9000,
        _ => 300_000,
    }
}
