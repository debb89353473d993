//! Graphs that cumat captures and replays itself.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use crate::tests::runtime::streams::busy;
use crate::tests::support::spy::{Call, Failure, Spread, Spy};
use crate::tests::support::*;
use crate::*;

// The CPU has no graphs.
late_tests!(
    queued:
    a_replay_is_ordered_like_any_call,
    a_graph_keeps_its_memory_until_it_is_dropped,
    what_a_replay_could_not_repeat_is_refused,
    other_threads_go_on_during_a_capture,
    a_failed_capture_leaves_nothing,
    the_host_and_a_graph_never_share_writes,
    a_graph_ends_with_its_imports,
    a_bad_id_in_one_replay_is_one_late_error,
    no_result_of_a_bad_replay_is_read_behind_a_good_one,
    replays_follow_refilled_bags,
    a_loan_is_recorded,
);

fn counting(device: &Target, len: usize) -> Result<Matrix<u32>> {
    Matrix::from_slice(device, (1, len), &vec![1; len])
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    assert!(matches!(assert_error(result, &[words]), Error::InvalidStream { .. }));
}

fn a_replay_is_ordered_like_any_call(device: &Target) -> Result<()> {
    let after = busy(device)?;
    let len = if device.is_cuda() { 1 << 22 } else { 3000 };
    let (mut terms, mut sums, mut last) =
        (counting(device, len)?, counting(device, len)?, Matrix::zeros(&after, (1, 20))?);
    let graph = Graph::capture(device, || terms.prefix_sum_into(Scan::along_rows(), &mut sums))?;
    assert_eq!(sums.col(len - 1)?.to_vec()?, [1], "a capture runs nothing");
    for turn in 0..20 {
        // The replay follows this write and the last read, and the next of each follows the replay.
        let before = if turn % 5 == 0 { busy(device)? } else { device.new_stream()? };
        terms.view_mut().on(&before)?.fill(turn as u32)?;
        graph.replay()?;
        last.col_mut(turn)?.copy_from(&sums.col(len - 1)?)?;
    }
    assert!(last.to_vec()?.into_iter().eq((0..20).map(|turn| turn * len as u32)));
    Ok(())
}

fn a_graph_keeps_its_memory_until_it_is_dropped(device: &Target) -> Result<()> {
    let usage = || device.release_unused_memory().map(|()| device.memory_usage());
    let mut sums = counting(device, 5000)?;
    let (alone, terms) = (usage()?, HostMatrix::from_vec(device, (1, 5000), vec![2u32; 5000])?);
    let graph = Graph::capture(device, || terms.prefix_sum_into(Scan::along_rows(), &mut sums))?;
    drop(terms);
    assert!(usage()?.page_locked_bytes > alone.page_locked_bytes);
    let reuse = counting(device, 5000)?.sort(Direction::Ascending)?;
    graph.replay()?;
    drop((graph, reuse));
    assert_eq!((sums.col(4999)?.to_vec()?, usage()?), (vec![10_000], alone));
    Ok(())
}

fn what_a_replay_could_not_repeat_is_refused(device: &Target) -> Result<()> {
    let (mut on_cpu, mut on_host) =
        (Matrix::<u8>::zeros(&Device::cpu(), (1, 1))?, HostMatrix::<u8>::zeros(device, (1, 1))?);
    let (mut values, other) = (counting(device, 3)?, Device::emulated(Emulation::new()));
    let (mut elsewhere, mut abroad) = (
        Matrix::<u32>::zeros(&device.new_stream()?, (1, 3))?,
        Matrix::<u32>::zeros(&other, (1, 3))?,
    );
    let (mut triples, earlier) =
        (Matrix::<[u8; 3]>::zeros(device, (1, 2))?, Graph::capture(device, || Ok::<_, Error>(()))?);
    let graph = Graph::capture(device, || {
        assert_refused(values.to_matrix(), "capturing");
        assert_refused(values.to_vec(), "capturing");
        assert_refused(values.copy_from_slice(&[1, 2, 3]), "capturing");
        assert_refused(values.scatter_rows(&[0], &elsewhere), "capturing");
        assert_refused(device.stream().synchronize(), "capturing");
        assert_refused(device.stream().time(|| Ok(())), "capturing");
        assert_refused(values.wait(), "capturing");
        assert_refused(device.synchronize(), "capturing");
        assert_refused(on_cpu.fill(1), "capturing");
        assert_refused(on_host.as_mut_slice(), "capturing");
        assert_refused(earlier.replay(), "capturing");
        assert_refused(Graph::capture(device, || Ok(())), "capturing");
        assert_refused(elsewhere.fill(1), "another stream");
        assert_refused(abroad.fill(1), "another stream");
        // This uploads its value, which every replay reads.
        triples.fill([1, 2, 3])?;
        elsewhere.view_mut().on(device)?.fill(5)?;
        values.prefix_sum_in_place(Scan::along_rows())
    })?;
    earlier.replay()?;
    graph.replay()?;
    assert_eq!(
        (values.to_vec()?, elsewhere.to_vec()?, triples.to_vec()?),
        (vec![1, 2, 3], vec![5; 3], vec![[1, 2, 3]; 2])
    );
    assert_refused(Graph::capture(&Device::cpu(), || Ok(())), "the CPU has no graphs");
    Ok(())
}

fn other_threads_go_on_during_a_capture(device: &Target) -> Result<()> {
    let (mut values, stream) = (counting(device, 3)?, device.stream());
    let graph = Graph::capture(device, || {
        values.prefix_sum_in_place(Scan::along_rows())?;
        let sums = thread::scope(|scope| {
            scope
                .spawn(|| {
                    Matrix::from_slice(stream, (1, 2), &[4, 5])?
                        .prefix_sum(Scan::along_rows())?
                        .to_vec()
                })
                .join()
        });
        assert_eq!(sums.unwrap()?, [4, 9]);
        Ok::<_, Error>(())
    })?;
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| graph.replay().unwrap())));
    assert_eq!(values.to_vec()?, [1, 5, 15]);
    Ok(())
}

fn a_failed_capture_leaves_nothing(device: &Target) -> Result<()> {
    let usage = || device.release_unused_memory().map(|()| device.memory_usage());
    let mut values = counting(device, 5000)?;
    let before = usage()?;
    let mut step = |ending: &dyn Fn() -> Result<()>| {
        Graph::capture(device, || {
            values.prefix_sum_in_place(Scan::along_rows()).and_then(|()| ending())
        })
    };
    assert_refused(step(&|| device.stream().synchronize()), "capturing");
    assert!(
        catch_unwind(AssertUnwindSafe(|| step(&|| std::panic::resume_unwind(Box::new(())))))
            .is_err()
    );
    assert_eq!(usage()?, before);
    step(&|| Ok(()))?.replay()?;
    assert_eq!(values.col(4999)?.to_vec()?, [5000]);
    Ok(())
}

fn the_host_and_a_graph_never_share_writes(device: &Target) -> Result<()> {
    let (mut table, mut rows) =
        (HostMatrix::from_vec(device, (1, 3), vec![7, 8, 9])?, counting(device, 3)?);
    let graph = Graph::capture(device, || {
        assert_refused(table.copy_from(&rows), "cannot write host memory");
        rows.copy_from(&table)
    })?;
    assert_refused(table.as_mut_slice(), "a graph reads");
    assert_refused(table.copy_from_slice(&[0; 3]), "a graph reads");
    table.copy_from(&Matrix::from_slice(device, (1, 3), &[4, 5, 6])?)?;
    graph.replay()?;
    assert_eq!(table.as_slice()?, [4, 5, 6]);
    drop(graph);
    table.as_mut_slice()?.fill(0);
    assert_eq!(rows.to_vec()?, [4, 5, 6]);
    Ok(())
}

fn a_graph_ends_with_its_imports(device: &Target) -> Result<()> {
    let (owned, mut copy) =
        (Matrix::from_slice(device, (1, 3), &[7u32, 8, 9])?, counting(device, 3)?);
    let (pointer, layout) = (owned.lend(|loan| loan.pointer)?, owned.layout());
    // SAFETY: the matrix outlives each view, and is not written.
    let import = || unsafe { ForeignView::from_raw_parts(device.stream(), pointer, layout) };
    let view = import()?;
    let graph = Graph::capture(device, || copy.copy_from(&view))?;
    graph.replay()?;
    drop(view);
    assert_refused(graph.replay(), "has been dropped");
    assert_eq!(copy.to_vec()?, [7, 8, 9]);

    assert_refused(Graph::capture(device, || import().map(drop)), "import");
    let view = import()?;
    assert_refused(Graph::capture(device, || copy.copy_from(&{ view })), "has been dropped");
    Ok(())
}

fn a_bad_id_in_one_replay_is_one_late_error(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (3, 1), &[7, 8, 9])?;
    let (mut ids, mut rows) =
        (Matrix::<i32>::zeros(device, (1, 1))?, Matrix::zeros(device, (1, 1))?);
    let (graph, mut copy) = (
        Graph::capture(device, || table.gather_rows_into(&ids, &mut rows))?,
        Matrix::zeros(&device.new_stream()?, (1, 1))?,
    );
    for replay in 0..60 {
        ids.fill(if replay % 25 == 24 { 12 } else { replay % 3 })?;
        graph.replay()?;
        // Read at once, and through another stream.
        match if replay < 30 {
            rows.to_vec()
        } else {
            copy.copy_from(&rows).and_then(|()| copy.to_vec())
        } {
            Ok(row) => assert!(row == [7 + replay % 3] && replay % 25 != 24, "{replay}"),
            Err(error) => assert!(
                matches!(
                    error,
                    Error::IndexOutOfRange { operation: "gather_rows_into", value: 12, .. }
                ) && replay % 25 == 24
            ),
        }
    }
    // The error outlives the graph.
    ids.fill(-5)?;
    graph.replay()?;
    drop(graph);
    assert_error(rows.to_vec(), &["-5"]);
    device.synchronize()
}

fn no_result_of_a_bad_replay_is_read_behind_a_good_one(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (3, 1), &[7, 8, 9])?;
    let (mut ids, mut rows) =
        (Matrix::<i32>::zeros(device, (1, 1))?, Matrix::zeros(device, (1, 1))?);
    let graph = Graph::capture(device, || table.gather_rows_into(&ids, &mut rows))?;
    for picks in [[1, 12], [12, 12], [12, 1], [2, 1]] {
        let mut copies = [HostMatrix::zeros(device, (1, 1))?, HostMatrix::zeros(device, (1, 1))?];
        for (copy, id) in copies.iter_mut().zip(picks) {
            ids.fill(id)?;
            graph.replay()?;
            copy.copy_from(&rows)?;
        }
        device.wait_unseen(device.stream());
        for (copy, id) in copies.iter().zip(picks) {
            assert_eq!(
                copy.as_slice().ok(),
                Some(&[7 + id][..]).filter(|_| !picks.contains(&12)),
                "{picks:?}"
            );
        }
    }
    device.synchronize()
}

/// The host knew at the capture that no bag was long.
fn replays_follow_refilled_bags(device: &Target) -> Result<()> {
    let len = 6000;
    let (terms, mut bags) =
        (Matrix::from_slice(device, (len, 1), &vec![1.0f32; len])?, Bags::uniform(device, len, 1)?);
    let mut sums = terms.to_matrix()?;
    let graph = Graph::capture(device, || terms.reduce_into(&bags, op::Sum, &mut sums))?;
    let offsets = Vec::from_iter((0..=len).map(|bag| if bag == 0 { 0 } else { len }));
    bags.set_offsets(&Matrix::from_slice(device, (1, len + 1), &offsets)?)?;
    graph.replay()?;
    assert_eq!(sums.rows(..2)?.to_vec()?, [len as f32, 0.0]);
    Ok(())
}

fn a_loan_is_recorded(device: &Target) -> Result<()> {
    let (mut src, mut dst, gpu) =
        (counting(device, 3)?, counting(device, 3)?, device.stream().gpu().unwrap());
    let graph = Graph::capture(device, || {
        src.lend(|from| {
            dst.lend_mut(|to| {
                let (stream, [src, dst]) = (
                    driver::RawStream(to.stream.addr()),
                    [from.pointer.addr() as u64, to.pointer.addr() as u64],
                );
                gpu.driver.declare(stream, vec![(src..src + 12, false), (dst..dst + 12, true)]);
                // SAFETY: both are lent, and have these bytes.
                unsafe { gpu.driver.enqueue(stream, driver::Step::Copy { src, dst, bytes: 12 }) }
                    .unwrap();
            })
        })?
    })?;
    src.view_mut().on(&device.new_stream()?)?.fill(4)?;
    graph.replay()?;
    assert_eq!(dst.to_vec()?, [4; 3]);
    Ok(())
}

#[test]
fn a_replay_is_one_launch_and_nothing_else() -> Result<()> {
    let device = &Target::small_tiles(1);
    let mut values = counting(device, 3000)?;
    let mut step = || values.prefix_sum_in_place(Scan::along_rows());
    let (first, later) = (device.count(&mut step)?, device.count(&mut step)?);
    assert!(
        first.allocations == 1 && later.allocations == 0 && later.launches > 1,
        "{first:?} {later:?}"
    );
    let graph = Graph::capture(device, step)?;
    assert_eq!(device.count(|| graph.replay())?, Counts { launches: 1, ..Counts::default() });
    let read = device.count(|| values.to_vec().map(drop))?;
    assert!(read.waits > 0 && read.copies > 0, "{read:?}");
    assert_error(Device::cpu().count(|| Ok(())), &["Device::count", "emulated"]);
    Ok(())
}

#[test]
fn any_failure_of_the_driver_is_an_error_that_spares_the_device() -> Result<()> {
    let calls = [
        Call::CreateStream,
        Call::BeginCapture,
        Call::Allocate,
        Call::LockPages,
        Call::Launch,
        Call::EndCapture,
    ];
    for call in calls {
        let spy = Spy::emulated(Emulation::new().small_tiles());
        let device = &spy.open().unwrap();
        let (table, ids, mut rows) = (
            counting(device, 3000)?,
            Matrix::<i32>::zeros(device, (1, 1))?,
            counting(device, 3000)?,
        );
        let mut step = || {
            table
                .gather_rows_into(&ids, &mut rows)
                .and_then(|()| rows.prefix_sum_in_place(Scan::along_rows()))
        };
        spy.arm(Some(Failure { call, number: 0, spread: Spread::None, is_shortage: false }));
        assert_error(Graph::capture(device, &mut step), &["made to fail"]);
        Graph::capture(device, step)?.replay()?;
        assert_eq!(rows.col(2999)?.to_vec()?, [3000], "{call:?}");
        drop((table, ids, rows));
        device.release_unused_memory()?;
        assert_eq!(device.memory_usage(), MemoryUsage::default(), "{call:?}");
    }
    Ok(())
}

#[cfg(feature = "dlpack")]
#[test]
fn a_graph_ends_with_an_export() -> Result<()> {
    let device = &Target::small_tiles(1);
    let mut values = counting(device, 3)?;
    let graph = Graph::capture(device, || values.fill(2))?;
    // SAFETY: the tensor is live, and is given up.
    let _tensor = unsafe {
        ForeignViewMut::<u32>::from_dlpack(device.stream(), values.into_dlpack(device)?)
    }?;
    assert_refused(graph.replay(), "exported");
    Ok(())
}
