//! Running products, and the recurrence `h = a * h + b`.

use core::marker::PhantomData;

use bytemuck::Pod;
use cumat_device::algorithm::scan::Scan;
use cumat_device::algorithm::{Load, Store};
use cumat_device::operator::{Affine, Compose, Factors, Multiply, Operator};
use cumat_device::raw::number::Accumulator;
use cumat_device::raw::real::Real;

use super::widening::{HalfResults, Integers, halves};
use super::{Operands, Recipe, scan_kernels};
use crate::lines::Lines;

/// How one kind of matrix is read and written.
trait Format {
    type Number: Accumulator;

    fn load(items: Lines, operands: &Operands) -> impl Load<Value = Self::Number>;
    fn store(operands: &Operands) -> impl Store<Self::Number>;
}

impl<T: Accumulator> Format for T {
    type Number = T;

    #[inline(always)]
    fn load(items: Lines, _: &Operands) -> impl Load<Value = T> {
        items.typed::<T>()
    }

    #[inline(always)]
    fn store(operands: &Operands) -> impl Store<T> {
        operands.dst.typed::<T>()
    }
}

/// `f16`s or `bf16`s, into the same or into `f32`s.
struct Halves;

impl Format for Halves {
    type Number = f32;

    #[inline(always)]
    fn load(items: Lines, operands: &Operands) -> impl Load<Value = f32> {
        halves(items, operands)
    }

    #[inline(always)]
    fn store(operands: &Operands) -> impl Store<f32> {
        HalfResults::new(operands)
    }
}

/// Of 32-bit integers.
struct WordProduct;

impl Recipe for WordProduct {
    type Value = u32;

    #[inline(always)]
    fn scan(it: &Operands) -> Scan<impl Load<Value = u32>, impl Operator<u32>, impl Store<u32>> {
        let (load, store) = (it.src.typed::<u32>(), it.dst.typed::<u32>());
        Scan { load, operator: Multiply, store, exclusive: it.exclusive(1) }
    }
}

struct WideProduct;

impl Recipe for WideProduct {
    type Value = u64;

    #[inline(always)]
    fn scan(it: &Operands) -> Scan<impl Load<Value = u64>, impl Operator<u64>, impl Store<u64>> {
        let (load, store) = (Integers::new(it), it.dst.typed::<u64>());
        Scan { load, operator: Multiply, store, exclusive: it.exclusive(1) }
    }
}

struct Product<F>(PhantomData<F>);

impl<T: Real + From<Factors<T>>, F: Format<Number = T>> Recipe for Product<F>
where
    Factors<T>: Pod + From<T>,
    Multiply: Operator<Factors<T>>,
{
    type Value = Factors<T>;

    #[inline(always)]
    fn scan(
        it: &Operands,
    ) -> Scan<impl Load<Value = Factors<T>>, impl Operator<Factors<T>>, impl Store<Factors<T>>>
    {
        let load = F::load(it.src, it).map(|factor, _| Factors::from(factor));
        let store = F::store(it).converting(<T as From<Factors<T>>>::from);
        Scan { load, operator: Multiply, store, exclusive: it.exclusive(Multiply::IDENTITY) }
    }
}

struct Recurrence<F>(PhantomData<F>);

impl<T: Real, F: Format<Number = T>> Recipe for Recurrence<F>
where
    Affine<T>: Pod,
    Compose: Operator<Affine<T>>,
{
    type Value = Affine<T>;

    #[inline(always)]
    fn scan(
        it: &Operands,
    ) -> Scan<impl Load<Value = Affine<T>>, impl Operator<Affine<T>>, impl Store<Affine<T>>> {
        let load =
            F::load(it.factors, it).zip(F::load(it.src, it)).map(|(a, b), _| Affine::new(a, b));
        let store = F::store(it).converting(|steps: Affine<T>| steps.b);
        Scan { load, operator: Compose, store, exclusive: it.exclusive(Compose::IDENTITY) }
    }
}

scan_kernels! {
    /// Products of 32-bit integers.
    U32 = WordProduct, "product_u32", 16, [64 64 64 64 64 80];
    /// Products of any integers, in 64 bits.
    TO_64_BITS = WideProduct, "product_wide", 16, [80 80 80 80 64 80];
    /// Products of halves.
    HALVES = Product<Halves>, "product_half", 16, [96 80 72 80 64 104];
    /// Products of `f32`s.
    F32 = Product<f32>, "product_f32", 16, [80 80 72 80 64 96];
    /// Products of `f64`s.
    F64 = Product<f64>, "product_f64", 8, [80 80 80 80 64 80];
    /// Recurrences of halves.
    RECURRENCE_HALVES = Recurrence<Halves>, "recur_half", 16, [64 80 72 80 64 80];
    /// Recurrences of `f32`s.
    RECURRENCE_F32 = Recurrence<f32>, "recur_f32", 16, [64 80 72 80 64 80];
    /// Recurrences of `f64`s.
    RECURRENCE_F64 = Recurrence<f64>, "recur_f64", 8, [80 80 80 80 64 96];
}
