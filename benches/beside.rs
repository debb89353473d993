//! cumat beside the rest of a process: a model that fills the card, another library's long kernel, and
//! thousands of streams. It needs a GPU.

mod neighbour;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use cumat::{Device, HostMatrix, Indices, Matrix, Scan, Stream};

use neighbour::Neighbour;

const FOREIGN_KERNEL: Duration = Duration::from_millis(700);

fn time(work: impl FnOnce() -> cumat::Result<()>) -> cumat::Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

fn median(mut work: impl FnMut() -> cumat::Result<()>) -> Result<Duration> {
    let mut times = (0..201).map(|_| time(&mut work)).collect::<cumat::Result<Vec<_>>>()?;
    times.sort();
    Ok(times[times.len() / 2])
}

/// A pool that gives its memory back at each wait must map it again at each turn.
fn allocation(card_bytes: usize) -> Result<()> {
    let device = &Device::cuda(0)?;
    println!("A turn of a 256 MiB gather, drop and wait");
    let table = Matrix::<f32>::zeros(device, (1024, 128))?;
    let indices = Indices::from_slice(device, &Vec::from_iter((0..1 << 19).map(|i| i % 1024)))?;
    for (name, bytes) in [("an empty card", 0), ("a fifth allocated", card_bytes / 5)] {
        let _model = Matrix::<u8>::zeros(device, (bytes >> 20, 1 << 20))?;
        let turn = median(|| {
            drop(table.gather_rows(&indices)?);
            device.synchronize()
        })?;
        println!("{name:<44}{turn:>12.1?}");
    }
    Ok(())
}

/// Times `action` while the neighbour's kernel runs, and another thread makes small calls. Prints
/// that thread's longest call, and its longest wait for one.
fn beside_a_kernel(
    device: &Device,
    neighbour: &Neighbour,
    name: &str,
    action: impl FnOnce() -> cumat::Result<()>,
) -> Result<()> {
    let stream = Stream::new(device)?;
    let (table, indices) =
        (Matrix::<f32>::zeros(&stream, (4, 4))?, Indices::from_slice(&stream, &[1])?);
    let mut row = table.gather_rows(&indices)?;
    device.synchronize()?;

    let is_over = AtomicBool::new(false);
    let bystander = || -> cumat::Result<[Duration; 2]> {
        let [mut call, mut wait] = [Duration::ZERO; 2];
        while !is_over.load(Ordering::Relaxed) {
            call = call.max(time(|| table.gather_rows_into(&indices, &mut row))?);
            wait = wait.max(time(|| stream.synchronize())?);
            thread::sleep(Duration::from_micros(200));
        }
        Ok([call, wait])
    };
    neighbour.spin(FOREIGN_KERNEL)?;
    let (own, others) = thread::scope(|scope| {
        let bystander = scope.spawn(bystander);
        thread::sleep(Duration::from_millis(20));
        let (own, waited) = (time(action), neighbour.wait());
        is_over.store(true, Ordering::Relaxed);
        waited.map(|()| (own, bystander.join().expect("the bystander panicked")))
    })?;
    let (own, [call, wait]) = (own?, others?);
    println!("{name:<44}{own:>12.1?}{call:>14.1?}{wait:>14.1?}");
    Ok(())
}

fn stalls(neighbour: &Neighbour, loads_ahead: bool) -> Result<()> {
    // No other handle is left, so this device has loaded no kernel yet.
    let device = &Device::cuda(0)?;
    if loads_ahead {
        let start = Instant::now();
        device.load_kernels()?;
        println!("{:<44}{:>12.1?}", "after load_kernels, which took", start.elapsed());
    }
    let terms = Matrix::<u32>::zeros(device, (1000, 429))?;
    let mut sums = Matrix::zeros(device, terms.shape())?;
    let unused = HostMatrix::<f32>::zeros(device, (1024, 1024))?;
    beside_a_kernel(device, neighbour, "nothing", || Ok(()))?;
    beside_a_kernel(device, neighbour, "a kernel's first use", || {
        terms.prefix_sum_into(Scan::along_rows(), &mut sums)
    })?;
    beside_a_kernel(device, neighbour, "dropping an unused HostMatrix", || {
        drop(unused);
        Ok(())
    })
}

/// Each stream makes one call. What they leave in cumat's records must not slow later calls.
fn many_streams(count: usize, uploads: bool) -> Result<()> {
    let device = &Device::cuda(0)?;
    let (table, indices) =
        (Matrix::<f32>::zeros(device, (4, 1))?, Indices::from_slice(device, &[1])?);
    let call = |dst: &mut Matrix<f32>| match uploads {
        true => dst.copy_from_slice(&[1.0]),
        false => table.gather_rows_into(&indices, dst),
    };
    let mut own = Matrix::zeros(device, (1, 1))?;
    let before = median(|| call(&mut own))?;

    let on_new_stream = |_| Matrix::zeros(&Stream::new(device)?, (1, 1));
    let mut others = (0..count).map(on_new_stream).collect::<cumat::Result<Vec<_>>>()?;
    device.synchronize()?;
    let all = time(|| others.iter_mut().try_for_each(call).and_then(|()| device.synchronize()))?;
    let after = median(|| call(&mut own))?;

    let name = format!("{count} {}", if uploads { "upload one value" } else { "read one table" });
    println!("{name:<44}{all:>12.1?}{before:>14.1?}{after:>14.1?}");
    Ok(())
}

fn heading([title, first, second, third]: [&str; 4]) {
    println!("\n{title:<44}{first:>12}{second:>14}{third:>14}");
}

fn main() -> Result<()> {
    println!("device: {}\n", Device::cuda(0)?);
    let neighbour = &Neighbour::new()?;
    allocation(neighbour.card_bytes)?;

    let title = format!("Beside a foreign kernel of {FOREIGN_KERNEL:?}");
    heading([&title, "it took", "other's call", "other's wait"]);
    stalls(neighbour, false)?;
    stalls(neighbour, true)?;

    heading(["Streams that each", "in all", "call before", "call after"]);
    for uploads in [true, false] {
        many_streams(200, uploads)?;
        many_streams(2000, uploads)?;
    }
    Ok(())
}
