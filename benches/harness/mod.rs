//! What the criterion benchmarks share.

use std::time::Duration;

use anyhow::Result;
use criterion::{Criterion, SamplingMode, Throughput};
use cumat::Device;

pub struct Harness {
    criterion: Criterion,
    pub device: Device,
}

impl Harness {
    /// Each benchmark runs for about `time`, unless the command line says otherwise.
    pub fn new(time: Duration) -> Result<Self> {
        let criterion = Criterion::default()
            .sample_size(20)
            .warm_up_time(time / 4)
            .measurement_time(time)
            .nresamples(10_000)
            .configure_from_args();
        let device = Device::cuda_or_cpu()?;
        // Standard output is criterion's, and tools parse its `--list`.
        eprintln!("device: {device}");
        Ok(Self { criterion, device })
    }

    pub fn has_gpu(&self) -> bool {
        self.device != Device::cpu()
    }

    /// Benchmarks `NAME/gpu` or `NAME/cpu`, so that each device has baselines of its own.
    ///
    /// `prepare` runs once, and only if the filter picks this name. What it returns gives the time of a
    /// number of calls.
    pub fn bench<F: FnMut(u64) -> Result<Duration>>(
        &mut self,
        name: &str,
        throughput: Throughput,
        prepare: impl Fn(&Device) -> Result<F>,
    ) -> Result<()> {
        let (kind, mut prepared) = (if self.has_gpu() { "gpu" } else { "cpu" }, None);
        let fail = |error: anyhow::Error| -> ! { panic!("{name} failed: {error:?}") };
        let mut group = self.criterion.benchmark_group(name);
        // Equal samples share the cost of the final wait equally among their calls.
        group.sampling_mode(SamplingMode::Flat).throughput(throughput);
        group.bench_function(kind, |bencher| {
            let time =
                prepared.get_or_insert_with(|| prepare(&self.device).unwrap_or_else(|it| fail(it)));
            bencher.iter_custom(|calls| time(calls).unwrap_or_else(|it| fail(it)));
        });
        group.finish();
        if prepared.take().is_some() {
            self.device.release_unused_memory()?;
        }
        Ok(())
    }
}
