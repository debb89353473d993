//! A block's shared memory, as a kernel's parameter.

use core::marker::PhantomData;

use bytemuck::Pod;

use crate::outside::expect_inside;
use crate::raw::intrinsics;

/// An array of which each block has its own, on the chip. The launch gives its length.
///
/// Its items have 1, 2, 4, 8 or 16 bytes, and start unwritten. An access outside it touches no
/// memory, and is an error at the next wait.
#[doc(alias("__shared__", "shared_array"))]
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Shared<T> {
    /// In bytes, from the start of the block's shared memory.
    offset: u32,
    len: u32,
    item: PhantomData<T>,
}

impl<T: Pod> Shared<T> {
    /// The number of items.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len as usize
    }

    /// Whether it has no items.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// An item.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn load(self, index: usize) -> T {
        called!("Shared::load");
        // SAFETY: the item is in bounds, and the launch vouches that it is written and free of races.
        self.item(index).map_or(T::zeroed(), |offset| unsafe { intrinsics::load_shared(offset) })
    }

    /// Writes an item.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn store(self, index: usize, value: T) {
        called!("Shared::store");
        if let Some(offset) = self.item(index) {
            // SAFETY: the item is in bounds, and the launch vouches that nobody else is using it.
            unsafe { intrinsics::store_shared(offset, value) };
        }
    }

    /// The offset of an item, if there is one.
    #[inline(always)]
    fn item(self, index: usize) -> Option<u32> {
        #[cfg(feature = "emulator")]
        if index >= self.len() {
            crate::emulator::machine::fail(&std::format!(
                "index {index} is outside {} items",
                self.len
            ));
        }
        expect_inside(index < self.len());
        (index < self.len()).then(|| self.offset + index as u32 * size_of::<T>() as u32)
    }
}

impl Shared<u32> {
    /// Adds to an item atomically, wrapping, and returns its old value.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn atomic_add(self, index: usize, value: u32) -> u32 {
        called!("Shared::atomic_add");
        // SAFETY: the item is in bounds, and the launch vouches that only atomics race for it.
        self.item(index).map_or(0, |offset| unsafe { intrinsics::atomic_add_shared(offset, value) })
    }

    /// Lowers an item atomically to at most `value`, and returns its old value.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn atomic_min(self, index: usize, value: u32) -> u32 {
        called!("Shared::atomic_min");
        // SAFETY: the item is in bounds, and the launch vouches that only atomics race for it.
        self.item(index).map_or(0, |offset| unsafe { intrinsics::atomic_min_shared(offset, value) })
    }

    /// Raises an item atomically to at least `value`, and returns its old value.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn atomic_max(self, index: usize, value: u32) -> u32 {
        called!("Shared::atomic_max");
        // SAFETY: the item is in bounds, and the launch vouches that only atomics race for it.
        self.item(index).map_or(0, |offset| unsafe { intrinsics::atomic_max_shared(offset, value) })
    }

    /// Atomically replaces an item with `new` if it is `expected`, and returns its old value.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn atomic_cas(self, index: usize, expected: u32, new: u32) -> u32 {
        called!("Shared::atomic_cas");
        // SAFETY: the item is in bounds, and the launch vouches that only atomics race for it.
        self.item(index)
            .map_or(0, |offset| unsafe { intrinsics::atomic_cas_shared(offset, expected, new) })
    }
}
