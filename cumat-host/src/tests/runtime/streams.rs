//! Each test fails if a wait is missing: always on the emulator, and on a GPU because the stream
//! that should be waited for is kept busy.

use std::collections::btree_map::{BTreeMap, Entry};
use std::thread;

use crate::tests::support::*;
use crate::{HostMatrix, Indices, Matrix, Result, Scan, Stream};

conformance!(
    a_write_waits_for_an_earlier_write,
    a_free_waits_for_every_stream,
    host_access_waits_for_the_device,
    a_slice_is_read_before_the_call_returns,
    dropping_or_forgetting_in_flight_is_harmless,
    a_locked_vector_outlives_others_on_its_page,
    a_wait_outlasts_many_later_operations,
    completion_can_be_polled_and_timed,
    threads_share_a_table,
);

const LEN: usize = 256;

/// A new stream that will not reach new work for some milliseconds.
pub fn busy(device: &Target) -> Result<Stream> {
    let stream = device.new_stream()?;
    let mut ballast =
        Matrix::<u32>::zeros(&stream, (1, if device.is_cuda() { 1 << 27 } else { 1 }))?;
    (0..100).try_for_each(|value| ballast.fill(value))?;
    Ok(stream)
}

fn filled(home: &impl AsRef<Stream>, value: i32) -> Result<Matrix<i32>> {
    Matrix::from_slice(home, (LEN, 1), &[value; LEN])
}

fn a_write_waits_for_an_earlier_write(device: &Target) -> Result<()> {
    let mut matrix = filled(device, 0)?;
    matrix.view_mut().on(&busy(device)?)?.fill(1)?;
    matrix.rows_mut(1..)?.fill(2)?;
    device.stream().synchronize()?;
    device.synchronize()?;
    assert_eq!(matrix.rows(..3)?.to_vec()?, [1, 2, 2]);
    Ok(())
}

fn a_free_waits_for_every_stream(device: &Target) -> Result<()> {
    let original = filled(device, 1)?;
    let streams = [busy(device)?, busy(device)?, device.new_stream()?];
    let copies = streams.each_ref().map(|stream| original.view().on(stream)?.to_matrix());
    drop(original);
    filled(&streams[2], 2)?.wait()?;
    for copy in copies {
        assert_eq!(copy?.to_vec()?, [1; LEN]);
    }
    Ok(())
}

fn host_access_waits_for_the_device(device: &Target) -> Result<()> {
    let rows = if device.is_cuda() { 1 << 16 } else { 4 };
    let mut table = HostMatrix::from_vec(&busy(device)?, (rows, 1024), vec![1; rows * 1024])?;
    let indices = Indices::from_slice(device, &Vec::from_iter(0..rows))?;
    let mut batch = table.gather_rows(&indices)?;
    table.as_mut_slice()?[(rows - 1) * 1024..].fill(2);
    assert_eq!(batch.row(rows - 1)?.to_vec()?, [1; 1024]);

    batch.view_mut().on(&busy(device)?)?.fill(3)?;
    table.copy_from(&batch)?;
    assert!(table.as_slice()?.iter().all(|&value| value == 3));
    Ok(())
}

fn a_slice_is_read_before_the_call_returns(device: &Target) -> Result<()> {
    // A driver would read a page-locked slice later.
    let mut host = HostMatrix::from_vec(device, (LEN, 1), vec![1; LEN])?;
    let stream = busy(device)?;
    // More uploads than there are staging buffers.
    let upload = |value| {
        host.as_mut_slice()?.fill(value);
        Matrix::from_slice(&stream, (LEN, 1), host.as_slice()?)
    };
    for (value, matrix) in (0..).zip((0..200).map(upload).collect::<Result<Vec<_>>>()?) {
        assert_eq!(matrix.to_vec()?, [value; LEN]);
    }
    Ok(())
}

fn dropping_or_forgetting_in_flight_is_harmless(device: &Target) -> Result<()> {
    for forget in [false, true] {
        let stream = busy(device)?;
        let table = HostMatrix::from_vec(&stream, (LEN, 1), vec![1; LEN])?;
        let indices = Indices::from_slice(device, &[5; LEN])?;
        let batch = table.gather_rows(&indices)?;
        let everything = (table, indices, stream);
        if forget {
            std::mem::forget(everything)
        } else {
            drop(everything)
        }
        let _reused = (vec![2; LEN], filled(device, 1000)?.to_vec()?);
        assert_eq!(batch.to_vec()?, [1; LEN]);
    }
    Ok(())
}

fn a_locked_vector_outlives_others_on_its_page(device: &Target) -> Result<()> {
    const SHAPE: (usize, usize) = (2, 30);
    // The heap may be fragmented, so it takes vectors until enough of them share a page.
    let (mut alone, mut vectors) = (BTreeMap::new(), Vec::new());
    for value in 0.. {
        let vector = vec![value; 60];
        match alone.entry(vector.as_ptr().addr() / 4096) {
            Entry::Vacant(page) => _ = page.insert(vector),
            Entry::Occupied(page) => vectors.extend([page.remove(), vector]),
        }
        if vectors.len() == 64 {
            break;
        }
    }
    let (mut kept, mut neighbours) = (Vec::new(), Vec::new());
    for (number, vector) in vectors.into_iter().enumerate() {
        let locked = (vector[0], HostMatrix::from_vec(device, SHAPE, vector)?);
        if number % 2 == 0 { kept.push(locked) } else { neighbours.push(locked) }
    }

    // The driver copies both ways and a kernel reads, while neighbours go and again afterwards.
    let stream = busy(device)?;
    let mut results = Vec::new();
    for _ in 0..2 {
        for (value, host) in &mut kept {
            let copy = host.view().on(&stream)?.to_matrix()?;
            let sums = host.view().on(&stream)?.prefix_sum(Scan::down_cols())?;
            host.view_mut().on(&stream)?.copy_from(&copy)?;
            results.push((*value, sums));
        }
        neighbours.clear();
    }
    for (value, sums) in results {
        assert_eq!(sums.to_vec()?, [[value; 30], [2 * value; 30]].concat());
    }
    for (value, host) in kept {
        assert_eq!(host.as_slice()?, [value; 60]);
    }
    Ok(())
}

fn a_wait_outlasts_many_later_operations(device: &Target) -> Result<()> {
    let stream = busy(device)?;
    let (mut early, mut late) = (filled(device, 0)?, filled(&stream, 0)?);
    early.view_mut().on(&stream)?.fill(1)?;
    (0..600).try_for_each(|value| late.row_mut(value % LEN)?.fill(2))?;
    assert_eq!(early.to_vec()?, [1; LEN]);
    assert_eq!(late.view().on(device.stream())?.to_vec()?, [2; LEN]);
    Ok(())
}

fn completion_can_be_polled_and_timed(device: &Target) -> Result<()> {
    let stream = busy(device)?;
    let mut table = HostMatrix::zeros(&stream, (LEN, 1))?;
    table.fill(4)?;
    while !table.is_ready()? || !stream.is_idle()? {}
    assert_eq!(table.as_slice()?, [4; LEN]);

    let start = std::time::Instant::now();
    let elapsed = stream.time(|| table.fill(5))?;
    assert!(!elapsed.is_zero() && elapsed <= start.elapsed() && stream.is_idle()?);
    device.release_unused_memory()
}

fn threads_share_a_table(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(&busy(device)?, (LEN, 1), &Vec::from_iter(0..LEN as i32))?;
    let work = |row: usize| {
        let mut batch = Matrix::zeros(&device.new_stream()?, (100, 1))?;
        for _ in 0..20 {
            table.gather_rows_into(&[row; 100], &mut batch)?;
            let sums = batch.prefix_sum(Scan::down_cols())?;
            assert_eq!(sums.to_vec()?[99], 100 * row as i32);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..4).map(|row| scope.spawn(move || work(row))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

/// The emulator runs nothing unless it must, which shows what does *not* wait.
#[test]
fn calls_return_at_once_and_disjoint_rows_overlap() -> Result<()> {
    let device = Target::small_tiles(0);
    let table = HostMatrix::from_vec(&device, (2, 1), vec![1, 2])?;
    let mut batch = Matrix::zeros(&device, (2, 1))?;
    device.synchronize()?;
    let streams = [Stream::new(&device)?, Stream::new(&device)?];
    for (row, stream) in streams.iter().enumerate() {
        table.gather_rows_into(&[row], &mut batch.row_mut(row)?.on(stream)?)?;
    }
    assert_eq!(table.as_slice()?, [1, 2]);
    assert_eq!(batch.row(1)?.to_vec()?, [2]);
    assert!(!batch.row(0)?.is_ready()?);
    assert_eq!(batch.to_vec()?, [1, 2]);
    Ok(())
}

/// Every public type. A loader is an iterator, which is of no use shared.
const _: () = {
    use crate::*;

    const fn send<T: Send>() {}
    const fn send_and_sync<T: Send + Sync>() {}
    send::<Loader<Matrix<f32>>>();
    send_and_sync::<(Device, Stream, MemoryUsage, Emulation, Error, FromVecError<f32>)>();
    send_and_sync::<(Matrix<f32>, HostMatrix<f32>, View<f32>, ViewMut<f32>, Layout, Order)>();
    send_and_sync::<(storage::Owned, storage::PageLocked, storage::Shared, storage::Exclusive)>();
    send_and_sync::<(Indices, Lenient, Bags, Pool<f32>, Scan, Side, Align, PackPlan<f32>)>();
    send_and_sync::<(Draw, Random, Completion, Gradient<f32>, Direction, Spliced<Matrix<f32>>)>();
    send_and_sync::<(Grouped<i64>, Unique<f32, i64>, KeySums<i64, f32>, IntoShapeError<Matrix<f32>>)>(
    );
    send_and_sync::<(SharedHostMatrix<f32>, ForeignView<f32>, ForeignViewMut<f32>)>();
    send_and_sync::<(Function<(*mut f32,)>, Grid, SharedLen)>();
    send_and_sync::<(Graph, Counts, LogProbs, Draw<LogProbs>, Blocks)>();
    send_and_sync::<(Batch<Matrix<f32>>, LoaderOptions, PageableTable<f32>, CachedTable<f32>)>();
};
