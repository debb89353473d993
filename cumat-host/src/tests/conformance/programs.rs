//! Random programs give the results of running their operations one after another.

use cumat::{Device, Result, Stream};

use crate::model::Program;
use crate::support::is_cuda;

conformance!(match_a_sequential_model);

fn run(device: &Device, seed: u64, operations: usize) -> Result<()> {
    let streams = [device.stream().clone(), Stream::new(device)?, Stream::new(device)?];
    Program { seed, streams: &streams, shared: &[], leaks: true }.run(operations)
}

fn match_a_sequential_model(device: &Device) -> Result<()> {
    run(device, 0, if is_cuda(device) { 4000 } else { 800 })
}

#[test]
fn match_it_under_many_schedules() -> Result<()> {
    (1..=6).try_for_each(|seed| run(&crate::small_tiles(seed), seed, 500))
}
