//! The one pass over all logits, which finds the lead and the sum of each group.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{exp2, index_1d, store};

use super::load::Logit;
use super::row::Row;
use super::rules::Scale;
use super::{Batch, GROUP};
use crate::element::kernel_tables;

/// Parameters of `draw_summary`, whose grid has a thread for each group of each row.
///
/// It also advances the generator, which no thread of this launch reads.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SummaryParams {
    /// The rows, and room for their summaries.
    pub batch: Batch,
    /// The groups of a row.
    pub groups: Divisor,
}

kernel_tables! { SummaryParams, T in scaled as "":
    draw_summary = summarise::<T>, registers = 64;
}

#[inline(always)]
unsafe fn summarise<T: Logit>(p: Params<SummaryParams>) {
    /// Independent chains, so that a lone warp does not wait for each result.
    const CHAINS: usize = 4;

    let (number, group) = p.groups.div_rem(index_1d());
    if number >= p.batch.rows {
        return;
    }
    let row = Row::new(&p.batch, number);
    // SAFETY: the batch has this row, and its loads stay within it.
    let (temperature, logits) = unsafe {
        let temperature = f32::from_bits(p.batch.settings.temperature.load(number) as u32);
        (temperature, row.logits::<T, GROUP>(group as u32 * GROUP as u32))
    };
    let (mut leads, mut sums) = ([f32::NEG_INFINITY; CHAINS], [0.0; CHAINS]);
    for i in 0..GROUP {
        leads[i % CHAINS] = leads[i % CHAINS].max(logits[i]);
    }
    let lead = leads[0].max(leads[1]).max(leads[2].max(leads[3]));
    // A group that is all masked has a sum of zero. Only a NaN or an infinity makes it NaN.
    let origin = lead.max(f32::MIN);
    let scale = Scale::new(temperature).below(origin);
    for i in 0..GROUP {
        sums[i % CHAINS] += exp2(scale.exponent(logits[i], origin));
    }
    let sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    // SAFETY: only this thread has this group, and only a row's first group has its state.
    unsafe {
        store(row.leads + 4 * group, if sum.is_nan() { f32::INFINITY } else { lead });
        store(row.sums + 4 * group, sum);
        if group == 0 {
            p.batch.states.advance(number);
        }
    }
}
