//! Packs many gradients into one bucket of `bf16`, as before an all-reduce, and unpacks them again.

mod common;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Parser;
use cumat::{Align, Matrix, PackPlan, bf16};
use fastrand::Rng;

use common::{DeviceKind, open_device};

/// Divides the gradients of a transformer by the number of ranks and casts them to bf16 while it
/// packs them, and casts them back while it unpacks them. It checks both against the host.
#[derive(Parser)]
struct Cli {
    /// Layers, each with four weights and four biases.
    #[arg(long, default_value = "16")]
    layers: NonZeroUsize,
    /// The width of the model.
    #[arg(long, default_value = "256")]
    width: NonZeroUsize,
    /// The ranks that would share the bucket.
    #[arg(long, default_value = "8")]
    ranks: NonZeroUsize,
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long)]
    device: Option<DeviceKind>,
}

fn main() -> Result<()> {
    run(Cli::parse()).map(drop)
}

/// Returns how many gradients it checked.
fn run(cli: Cli) -> Result<usize> {
    let device = &open_device(cli.device)?;
    let (rng, ranks) = (&mut Rng::with_seed(0), cli.ranks.get() as f32);
    let (mut gradients, mut values) = (Vec::new(), Vec::new());
    for _ in 0..cli.layers.get() {
        for widths in [(1, 3), (1, 1), (1, 4), (4, 1)] {
            let [inputs, outputs] =
                [widths.0, widths.1].map(|it| cli.width.get().saturating_mul(it));
            for shape in [(inputs, outputs), (1, outputs)] {
                let mut gradient = Matrix::zeros(device, shape)?;
                let random = Vec::from_iter((0..gradient.len()).map(|_| rng.f32() - 0.5));
                gradient.copy_from_slice(&random)?;
                gradients.push(gradient);
                values.push(random);
            }
        }
    }

    let shapes = Vec::from_iter(gradients.iter().map(Matrix::shape));
    let plan = PackPlan::<bf16>::new(device, &shapes, Align::bytes(256))?;
    let mut bucket = plan.pack_scaled(&gradients, 1.0 / ranks)?;
    let time =
        device.stream().time(|| plan.pack_scaled_into(&gradients, 1.0 / ranks, &mut bucket))?;
    // An all-reduce would sum the ranks' buckets here. The scale stands in for it.
    plan.unpack_scaled_into(&bucket, ranks, &mut gradients)?;

    for (number, (gradient, values)) in gradients.iter().zip(&values).enumerate() {
        let packed =
            Vec::from_iter(values.iter().map(|value| bf16::from_f32(value * (1.0 / ranks))));
        ensure!(plan.part(&bucket, number)?.to_vec()? == packed, "part {number} is wrong");
        let unpacked = packed.iter().map(|value| value.to_f32() * ranks);
        ensure!(unpacked.eq(gradient.to_vec()?), "gradient {number} is wrong");
    }
    let mebibytes = (2 * bucket.len()) as f64 / f64::from(1 << 20);
    println!("checked: {} gradients in a bucket of {mebibytes:.1} MiB", gradients.len());
    println!("packing: {time:.1?}");
    Ok(gradients.len())
}

#[test]
fn checks_every_gradient() -> Result<()> {
    let arguments = ["gradient_bucket", "--layers=4", "--width=9", "--ranks=3"];
    assert_eq!(run(Cli::parse_from(arguments))?, 32);
    assert_eq!(run(Cli::parse_from(arguments.iter().chain(&["--device=emulated"])))?, 32);
    Ok(())
}
