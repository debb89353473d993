//! Criterion's benchmarks of copies and scans over widths, element sizes and layouts. A cliff shows as a
//! throughput far under that of `copy`.

mod harness;

use std::time::Duration;

use anyhow::Result;
use criterion::Throughput;
use cumat_benches::clock::Clock;
use cumat_benches::{Step, sweep};

use harness::Harness;

fn main() -> Result<()> {
    // There are over 1,500 points.
    let mut harness = Harness::new(Duration::from_millis(100))?;
    let bytes = if harness.has_gpu() { 256 << 20 } else { 1 << 20 };
    for (name, workload) in sweep::points(bytes) {
        harness.bench(&name, Throughput::BytesDecimal(workload.bytes() as u64), |device| {
            let (mut job, device) = (workload.prepare(device)?, device.clone());
            Ok(move |calls| Clock::Device.sample(&device, calls, || job(Step::Reuse)))
        })?;
    }
    Ok(())
}
