//! Each method beside what a user of candle would otherwise call.

mod cases;
mod host;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use clap::Parser;

/// How long to repeat each call for.
const BUDGET: Duration = Duration::from_millis(50);

/// Checks each method against candle's own operation or a plain loop, and prints both times.
#[derive(Parser)]
struct Cli {
    /// Divides the sizes by this, for a CPU or a small GPU.
    #[arg(long, default_value = "1")]
    shrink: NonZeroUsize,
}

type Call<'a> = &'a mut dyn FnMut() -> candle_core::Result<Tensor>;

struct Bench {
    device: Device,
    shrink: usize,
    failures: usize,
}

impl Bench {
    fn shrunk(&self, size: usize) -> usize {
        size.div_ceil(self.shrink)
    }

    /// Whole numbers in `0..limit`, so that sums are exact in any order.
    fn random(&self, dims: &[usize], limit: u32) -> candle_core::Result<Tensor> {
        let values = (0..dims.iter().product()).map(|_: usize| fastrand::u32(..limit));
        Tensor::from_iter(values, &self.device)?.reshape(dims)
    }

    fn floats(&self, dims: &[usize], limit: u32) -> candle_core::Result<Tensor> {
        Tensor::rand(0.0, limit as f32, dims, &self.device)?.floor()
    }

    /// Prints a row of the table. A failure does not stop the other rows.
    fn row(&mut self, case: &str, ours: Call, peer: &str, theirs: Call) {
        match self.compare(ours, theirs) {
            Ok([ours, theirs]) => {
                println!("| {case} | {ours:.0} | {peer} | {theirs:.0} | {:.1}x |", theirs / ours);
            }
            Err(error) => {
                println!("| {case} | failed: {error} | {peer} | | |");
                self.failures += 1;
            }
        }
    }

    fn compare(&self, ours: Call, theirs: Call) -> Result<[f64; 2]> {
        let (found, expected) = (ours()?, theirs()?);
        let differences =
            found.ne(&expected)?.to_dtype(DType::F32)?.sum_all()?.to_scalar::<f32>()?;
        ensure!(differences == 0.0, "{differences} elements differ");
        drop((found, expected));
        Ok([self.microseconds(ours)?, self.microseconds(theirs)?])
    }

    /// The mean time of calls that are queued back to back, and then waited for.
    fn microseconds(&self, call: Call) -> Result<f64> {
        let mut time = |calls: u32| -> Result<Duration> {
            self.device.synchronize()?;
            let start = Instant::now();
            (0..calls).try_for_each(|_| call().map(drop))?;
            self.device.synchronize()?;
            Ok(start.elapsed() / calls)
        };
        let mut mean = time(1)?;
        // The first call maps memory anew, so it understates how many fit in the budget.
        for _ in 0..2 {
            if mean < BUDGET {
                mean = time(BUDGET.div_duration_f64(mean).ceil() as u32)?;
            }
        }
        Ok(mean.as_secs_f64() * 1e6)
    }
}

fn main() -> Result<()> {
    let shrink = Cli::parse().shrink.get();
    let mut bench = Bench { device: Device::cuda_if_available(0)?, shrink, failures: 0 };
    println!("device: {}\n", cumat_candle::cumat_device(&bench.device)?);
    println!("| Call | cumat, us | Beside | Its time, us | Ratio |\n|---|--:|---|--:|--:|");
    for cases in cases::ALL {
        cases(&mut bench)?;
    }
    ensure!(bench.failures == 0, "{} rows failed", bench.failures);
    println!("\nEach result equals the one beside it.");
    Ok(())
}
