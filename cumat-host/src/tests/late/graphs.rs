//! Late errors in the replays of a graph.

use super::{assert_bad_gather, gather, row};
use crate::tests::runtime::completion::block_on;
use crate::tests::support::*;
use crate::{Bags, Matrix, Pool, Result, Stream};

graph_tests!(
    the_50th_replay_fails_and_the_51st_is_right,
    every_wait_for_the_stream_gets_it,
    only_a_stream_that_reads_the_result_gets_it,
    it_outlives_its_graph,
    bags_that_the_host_knew_are_checked_after_a_refill,
);

/// A recorded gather from a table of 5 and 6.
struct Lookup<'a> {
    graph: OwnersGraph<'a>,
    /// Freeing it would put more work on the stream.
    _table: Matrix<i32>,
    ids: Matrix<i32>,
    rows: Matrix<i32>,
}

impl<'a> Lookup<'a> {
    fn capture(device: &'a Target) -> Result<Self> {
        let (table, ids) = (row(device, &[5, 6])?, row(device, &[0; 3])?);
        let mut rows = Matrix::zeros(device, (3, 1))?;
        // So that the capture has to find memory for its notes.
        device.release_unused_memory()?;
        let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
            table.t().gather_rows_into(&ids, &mut rows)
        })?;
        Ok(Self { graph, _table: table, ids, rows })
    }

    fn replay(&mut self, second_id: i32) -> Result<()> {
        self.ids.copy_from_slice(&[1, second_id, 0]).map(|()| self.graph.replay())
    }
}

fn the_50th_replay_fails_and_the_51st_is_right(device: &Target) -> Result<()> {
    let mut lookup = Lookup::capture(device)?;
    for replay in 1..=52 {
        lookup.replay(if replay == 50 { 7 } else { replay % 2 })?;
        match replay {
            50 => assert_bad_gather(lookup.rows.to_vec(), replay),
            _ => assert_eq!(lookup.rows.to_vec()?, [6, 5 + replay % 2, 5]),
        }
    }
    // A good replay does not hide a bad one before it.
    lookup.replay(7).and_then(|()| lookup.replay(0))?;
    assert_bad_gather(lookup.rows.to_vec(), "two replays");
    device.synchronize()
}

type Wait = fn(&Target) -> Result<()>;

const WAITS: [(&str, Wait); 6] = [
    ("Stream::synchronize", |device| device.stream().synchronize()),
    ("Device::synchronize", |device| device.synchronize()),
    ("completion", |device| block_on(device.stream().completion()).map(drop)),
    ("time", |device| device.stream().time(|| Ok(())).map(drop)),
    ("check", |device| when_done(device).check()),
    ("is_idle", |device| when_done(device).is_idle().map(drop)),
];

fn when_done(device: &Target) -> &Stream {
    device.wait_unseen(device.stream());
    device.stream()
}

/// After the first, cumat queues nothing between one wait and the next replay.
fn every_wait_for_the_stream_gets_it(device: &Target) -> Result<()> {
    let mut lookup = Lookup::capture(device)?;
    lookup.ids.copy_from_slice(&[1, 7, 0])?;
    for (name, wait) in WAITS {
        lookup.graph.replay();
        assert_bad_gather(wait(device), name);
        assert_eq!([wait(device), device.synchronize()], [Ok(()), Ok(())], "{name}");
    }
    Ok(())
}

fn only_a_stream_that_reads_the_result_gets_it(device: &Target) -> Result<()> {
    let (mut lookup, other) = (Lookup::capture(device)?, Stream::new(device)?);
    lookup.replay(7)?;
    device.wait_unseen(device.stream());
    assert_eq!(gather(&other, false)?.to_vec().and(other.synchronize()), Ok(()));
    assert_bad_gather(lookup.rows.view().on(&other)?.to_matrix()?.to_vec(), "a copy");
    device.synchronize()
}

fn it_outlives_its_graph(device: &Target) -> Result<()> {
    let other = device.foreign_stream()?;
    for (name, wait) in WAITS {
        let Lookup { graph, _table, mut ids, rows: _rows } = Lookup::capture(device)?;
        ids.copy_from_slice(&[1, 7, 0])?;
        device.synchronize()?;
        graph.replay();
        device.wait_unseen(device.stream());
        drop(graph);
        // CUDA says on a thread of its own that a graph is gone. The next capture then clears up after it.
        if device.is_cuda() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let mut filled = row(&other, &[0])?;
        OwnersGraph::capture(device, &other, || filled.fill(1))?;
        assert_bad_gather(wait(device), name);
        device.synchronize()?;
    }
    Ok(())
}

fn bags_that_the_host_knew_are_checked_after_a_refill(device: &Target) -> Result<()> {
    let (values, mut bags) = (row(device, &[1, 2, 4, 8])?, Bags::uniform(device, 2, 2)?);
    let (order, zeros) = (row(device, &[0, 1, 2, 3])?, |rows| Matrix::zeros(device, (rows, 1)));
    let (mut sums, mut padded) = (zeros(2)?, zeros(4)?);
    let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
        values.t().gather_rows_pooled_into(&order, &bags, Pool::sum(), &mut sums)?;
        values.t().pad_bags_into(&bags, 0, &mut padded)
    })?;
    let mut replay = |lengths: [i32; 2]| {
        bags.set_lengths(&row(device, &lengths)?)?;
        graph.replay();
        sums.to_vec()
    };
    assert_error(replay([2, 3]), &["gather_rows_pooled_into: got 4 indices", "needs 5"]);
    assert_error(replay([1, 3]), &["pad_bags_into: bag 1 has 3 rows"]);
    assert_eq!(replay([1, 2])?, [1, 6]);
    Ok(())
}
