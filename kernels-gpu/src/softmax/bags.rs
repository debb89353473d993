//! The last step of a softmax over bags: a map that knows each bag's normalisers.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::bags::{self, Offsets, Sizes};
use cumat_device::algorithm::{Load, Place, Rounded};
use cumat_device::raw::real::Real;

use super::Normaliser;
use crate::bags::BagParams;
use crate::lines::Lines;
use crate::number::{Number, bf16, f16};
use crate::reduce::Part;
use crate::{ByElement, Kernel, by_element};

/// What it reads and writes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Operands {
    /// The input.
    pub src: Lines,
    /// The two numbers of each normaliser. Both have a line for each bag, and at least one.
    pub normalisers: [Lines; 2],
    /// The output, which is disjoint from the input.
    pub dst: Lines,
    /// Not zero for the logarithm.
    pub is_log: u64,
}

/// Its code for one type of input and one of output.
pub struct Normalise {
    /// For lines of at least a run, and for any others. Each comes with what its plan must know.
    pub kernels: [(Kernel<BagParams<Operands>>, Sizes); 2],
    /// For the CPU: takes some items of some segments.
    pub on_host: unsafe fn(&Operands, &Offsets, Part),
}

/// A run has this many items, whose normalisers take eight registers.
const fn run_len<T>() -> usize {
    if size_of::<T>() == 8 { 2 } else { 4 }
}

macro_rules! normalise {
    ($suffix:expr, $items:ty, $results:ty) => {
        Normalise {
            kernels: [
                normalise!(@one "normalise_bags_", $suffix, $items, $results, run_len::<$items>(), 2),
                normalise!(@one "normalise_narrow_bags_", $suffix, $items, $results, 1, 8),
            ],
            on_host: on_host::<$items, $results>,
        }
    };
    (@one $name:literal, $suffix:expr, $items:ty, $results:ty, $run_len:expr, $lines:literal) => {(
        Kernel::new(cumat_device::raw_kernel!(
            concat!($name, $suffix), BagParams<Operands>, if size_of::<$items>() == 8 { 112 } else { 80 },
            normalise::<$items, $results, { $run_len }, $lines>
        )),
        Sizes::new::<$items, $items>($run_len, $lines),
    )};
}

/// For results of the same type.
pub static NORMALISE: ByElement<Normalise> = by_element!(T in floats => normalise!(T!(), T, T));

/// For `f32`s from halves.
pub static WIDENING: ByElement<Normalise> =
    by_element!(T in halves => normalise!(concat!(T!(), "_f32"), T, f32));

impl Operands {
    #[inline(always)]
    fn normalisers<F: Real>(&self) -> impl Load<Value = Normaliser<F>> {
        let [maxima, scales] = self.normalisers;
        maxima.typed().zip(scales.typed()).map(
            #[inline(always)]
            |(max, scale), _| Normaliser { max, scale },
        )
    }

    /// An item in no bag has no share of any probability.
    #[inline(always)]
    fn result<I: Number<Sum: Real>>(
        &self,
    ) -> impl Fn(I, Option<Normaliser<I::Sum>>, Place) -> I::Sum {
        let is_log = self.is_log != 0;
        let outside = if is_log { I::Sum::NEG_INFINITY } else { I::Sum::ZERO };
        #[inline(always)]
        move |item, normaliser, _| match normaliser {
            Some(normaliser) => normaliser.apply(item.widen(), is_log),
            None => outside,
        }
    }
}

#[inline(always)]
unsafe fn normalise<
    I: Number<Sum: Real>,
    O: Number<Sum = I::Sum>,
    const V: usize,
    const K: usize,
>(
    p: Params<BagParams<Operands>>,
) {
    let it = &p.operands;
    let (loads, store) = ((it.src.typed(), it.normalisers()), Rounded::<O>(it.dst.typed()));
    // SAFETY: the launch contract. The reduction before has checked the bags' end.
    unsafe { bags::map::<V, K, _, _, _>(&p.schedule, loads, it.result::<I>(), store) }
}

unsafe fn on_host<I: Number<Sum: Real>, O: Number<Sum = I::Sum>>(
    it: &Operands,
    offsets: &Offsets,
    part: Part,
) {
    let (loads, store) = ((it.src.typed(), it.normalisers()), Rounded::<O>(it.dst.typed()));
    // SAFETY: the operands are host memory, of which the caller has this part to itself.
    unsafe { bags::on_host::map(offsets, part, loads, it.result::<I>(), store) }
}
