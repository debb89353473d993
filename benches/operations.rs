//! Criterion's benchmarks of the comparison's cases, and of every operation at two sizes.

mod harness;

use std::time::Duration;

use anyhow::Result;
use criterion::Throughput;
use cumat_benches::cases::{BULK, Case, STEPS};
use cumat_benches::{Step, operations};

use harness::Harness;

/// With no GPU, a case that moves more than `SMALL_BYTES` shrinks by this much.
const CPU_SCALE: f64 = 1.0 / 64.0;
const SMALL_BYTES: usize = 2 << 20;

fn main() -> Result<()> {
    let mut harness = Harness::new(Duration::from_secs(1))?;
    let compared = BULK.iter().chain(STEPS).map(|&name| name.to_owned());
    for name in compared.chain(operations::names()) {
        let mut case = Case::named(&name, 1.0)?;
        if !harness.has_gpu() && case.workload.needs_gpu() {
            continue;
        }
        if !harness.has_gpu() && case.workload.bytes() > SMALL_BYTES {
            case = Case::named(&name, CPU_SCALE)?;
        }
        let Case { workload, timing, .. } = case;
        harness.bench(&name, Throughput::BytesDecimal(workload.bytes() as u64), |device| {
            let (mut job, device) = (workload.prepare_checked(device)?, device.clone());
            Ok(move |calls| timing.clock.sample(&device, calls, || job(Step::Reuse)))
        })?;
    }
    Ok(())
}
