//! cumat's calls in and beside another library's CUDA graphs.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::Direction::Descending;
use crate::tests::runtime::streams::busy;
use crate::tests::support::*;
use crate::{
    CachedTable, Device, Error, HostMatrix, Indices, Lenient, Loader, LoaderOptions, Matrix,
    PageableTable, Result, Scan, Stream,
};

graph_tests!(
    replays_on_new_data_survive_larger_calls_outside,
    what_cannot_be_recorded_is_refused_and_spares_the_capture,
    a_recorded_call_follows_queued_work,
    memory_lives_as_long_as_the_graph,
    a_loader_runs_during_a_capture,
    a_loader_never_reuses_a_batch_of_a_graph,
    a_recorded_gather_from_a_cache_is_never_stale,
    an_update_of_a_cache_is_never_recorded,
    copies_of_a_host_matrix_are_recorded,
    a_refused_upload_writes_nothing,
);

/// A long scan, a sort and a draw.
fn replays_on_new_data_survive_larger_calls_outside(device: &Target) -> Result<()> {
    let (len, replays) = if device.is_cuda() { (1 << 20, 100) } else { (2000, 4) };
    let (rng, bins) = (&mut Rng::with_seed(1), 50);
    let (mut terms, mut sums) =
        (Matrix::<u32>::zeros(device, (1, len))?, Matrix::zeros(device, (1, len))?);
    let (mut keys, mut totals) =
        (Matrix::<u32>::zeros(device, (1, len))?, Matrix::zeros(device, (bins, 1))?);
    let (mut weights, mut pick) =
        (Matrix::<f32>::zeros(device, (1, len))?, Matrix::zeros(device, (1, 1))?);
    let (mut sorted, mut order) = (keys.to_matrix()?, keys.to_matrix()?);
    let half = Matrix::from_slice(device, (1, 1), &[0.5])?;
    let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
        terms.prefix_sum_into(Scan::along_rows(), &mut sums)?;
        totals.fill(0u32)?;
        totals.scatter_add_rows(&Lenient::new(&keys)?, &sums.t(), 1)?;
        keys.argsort_into(Descending, &mut sorted, &mut order)?;
        weights.sample_into(&half, &mut pick)
    })?;
    for replay in 1..=replays {
        let (new_terms, only) = (random_values::<u32>(rng, len), rng.usize(..len));
        let new_keys = Vec::from_iter((0..len).map(|_| rng.u32(..bins as u32)));
        terms.copy_from_slice(&new_terms)?;
        keys.copy_from_slice(&new_keys)?;
        weights.fill(0.0)?;
        weights.col_mut(only)?.fill(1.0)?;
        let outside = Matrix::<f32>::zeros(device, (1, len * (1 + replay % 8)))?;
        outside.sample(&half)?;
        outside.sort(Descending)?;
        graph.replay();

        let (mut sum, mut expected) = (0u32, vec![0u32; bins]);
        for (&term, &key) in new_terms.iter().zip(&new_keys) {
            sum = sum.wrapping_add(term);
            expected[key as usize] = expected[key as usize].wrapping_add(sum);
        }
        assert_eq!((totals.to_vec()?, pick.to_vec()?), (expected, vec![only as i64]));
        let mut by_key = vec![Vec::new(); bins];
        (0..)
            .zip(&new_keys)
            .for_each(|(position, &key)| by_key[bins - 1 - key as usize].push(position));
        assert_same(&order.to_vec()?, &by_key.concat(), replay);
        if replay % 3 == 0 {
            device.release_unused_memory()?;
        }
    }
    Ok(())
}

fn what_cannot_be_recorded_is_refused_and_spares_the_capture(device: &Target) -> Result<()> {
    let (table, other) = (Matrix::from_slice(device, (2, 1), &[1, 2])?, Stream::new(device)?);
    let (mut dst, stream) = (Matrix::zeros(device, (2, 1))?, device.stream());
    let (graph, ()) = OwnersGraph::capture(device, stream, || {
        dst.copy_from(&table)?;
        for (number, result) in [
            dst.to_vec().map(drop),
            dst.wait(),
            dst.copy_from_slice(&[0, 0]),
            table.gather_rows_into(&[1, 0], &mut dst),
            Matrix::<u8>::zeros(device, (1, 1)).map(drop),
            stream.synchronize(),
            stream.time(|| Result::<()>::Ok(())).map(drop),
            dst.view().on(&other)?.to_matrix().map(drop),
        ]
        .into_iter()
        .enumerate()
        {
            let error = result.expect_err(&format!("call {number}"));
            assert!(
                matches!(error, Error::InvalidStream { .. })
                    && error.to_string().contains("capture"),
                "{error}"
            );
        }
        // Work that has nothing to do with the graph goes on.
        assert_eq!(table.view().on(&other)?.gather_rows(&[1])?.to_vec()?, [2]);
        device.release_unused_memory()?;
        dst.prefix_sum_in_place(Scan::down_cols())
    })?;
    assert_eq!(dst.to_vec()?, [0, 0]);
    graph.replay();
    assert_eq!(dst.to_vec()?, [1, 3]);
    Ok(())
}

fn a_recorded_call_follows_queued_work(device: &Target) -> Result<()> {
    let (mut src, mut dst) = (Matrix::zeros(device, (1, 4))?, Matrix::zeros(device, (1, 4))?);
    for value in 1..4 {
        src.view_mut().on(&busy(device)?)?.fill(value)?;
        OwnersGraph::capture(device, device.stream(), || dst.copy_from(&src))?.0.replay();
        assert_eq!(dst.to_vec()?, [value; 4]);
    }
    Ok(())
}

fn memory_lives_as_long_as_the_graph(device: &Target) -> Result<()> {
    let (len, mut dst) = (1 << 10, Matrix::zeros(device, (1, 1 << 10))?);
    let device_bytes =
        || device.release_unused_memory().map(|()| device.memory_usage().device_bytes);
    let before = device_bytes()?;
    let ones = Matrix::from_slice(device, (1, len), &vec![1; len])?;
    let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
        ones.prefix_sum_into(Scan::along_rows(), &mut dst).map(|()| drop(ones))
    })?;
    assert!(device_bytes()? >= 4 * len);
    drop(Matrix::from_slice(device, (1, len), &vec![9; len])?);
    graph.replay();
    assert_eq!(dst.to_vec()?, Vec::from_iter(1..=len as i32));

    // The driver tells of a graph's end from a thread of its own.
    drop(graph);
    let start = Instant::now();
    while device_bytes()? > before {
        assert!(start.elapsed() < Duration::from_secs(10), "the graph's memory is still held");
    }
    Ok(())
}

fn a_loader_runs_during_a_capture(device: &Target) -> Result<()> {
    let table = PageableTable::new((64, 1), Vec::from_iter(0..64usize))?;
    let mut loader = Loader::new(device, table, LoaderOptions::new(8).epochs(u64::MAX))?;
    let mut take = |count| loader.by_ref().take(count).collect::<Result<Vec<_>>>();
    let (before, (_, during)) =
        (take(8)?, OwnersGraph::capture(device, device.stream(), || take(32))?);
    for batch in before.iter().chain(&during) {
        assert_eq!(batch.matrices().to_vec()?, batch.indices());
    }
    Ok(())
}

fn a_loader_never_reuses_a_batch_of_a_graph(device: &Target) -> Result<()> {
    let table = PageableTable::new((64, 1), Vec::from_iter(0..64usize))?;
    let mut loader = Loader::new(device, table, LoaderOptions::new(8).epochs(u64::MAX))?;
    let (first, mut dst) = (loader.next().unwrap()?, Matrix::zeros(device, (8, 1))?);
    let rows = first.indices().to_vec();
    let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
        dst.copy_from(first.matrices()).map(|()| drop(first))?;
        loader.by_ref().take(12).try_for_each(|batch| batch.map(drop))
    })?;
    loader.take(12).try_for_each(|batch| batch.map(drop))?;
    graph.replay();
    assert_eq!(dst.to_vec()?, rows);
    Ok(())
}

fn a_recorded_gather_from_a_cache_is_never_stale(device: &Target) -> Result<()> {
    let mut cache = CachedTable::new(HostMatrix::from_vec(device, (2, 1), vec![1, 2])?);
    cache.set_hot_rows(&[0])?;
    let (both, mut dst) = (Indices::from_slice(device, &[0, 1])?, Matrix::zeros(device, (2, 1))?);
    let (graph, ()) =
        OwnersGraph::capture(device, device.stream(), || cache.gather_rows_into(&both, &mut dst))?;
    cache.update(|table| table.fill(9))?;
    graph.replay();
    assert_eq!(dst.to_vec()?, [9, 9]);
    Ok(())
}

fn an_update_of_a_cache_is_never_recorded(device: &Target) -> Result<()> {
    let mut cache = CachedTable::new(HostMatrix::from_vec(device, (2, 1), vec![1, 2])?);
    let mut other = Matrix::zeros(device, (1, 1))?;
    let (graph, result) = OwnersGraph::capture(device, device.stream(), || {
        other.fill(1).map(|()| cache.update(|table| table.fill(9)))
    })?;
    assert_error(result, &["CachedTable::update", "captured"]);
    cache.set_hot_rows(&[0])?;
    graph.replay();
    assert_eq!(cache.gather_rows(&[0, 1])?.to_vec()?, [1, 2]);
    Ok(())
}

/// Each replay reads and writes the host's memory anew. What the CPU would have to copy is refused.
fn copies_of_a_host_matrix_are_recorded(device: &Target) -> Result<()> {
    let on_host = || HostMatrix::<i32>::zeros(device, (2, 2));
    let (mut input, mut output, mut last) = (on_host()?, on_host()?, on_host()?);
    let (mut first, mut second) = (Matrix::zeros(device, (2, 2))?, Matrix::zeros(device, (2, 2))?);
    let mut on_cpu = Matrix::zeros(&Device::cpu(), (2, 2))?;
    let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
        first.copy_from(&input)?;
        output.copy_from(&first.t())?;
        output.to_device_into(&mut second)?;
        second.to_device_into(&mut last)?;
        output.copy_from(&input)?;
        for result in [
            on_cpu.to_device_into(&mut first),
            first.to_device_into(&mut on_cpu),
            input.copy_from_slice(&[0; 4]),
            output.as_slice().map(drop),
        ] {
            assert!(matches!(result, Err(Error::InvalidStream { .. })), "{result:?}");
        }
        Ok(())
    })?;
    for n in [10, 20] {
        input.as_mut_slice()?.copy_from_slice(&[n, n + 1, n + 2, n + 3]);
        output.lend_mut(|_| last.lend_mut(|_| graph.replay()))??;
        assert_eq!(last.as_slice()?, [n, n + 2, n + 1, n + 3]);
        assert_eq!(output.as_slice()?, [n, n + 1, n + 2, n + 3]);
    }
    Ok(())
}

/// Only its last chunk meets the capture.
fn a_refused_upload_writes_nothing(device: &Target) -> Result<()> {
    let (rows, other) = (if device.is_cuda() { 1 << 23 } else { 1 << 17 }, Stream::new(device)?);
    let mut matrix = Matrix::<u8>::zeros(device, (rows, 1))?;
    let (_, result) = OwnersGraph::capture(device, device.stream(), || {
        matrix.row_mut(rows - 1)?.fill(1)?;
        Ok(matrix.view_mut().on(&other)?.copy_from_slice(&vec![2; rows]))
    })?;
    assert_error(result, &["copy_from_slice", "captured"]);
    assert_eq!(matrix.row(0)?.to_vec()?, [0]);
    Ok(())
}
