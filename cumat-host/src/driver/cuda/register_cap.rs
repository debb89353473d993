//! Fits a kernel's register cap to a GPU.
//!
//! `cargo xtask ptxas` includes this file, so that it assembles what the driver is given. So it uses
//! nothing else of this crate.

use std::borrow::Cow;

/// The compute capabilities that the caps were chosen for.
const TUNED: [(i32, i32); 2] = [(7, 5), (9, 0)];

/// What other GPUs get on top of a cap, since the same code can take more registers there, and would
/// spill. With no cap at all, far fewer threads would be resident.
const HEADROOM: u32 = 16;

/// A thread is given its registers in multiples of this.
const GRANULE: u32 = 8;

/// With more, the largest block that a plan launches would not fit on an SM.
const MAX_REGISTERS: u32 = 128;

/// A kernel's module, for a GPU of this compute capability.
pub(crate) fn fit(ptx: &str, capability: (i32, i32)) -> Cow<'_, str> {
    let raised = || {
        let (before, rest) = ptx.split_once("\n.maxnreg ")?;
        let (cap, after) = rest.split_once('\n')?;
        let cap = MAX_REGISTERS.min(cap.parse::<u32>().ok()?.next_multiple_of(GRANULE) + HEADROOM);
        Some(format!("{before}\n.maxnreg {cap}\n{after}"))
    };
    (!TUNED.contains(&capability)).then(raised).flatten().map_or(ptx.into(), Cow::Owned)
}
