//! The first wait that covers a call gets its error, and no other does.

use std::sync::Arc;

use super::{assert_bad_gather, gather, row};
use crate::tests::runtime::completion::block_on;
use crate::tests::support::*;
use crate::{Bags, Device, Gradient, HostMatrix, Indices, Matrix, Result};

late_tests!(
    queued: every_kind_of_wait_returns_it_once,
    a_wait_for_earlier_work_leaves_it,
    results_carry_it_through_other_streams,
    it_stands_for_the_failures_that_follow_from_it,
);

/// Waits for a column of zeros, or for something that is made from it.
type Wait = fn(&Target, &Matrix<i32>) -> Result<()>;

const WAITS: &[(&str, Wait)] = &[
    ("to_vec", |_, it| it.to_vec().map(drop)),
    ("copy_to_slice", |_, it| it.copy_to_slice(&mut [0; 3])),
    ("wait", |_, it| it.wait()),
    ("completion", |_, it| block_on(it.completion()).map(drop)),
    ("Stream::completion", |_, it| block_on(it.stream().completion()).map(drop)),
    ("Stream::synchronize", |_, it| it.stream().synchronize()),
    ("Stream::time", |_, it| it.stream().time(|| Ok(())).map(drop)),
    ("Device::synchronize", |device, _| device.synchronize()),
    ("release_unused_memory", |device, _| device.release_unused_memory()),
    ("is_ready", |device, it| when_done(device, it).is_ready().map(|it| assert!(it))),
    ("is_idle", |device, it| when_done(device, it).stream().is_idle().map(|it| assert!(it))),
    ("check", |device, it| when_done(device, it).stream().check()),
    ("as_slice", |device, it| on_host(device, it)?.as_slice().map(drop)),
    ("as_mut_slice", |device, it| on_host(device, it)?.as_mut_slice().map(drop)),
    ("share", |device, it| Arc::new(on_host(device, it)?).share(&Device::cpu()).map(drop)),
    ("to_device", |_, it| it.to_device(&Device::cpu()).map(drop)),
    ("Indices::from_matrix", |_, it| Indices::from_matrix(it).map(drop)),
    ("Bags::from_matrix", |_, it| Bags::from_matrix(it).map(drop)),
    ("nonzero", |_, it| it.nonzero::<i32>().map(drop)),
    ("unique", |_, it| it.unique::<i32>().map(drop)),
    ("sum_by_key", |_, it| Gradient::of_gather(it).sum_by_key::<i32, i32>(&[0; 3], 1).map(drop)),
    ("bag_ids", |_, it| Bags::from_lengths(it)?.bag_ids::<i32>().map(drop)),
    ("gather_bags", |device, it| it.gather_bags(&Bags::uniform(device, 3, 1)?, &[0]).map(drop)),
];

fn when_done<'a>(device: &Target, matrix: &'a Matrix<i32>) -> &'a Matrix<i32> {
    device.wait_unseen(matrix.stream());
    matrix
}

fn on_host(device: &Target, matrix: &Matrix<i32>) -> Result<HostMatrix<i32>> {
    let mut copy = HostMatrix::zeros(&device.new_stream()?, matrix.shape())?;
    copy.copy_from(matrix).map(|()| copy)
}

fn every_kind_of_wait_returns_it_once(device: &Target) -> Result<()> {
    for (name, wait) in WAITS {
        let rows = gather(device, true)?;
        assert_bad_gather(wait(device, &rows), name);
        assert_eq!([wait(device, &rows), device.synchronize()], [Ok(()), Ok(())], "{name}");
    }
    Ok(())
}

fn a_wait_for_earlier_work_leaves_it(device: &Target) -> Result<()> {
    let (good, first) = (gather(device, false)?, gather(device, true)?);
    let second = gather(device, true)?;
    device.wait_unseen(device.stream());
    good.wait()?;
    assert_bad_gather(first.wait(), "the first");
    assert_bad_gather(second.wait(), "the second");
    device.synchronize()
}

fn results_carry_it_through_other_streams(device: &Target) -> Result<()> {
    let streams = [device.new_stream()?, device.new_stream()?];
    for later_calls in [None, Some(0), Some(3000)] {
        let (mut rows, mut other) = (gather(device, true)?, gather(device, false)?);
        if let Some(count) = later_calls {
            // So many uses that the finished ones are forgotten, and so many notes that they are read.
            let (table, good) = (row(device, &[0])?, row(device, &[0; 3])?);
            for step in 0..count {
                table.gather_rows_into(&good, &mut other)?;
                rows.row_mut(1 + step % 2)?.fill(0)?;
            }
            device.wait_unseen(device.stream());
        }
        let copy = rows.row(0)?.on(&streams[0])?.to_matrix()?;
        let last = copy.view().on(&streams[1])?.to_matrix()?;
        drop((rows, copy));
        assert_bad_gather(last.to_vec(), later_calls);
        device.synchronize()?;
    }
    Ok(())
}

fn it_stands_for_the_failures_that_follow_from_it(device: &Target) -> Result<()> {
    for stream in [device.stream().clone(), device.new_stream()?] {
        let rows = gather(device, true)?;
        let followed = Matrix::<i32>::zeros(&stream, (0, 1))?.gather_rows(&rows)?;
        assert_bad_gather(followed.wait(), &stream);
        device.synchronize()?;
    }
    // These two have nothing to do with each other.
    let _failed = [gather(device, true)?, gather(&device.new_stream()?, true)?];
    (0..2).for_each(|number| assert_bad_gather(device.synchronize(), number));
    device.synchronize()
}

#[test]
fn copies_between_gpus_carry_it() -> Result<()> {
    let [first, second, third] = &[1, 2, 3].map(Target::small_tiles);
    let unrelated = gather(&second.new_stream()?, false)?;
    let rows = gather(first, true)?.to_device(second)?.to_device(third)?;
    unrelated.to_vec()?;
    assert_bad_gather(rows.to_vec(), "two copies");
    [first, second, third].iter().try_for_each(|device| device.synchronize())?;

    let rows = gather(first, true)?.to_device(second)?;
    let followed = Matrix::<i32>::zeros(second, (0, 1))?.gather_rows(&rows)?;
    assert_bad_gather(followed.wait(), "a failure that follows");
    second.synchronize()?;

    let parts = [gather(&first.new_stream()?, true)?, gather(&first.new_stream()?, true)?];
    let rows = crate::concat_rows(&parts)?.to_device(second)?;
    (0..2).for_each(|number| assert_bad_gather(rows.to_vec(), number));
    rows.to_vec().and_then(|_| first.synchronize())
}
