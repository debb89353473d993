//! Keys of 8 or 16 bits, which are cast to `i32`s in scratch memory and counted there.

use super::{cpu, plan};
use crate::base::number::ElementType;
use crate::base::{Fault, IntegerKind, Region, Result, Rule, address_of, ids};
use crate::ops::copy::cast::{self, Conversion};
use crate::runtime::host::HostScratch;
use crate::runtime::{Bound, Call, Input, Steps};

const WIDE: ElementType = ElementType::I32;

/// `counts` is the one row that `call` writes, and `key` names the items of `keys`.
pub(super) fn bincount<'a>(
    mut call: Call<'a>,
    key: ElementType,
    keys: Input<'a>,
    counts: Region,
) -> Result<()> {
    let (is_checked, keys) = (!keys.is_lenient, call.read(keys)?);
    let (kind, len) = (IntegerKind { bytes: WIDE.bytes() as u8, signed: true }, counts.shape().1);
    let (limit, rule) = (kind.limit(len), Rule::Id { kind, len, what: ids::BINS });
    let widening =
        |wide| (!keys.is_empty()).then(|| Conversion::saturating((key, WIDE), keys, wide));
    let bound = |entries| is_checked.then_some(Bound { entries, limit, rule });
    if is_checked && !keys.is_empty() {
        call.run_even_if_empty();
    }
    let plan = |steps: &mut Steps| {
        let wide = steps.matrix_like(keys, WIDE.bytes());
        widening(wide).into_iter().for_each(|job| cast::plan::cast(steps, job));
        bound(wide).into_iter().for_each(|bound| steps.require(bound));
        if len > 0 {
            plan::bincount(steps, wide, limit as u32, counts);
        }
    };
    let on_cpu = || -> Result<(), Fault> {
        let mut scratch = HostScratch::new((keys.rows * keys.cols * WIDE.bytes()) as usize)?;
        let address = address_of(scratch.values::<u8>());
        let wide = Region::dense(address, (keys.rows, keys.cols), WIDE.bytes());
        // SAFETY: the CPU contract; the scratch has an `i32` for each key.
        unsafe {
            widening(wide).map_or(Ok(()), |job| cast::cpu::cast(job))?;
            bound(wide).map_or(Ok(()), |bound| bound.check_on_cpu())?;
            if len > 0 {
                cpu::bincount(wide.flatten(), limit as u32, counts);
            }
            Ok(())
        }
    };
    // SAFETY: the counts have a place for each key below the limit.
    unsafe { call.run(plan, on_cpu) }
}
