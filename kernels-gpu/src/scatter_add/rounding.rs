//! Stochastic rounding of an update's results.
//!
//! A call takes one block of the generator as its *key*, and each item's noise is a hash of that and its place. So
//! the noise does not depend on which thread has the item, and costs a few instructions.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{Global, Memory, Ptr};
use cumat_device::raw::intrinsics::index_1d;
use cumat_device::{Params, Philox};

use crate::element::kernels;
use crate::number::Number;
use crate::random::States;

/// What a call's noise follows from.
pub type Key = [u32; 2];

/// How sums become items that have fewer bits.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Rounding(u64);

/// Where the items of a run go: in one line, at equal steps. Only the low bits of their columns are known.
#[derive(Clone, Copy)]
pub(super) struct Cells {
    pub line: u64,
    pub first: u32,
    pub step: u32,
}

impl Rounding {
    /// To the nearest, with ties to even.
    pub const NEAREST: Self = Self(0);

    /// Stochastically, by the [`Key`] at this address.
    pub const fn by_key(address: u64) -> Self {
        Self(address)
    }

    /// # Safety
    /// Any key is in this memory, and has been taken.
    #[inline(always)]
    pub(super) unsafe fn round<M: Memory, T: Number, const N: usize>(
        self,
        mut sums: [T::Sum; N],
        Cells { line, first, step }: Cells,
    ) -> [T; N] {
        /// 2^32 over the golden ratio, whose multiples are evenly spread.
        const GOLDEN: u32 = 0x9e37_79b9;

        if size_of::<T>() < size_of::<T::Sum>() && self != Self::NEAREST {
            // SAFETY: the caller vouches for the key.
            let key: Key = unsafe { M::read(Ptr::new(self.0)) };
            let seed = mix(key[0] ^ line as u32).wrapping_add(key[1] ^ (line >> 32) as u32);
            for i in 0..N {
                let column = first.wrapping_add(step.wrapping_mul(i as u32));
                sums[i] = T::dither(sums[i], mix(seed.wrapping_add(column.wrapping_mul(GOLDEN))));
            }
        }
        T::round_all(sums)
    }
}

/// MurmurHash3's finaliser, but for its last step, which changes only low bits. It is one to one, so a uniform key
/// gives each item uniform noise.
#[inline(always)]
fn mix(word: u32) -> u32 {
    let word = (word ^ word >> 16).wrapping_mul(0x85eb_ca6b);
    (word ^ word >> 13).wrapping_mul(0xc2b2_ae35)
}

/// Parameters of `take_rounding_key`, in whose grid only the first thread works.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct KeyParams {
    /// One state, which is advanced.
    pub states: States,
    /// Receives the key.
    pub key: Ptr<Key>,
}

impl KeyParams {
    /// # Safety
    /// The state and the key are in this memory, and nothing else touches them meanwhile.
    #[inline(always)]
    pub unsafe fn take<M: Memory>(&self) {
        // SAFETY: the caller vouches for both.
        unsafe {
            let (seed, step) = self.states.read::<M>(0);
            let [low, high, ..] = Philox::new(seed, step).bits(0);
            M::write(self.key, [low, high]);
            self.states.advance::<M>(0);
        }
    }
}

kernels! { KeyParams, registers = 32:
    take_rounding_key = take,
}

#[inline(always)]
unsafe fn take(p: Params<KeyParams>) {
    if index_1d() == 0 {
        // SAFETY: the launch contract, and only this thread works.
        unsafe { p.take::<Global>() }
    }
}
