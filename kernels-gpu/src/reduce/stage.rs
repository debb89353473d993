//! One pass of a reduction, as a kernel and as a loop for the CPU device.

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::reduce::{self, Schedule};
use cumat_device::algorithm::{Load, Memory, Run, Store};
use cumat_device::operator::Operator;

use super::{Job, Reduction, Term};
use crate::lines::Lines;
use crate::{Kernel, OnHost};

/// What a stage reads and writes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Operands {
    /// Items, or the totals of the stage before.
    pub src: Lines,
    /// A line for each result, with a total for each span. The address is zero if the stage finishes.
    pub totals: Lines,
    /// The rest.
    pub job: Job,
}

/// Parameters of every reduction kernel.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ReduceParams {
    /// What it reads and writes.
    pub operands: Operands,
    /// Which threads do that.
    pub schedule: Schedule,
}

/// Some lines, and some of the items of each.
pub type Part = (Range<u64>, Range<u64>);

type ReducePart = unsafe fn(&Operands, Part, u64);

/// The code of a stage, and the figures that it was compiled for.
pub struct Stage {
    /// For a GPU.
    pub kernel: Kernel<ReduceParams>,
    /// For the CPU: reduces a part as the span with some number.
    pub on_host: OnHost<ReducePart>,
    /// The items in a run, and the runs in a batch.
    pub batch: (usize, usize),
    /// The size of a total.
    pub total_bytes: u64,
}

/// The items in a run along a line: 16 bytes, but no more than fit in registers once they are widened.
pub const fn along_run_len(item_bytes: usize) -> usize {
    if item_bytes == 1 { 8 } else { 16 / item_bytes }
}

/// Four runs of narrow items would not fit in registers as `f64`s.
pub(super) const fn along_batch<T, Total>() -> (usize, usize) {
    (
        along_run_len(size_of::<T>()),
        if size_of::<T>() < 8 && size_of::<Total>() > 16 { 2 } else { 4 },
    )
}

/// Across lines, each item of a run has a total of its own.
pub(super) const fn across_batch<T, Total>() -> (usize, usize) {
    (if size_of::<T>() == 8 || size_of::<Total>() > 16 { 2 } else { 4 }, 8)
}

pub(super) const fn totals_batch<Total>() -> (usize, usize) {
    (1, if size_of::<Total>() > 8 { 4 } else { 8 })
}

/// Leaves totals for a later stage, or finishes.
struct Outlet<'a, T, R>(&'a Operands, PhantomData<fn(T, R)>);

impl<T, R> Clone for Outlet<'_, T, R> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, R> Copy for Outlet<'_, T, R> {}

impl<T: Term, R: Reduction<T>> Store<R::Total> for Outlet<'_, T, R> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [R::Total; N]) {
        let Operands { totals, job, .. } = self.0;
        // SAFETY: the caller vouches for the run. A stage that finishes has one span for each result.
        unsafe {
            match totals.address {
                0 => job.write::<M, 1>(Run::single(run.start.line, 0), [R::finish(values[0], job)]),
                _ => totals.typed().write::<M, N>(run, values),
            }
        }
    }
}

impl Operands {
    #[inline(always)]
    fn items<T: Term, R: Reduction<T>>(&self) -> impl Load<Value = R::Total> {
        super::totals_of::<T, R>(self.src, &self.job)
    }

    #[inline(always)]
    fn outlet<T: Term, R: Reduction<T>>(&self) -> impl Store<R::Total> {
        Outlet::<T, R>(self, PhantomData)
    }
}

#[inline(always)]
pub(super) unsafe fn along<T: Term, R: Reduction<T>, const N: usize, const K: usize>(
    p: Params<ReduceParams>,
) {
    let (load, store) = (p.operands.items::<T, R>(), p.operands.outlet::<T, R>());
    // SAFETY: the launch contract.
    unsafe { reduce::along::<N, K, _>(&p.schedule, load, R::operator(), store) }
}

#[inline(always)]
pub(super) unsafe fn across<T: Term, R: Reduction<T>, const N: usize, const K: usize>(
    p: Params<ReduceParams>,
) {
    let (load, store) = (p.operands.items::<T, R>(), p.operands.outlet::<T, R>());
    // SAFETY: the launch contract.
    unsafe { reduce::across::<N, K, _, _>(&p.schedule, load, R::operator(), store) }
}

#[inline(always)]
pub(super) unsafe fn totals<T: Term, R: Reduction<T>, const N: usize, const K: usize>(
    p: Params<ReduceParams>,
) {
    let (load, store) = (p.operands.src.typed(), p.operands.outlet::<T, R>());
    // SAFETY: the launch contract.
    unsafe { reduce::along::<N, K, _>(&p.schedule, load, R::later_operator(), store) }
}

/// The same three on the CPU. Their operands are host memory, of which the caller has this part to itself.
pub(super) mod on_host {
    use super::*;

    #[inline(always)]
    pub unsafe fn along<T: Term, R: Reduction<T>>(
        is_contiguous: bool,
        operands: &Operands,
        part: Part,
        span: u64,
    ) {
        let operands =
            &Operands { src: operands.src.contiguous_if::<T>(is_contiguous), ..*operands };
        // SAFETY: the caller vouches for the part.
        unsafe {
            each_line::<T, R>(operands, (operands.items::<T, R>(), R::operator()), part, span)
        }
    }

    #[inline(always)]
    pub unsafe fn across<T: Term, R: Reduction<T>>(
        is_contiguous: bool,
        operands: &Operands,
        part: Part,
        span: u64,
    ) {
        let operands =
            &Operands { src: operands.src.contiguous_if::<T>(is_contiguous), ..*operands };
        let (load, store) = (operands.items::<T, R>(), operands.outlet::<T, R>());
        // SAFETY: the caller vouches for the part.
        unsafe { reduce::across_on_host(part, load, R::operator(), (store, span)) }
    }

    #[inline(always)]
    pub unsafe fn totals<T: Term, R: Reduction<T>>(
        _: bool,
        operands: &Operands,
        part: Part,
        span: u64,
    ) {
        // SAFETY: the caller vouches for the part.
        unsafe {
            each_line::<T, R>(operands, (operands.src.typed(), R::later_operator()), part, span)
        }
    }

    #[inline(always)]
    unsafe fn each_line<T: Term, R: Reduction<T>>(
        operands: &Operands,
        (load, operator): (impl Load<Value = R::Total>, impl Operator<R::Total>),
        part: Part,
        span: u64,
    ) {
        // SAFETY: the caller vouches for the part.
        unsafe {
            reduce::each_along_on_host(part, load, operator, (operands.outlet::<T, R>(), span))
        }
    }
}

/// Declares a type that is to be a [`Reduction`], and its [`Stages`](super::Stages), for the items in one set, the totals of those in
/// another, the bags of wide lines of those in a third, thin kernels for those in a fourth, and kernels for a few lines for those in a fifth. The register caps are for the kernels along lines, across them, of totals, over bags and over bags of wide lines, and may use `T`.
macro_rules! stages {
    ($static:ident = $reduction:ident as $name:literal, $alias:ident in $items:ident and $totals:ident and $wide:ident and $thin:ident and $few:ident,
     registers = $cap:expr) => {
        struct $reduction;

        #[doc = concat!("The `", $name, "` kernels.")]
        pub static $static: super::Stages = {
            use super::stage::*;
            #[allow(unused_imports)]
            use $crate::number::{bf16, f16};
            type Total<T> = <$reduction as Reduction<T>>::Total;
            super::Stages {
                items: $crate::by_element!($alias in $items => [
                    stages!(@stage $name along $alias $reduction, along_batch::<$alias, Total<$alias>>(), $cap[0]),
                    stages!(@stage $name across $alias $reduction, across_batch::<$alias, Total<$alias>>(), $cap[1]),
                ]),
                thin: $crate::by_element!($alias in $thin => $crate::Kernel::new(cumat_device::raw_kernel!(
                    concat!($name, "_thin_", $alias!()), ReduceParams, if size_of::<$alias>() == 8 { 96 } else { 64 },
                    across::<$alias, $reduction, 1, { across_batch::<$alias, Total<$alias>>().1 }>
                ))),
                few: $crate::by_element!($alias in $few => $crate::Kernel::new(cumat_device::raw_kernel!(
                    concat!($name, "_few_", $alias!()), super::FewParams, 64, super::few::reduce::<$alias, $reduction>
                ))),
                totals: $crate::by_element!($alias in $totals =>
                    stages!(@stage $name totals $alias $reduction, totals_batch::<Total<$alias>>(), $cap[2])
                ),
                bags: $crate::by_element!($alias in $items => super::BagStage {
                    kernel: stages!(@bags $name "_bags_" $alias $reduction, (1, <$reduction as Reduction<$alias>>::TILE_LINES), $cap[3]),
                    on_host: super::bags::on_host::<$alias, $reduction>,
                }),
                wide_bags: $crate::by_element!($alias in $wide => stages!(
                    @bags $name "_wide_bags_" $alias $reduction, super::bags::wide_batch::<$alias, Total<$alias>>(), $cap[4]
                )),
                are_exact: $crate::by_element!($alias in $items => <$reduction as Reduction<$alias>>::IS_EXACT),
            }
        };
    };
    (@bags $name:literal $kind:literal $alias:ident $reduction:ty, $batch:expr, $cap:expr) => {(
        $crate::Kernel::new(cumat_device::raw_kernel!(
            concat!($name, $kind, $alias!()), $crate::bags::BagParams<super::BagOperands>, $cap,
            super::bags::reduce::<$alias, $reduction, { $batch.0 }, { $batch.1 }>
        )),
        cumat_device::algorithm::bags::Sizes::new::<$alias, Total<$alias>>($batch.0, $batch.1),
    )};
    (@stage $name:literal $body:ident $alias:ident $reduction:ty, $batch:expr, $cap:expr) => {
        Stage {
            kernel: $crate::Kernel::new(cumat_device::raw_kernel!(
                concat!($name, "_", stringify!($body), "_", $alias!()), ReduceParams, $cap,
                $body::<$alias, $reduction, { $batch.0 }, { $batch.1 }>
            )),
            on_host: $crate::on_host::on_host!(
                on_host::$body::<$alias, $reduction>, (operands: &Operands, part: Part, span: u64)
            ),
            batch: $batch,
            total_bytes: size_of::<Total<$alias>>() as u64,
        }
    };
}

pub(super) use stages;
