//! Sampling on the CPU, by the kernels' rules.

use bytemuck::Pod;
use cumat_kernels::search::{NO_SAMPLE, WeightSum, threshold};

use super::Draws;
use crate::base::number::ElementType;
use crate::base::{Fault, Region, Result};
use crate::ops::copy::cast::{self, Conversion};
use crate::ops::scan;
use crate::ops::sort::search::cpu::{answer_each, locate, read};
use crate::runtime::host::HostScratch;

pub(super) unsafe fn sample(draws: &Draws) -> Result<(), Fault> {
    let Draws { items, weights, .. } = *draws;
    let mut scratch = HostScratch::new(draws.running_sums(0).span().end as usize)?;
    let sums = draws.running_sums(scratch.values::<u8>().as_mut_ptr().expose_provenance() as u64);
    // SAFETY: the CPU contract; the sums fit in memory that only this call holds.
    unsafe {
        if draws.widens() {
            cast::cpu::cast(Conversion::saturating((items, ElementType::F64), weights, sums))?;
            scan::cpu::sum_weights(ElementType::F64, sums, sums);
        } else {
            scan::cpu::sum_weights(items, weights, sums);
        }
        match items {
            _ if draws.has_wide_uniforms() => draw::<f64, f64>(sums, draws),
            ElementType::F64 => draw::<f64, f32>(sums, draws),
            _ => draw::<f32, f32>(sums, draws),
        }
    }
    Ok(())
}

unsafe fn draw<S: WeightSum, U: Pod + Into<f64>>(
    sums: Region,
    &Draws { uniforms, dst, .. }: &Draws,
) {
    let last = sums.cols - 1;
    // SAFETY: the CPU contract; `uniforms` has the shape of `dst`, and `sums` its rows.
    unsafe {
        answer_each(dst, |row, col| {
            threshold::<S>(read(sums, row, last), read::<U>(uniforms, row, col).into())
                .map_or(NO_SAMPLE, |threshold| locate(sums, row, last, threshold, true))
        });
    }
}
