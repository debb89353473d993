//! Prefix sums.

use core::marker::PhantomData;

use bytemuck::Zeroable;
use cumat_device::algorithm::scan::Scan;
use cumat_device::algorithm::{Load, Rounded, Store};
use cumat_device::operator::{Add, Operator};

use super::weights::{Term, Terms};
use super::widening::Integers;
use super::{Operands, Recipe, scan_kernels};
use crate::number::{Number, bf16, f16};

struct Sum<I, O = I>(PhantomData<(I, O)>);

impl<I: Term, O: Number<Sum = I::Sum>> Recipe for Sum<I, O> {
    type Value = I::Sum;

    #[inline(always)]
    fn scan(
        it: &Operands,
    ) -> Scan<impl Load<Value = I::Sum>, impl Operator<I::Sum>, impl Store<I::Sum>> {
        // The constant keeps the code for weights out of the kernels that sampling never launches.
        let are_weights = size_of::<O>() >= 4 && it.options.are_weights != 0;
        let (load, store) =
            (Terms::<I> { items: it.src.typed(), are_weights }, Rounded::<O>(it.dst.typed()));
        Scan { load, operator: Add, store, exclusive: it.exclusive(I::Sum::zeroed()) }
    }
}

struct WideSum;

impl Recipe for WideSum {
    type Value = u64;

    #[inline(always)]
    fn scan(it: &Operands) -> Scan<impl Load<Value = u64>, impl Operator<u64>, impl Store<u64>> {
        Scan {
            load: Integers::new(it),
            operator: Add,
            store: it.dst.typed::<u64>(),
            exclusive: it.exclusive(0),
        }
    }
}

scan_kernels! {
    /// Of 32-bit integers.
    U32 = Sum<u32>, "u32", 32, [88 88 72 80 64 80 72];
    /// Of 64-bit integers.
    U64 = Sum<u64>, "u64", 16, [80 80 80 80 64 80 80];
    /// Of `f32`s.
    F32 = Sum<f32>, "f32", 32, [64 80 64 80 64 80 72];
    /// Of `f64`s.
    F64 = Sum<f64>, "f64", 16, [96 92 80 80 64 80 80];
    /// Of `f16`s.
    F16 = Sum<f16>, "f16", 32, [64 80 64 80 64 80];
    /// Of `bf16`s.
    BF16 = Sum<bf16>, "bf16", 32, [64 80 64 80 64 80];
    /// Of `f16`s, into `f32`s.
    F16_TO_F32 = Sum<f16, f32>, "f16_f32", 32, [64 80 64 80 64 80 72];
    /// Of `bf16`s, into `f32`s.
    BF16_TO_F32 = Sum<bf16, f32>, "bf16_f32", 32, [64 80 64 80 64 80 72];
    /// Of any integers, into 64 bits.
    TO_64_BITS = WideSum, "wide", 16, [80 80 80 80 64 80];
}
