//! The vocabulary of every other layer: layouts, regions, errors and limits. Nothing here knows of a
//! device.

mod check;
mod error;
mod fault;
mod host_memory;
mod layout;
pub(crate) mod limits;
pub(crate) mod number;
mod region;
mod rule;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use check::{check_len, check_limit, check_shape};
pub use error::{Error, FromVecError, IntoShapeError, Result};
pub(crate) use error::{counted, ids};
pub(crate) use fault::Fault;
pub(crate) use host_memory::{
    ALLOCATION_ALIGN, HostMemory, address_of, pointer, prepare_to_fill, try_vec,
};
pub(crate) use layout::check_range;
pub use layout::{Axis, Layout, Order, Shape};
pub(crate) use region::{Blocks, Region, longest_rows};
pub(crate) use rule::{Finding, IntegerKind, Rule};

/// Locks a mutex even if a thread panicked with it, so that destructors never panic in turn.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Like [`lock`], for a mutex that many threads each hold for under a microsecond. It spins for about
/// as long as waking would take: once one thread sleeps, `Mutex` sends all that follow to sleep too.
pub(crate) fn lock_briefly<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    for _ in 0..50 {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(_) => (0..16).for_each(|_| std::hint::spin_loop()),
        }
    }
    lock(mutex)
}
