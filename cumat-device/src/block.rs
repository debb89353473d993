//! Cooperation among the threads of a block.
//!
//! All of them must make each call. A call has shared memory of its own, and is a barrier, as
//! [`sync_threads`](crate::thread::sync_threads) is. A value is any `Pod` of up to 32 bytes.

use bytemuck::Pod;

use crate::operator::Operator;
use crate::raw::block::{BlockReduce, BlockScan};
use crate::raw::intrinsics::sync_threads;
use crate::raw::shared::SharedLayout;
use crate::raw::words::MAX_WORDS;

/// The start of a block's shared memory, which a launch sets aside for these functions.
#[doc(hidden)]
pub const SHARED_BYTES: u32 = crate::MAX_WARPS * size_of::<[u32; MAX_WORDS]>() as u32;

/// Combines the values of all threads, in a fixed order. Each thread gets the result.
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn reduce<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    called!("block::reduce");
    // SAFETY: the launch vouches that the whole block makes this call, and has set its memory aside. The
    // last barrier frees that for the next call.
    unsafe {
        let total = BlockReduce::new(&mut SharedLayout::new()).reduce(value, operator);
        sync_threads();
        total
    }
}

/// Combines the values of this thread and those before it.
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn inclusive_scan<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    called!("block::inclusive_scan");
    // SAFETY: the launch vouches that the whole block makes this call, and has set its memory aside. The
    // last barrier frees that for the next call.
    unsafe {
        let prefix = BlockScan::new(&mut SharedLayout::new()).inclusive(value, operator);
        sync_threads();
        prefix
    }
}

/// Combines the values of the threads before this one. Thread 0 gets the operator's identity.
#[inline(always)]
#[cfg_attr(feature = "emulator", track_caller)]
pub fn exclusive_scan<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    called!("block::exclusive_scan");
    // SAFETY: the launch vouches that the whole block makes this call, and has set its memory aside. The
    // last barrier frees that for the next call.
    unsafe {
        let prefix = BlockScan::new(&mut SharedLayout::new()).exclusive(value, operator);
        sync_threads();
        prefix
    }
}
