//! Timing a call.

use std::time::{Duration, Instant};

use anyhow::Result;
use cumat::Device;

/// How the time of one call is found.
#[derive(Clone, Copy)]
pub struct Timing {
    /// The host's clock rather than the device's.
    pub wall: bool,
    /// Calls in a row that make one sample.
    pub calls: u32,
    pub samples: usize,
}

/// Keeps the median of several samples.
pub struct Clock {
    device: Device,
    timing: Timing,
    checks: bool,
    pub bytes: usize,
    pub seconds: f64,
    pub limit_seconds: Option<f64>,
    /// All that cumat held on the device just after the timed calls, scratch included.
    pub device_bytes: usize,
}

impl Clock {
    pub fn new(device: &Device, timing: Timing, checks: bool) -> Self {
        let (bytes, seconds, limit_seconds, device_bytes) = Default::default();
        Self { device: device.clone(), timing, checks, bytes, seconds, limit_seconds, device_bytes }
    }

    fn median(&self, mut call: impl FnMut() -> cumat::Result<()>) -> Result<f64> {
        let Timing { wall, calls, samples } = self.timing;
        let mut sample = || -> Result<Duration> {
            // This warms up, and keeps the device busy while the first timed call is queued.
            call()?;
            let mut run = || (0..calls).try_for_each(|_| call());
            if !wall {
                return Ok(self.device.stream().time(run)?);
            }
            self.device.synchronize()?;
            let start = Instant::now();
            run()?;
            self.device.synchronize()?;
            Ok(start.elapsed())
        };
        let mut times = (0..samples).map(|_| sample()).collect::<Result<Vec<_>>>()?;
        times.sort();
        Ok(times[samples / 2].as_secs_f64() / f64::from(calls))
    }

    /// Times a call that moves `bytes`.
    pub fn time(&mut self, bytes: usize, call: impl FnMut() -> cumat::Result<()>) -> Result<()> {
        (self.bytes, self.seconds) = (bytes, self.median(call)?);
        self.device_bytes = self.device.memory_usage().device_bytes;
        Ok(())
    }

    /// Times the limit of the next call, if that is not a copy on the device.
    pub fn time_limit(&mut self, call: impl FnMut() -> cumat::Result<()>) -> Result<()> {
        self.limit_seconds = Some(self.median(call)?);
        Ok(())
    }

    /// Whether results are to be checked.
    pub fn checks(&self) -> bool {
        self.checks
    }
}
