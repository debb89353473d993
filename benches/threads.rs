//! Criterion's benchmarks of small calls from several threads, each on a stream of its own, beside bare
//! launches by the driver from as many. The throughput is in calls of all threads together.

mod harness;
mod neighbour;

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use criterion::Throughput;
use cumat::{Device, Indices, Matrix, Stream};

use harness::Harness;
use neighbour::Neighbour;

const THREADS: [usize; 2] = [1, 8];
const SHAPE: (usize, usize) = (64, 128);

/// Makes this many calls, and waits for their work.
type Caller<'a> = Box<dyn FnMut(u64) -> Result<()> + 'a>;

/// The time in which each thread makes `calls` calls, with a caller of its own.
fn time<'a>(
    threads: usize,
    calls: u64,
    new_caller: &(dyn Fn() -> Result<Caller<'a>> + Sync),
) -> Result<Duration> {
    let barrier = Barrier::new(threads);
    // A thread that has failed still goes to each barrier, or the others would never leave it.
    let run = || -> Result<Duration> {
        let caller = new_caller().and_then(|mut caller| caller(1).map(|()| caller));
        barrier.wait();
        let start = Instant::now();
        let caller = caller.and_then(|mut caller| caller(calls).map(|()| caller));
        barrier.wait();
        caller.map(|_| start.elapsed())
    };
    thread::scope(|scope| {
        let all = Vec::from_iter((0..threads).map(|_| scope.spawn(run)));
        let mut times = all.into_iter().map(|thread| thread.join().expect("a thread panicked"));
        times.try_fold(Duration::ZERO, |longest, time| Ok(longest.max(time?)))
    })
}

fn bare_launches() -> Result<Caller<'static>> {
    let neighbour = Neighbour::new()?;
    Ok(Box::new(move |calls| {
        neighbour.launch_empty(calls as usize).and_then(|()| neighbour.wait())
    }))
}

/// A table whose rows hold their numbers, and the indices that reverse it.
#[derive(Clone)]
struct Lookup(Arc<(Matrix<u32>, Indices)>);

impl Lookup {
    fn new(device: &Device) -> Result<Self> {
        let values = Vec::from_iter((0..SHAPE.0 * SHAPE.1).map(|i| (i / SHAPE.1) as u32));
        let indices = Indices::from_slice(device, &Vec::from_iter((0..SHAPE.0).rev()))?;
        Ok(Self((Matrix::from_slice(device, SHAPE, &values)?, indices).into()))
    }

    fn gathers(self, device: &Device, allocates: bool) -> Result<Caller<'static>> {
        let stream = Stream::new(device)?;
        let mut rows = Matrix::zeros(&stream, SHAPE)?;
        Ok(Box::new(move |calls| {
            let (table, indices) = (self.0.0.view().on(&stream)?, &self.0.1);
            for _ in 0..calls {
                match allocates {
                    true => rows = table.gather_rows(indices)?,
                    false => table.gather_rows_into(indices, &mut rows)?,
                }
            }
            ensure!(rows.row(0)?.to_vec()? == [SHAPE.0 as u32 - 1; SHAPE.1], "a row is wrong");
            Ok(())
        }))
    }
}

fn main() -> Result<()> {
    let mut harness = Harness::new(Duration::from_secs(1))?;
    let (device, has_gpu) = (&harness.device.clone(), harness.has_gpu());
    let shared = Lookup::new(device)?;
    for threads in THREADS {
        let mut bench = |name, new_caller: &(dyn Fn() -> Result<Caller<'static>> + Sync)| {
            let (name, calls) =
                (format!("threads-{threads}-{name}"), Throughput::Elements(threads as u64));
            harness.bench(&name, calls, |_| Ok(|calls| time(threads, calls, new_caller)))
        };
        if has_gpu {
            bench("bare-launch", &bare_launches)?;
        }
        bench("table-each", &|| Lookup::new(device)?.gathers(device, false))?;
        bench("one-table", &|| shared.clone().gathers(device, false))?;
        bench("one-table-allocating", &|| shared.clone().gathers(device, true))?;
    }
    Ok(())
}
