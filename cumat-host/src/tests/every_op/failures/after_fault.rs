//! What must hold once a device has died.

use std::any::Any;

use crate::driver::Step;
use crate::runtime::{Call, Steps};
use crate::tests::support::{Target, isolated, neighbour};
use crate::{
    Align, Bags, CachedTable, Device, Error, HostMatrix, Indices, Loader, LoaderOptions, Matrix,
    PackPlan, PageableTable, Pool, Result, Scan, Stream, concat_rows,
};

const SHAPE: (usize, usize) = (64, 4);

#[test]
fn emulated() -> Result<()> {
    run(Target::small_tiles(0).device, |device| {
        let mut matrix = Matrix::<u8>::zeros(device, (1, 1)).unwrap();
        let (call, _) = Call::writing("a wild write", crate::matrix::output(&mut matrix));
        let plan = |steps: &mut Steps| steps.push(Step::Copy { src: 8, dst: 16, bytes: 8 });
        // SAFETY: the emulator checks every access.
        unsafe { call.run_on_gpu(plan) }.unwrap();
        assert!(device.synchronize().is_err());
    })
}

gpu_test! {
    /// The user's own kernel kills the context, which ends CUDA for the process.
    alone fn cuda() {
        isolated(|| run(Device::cuda(0)?, |_| neighbour::run_a_kernel_that_traps()))
    }
}

/// Makes several of everything, has `kill` end the device, and then uses and drops it all.
fn run(device: Device, kill: impl FnOnce(&Device)) -> Result<()> {
    let mut sets = (0..8).map(|_| Set::new(&device)).collect::<Result<Vec<_>>>()?;
    kill(&device);
    // The other half is dropped without having met the fault.
    sets[..4].iter_mut().for_each(Set::assert_calls_fail);

    let mut everything: Vec<_> = sets.into_iter().flat_map(Set::into_parts).collect();
    everything.push(Box::new(device));
    fastrand::Rng::with_seed(1).shuffle(&mut everything);
    drop(everything);
    Ok(())
}

struct Set {
    stream: Stream,
    table: Matrix<f32>,
    host: HostMatrix<f32>,
    indices: Indices,
    bags: Bags,
    plan: PackPlan<f32>,
    cache: CachedTable<f32>,
    loader: Loader<(Matrix<f32>, Matrix<f32>)>,
    batch: Box<dyn Any>,
}

impl Set {
    /// It leaves scratch, staging buffers, a plan's table and queued work behind.
    fn new(device: &Device) -> Result<Self> {
        let (stream, ones) = (Stream::new(device)?, || vec![1.0; SHAPE.0 * SHAPE.1]);
        let locked = || HostMatrix::from_vec(&stream, SHAPE, ones());
        let (table, mut host) = (Matrix::from_slice(&stream, SHAPE, &ones())?, locked()?);
        let indices = Indices::from_slice(device, &[1; SHAPE.0])?;
        let bags = Bags::from_slice(device, &[0, SHAPE.0])?;
        let plan = PackPlan::new(device, &[SHAPE; 64], Align::NONE)?;
        plan.pack(&[&table; 64])?;
        let mut cache = CachedTable::new(locked()?);
        cache.set_hot_rows(&[1])?;
        let tables = (locked()?, PageableTable::new(SHAPE, ones())?);
        let mut loader = Loader::new(device, tables, LoaderOptions::new(8).epochs(u64::MAX))?;
        let batch = Box::new(loader.next().expect("it is endless")?);
        host.scatter_rows(&indices, &table)?;
        Ok(Self { stream, table, host, indices, bags, plan, cache, loader, batch })
    }

    /// A call that only queues work may return before the driver objects, so each reads its result.
    fn assert_calls_fail(&mut self) {
        let Self { stream, table, host, indices, bags, plan, cache, loader, .. } = self;
        let results = [
            Matrix::zeros(stream, SHAPE),
            Matrix::from_slice(stream, (1, 1), &[1.0]),
            table.gather_rows(indices),
            table.gather_rows_scaled(&[0], 2.0),
            table.gather_rows_pooled(indices, bags, Pool::sum()),
            table.prefix_sum(Scan::along_rows()),
            host.gather_rows(indices),
            cache.gather_rows(indices),
            concat_rows(&[&*table, &*table]),
            plan.pack(&[&*table; 64]),
        ];
        let reads = results.into_iter().map(|result| result?.to_vec().map(drop));
        let others = [
            table.to_vec().map(drop),
            table.fill(2.0).and_then(|()| stream.synchronize()),
            table.scatter_add_rows(indices, host, 1.0).and_then(|()| table.wait()),
            host.copy_from(table).and_then(|()| host.as_slice().map(drop)),
            stream.time(|| table.fill(3.0)).map(drop),
            // Batches that were fetched ahead come first.
            loader.take(1000).try_for_each(|batch| batch.map(drop)),
        ];
        for (number, result) in reads.chain(others).enumerate() {
            assert!(matches!(result, Err(Error::Device { .. })), "call {number}: {result:?}");
        }
        assert!(loader.next().is_none());
    }

    fn into_parts(self) -> [Box<dyn Any>; 9] {
        [
            Box::new(self.stream),
            Box::new(self.table),
            Box::new(self.host),
            Box::new(self.indices),
            Box::new(self.bags),
            Box::new(self.plan),
            Box::new(self.cache),
            Box::new(self.loader),
            self.batch,
        ]
    }
}
