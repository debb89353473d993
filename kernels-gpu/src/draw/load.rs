//! Loads adjacent logits into one thread's registers, with whole vectors wherever they start.

use core::array::from_fn;
use core::hint::select_unpredictable;

use bytemuck::Zeroable;
use cumat_device::raw::intrinsics::{load, opaque};
use cumat_device::{VECTOR_BYTES, Vector};

use super::GROUP;
use crate::number::{Number, bf16, f16};

/// A type of logit.
pub(super) trait Logit: Number<Sum = f32> {
    /// The low bits that are zero in each value, once it is widened.
    const SPARE_BITS: u32;
    /// The bits of negative infinity.
    const MASKED: u32;

    /// The item at `index` among those that `word` holds.
    fn unpack(word: u32, index: usize) -> f32;
}

impl Logit for f32 {
    const SPARE_BITS: u32 = 0;
    const MASKED: u32 = f32::NEG_INFINITY.to_bits();

    #[inline(always)]
    fn unpack(word: u32, _: usize) -> f32 {
        f32::from_bits(word)
    }
}

impl Logit for f16 {
    const SPARE_BITS: u32 = 13;
    const MASKED: u32 = 0xfc00;

    #[inline(always)]
    fn unpack(word: u32, index: usize) -> f32 {
        bytemuck::cast::<u16, Self>((word >> (16 * index)) as u16).widen()
    }
}

impl Logit for bf16 {
    const SPARE_BITS: u32 = 16;
    const MASKED: u32 = 0xff80;

    #[inline(always)]
    fn unpack(word: u32, index: usize) -> f32 {
        f32::from_bits(if index == 0 { word << 16 } else { word & 0xffff_0000 })
    }
}

/// Logits as they lie in memory, which takes halves half as many registers. There is room for a group of
/// `f32`s and one more vector.
pub(super) type Packed = [u32; GROUP + 4];

/// The `len` logits at `address`, which is `skew` bytes past the start of a vector. All vectors that they
/// touch are read whole.
#[inline(always)]
pub(super) unsafe fn load_vectors<T: Logit>(address: u64, len: usize, skew: u32) -> Packed {
    let vectors = len * size_of::<T>() / size_of::<Vector>();
    let mut words = Packed::zeroed();
    for i in 0..vectors + 1 {
        let address = address - u64::from(skew) + i as u64 * VECTOR_BYTES;
        let mut vector = Vector::zeroed();
        if (i < vectors) | (skew != 0) {
            // SAFETY: the vector is aligned, and holds at least one of the logits.
            vector = unsafe { load(address) };
        }
        for word in 0..4 {
            words[4 * i + word] = vector[word];
        }
    }
    if skew != 0 {
        // Registers cannot be indexed, so each bit of the skew moves all of them.
        for i in 0..4 * vectors + 2 {
            words[i] = select_unpredictable(skew & 8 != 0, words[i + 2], words[i]);
        }
        for i in 0..4 * vectors + 1 {
            words[i] = select_unpredictable(skew & 4 != 0, words[i + 1], words[i]);
        }
        if size_of::<T>() == 2 && skew & 2 != 0 {
            for i in 0..4 * vectors {
                words[i] = words[i] >> 16 | words[i + 1] << 16;
            }
        }
    }
    words
}

/// A bit for each logit that is `wanted`, among a group's number of them from the start of a vector, and those of one
/// more vector if it `has_beyond`. Shifting the bits takes far fewer registers than moving the logits.
#[inline(always)]
pub(super) unsafe fn wanted_places<T: Logit>(
    mut address: u64,
    has_beyond: bool,
    wanted: &impl Fn(f32) -> bool,
) -> u64 {
    /// A batch of vectors, and the start of the next. The first two are in different sectors, since registers
    /// may allow no more in flight.
    const ORDER: [usize; BATCH + 1] = [0, 2, 1, 3, BATCH];
    const BATCH: usize = 4;

    let (items, word_items) = (size_of::<Vector>() / size_of::<T>(), 4 / size_of::<T>());
    let places_in = |vector: Vector| {
        let mut places = 0;
        for i in 0..items {
            places |= u32::from(wanted(T::unpack(vector[i / word_items], i % word_items))) << i;
        }
        places
    };
    let mut places = 0u32;
    // SAFETY: the caller vouches for the vectors.
    unsafe {
        // If ptxas knew the count, it would widen all logits before it tests any, and spill.
        for _ in 0..opaque((GROUP / items / BATCH) as u32) {
            let mut vectors = [Vector::zeroed(); BATCH];
            for i in 0..BATCH {
                vectors[i] = load(address + ORDER[i] as u64 * VECTOR_BYTES);
            }
            for i in 0..BATCH {
                // This brings the next vector's places to the lowest bits.
                let step = ORDER[i + 1].wrapping_sub(ORDER[i]).wrapping_mul(items);
                places = (places | places_in(vectors[i])).rotate_right(step as u32);
            }
            address += BATCH as u64 * VECTOR_BYTES;
        }
        let beyond = if has_beyond { places_in(load(address)) } else { 0 };
        u64::from(beyond) << GROUP | u64::from(places)
    }
}

/// The logit at a place among the first `len`, a power of two. Registers cannot be indexed, so each bit of the place
/// halves them.
#[inline(always)]
pub(super) fn pick<T: Logit>(mut words: Packed, len: usize, place: u32) -> f32 {
    let word_items = 4 / size_of::<T>();
    for bit in (0..(len / word_items).ilog2()).rev() {
        let is_upper = place & (word_items as u32) << bit != 0;
        for i in 0..1 << bit {
            words[i] = select_unpredictable(is_upper, words[i + (1 << bit)], words[i]);
        }
    }
    T::unpack(words[0], place as usize % word_items)
}

/// Calls `visit` with the place and the value of the first `len` logits. Unrolled in full, it would outgrow a module.
#[inline(always)]
pub(super) fn visit_all<T: Logit>(mut words: Packed, len: usize, mut visit: impl FnMut(u32, f32)) {
    const BATCH: usize = 4;
    let (step, mut first) = (BATCH * size_of::<T>() / 4, 0);
    while first < len as u32 {
        let logits = unpack::<T, BATCH>(words);
        for i in 0..BATCH {
            visit(first + i as u32, logits[i]);
        }
        // If they were only shifted, the compiler would unroll the loop after all.
        words = from_fn(|i| words[(i + step) % (len * size_of::<T>() / 4)]);
        first = opaque(first + BATCH as u32);
    }
}

/// The first `present` of the `len` logits at `address`. The rest are not read, and are negative infinity.
#[inline(always)]
pub(super) unsafe fn load_singly<T: Logit>(address: u64, len: usize, present: u32) -> Packed {
    let (mut words, word_items) = (Packed::zeroed(), 4 / size_of::<T>());
    for i in 0..len {
        let address = address + (i * size_of::<T>()) as u64;
        // SAFETY: only the logits that are present are read, each at its own size.
        let bits = unsafe {
            match size_of::<T>() {
                _ if i as u32 >= present => T::MASKED,
                2 => load::<u16>(address).into(),
                _ => load(address),
            }
        };
        words[i / word_items] |= bits << (16 * (i % word_items));
    }
    words
}

#[inline(always)]
pub(super) fn unpack<T: Logit, const N: usize>(words: Packed) -> [f32; N] {
    let (mut logits, word_items) = ([0.0; N], 4 / size_of::<T>());
    for i in 0..N {
        logits[i] = T::unpack(words[i / word_items], i % word_items);
    }
    logits
}
