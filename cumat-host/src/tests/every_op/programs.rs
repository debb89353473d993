//! Random programs give the results of running their operations one after another.

use crate::Result;
use crate::tests::model::Program;
use crate::tests::support::Target;

conformance!(match_a_sequential_model);

fn run(device: &Target, seed: u64, operations: usize) -> Result<()> {
    let streams = [device.stream().clone(), device.new_stream()?, device.new_stream()?];
    Program { seed, streams: &streams, shared: &[], leaks: true }.run(operations)
}

fn match_a_sequential_model(device: &Target) -> Result<()> {
    run(device, 0, if device.is_cuda() { 4000 } else { 800 })
}

#[test]
fn match_it_under_many_schedules() -> Result<()> {
    (1..=6).try_for_each(|seed| run(&Target::small_tiles(seed), seed, 500))
}
