//! Softmax and its logarithm.
//!
//! | Kernel | Does |
//! |---|---|
//! | `softmax_T` | all of it, for lines that one block takes |
//! | `softmax_short_T` | the same, for [`short`] lines in either direction |
//! | `softmax_doubles` | the same, for lines of [`doubles`] that fit in registers |
//! | `normalise_T` | the last step, after a log-sum-exp has left each line's [`Normaliser`] |
//! | `normalise_bags_T`, `normalise_narrow_bags_T` | the same for [`bags`] |

pub mod bags;
pub mod doubles;
pub mod short;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::map::{self, Shape};
use cumat_device::algorithm::reduce::{self, Schedule};
use cumat_device::algorithm::{Load, Rounded};
use cumat_device::operator::{ExpSum, LogSumExp};
use cumat_device::raw::real::Real;

use crate::element::kernel_tables;
use crate::lines::Lines;
use crate::number::{Number, bf16, f16};
use crate::on_host::on_host;
use crate::reduce::{Part, along_run_len};
use crate::{ByElement, OnHost, by_element};

/// What turns a line's items into its results.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Normaliser<F> {
    /// The largest item.
    pub max: F,
    /// The reciprocal of the sum of `exp(item - max)`, or else its logarithm.
    pub scale: F,
}

// SAFETY: it is two floats of one type.
unsafe impl<F: Real> Zeroable for Normaliser<F> {}
// SAFETY: as above.
unsafe impl<F: Real> Pod for Normaliser<F> {}

impl<F: Real> Normaliser<F> {
    #[inline(always)]
    pub(crate) fn new(ExpSum { max, sum }: ExpSum<F>, is_log: bool) -> Self {
        // As in NumPy, where infinity less itself spoils the whole line.
        let sum = if max.is_finite() { sum } else { F::NAN };
        Self { max, scale: if is_log { sum.logarithm() } else { F::ONE / sum } }
    }

    #[inline(always)]
    fn apply(self, item: F, is_log: bool) -> F {
        if is_log {
            item - self.max - self.scale
        } else {
            (item - self.max).quick_exp() * self.scale
        }
    }
}

/// The runs that a thread of `softmax` has in registers.
pub const SOFTMAX_RUNS: usize = 4;

/// Those that a thread of `normalise` takes.
pub const NORMALISE_RUNS: usize = 2;

/// Parameters of the softmax kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct SoftmaxParams {
    /// The input.
    pub src: Lines,
    /// The output, which is disjoint from it.
    pub dst: Lines,
    /// It has one span for each line.
    pub schedule: Schedule,
    /// Not zero for the logarithm.
    pub is_log: u64,
}

/// Parameters of the normalise kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct NormaliseParams {
    /// The input.
    pub src: Lines,
    /// Each item's [`Normaliser`]. One stride, or both, is zero.
    pub normalisers: Lines,
    /// The output, which is disjoint from the input.
    pub dst: Lines,
    /// That of all three, in runs of [`run_len`].
    pub shape: Shape,
    /// Not zero for the logarithm.
    pub is_log: u64,
}

/// The items in a run, for results of type `O`.
pub const fn run_len<O>() -> usize {
    along_run_len(size_of::<O>())
}

kernel_tables! { SoftmaxParams, T in floats:
    softmax = whole_lines::<T, T, { run_len::<T>() }>, registers = 80;
}

kernel_tables! { NormaliseParams, T in floats:
    normalise = each_item::<T, T, { run_len::<T>() }>, registers = 80;
}

/// The kernels whose results are `f32`s, and wider than their items.
pub mod widening {
    use super::*;

    // Runs are as long as above, so that a line's sum has the same bits.
    kernel_tables! { SoftmaxParams, T in halves as "_f32":
        softmax = whole_lines::<T, f32, { run_len::<T>() }>, registers = 80;
    }

    kernel_tables! { NormaliseParams, T in halves as "_f32":
        normalise = each_item::<T, f32, { run_len::<f32>() }>, registers = 64;
    }

    /// The same on the CPU.
    #[allow(non_upper_case_globals)]
    pub static normalise_on_host: ByElement<NormaliseOnHost> = by_element!(T in halves => on_host!(each_line::<T, f32>, (p: &NormaliseParams, part: Part)));
}

#[inline(always)]
unsafe fn whole_lines<I: Number<Sum: Real>, O: Number<Sum = I::Sum>, const N: usize>(
    p: Params<SoftmaxParams>,
) {
    let is_log = p.is_log != 0;
    let terms = p.src.typed().map(
        #[inline(always)]
        |item: I, _| ExpSum::of(item.widen()),
    );
    // SAFETY: the launch contract.
    unsafe {
        reduce::along_then_map::<N, SOFTMAX_RUNS, _, _, _>(
            &p.schedule,
            (terms, LogSumExp),
            #[inline(always)]
            |total| Normaliser::new(total, is_log),
            #[inline(always)]
            |term, normaliser, _| normaliser.apply(term.max, is_log),
            Rounded::<O>(p.dst.typed()),
        );
    }
}

impl NormaliseParams {
    #[inline(always)]
    fn results<I: Number<Sum: Real>>(&self, is_log: bool) -> impl Load<Value = I::Sum> {
        self.src.typed().zip(self.normalisers.typed()).map(
            #[inline(always)]
            move |(item, normaliser): (I, Normaliser<I::Sum>), _| {
                normaliser.apply(item.widen(), is_log)
            },
        )
    }
}

#[inline(always)]
unsafe fn each_item<I: Number<Sum: Real>, O: Number<Sum = I::Sum>, const N: usize>(
    p: Params<NormaliseParams>,
) {
    let (load, store) = (p.results::<I>(p.is_log != 0), Rounded::<O>(p.dst.typed()));
    // SAFETY: the launch contract.
    unsafe { map::map::<N, NORMALISE_RUNS, _>(&p.shape, load, store) }
}

/// `normalise` for a part, whatever the `shape`. Its operands are host memory, and nothing else uses that part of
/// the output.
pub type NormaliseOnHost = OnHost<unsafe fn(&NormaliseParams, Part)>;

/// That for each type.
#[allow(non_upper_case_globals)]
pub static normalise_on_host: ByElement<NormaliseOnHost> =
    by_element!(T in floats => on_host!(each_line::<T, T>, (p: &NormaliseParams, part: Part)));

#[inline(always)]
unsafe fn each_line<I: Number<Sum: Real>, O: Number<Sum = I::Sum>>(
    is_contiguous: bool,
    &p: &NormaliseParams,
    part: Part,
) {
    let (src, dst) =
        (p.src.contiguous_if::<I>(is_contiguous), p.dst.contiguous_if::<O>(is_contiguous));
    // Each arm is a loop whose stride and formula the compiler knows.
    let each = core::convert::identity(
        #[inline(always)]
        |item_stride, is_log| {
            let p =
                NormaliseParams { src, normalisers: Lines { item_stride, ..p.normalisers }, ..p };
            // SAFETY: the caller vouches for the part.
            unsafe { map::on_host(part.clone(), p.results::<I>(is_log), Rounded::<O>(dst.typed())) }
        },
    );
    match (is_contiguous, p.normalisers.item_stride, p.is_log != 0) {
        (false, item_stride, is_log) => each(item_stride, is_log),
        (_, 0, false) => each(0, false),
        (_, 0, true) => each(0, true),
        (_, _, false) => each(size_of::<Normaliser<I::Sum>>() as u64, false),
        (_, _, true) => each(size_of::<Normaliser<I::Sum>>() as u64, true),
    }
}
