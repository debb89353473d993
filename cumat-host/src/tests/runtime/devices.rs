//! Several devices in one process.

use std::sync::Arc;

use fastrand::Rng;

use super::streams::busy;
use crate::tests::support::*;
use crate::{Device, HostMatrix, Loader, LoaderOptions, Matrix, Result};

#[test]
fn copies_between_emulated_gpus_and_the_cpu() -> Result<()> {
    copy_every_way(&[Target::small_tiles(1), Target::small_tiles(2), Target::cpu()])
}

#[test]
fn emulated_gpus_share_a_table() -> Result<()> {
    let other = Target::small_tiles(2);
    let on_cpu = Arc::new(HostMatrix::<u8>::zeros(&Device::cpu(), (1, 1))?);
    assert_error(on_cpu.share(&other), &["HostMatrix::share", "cpu"]);
    share_a_table(&Target::small_tiles(1), &[other, Target::cpu()])
}

/// It stands in for a second GPU: it has its own pool, streams and records, in the same context.
fn second_device_on_gpu_0() -> Target {
    let (driver, properties) = crate::driver::cuda::connect(0).unwrap();
    Target::new(Device::on_driver("second".into(), Arc::new(driver), properties.card).unwrap())
}

gpu_test! {
    fn copies_between_cuda_and_other_devices() {
        copy_every_way(&[Target::cuda()?, second_device_on_gpu_0(), Target::small_tiles(1), Target::cpu()])
    }
}

gpu_test! {
    fn cuda_shares_a_table() {
        share_a_table(&Target::cuda()?, &[second_device_on_gpu_0(), Target::cpu()])
    }
}

fn copy_every_way(devices: &[Target]) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for (from, to) in devices.iter().flat_map(|from| devices.iter().map(move |to| (from, to))) {
        for _ in 0..25 {
            let shape = random_shape(rng, 5000);
            let src = Placed::<[u8; 3]>::random(from, rng, shape)?;
            let mut dst = Placed::random(to, rng, shape)?;
            src.view().to_device_into(&mut dst.view_mut())?;
            dst.assert_holds(&src.initial(), (&from.device, &to.device, src.layout));
            let copy = src.view().to_device(to)?;
            assert_eq!(copy.stream(), to.stream());
            assert_same(&copy.to_vec()?, &src.initial(), src.layout);
        }
        let empty = Matrix::<u8>::zeros(from, (0, 3))?;
        assert_eq!(empty.to_device(to)?.shape(), (0, 3));
        assert_error(empty.to_device_into(&mut Matrix::zeros(to, (1, 3))?), &["to_device_into"]);
        a_copy_is_ordered_on_both(from, to)?;
    }
    Ok(())
}

fn a_copy_is_ordered_on_both(from: &Target, to: &Target) -> Result<()> {
    let (mut src, mut dst) = (Matrix::zeros(from, (4, 8))?, Matrix::zeros(to, (4, 8))?);
    for value in 1..3 {
        src.view_mut().on(&busy(from)?)?.fill(value)?;
        src.to_device_into(&mut dst)?;
        assert_eq!(dst.to_vec()?, [value; 32]);

        src.to_device_into(&mut dst.view_mut().on(&busy(to)?)?)?;
        src.fill(-1)?;
        src.wait()?;
        assert_eq!(dst.to_vec()?, [value; 32]);
    }
    Ok(())
}

fn share_a_table(owner: &Target, others: &[Target]) -> Result<()> {
    let mut table = HostMatrix::zeros(owner, (50, 2))?;
    let values = Matrix::from_slice(&busy(owner)?, (50, 2), &Vec::from_iter(0..100))?;
    table.view_mut().on(values.stream())?.copy_from(&values)?;
    let (table, mut batches) = (Arc::new(table), Vec::new());
    for other in others {
        let (before, share) = (other.memory_usage(), table.share(other)?);
        assert_eq!(other.memory_usage(), before, "it has no copy");
        batches.push(share.view().on(&busy(other)?)?.gather_rows(&[49, 1])?);
        for batch in Loader::new(other, share, LoaderOptions::new(20))? {
            let batch = batch?;
            let expected =
                batch.indices().iter().flat_map(|&row| [2 * row as i32, 2 * row as i32 + 1]);
            assert_eq!(batch.matrices().to_vec()?, Vec::from_iter(expected));
        }
    }
    Arc::into_inner(table).expect("the shares are gone").copy_from_slice(&[0; 100])?;
    batches.iter().try_for_each(|batch| batch.to_vec().map(|it| assert_eq!(it, [98, 99, 2, 3])))
}
