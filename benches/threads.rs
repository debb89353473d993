//! Small calls from several threads, each on a stream of its own, beside bare launches by the driver
//! from as many. It needs a GPU.

mod neighbour;

use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cumat::{Device, Indices, Matrix, Stream};

use neighbour::Neighbour;

const THREADS: [usize; 2] = [1, 8];
/// In one sample, by all threads together.
const CALLS: usize = 16_000;
const SAMPLES: usize = 5;
const SHAPE: (usize, usize) = (64, 128);

/// Makes this many calls, and waits for their work.
type Caller<'a> = Box<dyn FnMut(usize) -> Result<()> + 'a>;

/// The calls a second of all threads together. Each thread makes its own caller.
fn rate<'a>(threads: usize, new_caller: &(dyn Fn() -> Result<Caller<'a>> + Sync)) -> Result<f64> {
    let barrier = Barrier::new(threads);
    // A thread that has failed still goes to each barrier, or the others would never leave it.
    let run = || -> Result<Vec<Duration>> {
        let (mut caller, mut times) = (new_caller(), Vec::new());
        for _ in 0..SAMPLES {
            barrier.wait();
            let start = Instant::now();
            caller = caller.and_then(|mut caller| caller(CALLS / threads).map(|()| caller));
            barrier.wait();
            times.push(start.elapsed());
        }
        caller.map(|_| times)
    };
    let mut times = thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).map(|_| scope.spawn(run)));
        let first = scope.spawn(run);
        for other in others {
            other.join().expect("a thread panicked")?;
        }
        first.join().expect("a thread panicked")
    })?;
    times.sort();
    Ok(CALLS as f64 / times[SAMPLES / 2].as_secs_f64())
}

fn bare_launches() -> Result<Caller<'static>> {
    let neighbour = Neighbour::new()?;
    Ok(Box::new(move |calls| neighbour.launch_empty(calls).and_then(|()| neighbour.wait())))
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
    let device = &Device::cuda(0)?;
    println!("device: {device}\n\nThousands of calls a second, and their share of the driver's");
    let shared = Lookup::new(device)?;
    for threads in THREADS {
        let bare = rate(threads, &bare_launches)?;
        let print = |name, rate: f64| println!("{name:<44}{:>8.0}{:>8.2}", rate / 1e3, rate / bare);
        println!("\nthreads: {threads}");
        print("bare launches", bare);
        let own = rate(threads, &|| Lookup::new(device)?.gathers(device, false))?;
        print("gather_rows_into, a table each", own);
        for (name, allocates) in
            [("gather_rows_into, one table", false), ("gather_rows, one table", true)]
        {
            print(name, rate(threads, &|| shared.clone().gathers(device, allocates))?);
        }
    }
    Ok(())
}
