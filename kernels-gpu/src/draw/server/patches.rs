//! How the first launch tells the later ones which logits a bias or a penalty has changed.
//!
//! An `f32` for each would take twice as much memory as `bf16` logits do, once the history is as long as the
//! vocabulary. So a task keeps two bits for each token, and short *codes* for some:
//!
//! | `coded` | `flagged` | The token is | Its code is |
//! |---|---|---|---|
//! | 0 | 0 | unchanged, or masked | |
//! | 0 | 1 | only in the prompt | |
//! | 1 | 0 | in the output | Its count in Elias's gamma code: 1 is `1`, 2 is `010`, 5 is `00101`. |
//! | 1 | 1 | biased | The 32 bits of its edited logit. |
//!
//! A group's codes follow each other from the start of a byte, high bits first.

use bytemuck::{Pod, Zeroable};
use cumat_device::VECTOR_BYTES;
use cumat_device::raw::intrinsics::{load, opaque, store};

use super::rules::{IN_PROMPT, Penalties};
use crate::draw::GROUP;

/// Where the tasks keep their patches, on a GPU.
///
/// Each has a *record*: its [`Penalties`]; for each group the `coded` bits and its first byte among the codes;
/// for each group the `flagged` bits; and the codes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Patches {
    /// The first record, which is aligned to a vector. It is zero if no logit can be patched.
    pub address: u64,
    /// Bytes in each.
    pub record_bytes: u64,
    /// Where its `flagged` bits start, or zero if none can be set.
    flags: u32,
    /// Where its codes start.
    codes: u32,
}

const INDEX: u32 = size_of::<Penalties>() as u32;

impl Patches {
    /// The layout for rows of so many groups, whose lists have so many items. It has no address yet.
    pub fn new(groups: u32, prompt: u32, output: u32, biased: u32) -> Self {
        let (flags, has_flags) = (INDEX + 8 * groups, prompt | biased != 0);
        let codes = flags + if has_flags { 4 * groups } else { 0 };
        let bytes = u64::from(codes + code_bytes(groups, output, biased));
        Self {
            address: 0,
            record_bytes: bytes.next_multiple_of(VECTOR_BYTES),
            flags: if has_flags { flags } else { 0 },
            codes,
        }
    }

    #[inline(always)]
    pub(super) fn of(&self, task: u64) -> Record {
        let Self { address, record_bytes, flags, codes } = *self;
        Record { address: address + task * record_bytes, flags, codes }
    }
}

/// The most that the codes of some groups can take, if so many items of the output and of the biases fall in
/// them. A count takes at most 1.5 bits for each item, and leaves part of a byte. The bounds of two sets of
/// groups never add up to more than that of both.
#[inline(always)]
pub(super) fn code_bytes(groups: u32, output: u32, biased: u32) -> u32 {
    3 * output / 16 + groups.min(output) + 4 * biased.min(groups * GROUP as u32)
}

/// A token's code: the lowest `len` bits of a number.
#[derive(Clone, Copy)]
pub(super) struct Code {
    word: u32,
    pub len: u32,
}

impl Code {
    /// For a token that is so often in the output. Zero takes no bits.
    #[inline(always)]
    pub fn of_count(count: u32) -> Self {
        Self { word: count, len: (2 * (u32::BITS - count.leading_zeros())).saturating_sub(1) }
    }

    #[inline(always)]
    pub fn of_biased(logit: f32) -> Self {
        Self { word: logit.to_bits(), len: u32::BITS }
    }
}

/// The patches of one task.
#[derive(Clone, Copy)]
pub(super) struct Record {
    /// Zero if it has none.
    address: u64,
    flags: u32,
    codes: u32,
}

/// The patches of one group, on the way through them.
#[derive(Clone, Copy)]
pub(super) struct GroupPatches {
    coded: u32,
    flagged: u32,
    /// The next code's first bit.
    next: u32,
}

impl GroupPatches {
    pub const NONE: Self = Self { coded: 0, flagged: 0, next: 0 };

    /// Each of the first three has a bit for some tokens. Their codes start at the byte `first`.
    #[inline(always)]
    pub fn new(patched: u32, counted: u32, biased: u32, first: u32) -> Self {
        Self { coded: counted | biased, flagged: patched & !counted | biased, next: 8 * first }
    }

    /// A bit for each logit that is patched.
    #[inline(always)]
    pub fn places(&self) -> u32 {
        self.coded | self.flagged
    }
}

/// # Safety
/// Each method takes one of the row's groups. Only the first launch writes, with one thread for each part.
#[allow(clippy::missing_safety_doc)]
impl Record {
    #[inline(always)]
    pub fn exists(self) -> bool {
        self.address != 0
    }

    #[inline(always)]
    fn at(self, offset: u32) -> u64 {
        self.address + u64::from(offset)
    }

    #[inline(always)]
    pub unsafe fn store_penalties(self, penalties: Penalties) {
        // SAFETY: the record starts with them.
        unsafe { store(self.address, penalties) }
    }

    #[inline(always)]
    pub unsafe fn store_group(self, group: u32, patches: GroupPatches) {
        let GroupPatches { coded, flagged, next } = patches;
        // SAFETY: the record has these words for each group.
        unsafe {
            store(self.at(INDEX + 8 * group), [coded, next]);
            if self.flags != 0 {
                store(self.at(self.flags + 4 * group), flagged);
            }
        }
    }

    #[inline(always)]
    pub unsafe fn group(self, group: u32) -> GroupPatches {
        if !self.exists() {
            return GroupPatches::NONE;
        }
        // SAFETY: the record has these words for each group.
        unsafe {
            let [coded, next] = load(self.at(INDEX + 8 * group));
            let flagged = if self.flags == 0 { 0 } else { load(self.at(self.flags + 4 * group)) };
            GroupPatches { coded, flagged, next }
        }
    }

    /// What becomes of the `stored` logit at a place. The group's earlier patches have been applied, in order.
    #[inline(always)]
    pub unsafe fn apply(self, patches: &mut GroupPatches, place: u32, stored: f32) -> f32 {
        let [is_coded, is_flagged] =
            [patches.coded >> place & 1 != 0, patches.flagged >> place & 1 != 0];
        if !(is_coded | is_flagged) {
            return stored;
        }
        // SAFETY: a record with a patch has penalties, and this is the next code.
        unsafe {
            let penalties: Penalties = load(self.address);
            let word = if is_coded { self.read(&mut patches.next, is_flagged) } else { IN_PROMPT };
            if is_coded & is_flagged { f32::from_bits(word) } else { penalties.apply(stored, word) }
        }
    }

    /// The code at a bit, which moves past it. It reads no byte beyond, as that may never have been written.
    #[inline(always)]
    unsafe fn read(self, bit: &mut u32, is_logit: bool) -> u32 {
        let (mut bits, mut len) = (0u64, 0);
        loop {
            let (end, left) = (*bit + len, 8 - (*bit + len) % 8);
            // SAFETY: the code reaches into this byte.
            let byte = u32::from(unsafe { load::<u8>(self.at(self.codes + end / 8)) });
            (bits, len) = (bits << left | u64::from(byte & !(u32::MAX << left)), len + left);
            let zeros = bits.leading_zeros() - (u64::BITS - len);
            let wanted = if is_logit { u32::BITS } else { 2 * zeros + 1 };
            if wanted <= len {
                *bit += wanted;
                return (bits >> (len - wanted)) as u32;
            }
        }
    }
}

/// Writes the codes of one group, in order.
pub(super) struct Writer {
    /// Where the next byte goes.
    address: u64,
    /// Its lowest `len` bits are not yet written.
    bits: u64,
    len: u32,
}

/// # Safety
/// The bytes that the group's codes touch are this thread's.
#[allow(clippy::missing_safety_doc)]
impl Writer {
    /// For codes that start at this byte.
    #[inline(always)]
    pub fn new(record: Record, first: u32) -> Self {
        Self { address: record.at(record.codes + first), bits: 0, len: 0 }
    }

    #[inline(always)]
    pub unsafe fn push(&mut self, Code { word, len }: Code) {
        if self.len + len > u64::BITS {
            // SAFETY: the caller vouches for the bytes.
            unsafe { self.write_whole_bytes() };
        }
        (self.bits, self.len) = (self.bits << len | u64::from(word), self.len + len);
    }

    #[inline(always)]
    pub unsafe fn finish(mut self) {
        let padding = self.len.wrapping_neg() % 8;
        (self.bits, self.len) = (self.bits << padding, self.len + padding);
        // SAFETY: the last code reaches into the last byte.
        unsafe { self.write_whole_bytes() }
    }

    #[inline(always)]
    unsafe fn write_whole_bytes(&mut self) {
        while self.len >= 8 {
            // Otherwise the loop is unrolled, though it has few turns.
            self.len = opaque(self.len - 8);
            // SAFETY: the caller vouches for the byte.
            unsafe { store(self.address, (self.bits >> self.len) as u8) };
            self.address += 1;
        }
    }
}
