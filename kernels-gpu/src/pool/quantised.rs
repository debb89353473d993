//! Pooled gathers from a quantised table.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::bags::{self, Offsets, Sizes};
use cumat_device::algorithm::{Global, Host, Memory};
use cumat_device::operator::{Add, Maximum};
use cumat_device::raw::intrinsics::opaque;

use super::Operands;
use crate::bags::{BagParams, STREAM_LINES};
use crate::on_host::on_host;
use crate::quantised::{ByFormat, Decoded, Floats, Format, Source, by_format};
use crate::reduce::Part;
use crate::{ElementType, Kernel, OnHost};

/// What is read and written.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct QuantisedOperands {
    /// All but its table is used. Weights are `f32`s, and a maximum needs counts as a mean does.
    pub pool: Operands,
    /// The table.
    pub source: Source,
    /// The [`ElementType`] of the results.
    pub result: u64,
}

/// The code for one way to pool.
pub struct QuantisedPooler {
    /// For a GPU.
    pub kernel: Kernel<BagParams<QuantisedOperands>>,
    /// What its plan must know.
    pub sizes: Sizes,
    /// For the CPU: pools some items of some bags.
    pub on_host: OnHost<unsafe fn(&QuantisedOperands, &Offsets, Part)>,
}

/// The items that a thread sums. So many share the cost of finding a line and its scale.
const SUMMED: usize = 16;

/// The items that a thread compares.
const COMPARED: usize = 8;

/// The blocks of any of these kernels that a multiprocessor has registers for.
pub const RESIDENT_BLOCKS: u64 = 4;

/// Sums and means.
pub static SUMS: ByFormat<QuantisedPooler> = by_format!(FORMAT, name => QuantisedPooler {
    kernel: Kernel::new(cumat_device::raw_kernel!(
        concat!("pool_", name!()), BagParams<QuantisedOperands>, 128, sum::<FORMAT>
    )),
    sizes: Sizes::new::<u8, f32>(SUMMED, STREAM_LINES),
    on_host: on_host!(sum_on_host::<FORMAT>, (it: &QuantisedOperands, offsets: &Offsets, part: Part)),
});

/// Maxima.
pub static MAXIMA: ByFormat<QuantisedPooler> = by_format!(FORMAT, name => QuantisedPooler {
    kernel: Kernel::new(cumat_device::raw_kernel!(
        concat!("pool_max_", name!()), BagParams<QuantisedOperands>, 104, max::<FORMAT>
    )),
    sizes: Sizes::new::<u8, f32>(COMPARED, STREAM_LINES),
    on_host: on_host!(max_on_host::<FORMAT>, (it: &QuantisedOperands, offsets: &Offsets, part: Part)),
});

impl QuantisedOperands {
    #[inline(always)]
    fn terms(&self, format: u32) -> Decoded<'_> {
        let weights = Floats { lines: self.pool.weights, element: ElementType::F32 as u64 };
        Decoded {
            weights: (weights.lines.address != 0).then_some(weights),
            ..Decoded::new(Format::of(format), &self.source, self.pool.members)
        }
    }

    #[inline(always)]
    fn candidates(&self, format: u32) -> Decoded<'_> {
        Decoded { weights: None, absent: f32::NEG_INFINITY, ..self.terms(format) }
    }

    #[inline(always)]
    fn dst(&self) -> Floats {
        Floats { lines: self.pool.dst, element: self.result }
    }

    /// How many of a bag's members are in range.
    #[inline(always)]
    unsafe fn count<M: Memory>(&self, bag: Range<u64>) -> u64 {
        // SAFETY: the caller vouches for the positions, each of which has a count.
        let [before, through] = unsafe { self.pool.counted.read::<M, 2>([bag.start, bag.end]) };
        through.saturating_sub(before)
    }

    /// What makes the results of a bag from its sums.
    #[inline(always)]
    unsafe fn finish_sum<M: Memory>(&self, bag: Range<u64>) -> impl Fn(f32) -> f32 {
        // SAFETY: the caller vouches for the bag.
        let count = (self.pool.is_mean != 0).then(|| unsafe { self.count::<M>(bag) }.max(1) as f32);
        // Adding to zero makes the sum of no terms positive.
        #[inline(always)]
        move |sum| match count {
            // Unhidden, a thread's many sums would be divided even if they are no means.
            Some(count) => 0.0 + opaque_float(sum) / count,
            None => 0.0 + sum,
        }
    }

    /// The same from its maxima. A bag with no member in range gives zeros.
    #[inline(always)]
    unsafe fn finish_max<M: Memory>(&self, bag: Range<u64>) -> impl Fn(f32) -> f32 {
        // SAFETY: the caller vouches for the bag.
        let count = unsafe { self.count::<M>(bag) };
        #[inline(always)]
        move |max| if count > 0 { max } else { 0.0 }
    }
}

#[inline(always)]
fn opaque_float(value: f32) -> f32 {
    f32::from_bits(opaque(value.to_bits()))
}

#[inline(always)]
unsafe fn sum<const FORMAT: u32>(p: Params<BagParams<QuantisedOperands>>) {
    let (it, terms) = (&p.operands, p.operands.terms(FORMAT));
    // SAFETY: the launch contract.
    unsafe {
        it.pool.checks.run();
        bags::reduce::<SUMMED, STREAM_LINES, _, _, _, _>(
            p.schedule(),
            (terms, Add),
            #[inline(always)]
            |bag| it.finish_sum::<Global>(bag),
            terms.results(it.dst()),
        );
    }
}

#[inline(always)]
unsafe fn max<const FORMAT: u32>(p: Params<BagParams<QuantisedOperands>>) {
    let (it, candidates) = (&p.operands, p.operands.candidates(FORMAT));
    // SAFETY: the launch contract.
    unsafe {
        it.pool.checks.run();
        bags::reduce::<COMPARED, STREAM_LINES, _, _, _, _>(
            p.schedule(),
            (candidates, Maximum),
            #[inline(always)]
            |bag| it.finish_max::<Global>(bag),
            candidates.results(it.dst()),
        );
    }
}

#[inline(always)]
unsafe fn sum_on_host<const FORMAT: u32>(
    _: bool,
    it: &QuantisedOperands,
    offsets: &Offsets,
    part: Part,
) {
    let terms = it.terms(FORMAT);
    // SAFETY: the operands are host memory, of which the caller has this part to itself.
    unsafe {
        let finish = |bag| it.finish_sum::<Host>(bag);
        bags::on_host::reduce(offsets, part, (terms, Add), finish, terms.results(it.dst()));
    }
}

#[inline(always)]
unsafe fn max_on_host<const FORMAT: u32>(
    _: bool,
    it: &QuantisedOperands,
    offsets: &Offsets,
    part: Part,
) {
    let (candidates, store) = (it.candidates(FORMAT), it.candidates(FORMAT).results(it.dst()));
    // SAFETY: the operands are host memory, of which the caller has this part to itself.
    unsafe {
        let finish = |bag| it.finish_max::<Host>(bag);
        bags::on_host::reduce(offsets, part, (candidates, Maximum), finish, store);
    }
}
