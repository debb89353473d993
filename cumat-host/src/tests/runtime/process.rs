//! A process that is short of memory or threads, or that forks.

use std::time::{Duration, Instant};
use std::{fs, thread};

use rayon::prelude::*;

use crate::tests::support::{Target, assert_error, heap, isolated, process_bytes, with_room};
use crate::{Device, Emulation, Error, HostMatrix, Lenient, Matrix, Result, Scan};

/// Large enough for several threads.
fn large_job() -> Result<bool> {
    let (rows, cols) = (64, 1 << 14);
    let mut ones = Matrix::<u32>::zeros(&Device::cpu(), (rows, cols))?;
    ones.fill(1)?;
    ones.prefix_sum_in_place(Scan::along_rows())?;
    Ok(ones.col(cols - 1)?.to_vec()? == vec![cols as u32; rows])
}

fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn scratch_that_does_not_fit_is_out_of_memory() -> Result<()> {
    isolated(|| {
        let (cpu, len) = (Device::cpu(), 1 << 24);
        let (indices, mut terms) =
            (Matrix::<i64>::zeros(&cpu, (1, len))?, Matrix::zeros(&cpu, (len, 1))?);
        let (indices, mut sums) = (Lenient::new(&indices)?, Matrix::<u32>::zeros(&cpu, (4, 1))?);
        terms.fill(1)?;
        let result = with_room(100 << 20, || sums.scatter_add_rows(&indices, &terms, 1));
        assert!(matches!(assert_error(result, &["scatter_add_rows"]), Error::OutOfMemory { .. }));
        assert_eq!(sums.to_vec()?, [0; 4]);
        sums.scatter_add_rows(&indices, &terms, 1)?;
        assert_eq!(sums.to_vec()?, [len as u32, 0, 0, 0]);
        Ok(())
    })
}

#[test]
fn the_cpu_gives_its_scratch_back() -> Result<()> {
    isolated(|| {
        let (cpu, before) = (Device::cpu(), heap::live_bytes());
        let weights = Matrix::<f32>::zeros(&cpu, (64, 1 << 20))?;
        assert_eq!(weights.sample(&Matrix::zeros(&cpu, (64, 1))?)?.to_vec()?, [-1; 64]);
        drop(weights);
        cpu.release_unused_memory()?;
        assert!(heap::live_bytes() < before + (1 << 20));
        assert!(process_bytes("VmRSS") < 100 << 20);
        Ok(())
    })
}

#[test]
fn with_no_room_for_a_thread_the_caller_does_the_work() -> Result<()> {
    isolated(|| {
        let (mut matrix, before) =
            (Matrix::<u32>::zeros(&Device::cpu(), (64, 1 << 14))?, threads());
        with_room(1 << 20, || matrix.fill(7))?;
        assert_eq!((threads(), matrix.row(63)?.to_vec()?), (before, vec![7; 1 << 14]));
        assert!(large_job()? && threads() > before);
        Ok(())
    })
}

#[test]
fn a_call_from_a_rayon_worker_starts_no_thread() -> Result<()> {
    isolated(|| {
        // Each new thread takes the next id.
        let next_id = || format!("{:?}", thread::spawn(|| ()).thread().id());
        let number =
            |id: String| id.trim_matches(|it: char| !it.is_ascii_digit()).parse::<u64>().unwrap();
        let jobs = || (0..8).into_par_iter().all(|_| large_job().unwrap());
        assert!(jobs());
        let before = number(next_id());
        assert!(jobs());
        assert_eq!(number(next_id()), before + 1);
        Ok(())
    })
}

#[test]
fn a_forked_child_can_use_the_cpu() -> Result<()> {
    isolated(|| {
        assert!(large_job()?);
        let (mut status, start) = (0, Instant::now());
        // SAFETY: the other threads are idle and hold no lock, and the child never returns.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::_exit(i32::from(large_job().ok() != Some(true)));
            }
            while libc::waitpid(child, &raw mut status, libc::WNOHANG) == 0 {
                if start.elapsed() > Duration::from_secs(60) {
                    libc::kill(child, libc::SIGKILL);
                }
                thread::sleep(Duration::from_millis(5));
            }
        }
        assert_eq!(status, 0);
        Ok(())
    })
}

/// The pages of the process that a forked child does not get.
fn unforked_bytes() -> u64 {
    let (maps, mut size, mut total) = (fs::read_to_string("/proc/self/smaps").unwrap(), 0, 0);
    for line in maps.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            ["Size:", kib, _] => size = kib.parse::<u64>().unwrap() << 10,
            ["VmFlags:", ref flags @ ..] if flags.contains(&"dc") => total += size,
            _ => {}
        }
    }
    total
}

#[test]
fn page_locked_buffers_are_kept_out_of_forks_until_they_are_freed() -> Result<()> {
    isolated(|| {
        let (device, before) = (Target::emulated(Emulation::new()), unforked_bytes());
        let table = HostMatrix::<u8>::zeros(&device, (1, 1 << 20))?;
        Matrix::from_slice(&device, (1, 1), &[1])?.wait()?;
        let locked = device.memory_usage().page_locked_bytes as u64;
        assert!(locked > 1 << 20 && unforked_bytes() >= before + locked);
        drop(table);
        device.release_unused_memory()?;
        assert_eq!(unforked_bytes(), before);
        Ok(())
    })
}

#[test]
fn a_vector_is_copied_only_where_a_fork_would_part_it_from_the_gpu() -> Result<()> {
    /// The personality under which Linux gives its version as 2.6.
    const UNAME26: libc::c_ulong = 0x2_0000;

    isolated(|| {
        let device = Target::emulated(Emulation::new());
        let is_copied = || -> Result<bool> {
            let (values, before) = (Vec::from_iter(0..100_000u32), unforked_bytes());
            let place = values.as_ptr();
            let mut table = HostMatrix::from_vec(&device, (100_000, 1), values)?;
            let has_moved = table.as_slice()?.as_ptr() != place;
            assert_eq!(unforked_bytes() >= before + 400_000, has_moved);
            table.as_mut_slice()?[1] = 7;
            assert_eq!(table.gather_rows(&[99_999, 1, 2])?.to_vec()?, [99_999, 7, 2]);
            drop(table);
            device.release_unused_memory().map(|()| has_moved)
        };
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        let version =
            Vec::from_iter(release.split(['.', '-']).map_while(|it| it.parse::<u32>().ok()));
        assert_eq!(is_copied()?, version < vec![5, 9] || fs::exists("/dev/dxg").unwrap());

        // SAFETY: this changes only what `uname` tells this thread.
        assert_ne!(unsafe { libc::personality(UNAME26) }, -1);
        assert!(is_copied()?);
        assert!(HostMatrix::<u64>::from_vec(&device, (0, 3), vec![])?.as_slice()?.is_empty());
        Ok(())
    })
}

#[test]
fn the_emulator_goes_on_after_host_memory_has_run_out() -> Result<()> {
    isolated(|| {
        let device = Target::emulated(Emulation::new());
        let mut line = Matrix::from_slice(&device, (1, 3), &[1, 2, 3])?;
        let results = with_room(256 << 10, || {
            [
                Matrix::<u8>::zeros(&device, (1, 1 << 30)).map(drop),
                line.prefix_sum_in_place(Scan::along_rows()),
            ]
        });
        assert!(
            results.iter().all(|it| matches!(it, Err(Error::OutOfMemory { .. }))),
            "{results:?}"
        );
        line.prefix_sum_in_place(Scan::along_rows())?;
        assert_eq!(line.to_vec()?, [1, 3, 6]);
        Ok(())
    })
}
