//! The one pass over all logits, which finds the lead and the sum of each group.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::Global;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{exp2, index_1d};

use super::load::Logit;
use super::row::{Row, Stored};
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
    let (number, group) = p.groups.div_rem(index_1d());
    if number >= p.batch.rows {
        return;
    }
    let row = Row::<Stored<T>>::stored(&p.batch, number);
    // SAFETY: the batch has this row. Only this thread has this group, and only a row's first group has
    // its state.
    unsafe {
        let temperature = p.batch.settings.temperature.float::<Global>(number);
        let logits = row.logits.group(group as u32);
        row.store_summary(group as u32, Summary::of(logits, Scale::new(temperature)));
        if group == 0 {
            p.batch.states.advance::<Global>(number);
        }
    }
}

/// What the later kernels need to know of most groups.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    /// The largest logit, or infinity if there is a NaN.
    pub lead: f32,
    /// The sum of the probabilities, as a multiple of the lead's.
    pub sum: f32,
}

impl Summary {
    #[inline(always)]
    pub fn of(logits: [f32; GROUP], scale: Scale) -> Self {
        /// Independent chains, so that a lone warp does not wait for each result.
        const CHAINS: usize = 4;

        let (mut leads, mut sums) = ([f32::NEG_INFINITY; CHAINS], [0.0; CHAINS]);
        for i in 0..GROUP {
            leads[i % CHAINS] = leads[i % CHAINS].max(logits[i]);
        }
        let lead = leads[0].max(leads[1]).max(leads[2].max(leads[3]));
        // A group that is all masked has a sum of zero. Only a NaN or an infinity makes it NaN.
        let origin = lead.max(f32::MIN);
        let scale = scale.below(origin);
        for i in 0..GROUP {
            sums[i % CHAINS] += exp2(scale.exponent(logits[i], origin));
        }
        let sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        Self { lead: if sum.is_nan() { f32::INFINITY } else { lead }, sum }
    }
}
