//! Reading and writing one thread's items of a line.

use bytemuck::Pod;
use cumat_device::raw::intrinsics::{load, store};

use crate::{VECTOR_BYTES, Vector};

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
