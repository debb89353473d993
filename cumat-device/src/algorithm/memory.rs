//! Typed addresses, and the two kinds of memory that they can point into.

use core::fmt;
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use crate::Vector;
use crate::raw::intrinsics::{load, load_if, store};

/// The address of a `T`. Like a raw pointer, it is safe to make and unsafe to use.
#[repr(transparent)]
pub struct Ptr<T>(u64, PhantomData<T>);

impl<T> Ptr<T> {
    /// That of the `T` at `address`.
    #[inline(always)]
    pub const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The address as a number.
    #[inline(always)]
    pub const fn address(self) -> u64 {
        self.0
    }

    /// The one that is `bytes` further on. They may be negative by wrapping.
    #[inline(always)]
    #[must_use]
    pub const fn byte_add(self, bytes: u64) -> Self {
        Self::new(self.0.wrapping_add(bytes))
    }

    /// The same address, as that of a `U`.
    #[inline(always)]
    pub const fn cast<U>(self) -> Ptr<U> {
        Ptr::new(self.0)
    }
}

impl<T> Clone for Ptr<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> fmt::Debug for Ptr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

// SAFETY: it is a `u64`.
unsafe impl<T> Zeroable for Ptr<T> {}
// SAFETY: as above.
unsafe impl<T: 'static> Pod for Ptr<T> {}

/// Where pointers point: [`Global`] or [`Host`]. A [`Load`](super::Load) or a [`Store`](super::Store) is
/// generic over it, and so serves a kernel and a plain loop alike. It cannot be implemented outside this crate.
pub trait Memory: sealed::Memory {
    /// The alignment that [`read_wide`](Self::read_wide) and [`write_wide`](Self::write_wide) need of a `T`.
    #[inline(always)]
    fn wide_alignment<T>() -> u64 {
        if Self::IS_HOST { 1 } else { widest_access::<T>() as u64 }
    }

    /// Reads a value.
    ///
    /// # Safety
    /// The value is in bounds and aligned, and nothing writes it meanwhile.
    #[inline(always)]
    unsafe fn read<T: Pod>(place: Ptr<T>) -> T {
        // SAFETY: the caller vouches for the place.
        unsafe { Self::read_by(place, align_of::<T>()) }
    }

    /// Writes a value.
    ///
    /// # Safety
    /// The place is in bounds and aligned, and nothing else uses it meanwhile.
    #[inline(always)]
    unsafe fn write<T: Pod>(place: Ptr<T>, value: T) {
        // SAFETY: the caller vouches for the place.
        unsafe { Self::write_by(place, value, align_of::<T>()) }
    }

    /// Like [`read`](Self::read), in as few accesses as the size of the value allows.
    ///
    /// # Safety
    /// As for `read`, with the [`wide_alignment`](Self::wide_alignment).
    #[inline(always)]
    unsafe fn read_wide<T: Pod>(place: Ptr<T>) -> T {
        // SAFETY: the caller vouches for the place.
        unsafe { Self::read_by(place, widest_access::<T>()) }
    }

    /// Like [`write`](Self::write), in as few accesses as the size of the value allows.
    ///
    /// # Safety
    /// As for `write`, with the [`wide_alignment`](Self::wide_alignment).
    #[inline(always)]
    unsafe fn write_wide<T: Pod>(place: Ptr<T>, value: T) {
        // SAFETY: the caller vouches for the place.
        unsafe { Self::write_by(place, value, widest_access::<T>()) }
    }
}

/// The largest power of two, up to 16, that divides the size of a `T`.
pub(super) const fn widest_access<T>() -> usize {
    1 << (size_of::<T>() | size_of::<Vector>()).trailing_zeros()
}

/// A GPU's global memory, in a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Global;

/// Ordinary memory, on the CPU.
#[derive(Clone, Copy, Debug)]
pub struct Host;

impl Memory for Global {}
impl Memory for Host {}

mod sealed {
    use super::{Pod, Ptr};

    /// Each access may have up to `width` bytes, which divides the address and the size.
    pub trait Memory {
        const IS_HOST: bool;

        unsafe fn read_by<T: Pod>(place: Ptr<T>, width: usize) -> T;
        unsafe fn write_by<T: Pod>(place: Ptr<T>, value: T, width: usize);

        /// Reads the item at a position of a run if the run is that long, and otherwise gives zero.
        #[inline(always)]
        unsafe fn read_within<T: Pod>(place: Ptr<T>, position: u32, len: u32) -> T {
            // SAFETY: the caller vouches for the run.
            unsafe { Self::read_within_by(place, align_of::<T>(), position, len) }
        }

        #[inline(always)]
        unsafe fn read_within_by<T: Pod>(
            place: Ptr<T>,
            width: usize,
            position: u32,
            len: u32,
        ) -> T {
            if position < len {
                // SAFETY: the caller vouches for the run.
                unsafe { Self::read_by(place, width) }
            } else {
                T::zeroed()
            }
        }
    }
}

/// Evaluates `$body` for each piece of a `T`, with `$piece` as the type of an access of `$width` bytes.
macro_rules! for_each_piece {
    ($width:expr, |$number:ident: $piece:ident| $body:expr) => {
        for_each_piece!(@match $width, $number, $piece, $body; 1 => u8, 2 => u16, 4 => u32, 8 => u64, _ => Vector)
    };
    (@match $width:expr, $number:ident, $piece:ident, $body:expr; $($bytes:pat => $type:ty),+) => {
        match $width {
            $($bytes => {
                type $piece = $type;
                for $number in 0..size_of::<T>() / size_of::<$piece>() {
                    $body
                }
            })+
        }
    };
}

impl sealed::Memory for Global {
    const IS_HOST: bool = false;

    #[inline(always)]
    unsafe fn read_within_by<T: Pod>(place: Ptr<T>, width: usize, position: u32, len: u32) -> T {
        let mut value = T::zeroed();
        // SAFETY: as for `read_by`.
        for_each_piece!(width, |number: Piece| unsafe {
            let piece: Piece =
                load_if(place.0 + (number * size_of::<Piece>()) as u64, position, len);
            (&raw mut value).cast::<Piece>().add(number).write_unaligned(piece);
        });
        value
    }

    #[inline(always)]
    unsafe fn read_by<T: Pod>(place: Ptr<T>, width: usize) -> T {
        let mut value = T::zeroed();
        // SAFETY: the pieces are those of the value, and any bits are a `T`.
        for_each_piece!(width, |number: Piece| unsafe {
            let piece: Piece = load(place.0 + (number * size_of::<Piece>()) as u64);
            (&raw mut value).cast::<Piece>().add(number).write_unaligned(piece);
        });
        value
    }

    #[inline(always)]
    unsafe fn write_by<T: Pod>(place: Ptr<T>, value: T, width: usize) {
        // SAFETY: the pieces are those of the value, which has no padding.
        for_each_piece!(width, |number: Piece| unsafe {
            let piece = (&raw const value).cast::<Piece>().add(number).read_unaligned();
            store(place.0 + (number * size_of::<Piece>()) as u64, piece);
        });
    }
}

impl sealed::Memory for Host {
    const IS_HOST: bool = true;

    #[inline(always)]
    unsafe fn read_by<T: Pod>(place: Ptr<T>, _: usize) -> T {
        // SAFETY: the caller vouches for the place.
        unsafe { core::ptr::with_exposed_provenance::<T>(place.0 as usize).read_unaligned() }
    }

    #[inline(always)]
    unsafe fn write_by<T: Pod>(place: Ptr<T>, value: T, _: usize) {
        // SAFETY: the caller vouches for the place.
        unsafe {
            core::ptr::with_exposed_provenance_mut::<T>(place.0 as usize).write_unaligned(value)
        }
    }
}
