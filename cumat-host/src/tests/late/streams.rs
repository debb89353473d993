//! Waits for unrelated work on other streams never get a late error.

use std::sync::Barrier;
use std::thread;

use super::{assert_bad_gather, gather, row};
use crate::tests::support::*;
use crate::{Emulation, Matrix, Result, Stream};

late_tests!(
    queued: reused_memory_does_not_carry_it,
    a_reused_stream_does_not_carry_it,
    only_the_thread_with_the_bad_id_gets_it,
);

fn reused_memory_does_not_carry_it(device: &Target) -> Result<()> {
    let (failed, other) = (&device.new_stream()?, &device.new_stream()?);
    let table = Matrix::<i32>::zeros(device, (2, 1))?;
    for _ in 0..3 {
        // Staging buffers, results that become spares, and a table that both streams only read.
        let rows = table.view().on(failed)?.gather_rows(&row(failed, &[1, 7, 0])?)?;
        let copy = rows.view().on(device.stream())?.to_matrix()?;
        drop((rows, copy));
        device.wait_unseen(failed);
        for _ in 0..20 {
            assert_eq!(
                table.view().on(other)?.gather_rows(&row(other, &[1, 1, 0])?)?.to_vec()?,
                [0; 3]
            );
        }
        other.synchronize()?;
        assert_bad_gather(failed.synchronize(), "its own stream");
    }
    device.synchronize()
}

/// A download that fails on one error leaves a staging buffer that a second one has reached.
#[test]
fn a_staging_buffer_does_not_carry_it() -> Result<()> {
    let device = &Target::emulated(Emulation::new());
    let streams = [(); 3].map(|()| device.new_stream().unwrap());
    let mut both = Matrix::zeros(device, (6, 1))?;
    both.rows_mut(..3)?.copy_from(&gather(&streams[0], true)?)?;
    both.rows_mut(3..)?.copy_from(&gather(&streams[1], true)?)?;
    assert_bad_gather(both.to_vec(), "the first");
    (0..20).try_for_each(|_| gather(&streams[2], false)?.to_vec().map(drop))?;
    assert_bad_gather(both.to_vec(), "the second");
    device.synchronize()
}

fn a_reused_stream_does_not_carry_it(device: &Target) -> Result<()> {
    let kinds: [&dyn Fn() -> Result<Stream>; 2] =
        [&|| Stream::new(device), &|| device.foreign_stream()];
    for (new_stream, is_done) in kinds.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let failed = new_stream()?;
        gather(&failed, true)?;
        if is_done {
            device.wait_unseen(&failed);
        }
        drop(failed);
        for _ in 0..3 {
            let next = new_stream()?;
            assert_eq!(gather(&next, false)?.to_vec().and(next.synchronize()), Ok(()));
        }
        assert_bad_gather(device.synchronize(), is_done);
    }
    device.synchronize()
}

#[test]
fn a_stream_is_reused_once_its_error_has_been_returned() -> Result<()> {
    let device = &Target::small_tiles(1);
    let fail = || gather(&Stream::new(device)?, true).map(|rows| rows.stream().id());
    let first = fail()?;
    assert_bad_gather(device.synchronize(), "the first");
    assert_eq!(fail()?, first);
    Ok(())
}

fn only_the_thread_with_the_bad_id_gets_it(device: &Target) -> Result<()> {
    const THREADS: usize = 8;
    let rounds = if device.is_cuda() { 2000 } else { 40 };
    let (table, start) = (&Matrix::from_slice(device, (2, 1), &[5, 6])?, &Barrier::new(THREADS));
    let work = |number: usize, stream: Stream| {
        start.wait();
        for round in 0..rounds {
            let is_bad = number == 3 && round % 2 == 0;
            let ids = row(&stream, &[1, if is_bad { 7 } else { 0 }, 0])?;
            let rows = table.view().on(&stream)?.gather_rows(&ids)?.to_vec();
            if is_bad { assert_bad_gather(rows, round) } else { assert_eq!(rows?, [6, 5, 5]) }
        }
        stream.synchronize()
    };
    let streams = (0..THREADS).map(|_| device.new_stream()).collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let spawn = |(number, stream)| scope.spawn(move || work(number, stream));
        Vec::from_iter(streams.into_iter().enumerate().map(spawn))
            .into_iter()
            .try_for_each(|it| it.join().unwrap())
    })
}
