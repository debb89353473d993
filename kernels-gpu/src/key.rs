//! Keys of any type, as unsigned integers in the same order. Kernels that only compare are compiled
//! for each width of key, and learn the rest from a [`KeyOrder`].

use core::ops::{BitAnd, BitOr, BitXor};

use bytemuck::{Pod, Zeroable};

use crate::ElementType;

/// The bits of a key: `u8`, `u16`, `u32` or `u64`.
pub trait Bits:
    Pod + Ord + Into<u64> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
    /// The low bits of `value`.
    fn truncate(value: u64) -> Self;
    /// The sum, which wraps.
    fn plus(self, other: Self) -> Self;
    /// The difference, which wraps.
    fn minus(self, other: Self) -> Self;
    /// The 32 bits from bit `first` up, which is one of this type's.
    fn word_from(self, first: u32) -> u32;
    /// The bits moved up by fewer places than they have.
    fn shifted_up(self, bits: u32) -> Self;
    /// The bits rotated to the right.
    fn rotated(self, bits: u32) -> Self;
}

macro_rules! bits {
    ($($unsigned:ty),+) => {$(
        impl Bits for $unsigned {
            #[inline(always)]
            fn truncate(value: u64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline(always)]
            fn word_from(self, first: u32) -> u32 {
                self.wrapping_shr(first) as u32
            }

            #[inline(always)]
            fn shifted_up(self, bits: u32) -> Self {
                self.wrapping_shl(bits)
            }

            #[inline(always)]
            fn rotated(self, bits: u32) -> Self {
                self.rotate_right(bits)
            }
        }
    )+};
}

bits!(u8, u16, u32, u64);

/// Maps the bits of a key to its *ordinal*: an unsigned integer of the same width, which is smaller
/// for a key that comes earlier.
///
/// The order is NumPy's. Both zeros have one ordinal, and all NaNs have another, after infinity's. So
/// a key cannot be recovered from its ordinal.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct KeyOrder {
    /// A float's sign bit, or zero for integers.
    sign: u64,
    /// The ascending ordinal of zero.
    zero: u64,
    /// The last ascending ordinal. Anything beyond it is lowered to it.
    last: u64,
    /// All ones for descending order, and otherwise zero.
    flip: u64,
}

impl KeyOrder {
    /// The order of keys of this type.
    pub const fn new(key: ElementType, descending: bool) -> Self {
        let top_bit = 1u64 << (8 * key.bytes() - 1);
        let (sign, zero) = match key {
            ElementType::U8 | ElementType::U16 | ElementType::U32 | ElementType::U64 => (0, 0),
            // With the higher bits set too, the order is the same if keys are given zeros in front.
            ElementType::I8 | ElementType::I16 | ElementType::I32 | ElementType::I64 => {
                (0, !(top_bit - 1))
            }
            // The bits of infinity. Negative infinity gets ordinal 0, so negative NaNs wrap around.
            ElementType::F16 => (top_bit, 0x7c00),
            ElementType::Bf16 => (top_bit, 0x7f80),
            ElementType::F32 => (top_bit, f32::INFINITY.to_bits() as u64),
            ElementType::F64 => (top_bit, f64::INFINITY.to_bits()),
        };
        let last = if key.is_float() { 2 * zero + 1 } else { u64::MAX };
        Self { sign, zero, last, flip: if descending { u64::MAX } else { 0 } }
    }

    /// Unsigned integers in ascending order, with all from `limit` up counting as `limit`, which fits
    /// their width.
    pub const fn clamped(limit: u64) -> Self {
        Self { sign: 0, zero: 0, last: limit, flip: 0 }
    }

    /// Whether its keys can be negative.
    pub const fn is_signed(&self) -> bool {
        self.zero != 0
    }

    /// Whether keys with the same ordinal have the same bits. The low bits of an ordinal then follow from the key's.
    #[inline(always)]
    pub const fn is_one_to_one(&self) -> bool {
        (self.sign == 0) & (self.last == u64::MAX)
    }

    /// The same direction, for keys of another type.
    pub const fn for_type(&self, key: ElementType) -> Self {
        Self::new(key, self.flip != 0)
    }

    #[inline(always)]
    fn ascending<K: Bits>(&self, key: K) -> K {
        let (sign, zero) = (K::truncate(self.sign), K::truncate(self.zero));
        let ordinal = match key & sign == K::zeroed() {
            true => zero.plus(key),
            false => (zero | sign).minus(key),
        };
        ordinal.min(K::truncate(self.last))
    }

    /// The ordinal of a key.
    #[inline(always)]
    pub fn ordinal<K: Bits>(&self, key: K) -> K {
        self.ascending(key) ^ K::truncate(self.flip)
    }

    /// The eight bits of a key's ordinal from bit `first` up.
    #[inline(always)]
    pub fn digit<K: Bits>(&self, key: K, first: u32) -> u32 {
        (self.ascending(key).word_from(first) ^ self.flip as u32) & 0xff
    }
}
