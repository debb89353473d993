//! Finds the compiler's traps in its output.

use crate::functions::STAGE;
use crate::{CudaBuilderError, Flaw, Modules};

/// The driver compiles a module at first use, in time that grows with its size.
pub(crate) const MAX_MODULE_BYTES: usize = 128 << 10;
pub(crate) const MAX_TOTAL_BYTES: usize = 8 << 20;

/// The kernel that `cumat-device` adds to every crate. It tempts the compiler to copy a barrier.
const PROBE: &str = "convergence_probe";

/// Removes the probe kernel, and checks that it still has one of each barrier and shuffle.
pub(crate) fn take_probe(modules: &mut Modules) -> Result<(), CudaBuilderError> {
    let probe = modules.remove(PROBE).ok_or(CudaBuilderError::NoProbe)?;
    for instruction in ["barrier.sync", "bar.warp.sync", "shfl.sync"] {
        let count = probe.matches(instruction).count();
        if count != 1 {
            return Err(CudaBuilderError::DuplicatedBarrier { instruction, count });
        }
    }
    Ok(())
}

pub(crate) fn check_modules(modules: &Modules) -> Result<(), CudaBuilderError> {
    for (kernel, ptx) in modules {
        // A function's stages have many copies of its code, which is limited only as one.
        let is_excused =
            |flaw: &Flaw| kernel.contains(STAGE) && matches!(flaw, Flaw::TooLarge { .. });
        if let Some(flaw) = flaw(ptx).filter(|flaw| !is_excused(flaw)) {
            let (kernel, ptx) = (kernel.clone(), ptx.clone());
            return Err(CudaBuilderError::Rejected { kernel, flaw, ptx, lines: Vec::new() });
        }
    }
    Ok(())
}

/// For modules that are joined into one, which the driver compiles whole.
pub(crate) fn check_total(modules: &Modules) -> Result<(), CudaBuilderError> {
    match modules.values().map(String::len).sum() {
        bytes @ MAX_TOTAL_BYTES.. => Err(CudaBuilderError::TooLarge { bytes }),
        _ => Ok(()),
    }
}

fn flaw(ptx: &str) -> Option<Flaw> {
    let flaws = [
        (ptx.contains(".local"), Flaw::LocalMemory),
        (ptx.contains("bar.sync"), Flaw::AlignedBarrier),
        (ptx.contains("trap;"), Flaw::CanPanic),
        (ptx.len() >= MAX_MODULE_BYTES, Flaw::TooLarge { bytes: ptx.len() }),
    ];
    flaws.into_iter().find_map(|(is_present, flaw)| is_present.then_some(flaw))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(kernel: &str, ptx: &str) -> Modules {
        Modules::from([(kernel.into(), ptx.into())])
    }

    #[test]
    fn the_probe_must_have_each_barrier_once_and_is_not_shipped() {
        let mut modules = one(PROBE, "barrier.sync bar.warp.sync shfl.sync");
        take_probe(&mut modules).unwrap();
        assert!(matches!(take_probe(&mut modules), Err(CudaBuilderError::NoProbe)));
        assert!(matches!(
            take_probe(&mut one(PROBE, "barrier.sync barrier.sync bar.warp.sync shfl.sync")),
            Err(CudaBuilderError::DuplicatedBarrier { instruction: "barrier.sync", count: 2 })
        ));
    }

    #[test]
    fn each_flaw_is_reported_with_its_kernel() {
        let large = " ".repeat(MAX_MODULE_BYTES);
        for (text, expected) in [
            ("st.local.u32", Flaw::LocalMemory),
            ("bar.sync 0;", Flaw::AlignedBarrier),
            ("trap;", Flaw::CanPanic),
            (&large, Flaw::TooLarge { bytes: large.len() }),
        ] {
            let Err(CudaBuilderError::Rejected { kernel, flaw, ptx, .. }) =
                check_modules(&one("k", text))
            else {
                panic!("{expected:?} was accepted");
            };
            assert_eq!((&*kernel, flaw, &*ptx), ("k", expected, text));
        }
        check_modules(&one("k", "barrier.sync 0; bar.warp.sync -1;")).unwrap();
    }

    #[test]
    fn modules_that_fit_alone_can_be_too_large_together() {
        let modules = (0..81).map(|i| (i.to_string(), " ".repeat(MAX_MODULE_BYTES - 1))).collect();
        check_modules(&modules).unwrap();
        assert!(matches!(check_total(&modules), Err(CudaBuilderError::TooLarge { .. })));
    }
}
