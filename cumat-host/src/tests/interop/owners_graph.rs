//! What the owner of a capture does around cumat's calls, and only the real driver has.

use std::ptr::{null_mut, without_provenance_mut};

use crate::driver::cuda::specialise::MIN_DEPENDENT_LAUNCH;
use crate::tests::support::*;
use crate::{ForeignViewMut, Layout, Matrix, Order, Result, Scan, Stream};

const LEN: usize = 1000;

fn handle_of(stream: &Stream) -> usize {
    stream.gpu().unwrap().raw_stream(stream.id()).0
}

/// # Safety
/// As for `from_raw_parts`, unless the import is refused.
unsafe fn import(owner: &Stream, address: usize, len: usize) -> Result<ForeignViewMut<i32>> {
    let layout = Layout::new(Order::RowMajor, 0, (1, len), len)?;
    // SAFETY: the caller's contract.
    unsafe { ForeignViewMut::from_raw_parts(owner, without_provenance_mut(address), layout) }
}

gpu_test! {
    /// candle allocates each result so, on the per-thread default stream.
    alone fn memory_that_a_capture_allocates_can_be_imported() {
        let device = &Target::cuda()?;
        for stream in [device.foreign_stream()?, device.default_stream(2)?] {
            let (mut terms, mut sums) = (Matrix::zeros(&stream, (1, LEN))?, Matrix::zeros(&stream, (1, LEN))?);
            let (raw, pageable) = (handle_of(&stream), vec![0i32; LEN]);
            // SAFETY: each allocation holds its view, is written before it is read, and is freed on
            // the owner's stream after the view is dropped. The other imports are refused.
            let (graph, ()) = OwnersGraph::capture(device, &stream, || unsafe {
                assert_error(import(&stream, pageable.as_ptr().addr(), LEN), &["cannot reach"]);
                let [mut first, mut second] = [0usize; 2];
                cu!(cuMemAllocAsync(&raw mut first, 4 * LEN, raw));
                cu!(cuMemAllocAsync(&raw mut second, 4 * LEN, raw));
                assert_error(import(&stream, first, 1 << 44), &["cannot reach"]);
                assert_error(import(&stream, pageable.as_ptr().addr(), LEN), &["cannot reach"]);
                let (mut copy, mut scanned) = (import(&stream, first, LEN)?, import(&stream, second, LEN)?);
                copy.copy_from(&terms)?;
                copy.prefix_sum_into(Scan::along_rows(), &mut scanned)?;
                sums.copy_from(&scanned)?;
                drop((copy, scanned));
                cu!(cuMemFreeAsync(first, raw));
                cu!(cuMemFreeAsync(second, raw));
                Ok(())
            })?;
            for term in 1..4 {
                terms.fill(term)?;
                graph.replay();
                assert_eq!(sums.to_vec()?, Vec::from_iter((1..=LEN as i32).map(|count| count * term)));
            }
        }
        Ok(())
    }
}

gpu_test! {
    alone fn a_graphs_own_result_can_be_imported_once_it_is_launched() {
        let device = &Target::cuda()?.on_adopted_streams()?;
        let (stream, mut address) = (device.stream(), 0usize);
        // SAFETY: the allocation holds each view, and is freed on the owner's stream after the last.
        unsafe {
            let (graph, ()) = OwnersGraph::capture(device, stream, || {
                cu!(cuMemAllocAsync(&raw mut address, 4 * LEN, handle_of(stream)));
                import(stream, address, LEN)?.fill(7)
            })?;
            graph.replay();
            assert_eq!(import(stream, address, LEN)?.to_vec()?, [7; LEN]);
            cu!(cuMemFreeAsync(address, handle_of(stream)));
        }
        Ok(())
    }
}

gpu_test! {
    /// It needs a driver for CUDA 12.3, as dependent launches do.
    alone fn edges_can_be_listed_with_their_data() {
        const LOSSY_QUERY: i32 = 402;
        const PROGRAMMATIC: u8 = 1;

        let device = &Target::cuda()?.on_adopted_streams()?;
        let is_dependent = crate::driver::cuda::connect(0).unwrap().1.capability >= MIN_DEPENDENT_LAUNCH;
        let (mut matrix, raw) = (Matrix::zeros(device, (1, LEN))?, handle_of(device.stream()));
        let [mut graph, mut from, mut to] = [0usize; 3];
        // A `CUgraphEdgeData` has the edge's type in its third byte.
        let (mut data, mut count) = ([0u8; 8], 0usize);
        neighbour::enter();
        // SAFETY: the handles are live, and each list has room for the graph's one edge.
        unsafe {
            cu!(cuStreamBeginCapture_v2(raw, 0u32));
            let result = matrix.fill(1).and_then(|()| matrix.fill(2));
            cu!(cuStreamEndCapture(raw, &raw mut graph));
            result?;
            let none = null_mut::<u8>();
            cu!(cuGraphGetEdges_v2(graph, none, none, none, &raw mut count));
            assert_eq!(count, 1);
            let status = cu!(try cuGraphGetEdges_v2(graph, &raw mut from, &raw mut to, none, &raw mut count));
            assert_eq!(status, if is_dependent { LOSSY_QUERY } else { 0 });
            count = 1;
            cu!(cuGraphGetEdges_v2(graph, &raw mut from, &raw mut to, &raw mut data, &raw mut count));
            cu!(cuGraphDestroy(graph));
        }
        assert!(from != 0 && to != 0 && from != to);
        assert_eq!(data[2] == PROGRAMMATIC, is_dependent);
        Ok(())
    }
}
