//! Each reduction: its kernels, and how items become results.

use cumat_device::operator::{self, ExpSum, Maximum, Moments, Operator, Placed};
use cumat_device::raw::real::Real;

use super::stage::stages;
use super::{Job, Reduction, Term, Variant};
use crate::ElementType;
use crate::softmax::Normaliser;

/// The caps of a reduction whose total is one number.
const fn plain_registers(items: ElementType) -> [u32; 5] {
    match items {
        ElementType::F32 => [80, 96, 64, 72, 80],
        _ => [80, 96, 64, if items.bytes() == 8 { 96 } else { 80 }, 104],
    }
}

stages!(SUM = Sum as "sum", T in reduced and totals and scaled and floats and none, registers = plain_registers(ELEMENT));

impl<T: Term> Reduction<T> for Sum {
    type Total = T::Sum;

    const IS_EXACT: bool = T::IS_INTEGER;

    #[inline(always)]
    fn operator() -> impl Operator<T::Sum> {
        operator::Add
    }

    #[inline(always)]
    fn total(item: T, _: u64, job: &Job) -> T::Sum {
        item.addend(job)
    }

    #[inline(always)]
    fn finish(total: T::Sum, job: &Job) -> [u64; 2] {
        match job.is(Variant::Mean) {
            true => [job.round(T::real_sum(total, job) / Real::of(job.count)), 0],
            false => [T::of_sum(total, job), 0],
        }
    }
}

stages!(LONG_MEAN = LongMean as "long_mean", T in long and long and none and none and none, registers = plain_registers(ELEMENT));

impl<T: Term> Reduction<T> for LongMean {
    type Total = T::Real;

    #[inline(always)]
    fn operator() -> impl Operator<T::Real> {
        operator::Add
    }

    #[inline(always)]
    fn total(item: T, _: u64, job: &Job) -> T::Real {
        item.real(job)
    }

    #[inline(always)]
    fn finish(total: T::Real, job: &Job) -> [u64; 2] {
        [job.round(total / Real::of(job.count)), 0]
    }
}

stages!(MAX = Max as "max", T in reduced and totals and scaled and none and none, registers = plain_registers(ELEMENT));

impl<T: Term> Reduction<T> for Max
where
    Maximum: Operator<T::Key>,
{
    type Total = T::Key;

    // Floats can be equal and have different bits.
    const IS_EXACT: bool = T::IS_INTEGER;

    #[inline(always)]
    fn operator() -> impl Operator<T::Key> {
        Maximum
    }

    #[inline(always)]
    fn total(item: T, _: u64, job: &Job) -> T::Key {
        item.key(job)
    }

    #[inline(always)]
    fn finish(key: T::Key, job: &Job) -> [u64; 2] {
        [T::of_key(key, job), 0]
    }
}

stages!(ARGMAX = ArgMax as "argmax", T in reduced and totals and scaled and none and none, registers = [96, 128, 64, 80, 104]);

impl<T: Term> Reduction<T> for ArgMax
where
    Maximum: Operator<T::Key>,
{
    type Total = Placed<T::Key>;

    const IS_EXACT: bool = true;

    #[inline(always)]
    fn operator() -> impl Operator<Self::Total> {
        operator::FirstMaximum
    }

    #[inline(always)]
    fn later_operator() -> impl Operator<Self::Total> {
        operator::InPairs(operator::FirstMaximum)
    }

    #[inline(always)]
    fn total(item: T, position: u64, job: &Job) -> Self::Total {
        Placed { position, value: item.key(job) }
    }

    #[inline(always)]
    fn finish(largest: Self::Total, _: &Job) -> [u64; 2] {
        [largest.position, 0]
    }
}

stages!(MEAN_VAR = MeanVar as "mean_var", T in reduced and totals and scaled and floats and floats,
    registers = [128, if matches!(ELEMENT, ElementType::F32) { 96 } else { 128 }, 96, 128, 128]);

impl<T: Term> Reduction<T> for MeanVar {
    type Total = Moments<T::Real>;

    #[inline(always)]
    fn operator() -> impl Operator<Self::Total> {
        operator::MeanAndVariance
    }

    #[inline(always)]
    fn total(item: T, _: u64, job: &Job) -> Self::Total {
        Moments::of(item.real(job))
    }

    #[inline(always)]
    fn finish(moments: Self::Total, job: &Job) -> [u64; 2] {
        [job.round(moments.mean()), job.round(moments.variance())]
    }
}

stages!(LOG_SUM_EXP = LogSumExp as "log_sum_exp", T in floats and reals and scaled and floats and none, registers = [78, 96, 80, if ELEMENT.bytes() == 8 { 128 } else { 96 }, 96]);

impl<T: Term> Reduction<T> for LogSumExp {
    type Total = ExpSum<T::Real>;

    // The exponential of an `f64` takes many registers.
    const TILE_LINES: usize = if size_of::<T>() == 8 { 4 } else { 16 };

    #[inline(always)]
    fn operator() -> impl Operator<Self::Total> {
        operator::LogSumExp
    }

    #[inline(always)]
    fn total(item: T, _: u64, job: &Job) -> Self::Total {
        ExpSum::of(item.real(job))
    }

    #[inline(always)]
    fn finish(total: Self::Total, job: &Job) -> [u64; 2] {
        if job.is(Variant::Plain) {
            return [job.round(total.ln()), 0];
        }
        let normaliser = Normaliser::new(total, job.is(Variant::LogSoftmax));
        [job.round(normaliser.max), job.round(normaliser.scale)]
    }
}
