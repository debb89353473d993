//! The CUDA driver's part, with a GPU and without.

use std::thread;
use std::time::Duration;

use cumat_kernels::{MODULES, Module};

use crate::base::Fault;
use crate::driver::Card;
use crate::driver::cuda::decompress::decompress;
use crate::driver::cuda::specialise::{MIN_DEPENDENT_LAUNCH, specialise};
use crate::driver::cuda::{Properties, Reserve, Status, code};
use crate::tests::support::neighbour::{self, Blocker};
use crate::tests::support::{assert_error, isolated};
use crate::{Device, Error, HostMatrix, Matrix, Result, Scan, Stream};

#[test]
fn register_caps_are_raised_only_where_they_were_not_tuned() {
    let module = |cap: u32| format!(".visible .entry k(\n)\n.maxnreg {cap}\n");
    for (capability, cap, fitted) in [
        ((7, 5), 78, 78),
        ((9, 0), 78, 78),
        ((8, 6), 78, 96),
        ((12, 0), 32, 48),
        ((12, 0), 120, 128),
    ] {
        assert_eq!(specialise(&module(cap), capability), module(fitted));
    }
    let spilling = module(64).replace("k(", "argsort_pass_4(");
    assert!(specialise(&spilling, (7, 5)).ends_with(".maxnreg 72\n"));
    assert!(specialise(&spilling, (8, 6)).ends_with(".maxnreg 80\n"));
}

#[test]
fn newer_gpus_get_newer_instructions() {
    let module = ".target sm_75\n{\nslow; // sm_80: fast;\n{\n}\n}\n";
    assert_eq!(specialise(module, (7, 5)), module);
    assert_eq!(specialise(module, (8, 9)), ".target sm_80\n{\nfast;\n{\n}\n}\n");
    assert_eq!(
        specialise(module, (12, 0)),
        ".target sm_90\n{\ngriddepcontrol.wait;\nfast;\n{\n}\n}\n"
    );
}

#[test]
fn each_module_has_its_own_place_and_its_kernels_text() {
    for (place, Module { name, embedded }) in MODULES.into_iter().enumerate() {
        let (number, ptx) = embedded.unwrap();
        assert_eq!(number, place);
        assert!(decompress(ptx).contains(&format!(".entry {name}(")), "{name}");
    }
}

/// One that did not would race with the kernel before it. A load that is not coherent could be moved
/// ahead of the wait.
#[test]
fn every_kernel_that_may_start_early_first_waits() {
    for Module { name, embedded } in MODULES {
        let ptx = specialise(&decompress(embedded.unwrap().1), MIN_DEPENDENT_LAUNCH);
        let (_, body) = ptx.split_once('{').unwrap();
        assert!(body.starts_with("\ngriddepcontrol.wait;") && !body.contains(".nc."), "{name}");
    }
}

#[test]
fn an_unfit_machine_is_told_the_cause_and_the_remedy() {
    let oldest = Properties {
        name: "T4".into(),
        driver_version: 11_080,
        capability: (7, 5),
        has_memory_pools: true,
        is_tcc: false,
        card: Card::H100,
    };
    assert_eq!(oldest.check(), Ok(()));
    for (unfit, words) in [
        (Properties { driver_version: 11_040, ..oldest.clone() }, ["CUDA 11.4", "driver 520"]),
        (Properties { capability: (7, 0), ..oldest.clone() }, ["sm_70", "Turing"]),
        (Properties { has_memory_pools: false, ..oldest.clone() }, ["T4", "unified memory"]),
        (
            Properties { has_memory_pools: false, is_tcc: true, ..oldest.clone() },
            ["TCC", "nvidia-smi"],
        ),
    ] {
        let message = unfit.check().unwrap_err();
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
}

#[test]
fn copies_are_not_batched_from_blackwell_on() {
    let can_batch = |capability| {
        let (name, driver_version, card) = (String::new(), 13_000, Card::H100);
        Properties { name, driver_version, capability, has_memory_pools: true, is_tcc: false, card }
            .can_batch_copies()
    };
    assert_eq!([(7, 5), (8, 9), (9, 0)].map(can_batch), [true; 3]);
    assert_eq!([(10, 0), (10, 3), (12, 0)].map(can_batch), [false; 3]);
}

#[test]
fn a_failure_is_told_its_own_cause() {
    let status = |code| Status { function: "cuModuleLoadData", code };
    assert!(status(code::LAUNCH_TIMEOUT).advice().unwrap().contains("watchdog"));
    assert!(status(code::ILLEGAL_ADDRESS).advice().unwrap().contains("faulted"));
    assert!(matches!(
        status(code::OUT_OF_MEMORY).needing(0, "device memory"),
        Fault::OutOfMemory { .. }
    ));
}

#[test]
fn the_pool_keeps_about_an_eighth_of_the_card_beyond_what_is_live() {
    let (mut reserve, mut rng, mut live) = (Reserve::new(80 << 30), fastrand::Rng::with_seed(1), 0);
    for _ in 0..10_000 {
        let change = rng.i64(-live..=(70 << 30) - live) >> rng.u32(..24);
        live += change;
        reserve.change(change);
        assert!((8 << 30..=10 << 30).contains(&(reserve.threshold as i64 - live)));
    }
    let moves =
        (0..1000).filter(|turn| reserve.change(if turn % 2 == 0 { 1 << 20 } else { -1 << 20 }));
    assert!(moves.count() <= 1);
}

#[test]
fn a_missing_gpu_is_named() {
    let error = assert_error(Device::cuda(1000), &["cuda:1000"]);
    assert!(["GPUs are visible", "NVIDIA driver"].iter().any(|it| error.to_string().contains(it)));
    assert!(matches!(error, Error::Unavailable { .. }));
    assert_eq!(Device::cuda_or_cpu().ok(), Device::cuda(0).ok().or(Some(Device::cpu())));
}

gpu_test! {
    alone fn freed_memory_stays_mapped_beside_a_large_model() {
        isolated(|| {
            let device = Device::cuda(0)?;
            let _model = Matrix::<u8>::zeros(&device, (1, neighbour::free_bytes() / 5))?;
            let batch = Matrix::<u8>::zeros(&device, (1, 256 << 20))?;
            device.synchronize()?;
            let free = neighbour::free_bytes();
            drop(batch);
            device.synchronize()?;
            assert!(neighbour::free_bytes() < free + (64 << 20), "the pool has let it go");
            device.release_unused_memory()?;
            assert!(neighbour::free_bytes() > free + (192 << 20), "the pool has kept it");
            Ok(())
        })
    }
}

gpu_test! {
    alone fn a_full_card_gives_out_of_memory_for_streams_and_kernels() {
        isolated(|| {
            let device = Device::cuda(0)?;
            let mut line = Matrix::from_slice(&device, (1, 3), &[1.0f64; 3])?;
            let mut hoard = Vec::new();
            neighbour::enter();
            for bytes in (16..36).rev().map(|power| 1usize << power) {
                let mut address = 0u64;
                // SAFETY: the pointer is to a live variable.
                while unsafe { cu!(try cuMemAlloc_v2(&raw mut address, bytes)) } == 0 {
                    hoard.push(address);
                }
            }
            let streams = (0..4000).map(|_| Stream::new(&device)).collect::<Result<Vec<_>>>();
            assert!(matches!(assert_error(streams.map(drop), &["Stream::new"]), Error::OutOfMemory { .. }));
            let loaded = device.load_kernels();
            assert!(matches!(loaded, Ok(()) | Err(Error::OutOfMemory { .. })), "{loaded:?}");

            // SAFETY: each was allocated above, and is not in use.
            hoard.into_iter().for_each(|address| unsafe { cu!(cuMemFree_v2(address)) });
            line.set_stream(&Stream::new(&device)?)?;
            line.prefix_sum_in_place(Scan::along_rows())?;
            assert_eq!(line.to_vec()?, [1.0, 2.0, 3.0]);
            Ok(())
        })
    }
}

/// Starts `may_wait` beside a foreign kernel that runs until this thread has made more calls.
fn calls_go_on_during(device: &Device, may_wait: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let mut matrix = Matrix::<u32>::zeros(&Stream::new(device)?, (1, 1))?;
    let mut call =
        |value| matrix.fill(value).and_then(|()| matrix.to_vec()).map(|it| assert_eq!(it, [value]));
    call(1)?;
    let blocker = Blocker::start();
    thread::scope(|scope| {
        let other = scope.spawn(may_wait);
        for value in 0..100 {
            call(value)?;
            thread::sleep(Duration::from_millis(5));
        }
        assert!(blocker.is_running(), "a call has waited for the foreign kernel");
        drop(blocker);
        other.join().unwrap()
    })
}

gpu_test! {
    alone fn a_wait_for_the_whole_gpu_holds_up_no_other_thread() {
        isolated(|| {
            let device = Device::cuda(0)?;
            let mut line = Matrix::from_slice(&device, (1, 3), &[1u64; 3])?;
            calls_go_on_during(&device, || line.prefix_sum_in_place(Scan::along_rows()))?;
            assert_eq!(line.to_vec()?, [1, 2, 3]);
            let unused = HostMatrix::<u8>::zeros(&device, (1, 1 << 20))?;
            calls_go_on_during(&device, || {
                drop(unused);
                Ok(())
            })
        })
    }
}

gpu_test! {
    alone fn kernels_that_were_loaded_ahead_never_wait() {
        isolated(|| {
            let device = Device::cuda(0)?;
            let mut line = Matrix::from_slice(&device, (1, 3), &[1u64; 3])?;
            assert_eq!(line.to_vec()?, [1; 3]);
            device.load_kernels()?;
            let blocker = Blocker::start();
            line.prefix_sum_in_place(Scan::along_rows())?;
            assert_eq!(line.to_vec()?, [1, 2, 3]);
            assert!(blocker.is_running());
            Ok(())
        })
    }
}
