//! A destination whose values first pass through a function.

use bytemuck::Pod;

use super::staging::Span;
use super::{Memory, Place, Run, Store};
use crate::raw::warp::WarpBuffer;

/// The result of [`Store::converting`].
#[derive(Clone, Copy, Debug)]
pub struct Converted<S, F>(pub(super) S, pub(super) F);

#[inline(always)]
fn convert_all<U: Copy, T: Pod, const N: usize>(
    values: [U; N],
    convert: impl Fn(U) -> T,
) -> [T; N] {
    let mut results = [T::zeroed(); N];
    for i in 0..N {
        results[i] = convert(values[i]);
    }
    results
}

impl<U: Copy, T: Pod, S: Store<T>, F: Fn(U) -> T + Copy> Store<U> for Converted<S, F> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [U; N]) {
        // SAFETY: the caller vouches for the run.
        unsafe { self.0.write::<M, N>(run, convert_all(values, self.1)) }
    }

    const STAGED_BYTES: usize = S::STAGED_BYTES;

    #[inline(always)]
    unsafe fn write_staged<const N: usize>(&self, buffer: WarpBuffer<N>, span: &Span, run: [U; N]) {
        // SAFETY: the caller vouches for the buffer and the span.
        unsafe { self.0.write_staged(buffer, span, convert_all(run, self.1)) }
    }

    #[inline(always)]
    unsafe fn write_below(&self, top: Place, lines: u32, value: U) {
        // SAFETY: the caller vouches for the place.
        unsafe { self.0.write_below(top, lines, (self.1)(value)) }
    }

    #[inline(always)]
    fn address_below(&self, top: Place, lines: u32) -> u64 {
        self.0.address_below(top, lines)
    }
}
