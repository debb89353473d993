//! Narrow items whose type is known only at run time.

use cumat_device::algorithm::staging::Span;
use cumat_device::algorithm::{Load, Memory, Place, Run, Store};
use cumat_device::raw::warp::WarpBuffer;

use super::Operands;
use crate::key::Bits;
use crate::lines::Lines;
use crate::number::{Number, bf16, f16};

/// Integers of any width and sign, extended to 64 bits.
#[derive(Clone, Copy)]
pub(super) struct Integers {
    items: Lines,
    item_bytes: u32,
    sign: u64,
}

impl Integers {
    #[inline(always)]
    pub fn new(Operands { src, options, .. }: &Operands) -> Self {
        Self { items: *src, item_bytes: options.item_bytes, sign: options.sign }
    }

    #[inline(always)]
    unsafe fn read_as<B: Bits, M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[u64; N]; K] {
        // SAFETY: the caller vouches for the runs, and for their width.
        let (items, mut wide) =
            (unsafe { self.items.typed::<B>().read::<M, N, K>(runs) }, [[0; N]; K]);
        for k in 0..K {
            for i in 0..N {
                wide[k][i] = items[k][i].into();
            }
        }
        wide
    }
}

impl Load for Integers {
    type Item = u64;
    type Value = u64;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[u64; N]; K] {
        // SAFETY: the caller vouches for the runs, and each arm reads items of their width.
        unsafe {
            match self.item_bytes {
                1 => self.read_as::<u8, M, N, K>(runs),
                2 => self.read_as::<u16, M, N, K>(runs),
                4 => self.read_as::<u32, M, N, K>(runs),
                _ => self.read_as::<u64, M, N, K>(runs),
            }
        }
    }

    #[inline(always)]
    fn value(&self, item: u64, _: Place) -> u64 {
        (item ^ self.sign).wrapping_sub(self.sign)
    }

    #[inline(always)]
    unsafe fn prefetch(&self, place: Place) {
        // SAFETY: the caller vouches for the place.
        unsafe { self.items.typed::<u8>().prefetch(place) }
    }
}

/// `f16`s or `bf16`s, as `f32`s.
#[inline(always)]
pub(super) fn halves(items: Lines, operands: &Operands) -> impl Load<Value = f32> + use<> {
    let is_bf16 = operands.options.is_bf16 != 0;
    items.typed::<u16>().map(
        #[inline(always)]
        move |bits, _| {
            let (brain, half) = (bf16::from_bits(bits).widen(), f16::from_bits(bits).widen());
            if is_bf16 { brain } else { half }
        },
    )
}

/// Where the `f32` results of [`halves`] go: to the same type, or to `f32`s.
#[derive(Clone, Copy)]
pub(super) struct HalfResults {
    dst: Lines,
    is_bf16: bool,
    widens: bool,
}

impl HalfResults {
    #[inline(always)]
    pub fn new(Operands { dst, options, .. }: &Operands) -> Self {
        Self { dst: *dst, is_bf16: options.is_bf16 != 0, widens: options.widens != 0 }
    }

    #[inline(always)]
    fn round<const N: usize>(&self, values: [f32; N]) -> [u16; N] {
        match self.is_bf16 {
            true => bf16::round_all(values).map(bf16::to_bits),
            false => f16::round_all(values).map(f16::to_bits),
        }
    }
}

impl Store<f32> for HalfResults {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [f32; N]) {
        // SAFETY: the caller vouches for the run, and each arm writes items of its width.
        unsafe {
            match self.widens {
                true => self.dst.typed::<f32>().write::<M, N>(run, values),
                false => self.dst.typed::<u16>().write::<M, N>(run, self.round(values)),
            }
        }
    }

    #[inline(always)]
    unsafe fn write_below(&self, top: Place, lines: u32, value: f32) {
        // SAFETY: as above.
        unsafe {
            match self.widens {
                true => self.dst.typed::<f32>().write_below(top, lines, value),
                false => self.dst.typed::<u16>().write_below(top, lines, self.round([value])[0]),
            }
        }
    }

    #[inline(always)]
    unsafe fn write_staged<const N: usize>(
        &self,
        buffer: WarpBuffer<N>,
        span: &Span,
        run: [f32; N],
    ) {
        // SAFETY: as above. The whole warp takes one arm, and the buffer has room for the wider.
        unsafe {
            match self.widens {
                true => self.dst.typed::<f32>().write_staged(buffer, span, run),
                false => self.dst.typed::<u16>().write_staged(buffer, span, self.round(run)),
            }
        }
    }
}
