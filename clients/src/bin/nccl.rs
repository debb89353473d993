//! NCCL all-reduces a packed bucket of gradients. With one rank the sum is a copy, so it goes into
//! zeros, where a call that did nothing or ran too early shows.

use anyhow::Result;
use cumat::{Align, Device, Matrix, PackPlan, Shape, Stream};
use cumat_clients::communicator::Communicator;
use cumat_clients::{ensure_same, in_rounds, keep_busy, whole_numbers};

/// 25 MiB in all.
const SHAPES: [Shape; 6] = [(1024, 4096), (1, 4096), (768, 3072), (1, 129), (0, 7), (3, 9)];

/// The pack, the all-reduce and the unpack each have a stream, so each border needs its wait.
fn round(communicator: &Communicator, stream: &Stream, seed: usize) -> Result<bool> {
    let device = stream.device();
    let values = SHAPES.map(|(rows, cols)| whole_numbers(rows * cols, seed * 8192 + cols));
    let gradients = (SHAPES.iter().zip(&values))
        .map(|(&shape, values)| Matrix::from_slice(&device, shape, values))
        .collect::<Result<Vec<_>, _>>()?;
    let plan = PackPlan::<f32>::new(&device, &SHAPES, Align::bytes(256))?;
    let packing = Stream::new(&device)?;
    let mut bucket = Matrix::zeros(&packing, (1, plan.packed_len()))?;
    let mut sum = Matrix::zeros(&device, bucket.shape())?;

    keep_busy(&packing)?;
    plan.pack_into(&gradients, &mut bucket)?;
    communicator.all_reduce(bucket.view().on(stream)?, sum.view_mut().on(stream)?)?;
    let overlapped = !packing.is_idle()?;
    for (part, values) in plan.unpack(&sum)?.iter().zip(&values) {
        ensure_same(&format!("the {:?} gradient", part.shape()), &part.to_vec()?, values)?;
    }
    Ok(overlapped)
}

fn main() -> Result<()> {
    let device = Device::cuda(0)?;
    println!("NCCL {} on {device}", Communicator::version()?);
    let communicator = Communicator::alone()?;
    let stream = Stream::new(&device)?;
    in_rounds("all-reduce of a packed bucket", |seed| round(&communicator, &stream, seed))
}
