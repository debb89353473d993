//! During a capture, each operation is either recorded and right on every replay, or refused.

use crate::tests::model::case::*;
use crate::tests::model::{Form, Size};
use crate::tests::support::*;
use crate::{Error, Graph, Matrix, Result, Scan, Stream};

graph_tests!(every_operation_is_recorded_or_refused, every_operation_is_replayed_in_order);

fn every_operation_is_recorded_or_refused(device: &Target) -> Result<()> {
    let (captured, elsewhere) = (device.stream(), &Stream::new(device)?);
    // The second has scans that look back, sorts of several tiles, and tables of parts.
    let large = match device.is_cuda() {
        true => Size { rows: 3000, len: 6001, cols: 40 },
        false => Size { rows: 70, len: 201, cols: 3 },
    };
    let prepared = calls(SMALL, &[Form::Uploaded]).map(|call| (call, ON_DEVICE));
    let in_place = calls(large, &[Form::Lenient, Form::Checked]).map(|call| (call, ON_DEVICE));
    let over_pcie = calls(SMALL, &[Form::Lenient]).filter(|call| call.operation.is_capturable);
    let over_pcie = over_pcie.flat_map(|call| [(call, FROM_HOST), (call, TO_HOST)]);
    let mut outside = Matrix::<u32>::zeros(device, (1, 5000))?;
    for (call, memories) in prepared.chain(in_place).chain(over_pcie) {
        let mut case = Case::new(captured, call, memories)?;
        let (graph, result) =
            OwnersGraph::capture(device, captured, || Ok(case.run(elsewhere).map(drop)))?;
        if !call.operation.is_capturable {
            // A few make their result on another stream, and only its copy is recorded.
            assert!(
                matches!(result, Ok(()) | Err(Error::InvalidStream { .. })),
                "{call:?}: {result:?}"
            );
            graph.replay();
            case.check()?;
            continue;
        }
        result?;
        for replay in 0..2 {
            if replay > 0 {
                // A cache's entry makes a copy of this table.
                let fixed = usize::from(call.operation.name.starts_with("CachedTable"));
                case.matrices()
                    .into_iter()
                    .skip(fixed)
                    .try_for_each(|it| case.queue_write(it, captured))?;
                case.expect_a_run();
            }
            outside.prefix_sum_in_place(Scan::along_rows())?;
            graph.replay();
            // The host may read only once the replay is done.
            outside.fill(1).and_then(|()| outside.wait())?;
            case.check()?;
        }
    }
    Ok(())
}

/// In a graph of cumat's own, between writes on another stream and the host's reads, with no wait of the test's.
fn every_operation_is_replayed_in_order(device: &Target) -> Result<()> {
    let (captured, elsewhere) = (device.stream(), &Stream::new(device)?);
    let size = if device.is_cuda() { Size { rows: 3000, len: 6001, cols: 40 } } else { SMALL };
    for call in
        calls(size, &[Form::Lenient, Form::Checked]).filter(|call| call.operation.is_capturable)
    {
        // Their entries fill a table on the host first, which such a graph cannot do.
        if call.operation.name.starts_with("CachedTable") {
            continue;
        }
        let mut case = Case::new(captured, call, ON_DEVICE)?;
        let graph = Graph::capture(captured, || case.run(elsewhere).map(drop))?;
        for replay in 0..2 {
            if replay > 0 {
                case.matrices().into_iter().try_for_each(|it| case.queue_write(it, elsewhere))?;
                case.expect_a_run();
            }
            graph.replay()?;
            case.check()?;
        }
    }
    Ok(())
}
