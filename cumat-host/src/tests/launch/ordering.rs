//! A launch takes its place among other operations, on any stream and in a graph.

// Each kernel here gives a thread elements of its own.
#![allow(clippy::undocumented_unsafe_blocks)]

use crate::tests::support::{OwnersGraph, Target};
use crate::{Grid, Matrix, Result};

kernel_tests!(borrows_order_it_with_other_streams);
graph_tests!(it_is_replayed_after_its_function_is_gone);

fn borrows_order_it_with_other_streams(device: &Target) -> Result<()> {
    let (affine, shape) =
        (load!(device, affine)?, (if device.is_cuda() { 1 << 14 } else { 2 }, 128));
    let [mut src, mut dst, mut seen, mut ones] =
        [(); 4].map(|()| Matrix::<f32>::zeros(&device.new_stream().unwrap(), shape).unwrap());
    ones.copy_from_slice(&vec![1.0; shape.0 * shape.1])?;
    for round in 1..4 {
        src.copy_from(&ones)?;
        unsafe { affine.launch(Grid::new(shape.0, 32), (round, &src, 0, &mut dst, 1.0)) }?;
        // This write must follow the launch's read, and the next read its write.
        src.copy_from(&seen)?;
        src.stream().synchronize()?;
        seen.copy_from(&dst)?;
        assert!(seen.to_vec()?.iter().all(|&it| it == f32::from(round + 1)));
    }
    Ok(())
}

fn it_is_replayed_after_its_function_is_gone(device: &Target) -> Result<()> {
    let increment = load!(device, increment)?;
    let mut values = Matrix::zeros(device.stream(), (1, 100))?;
    let mut sums = Matrix::zeros(device.stream(), (1, 100))?;
    let (graph, ()) = OwnersGraph::capture(device, device.stream(), || {
        unsafe { increment.launch(Grid::new(2, 32), (&mut values,)) }?;
        values.prefix_sum_into(crate::Scan::along_rows(), &mut sums)
    })?;
    drop(increment);
    for round in 1..4 {
        graph.replay();
        assert_eq!(sums.to_vec()?, Vec::from_iter((1..=100).map(|len| len * round)));
    }
    Ok(())
}
