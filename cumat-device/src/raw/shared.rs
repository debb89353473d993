//! Typed shared memory.
//!
//! A kernel carves its slices from a [`SharedLayout`], in a `const fn`. The host calls the same
//! function to learn how many bytes to launch with, so the two cannot disagree.

use core::marker::PhantomData;

use bytemuck::Pod;

use crate::Vector;
use crate::operator::Operator;
use crate::raw::intrinsics::{
    atomic_add_shared, atomic_cas_shared, atomic_max_shared, check, load_shared,
    store_relaxed_shared, store_shared,
};
use crate::raw::words::{MAX_WORDS, from_words, piece_bytes, to_words, words};

/// Hands out a block's shared memory from its start. A kernel has one layout.
#[derive(Debug)]
pub struct SharedLayout {
    bytes: u32,
    /// Divides `bytes`. It is known when compiling, so most slices need no rounding at run time.
    align: u32,
}

impl SharedLayout {
    /// A layout with nothing in it.
    #[inline(always)]
    pub const fn new() -> Self {
        Self { bytes: 0, align: 1 << 31 }
    }

    /// Adds room for `len` items, aligned to their size. They start uninitialised.
    #[inline(always)]
    pub const fn slice<T: Pod>(&mut self, len: u32) -> SharedSlice<T> {
        let size = const {
            assert!(size_of::<T>().is_power_of_two());
            size_of::<T>() as u32
        };
        let offset =
            if size <= self.align { self.bytes } else { (self.bytes + size - 1) & !(size - 1) };
        (self.bytes, self.align) = (offset + len * size, size);
        SharedSlice { offset, stride: size, end: self.bytes, item: PhantomData }
    }

    /// Adds room for `len` values of up to `bytes` each, which need not be a power of two. The room is that of
    /// eight bytes at least, so it is the same for every number.
    #[inline(always)]
    pub const fn values<T: Pod>(&mut self, len: u32, bytes: usize) -> SharedSlice<T> {
        self.spaced(len, if bytes < 8 { 8 } else { bytes as u32 })
    }

    /// Adds room for `len` values that are `stride` bytes apart, aligned to their [pieces](piece_bytes).
    #[inline(always)]
    pub const fn spaced<T: Pod>(&mut self, len: u32, stride: u32) -> SharedSlice<T> {
        let align = piece_bytes(stride as usize) as u32;
        let offset =
            if align <= self.align { self.bytes } else { (self.bytes + align - 1) & !(align - 1) };
        (self.bytes, self.align) = (offset + len * stride, align);
        SharedSlice { offset, stride, end: self.bytes, item: PhantomData }
    }

    /// The shared memory that a block needs for everything added so far.
    #[inline(always)]
    pub const fn bytes(&self) -> u32 {
        self.bytes
    }
}

impl Default for SharedLayout {
    #[inline(always)]
    fn default() -> Self {
        Self::new()
    }
}

/// Evenly spaced items in a block's shared memory.
///
/// A GPU checks nothing. The emulator fails an access that is past the end of its slice, that reads
/// what nobody wrote, or that races.
#[derive(Clone, Copy, Debug)]
pub struct SharedSlice<T> {
    offset: u32,
    stride: u32,
    end: u32,
    item: PhantomData<T>,
}

impl<T: Pod> SharedSlice<T> {
    /// The items from `first` on.
    #[inline(always)]
    pub const fn skip(self, first: u32) -> Self {
        Self { offset: self.offset.wrapping_add(first.wrapping_mul(self.stride)), ..self }
    }

    /// The first item and every `step`th after it, such as a column of a table.
    #[inline(always)]
    pub const fn step_by(self, step: u32) -> Self {
        Self { stride: self.stride * step, ..self }
    }

    /// The first item, and those that follow it at this many bytes from one another.
    #[inline(always)]
    pub const fn with_stride(self, stride: u32) -> Self {
        Self { stride, ..self }
    }

    /// The bytes from the first item to the end, as adjacent items of another type.
    #[inline(always)]
    pub const fn cast<U: Pod>(self) -> SharedSlice<U> {
        let Self { offset, end, .. } = self;
        SharedSlice { offset, stride: size_of::<U>() as u32, end, item: PhantomData }
    }

    /// The same places, each holding an item of a type that is no larger.
    #[inline(always)]
    pub const fn narrow<U: Pod>(self) -> SharedSlice<U> {
        const { assert!(size_of::<U>() <= size_of::<T>()) };
        SharedSlice { stride: self.stride, ..self.cast() }
    }

    #[inline(always)]
    fn offset_of(self, index: u32) -> u32 {
        let offset = self.skip(index).offset;
        let is_inside = u64::from(offset) + size_of::<T>() as u64 <= self.end.into();
        check(is_inside & (offset >= self.offset), "an index is outside its shared slice");
        offset
    }

    /// Reads an item.
    ///
    /// # Safety
    /// The item must exist, be aligned to its size, and have been written. A barrier must separate
    /// this read from other threads' writes to it.
    #[inline(always)]
    pub unsafe fn load(self, index: u32) -> T {
        // SAFETY: the item is in bounds and aligned, and nobody is writing it.
        unsafe { load_shared(self.offset_of(index)) }
    }

    /// Writes an item.
    ///
    /// # Safety
    /// The item must exist and be aligned to its size. A barrier must separate this write from
    /// other threads' accesses to it.
    #[inline(always)]
    pub unsafe fn store(self, index: u32, value: T) {
        // SAFETY: the item is in bounds and aligned, and nobody else is using it.
        unsafe { store_shared(self.offset_of(index), value) }
    }

    /// Like [`SharedSlice::load`], for an item of any size.
    ///
    /// # Safety
    /// As for `load`, but the item need only be aligned to its [pieces](piece_bytes).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn load_value(self, index: u32) -> T {
        let first = self.skip(index).cast::<u8>();
        // SAFETY: the caller vouches for the item, and so for each of its pieces.
        unsafe { load_pieces(|offset| first.skip(offset)) }
    }

    /// Like [`SharedSlice::store`], for an item of any size.
    ///
    /// # Safety
    /// As for `store`, but the item need only be aligned to its [pieces](piece_bytes).
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn store_value(self, index: u32, value: T) {
        let first = self.skip(index).cast::<u8>();
        // SAFETY: the caller vouches for the item, and so for each of its pieces.
        unsafe { store_pieces(|offset| first.skip(offset), value) }
    }

    /// Combines the first `count` items, left to right, in this thread alone.
    ///
    /// # Safety
    /// As for [`SharedSlice::load_value`], for each of them.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn fold<O: Operator<T>>(self, count: u32, operator: O) -> T {
        let mut total = O::IDENTITY;
        for index in 0..count {
            // SAFETY: the index is under `count`, so the item may be read.
            total = operator.combine(total, unsafe { self.load_value(index) });
        }
        total
    }
}

/// Calls a function whose first generic argument is the type of a `T`'s pieces.
macro_rules! by_pieces {
    ($function:ident($($argument:expr),+)) => {
        match const { piece_bytes(size_of::<T>()) } {
            1 => $function::<u8, T>($($argument),+),
            2 => $function::<u16, T>($($argument),+),
            4 => $function::<u32, T>($($argument),+),
            8 => $function::<u64, T>($($argument),+),
            _ => $function::<Vector, T>($($argument),+),
        }
    };
}

/// Reads a value, given the place of the piece at each offset in it. Each piece is as [`SharedSlice::load`] asks.
#[inline(always)]
pub(super) unsafe fn load_pieces<T: Pod>(place: impl Fn(u32) -> SharedSlice<u8>) -> T {
    #[inline(always)]
    unsafe fn load<P: Pod, T: Pod>(place: impl Fn(u32) -> SharedSlice<u8>) -> T {
        let mut value = T::zeroed();
        for i in 0..size_of::<T>() / size_of::<P>() {
            // SAFETY: the piece is one of the value's, and any bits are a `T`.
            unsafe {
                let piece = place((i * size_of::<P>()) as u32).cast().load(0);
                (&raw mut value).cast::<P>().add(i).write_unaligned(piece);
            }
        }
        value
    }
    // SAFETY: the caller vouches for the places.
    unsafe { by_pieces!(load(place)) }
}

/// Writes a value in the same way. Each piece is as [`SharedSlice::store`] asks.
#[inline(always)]
pub(super) unsafe fn store_pieces<T: Pod>(place: impl Fn(u32) -> SharedSlice<u8>, value: T) {
    #[inline(always)]
    unsafe fn store<P: Pod, T: Pod>(place: impl Fn(u32) -> SharedSlice<u8>, value: T) {
        for i in 0..size_of::<T>() / size_of::<P>() {
            // SAFETY: the piece is one of the value's, which has no padding.
            unsafe {
                let piece = (&raw const value).cast::<P>().add(i).read_unaligned();
                place((i * size_of::<P>()) as u32).cast().store(0, piece);
            }
        }
    }
    // SAFETY: the caller vouches for the places.
    unsafe { by_pieces!(store(place, value)) }
}

impl SharedSlice<u32> {
    /// Adds to an item atomically, and returns its old value.
    ///
    /// # Safety
    /// The item must exist and have been written. A barrier must separate this from other threads'
    /// loads and stores of it.
    #[inline(always)]
    pub unsafe fn atomic_add(self, index: u32, amount: u32) -> u32 {
        // SAFETY: the item is in bounds, and only atomic updates race for it.
        unsafe { atomic_add_shared(self.offset_of(index), amount) }
    }

    /// Raises an item atomically to at least `value`, and returns its old value.
    ///
    /// # Safety
    /// As for [`SharedSlice::atomic_add`].
    #[inline(always)]
    pub unsafe fn atomic_max(self, index: u32, value: u32) -> u32 {
        // SAFETY: the item is in bounds, and only atomic updates race for it.
        unsafe { atomic_max_shared(self.offset_of(index), value) }
    }

    /// Writes an item that other threads may be writing too.
    ///
    /// # Safety
    /// As for [`SharedSlice::atomic_add`].
    #[inline(always)]
    pub unsafe fn store_relaxed(self, index: u32, value: u32) {
        // SAFETY: the item is in bounds, and only atomic updates race for it.
        unsafe { store_relaxed_shared(self.offset_of(index), value) }
    }

    /// Atomically replaces an item with `new` if it is `expected`, and returns its old value.
    ///
    /// # Safety
    /// As for [`SharedSlice::atomic_add`].
    #[inline(always)]
    pub unsafe fn atomic_cas(self, index: u32, expected: u32, new: u32) -> u32 {
        // SAFETY: the item is in bounds, and only atomic updates race for it.
        unsafe { atomic_cas_shared(self.offset_of(index), expected, new) }
    }
}

/// Values of any plain type in a block's shared memory. Each is cut into words, and the same words of
/// neighbouring values are adjacent, so no size makes threads meet in a bank.
#[derive(Clone, Copy, Debug)]
pub struct SharedValues<T> {
    words: SharedSlice<u32>,
    len: u32,
    value: PhantomData<T>,
}

impl<T: Pod> SharedValues<T> {
    /// Adds room for `len` values.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, len: u32) -> Self {
        Self { words: layout.slice(len * words::<T>() as u32), len, value: PhantomData }
    }

    /// Reads a value.
    ///
    /// # Safety
    /// As for [`SharedSlice::load`].
    #[inline(always)]
    pub unsafe fn load(self, index: u32) -> T {
        let mut all = [0; MAX_WORDS];
        for word in 0..words::<T>() {
            // SAFETY: the caller vouches for the value, and so for each of its words.
            all[word] = unsafe { self.words.load(word as u32 * self.len + index) };
        }
        from_words(all)
    }

    /// Writes a value.
    ///
    /// # Safety
    /// As for [`SharedSlice::store`].
    #[inline(always)]
    pub unsafe fn store(self, index: u32, value: T) {
        let all = to_words(value);
        for word in 0..words::<T>() {
            // SAFETY: the caller vouches for the value, and so for each of its words.
            unsafe { self.words.store(word as u32 * self.len + index, all[word]) };
        }
    }
}
