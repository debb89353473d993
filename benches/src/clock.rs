//! Timing calls to the end of their work on the device.

use std::time::{Duration, Instant};

use anyhow::Result;
use cumat::Device;
use serde::Serialize;

/// Where times are read.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Clock {
    /// The host's, so that the cost of a call counts.
    Host,
    /// Events on the device's stream.
    Device,
}

impl Clock {
    /// The time of `calls` calls in a row.
    pub fn time(
        self,
        device: &Device,
        calls: u64,
        mut call: impl FnMut() -> Result<()>,
    ) -> Result<Duration> {
        let mut run = || (0..calls).try_for_each(|_| call());
        if self == Self::Device {
            return device.stream().time(run);
        }
        device.synchronize()?;
        let start = Instant::now();
        run()?;
        device.synchronize()?;
        Ok(start.elapsed())
    }

    /// The same after an untimed call, which warms up, and keeps the device busy while the first timed
    /// call is queued.
    pub fn sample(
        self,
        device: &Device,
        calls: u64,
        mut call: impl FnMut() -> Result<()>,
    ) -> Result<Duration> {
        call()?;
        self.time(device, calls, call)
    }
}

/// How the comparison finds the time of one call, for cumat and for the peers.
#[derive(Clone, Copy, Serialize)]
pub struct Timing {
    /// Criterion uses it too.
    pub clock: Clock,
    calls: u64,
    samples: usize,
}

impl Timing {
    /// Each sample is of `calls` in a row.
    pub(crate) const fn new(clock: Clock, calls: u64) -> Self {
        Self { clock, calls, samples: 7 }
    }

    /// The seconds of one call in the median sample.
    pub fn seconds(self, device: &Device, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
        let sample = |_| self.clock.sample(device, self.calls, &mut call);
        let mut times = (0..self.samples).map(sample).collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[self.samples / 2].as_secs_f64() / self.calls as f64)
    }
}
