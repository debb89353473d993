//! A capture forbids some driver calls on every thread, so this test has a binary to itself.

mod neighbour;

use cumat::{Device, Loader, LoaderOptions, PageableTable, Result};

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
fn a_loader_runs_while_another_library_captures_a_graph() -> Result<()> {
    let device = Device::cuda(0)?;
    let table = PageableTable::new((64, 1), Vec::from_iter(0..64usize))?;
    let mut loader = Loader::new(&device, table, LoaderOptions::new(8).epochs(u64::MAX))?;
    let mut take = |count| loader.by_ref().take(count).collect::<Result<Vec<_>>>();
    // The batches are kept, so that only the loader's thread calls the driver. It polls an event
    // for each.
    let (before, during) = (take(8)?, neighbour::capture_a_graph_during(|| take(32))?);
    for batch in before.iter().chain(&during) {
        assert_eq!(batch.matrices().to_vec()?, batch.indices());
    }
    Ok(())
}
