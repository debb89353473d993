//! Reading and writing one thread's items of a line.

use core::array::from_fn;

use bytemuck::Pod;
use cumat_device::raw::intrinsics::{load, store};

use crate::{VECTOR_BYTES, Vector};

/// Slot `number` of the `slots` in a line of `items`.
#[derive(Clone, Copy)]
pub(super) struct Slot<const V: usize, const VECTORS: bool> {
    pub number: u64,
    pub slots: u64,
    pub items: u64,
}

impl<const V: usize, const VECTORS: bool> Slot<V, VECTORS> {
    #[inline(always)]
    fn item(&self, i: usize) -> u64 {
        self.number + i as u64 * self.slots
    }

    /// Items past the end of the line repeat its last.
    #[inline(always)]
    pub unsafe fn load<T: Pod>(&self, line: u64, stride: u64) -> [T; V] {
        // SAFETY: the caller vouches for the line.
        unsafe {
            if VECTORS {
                return load(line + self.number * VECTOR_BYTES);
            }
            from_fn(|i| load(line + self.item(i).min(self.items - 1) * stride))
        }
    }

    #[inline(always)]
    pub unsafe fn store<T: Pod>(&self, line: u64, stride: u64, items: [T; V]) {
        // SAFETY: the caller vouches for the line.
        unsafe {
            if VECTORS {
                return store_sums(line + self.number * size_of::<[T; V]>() as u64, items);
            }
            for i in 0..V {
                if self.item(i) < self.items {
                    store(line + self.item(i) * stride, items[i]);
                }
            }
        }
    }
}

/// Loads aligned sums that fill half a vector, one or two.
#[inline(always)]
pub(crate) unsafe fn load_sums<S: Pod, const V: usize>(address: u64) -> [S; V] {
    // SAFETY: the caller vouches for the address.
    unsafe {
        if size_of::<[S; V]>() == size_of::<u64>() {
            return bytemuck::cast(load::<u64>(address));
        }
        if size_of::<[S; V]>() == size_of::<Vector>() {
            return bytemuck::cast(load::<Vector>(address));
        }
        bytemuck::cast([load::<Vector>(address), load(address + VECTOR_BYTES)])
    }
}

/// Stores aligned sums that fill one vector or two.
#[inline(always)]
pub(crate) unsafe fn store_sums<S: Pod, const V: usize>(address: u64, sums: [S; V]) {
    // SAFETY: the caller vouches for the address.
    unsafe {
        if size_of::<[S; V]>() == size_of::<Vector>() {
            return store::<Vector>(address, bytemuck::cast(sums));
        }
        let [low, high]: [Vector; 2] = bytemuck::cast(sums);
        store(address, low);
        store(address + VECTOR_BYTES, high);
    }
}
