//! Storage, streams and objects that are shared with candle and among threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, DType, Device, Result, Storage, Tensor, Var};
use cumat_candle::{CumatOps, Direction, HostTable, Loader, LoaderOptions, Pool, Sampler, Scan};

use crate::support::*;

on_each_device!(
    queued_work_keeps_its_place_among_candles,
    threads_work_at_once,
    objects_move_between_threads,
);

fn on_another_thread<R: Send>(
    device: &Device,
    body: impl FnOnce(&Device) -> Result<R> + Send,
) -> R {
    thread::scope(|scope| scope.spawn(|| run(device, body)).join().unwrap())
}

/// Nothing waits inside the loop, and each input is overwritten and freed as soon as it has been passed.
fn chain(device: &Device, first: i64) -> Result<()> {
    let (len, rounds) = if device.is_cuda() { (1 << 22, 12) } else { (1 << 12, 4) };
    let (mut level, step) = (Tensor::new(first, device)?, Tensor::new(1i64, device)?);
    let mut sums = Vec::new();
    for _ in 0..rounds {
        let terms = level.broadcast_as(len)?.contiguous()?;
        let running = terms.prefix_sum(0, Scan::inclusive())?;
        terms.zero_set()?;
        sums.push(running.top_k(1, 0, Direction::Descending)?.0.broadcast_add(&level)?);
        level = (level + &step)?;
    }
    for (sum, level) in sums.iter().zip(first..) {
        assert_eq!(sum.to_vec1::<i64>()?, [level * (len as i64 + 1)]);
    }
    Ok(())
}

fn queued_work_keeps_its_place_among_candles(device: &Device) -> Result<()> {
    chain(device, 1)
}

fn threads_work_at_once(device: &Device) -> Result<()> {
    thread::scope(|scope| {
        for number in 1..=4 {
            scope.spawn(move || run(device, |device| chain(device, 100 * number)));
        }
    });
    Ok(())
}

/// Each is made on a thread that has ended by the time it is used.
fn objects_move_between_threads(device: &Device) -> Result<()> {
    let flat = |device: &Device| Tensor::zeros((8, 64), DType::F32, device);
    let (variable, pooled, table, mut loader, mut sampler) = on_another_thread(device, |device| {
        let variable = Var::new(&[[1f32], [2.0]], device)?;
        let (indices, weights) =
            (Tensor::new(&[1u32, 1], device)?, Tensor::new(&[3f32, 4.0], device)?);
        let pooled = variable.embedding_bag(&indices, Pool::sum().weighted(&weights))?;
        let table = HostTable::from_vec(vec![5u32, 6, 7], 3, device)?;
        let mut loader = Loader::new(&[&table], LoaderOptions::new(1).shuffle(false))?;
        let mut sampler = Sampler::new(1).lenient(true);
        loader.next().unwrap()?;
        flat(device)?.draw(1, &mut sampler)?;
        Ok((variable, pooled, table, loader, sampler))
    });
    assert_eq!(values(pooled.backward()?.get(&variable).unwrap())?, [0.0, 7.0]);
    assert_eq!(values(&table.fetch(&Tensor::new(&[2u32], device)?)?)?, [7.0]);
    assert_eq!(values(&loader.next().unwrap()?.tensors[0])?, [6.0]);

    let mut fresh = Sampler::new(1);
    flat(device)?.draw(1, &mut fresh)?;
    assert_eq!(
        values(&flat(device)?.draw(1, &mut sampler)?)?,
        values(&flat(device)?.draw(1, &mut fresh)?)?
    );
    Ok(())
}

/// Locking one storage twice would hang here, and reading it with no lock would tear a sum.
#[test]
fn operands_may_share_storage_with_a_writer() -> Result<()> {
    let cpu = &Device::Cpu;
    let (shared, is_done) = (Var::ones(4096, DType::F32, cpu)?, AtomicBool::new(false));
    let indices = Tensor::arange(0u32, 4096, cpu)?;
    let read = || -> Result<f32> {
        shared.embedding_bag(&indices, Pool::mean().weighted(&shared))?.to_scalar()
    };
    let means = thread::scope(|scope| {
        scope.spawn(|| {
            for level in
                [1f32, 2.0].into_iter().cycle().take_while(|_| !is_done.load(Ordering::Relaxed))
            {
                shared.set(&Tensor::from_vec(vec![level; 4096], 4096, cpu).unwrap()).unwrap();
            }
        });
        let means = (0..200).map(|_| read()).collect::<Result<Vec<_>>>();
        is_done.store(true, Ordering::Relaxed);
        means
    })?;
    assert!(means.iter().all(|mean| [1.0, 2.0, 4.0].contains(mean)), "{means:?}");
    Ok(())
}

#[test]
fn a_shape_beyond_its_storage_is_an_error() {
    let storage = Storage::Cpu(CpuStorage::F32(vec![0.0; 4]));
    let tensor = Tensor::from_storage(storage, 5, BackpropOp::none(), false);
    assert_error(tensor.prefix_sum(0, Scan::inclusive()), &["needs 5 elements", "has 4"]);
}
