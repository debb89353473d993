//! Fits a kernel's PTX, which is written for sm_75, to a GPU.
//!
//! `cargo xtask ptxas` includes this file, so that it assembles what the driver is given. So it uses
//! nothing else of this crate.

/// The compute capabilities that the caps were chosen for.
const TUNED: [(i32, i32); 2] = [(7, 5), (9, 0)];

/// What other GPUs get on top of a cap, since the same code can take more registers there, and would
/// spill. With no cap at all, far fewer threads would be resident.
const HEADROOM: u32 = 16;

/// A thread is given its registers in multiples of this.
const GRANULE: u32 = 8;

/// With more, the largest block that a plan launches would not fit on an SM.
const MAX_REGISTERS: u32 = 128;

/// A kernel that still spills on some GPU, and so gets one granule more there. This one loses nothing by it, as its
/// shared memory already limits an SM of that GPU to one block.
const SPILLS: [(&str, (i32, i32)); 1] = [("argsort_pass_4", (7, 5))];

/// From this compute capability on, each kernel begins by waiting for the one before it on its stream.
/// It may then be launched while that is still running: a *programmatic dependent launch*.
pub(crate) const MIN_DEPENDENT_LAUNCH: (i32, i32) = (9, 0);

/// What separates a line from one that does the same faster on sm_80 and later.
const ON_SM_80: &str = " // sm_80: ";

/// A kernel's module, for a GPU of this compute capability.
pub(crate) fn specialise(ptx: &str, capability: (i32, i32)) -> String {
    let mut text = String::with_capacity(ptx.len() + 64);
    let mut must_wait = capability >= MIN_DEPENDENT_LAUNCH;
    let spills = SPILLS.iter().any(|&(kernel, gpu)| gpu == capability && is_module_of(kernel, ptx));
    let headroom = HEADROOM * u32::from(!TUNED.contains(&capability)) + GRANULE * u32::from(spills);
    for line in ptx.lines() {
        let cap = line.strip_prefix(".maxnreg ").and_then(|cap| cap.parse::<u32>().ok());
        match (line, cap, line.split_once(ON_SM_80)) {
            (".target sm_75", ..) if capability.0 >= 8 => {
                text += &format!(".target sm_{}0", capability.0.min(9));
            }
            ("{", ..) if must_wait => {
                text += "{\ngriddepcontrol.wait;";
                must_wait = false;
            }
            (_, Some(cap), _) if headroom > 0 => {
                let raised = MAX_REGISTERS.min(cap.next_multiple_of(GRANULE) + headroom);
                text += &format!(".maxnreg {raised}");
            }
            (.., Some((_, faster))) if capability.0 >= 8 => text += faster,
            _ => text += line,
        }
        text.push('\n');
    }
    text
}

fn is_module_of(kernel: &str, ptx: &str) -> bool {
    ptx.contains(&format!(".entry {kernel}("))
}
