//! Matrices, as a kernel sees them.

#![cfg_attr(not(feature = "emulator"), allow(unused_variables))]

use core::marker::PhantomData;
use core::ops::Deref;

use bytemuck::Pod;

use crate::atomic::{Atomic, AtomicInteger};
use crate::outside::expect_inside;
use crate::raw::intrinsics::{load, store};

/// A matrix that a kernel may read. It has either storage order, and may be part of a larger one.
///
/// Its elements have 1, 2, 4, 8 or 16 bytes, and are aligned to their size, as numbers are. An access
/// outside it touches no memory, and is an error at the next wait.
///
/// To CUDA C++ it is `struct { T *data; size_t rows, cols, row_stride, col_stride; }`, with the strides in
/// elements.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct View<T> {
    address: u64,
    rows: usize,
    cols: usize,
    row_stride: usize,
    col_stride: usize,
    element: PhantomData<T>,
}

/// A matrix that a kernel may read and write. It has the methods and the layout of a [`View`].
///
/// All threads share it, so it is `Copy`. Its `atomic_` methods are relaxed: they order no other access, except
/// through a [`fence`](crate::thread::device_fence).
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct ViewMut<T>(View<T>);

/// How a thread uses an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Load,
    Store,
    Atomic(Order),
}

/// What an atomic access orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Relaxed,
    Acquire,
    Release,
}

impl<T: Pod> View<T> {
    /// The number of rows.
    #[inline(always)]
    pub fn nrows(self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn ncols(self) -> usize {
        self.cols
    }

    /// An element, or `None` outside the matrix, which is no fault. Use it for indices that come from data.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn get(self, row: usize, col: usize) -> Option<T> {
        called!("View::get");
        if self.contains(row, col) { Some(self.read(row, col)) } else { None }
    }

    /// An element.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn load(self, row: usize, col: usize) -> T {
        called!("View::load");
        expect_inside(self.contains(row, col));
        self.read(row, col)
    }

    /// `N` elements of a row, from `col` on, with zeros for those that are past its end.
    ///
    /// They are 1, 2, 4, 8 or 16 bytes together, and take one access where they are adjacent and aligned to
    /// that size. A kernel needs 16 bytes an access to reach the speed of the memory.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn load_vector<const N: usize>(self, row: usize, col: usize) -> [T; N] {
        called!("View::load_vector");
        self.read_vector(row, col, T::zeroed())
    }

    /// Like [`load_vector`](Self::load_vector), with `fill` for the elements that are past the row's end. For a
    /// maximum, pass negative infinity.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn load_vector_or<const N: usize>(self, row: usize, col: usize, fill: T) -> [T; N] {
        called!("View::load_vector_or");
        self.read_vector(row, col, fill)
    }

    #[inline(always)]
    fn read_vector<const N: usize>(self, row: usize, col: usize, fill: T) -> [T; N] {
        self.expect_row(row, col);
        if let Some(address) = self.vector::<N>(row, col, Access::Load) {
            // SAFETY: the elements are in bounds and aligned, and the launch vouches that nobody writes them.
            return unsafe { load(address) };
        }
        let mut values = [fill; N];
        for i in 0..N {
            if i < self.cols.saturating_sub(col) {
                values[i] = self.read(row, col + i);
            }
        }
        values
    }

    /// A vector may run past the end of its row, or start there, but the row must exist.
    #[inline(always)]
    fn expect_row(self, row: usize, col: usize) {
        expect_inside(row < self.rows);
        #[cfg(feature = "emulator")]
        if row >= self.rows {
            self.element(row, col, Access::Load);
        }
    }

    #[inline(always)]
    fn atomic(self, row: usize, col: usize, order: Order) -> Option<u64> {
        expect_inside(self.contains(row, col));
        self.element(row, col, Access::Atomic(order))
    }

    #[inline(always)]
    fn read(self, row: usize, col: usize) -> T {
        // SAFETY: the element is in bounds, and the launch vouches that nobody is writing it.
        self.element(row, col, Access::Load).map_or(T::zeroed(), |address| unsafe { load(address) })
    }

    #[inline(always)]
    fn contains(self, row: usize, col: usize) -> bool {
        (row < self.rows) & (col < self.cols)
    }

    #[inline(always)]
    fn address(self, row: usize, col: usize) -> u64 {
        const { assert!(size_of::<T>() == align_of::<T>(), "an element must be aligned to its size") };
        self.address + ((row * self.row_stride + col * self.col_stride) * size_of::<T>()) as u64
    }

    /// The address of an element that is about to be used, if there is one.
    #[inline(always)]
    fn element(self, row: usize, col: usize, access: Access) -> Option<u64> {
        let address = self.contains(row, col).then(|| self.address(row, col));
        #[cfg(feature = "emulator")]
        crate::emulator::machine::use_element(address, access, (row, col), (self.rows, self.cols));
        address
    }

    /// Like [`View::element`] for `N` of them, if one access can move them all.
    #[inline(always)]
    fn vector<const N: usize>(self, row: usize, col: usize, access: Access) -> Option<u64> {
        if !((row < self.rows) & (N <= self.cols.saturating_sub(col)) & (self.col_stride == 1)) {
            return None;
        }
        let address = self.address(row, col);
        if !address.is_multiple_of(size_of::<[T; N]>() as u64) {
            return None;
        }
        #[cfg(feature = "emulator")]
        (col..col + N).for_each(|col| _ = self.element(row, col, access));
        Some(address)
    }
}

impl<T> Deref for ViewMut<T> {
    type Target = View<T>;

    #[inline(always)]
    fn deref(&self) -> &View<T> {
        &self.0
    }
}

impl<T: Pod> ViewMut<T> {
    /// Writes an element.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn store(self, row: usize, col: usize, value: T) {
        called!("ViewMut::store");
        expect_inside(self.contains(row, col));
        self.write(row, col, value);
    }

    /// Writes `N` elements of a row, from `col` on, apart from those that are past its end. It is the
    /// counterpart of [`View::load_vector`].
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn store_vector<const N: usize>(self, row: usize, col: usize, values: [T; N]) {
        called!("ViewMut::store_vector");
        self.expect_row(row, col);
        if let Some(address) = self.vector::<N>(row, col, Access::Store) {
            // SAFETY: the elements are in bounds and aligned, and the launch vouches that nobody uses them.
            return unsafe { store(address, values) };
        }
        for i in 0..N {
            if i < self.cols.saturating_sub(col) {
                self.write(row, col + i, values[i]);
            }
        }
    }

    #[inline(always)]
    fn write(self, row: usize, col: usize, value: T) {
        if let Some(address) = self.element(row, col, Access::Store) {
            // SAFETY: the element is in bounds, and the launch vouches that nobody else is using it.
            unsafe { store(address, value) };
        }
    }
}

impl<T: Atomic> ViewMut<T> {
    /// Writes an element atomically, and *releases* what this thread did before. A thread of any block that then
    /// finds this value with [`load_acquire`](Self::load_acquire) may use those elements. That includes what a
    /// barrier had put before this store.
    ///
    /// ```
    /// use cumat_device::prelude::*;
    ///
    /// /// Each block adds its number to the total of the one before. `flags` starts as zeros.
    /// #[kernel]
    /// pub fn relay(totals: ViewMut<u64>, flags: ViewMut<u32>) {
    ///     if thread::thread_idx_x() == 0 {
    ///         // Blocks start in any order, so they number themselves as they do.
    ///         let own = flags.atomic_add(0, 0, 1) as usize;
    ///         while own > 0 && flags.load_acquire(0, own) == 0 {}
    ///         totals.store(0, own + 1, totals.load(0, own) + own as u64);
    ///         flags.store_release(0, own + 1, 1);
    ///     }
    /// }
    /// ```
    ///
    /// Wait only for a block that is known to have started. Any other may need this block's place on the GPU.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn store_release(self, row: usize, col: usize, value: T) {
        called!("ViewMut::store_release");
        if let Some(address) = self.atomic(row, col, Order::Release) {
            // SAFETY: the element is in bounds, and the launch vouches that only atomics race for it.
            unsafe { T::store_release(address, value) };
        }
    }

    /// Reads an element atomically, and *acquires* what was [released](Self::store_release) with its value.
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn load_acquire(self, row: usize, col: usize) -> T {
        called!("ViewMut::load_acquire");
        // SAFETY: the element is in bounds, and the launch vouches that only atomics race for it.
        let read = |address| unsafe { T::load_acquire(address) };
        self.atomic(row, col, Order::Acquire).map_or(T::zeroed(), read)
    }

    /// Adds to an element atomically, and returns its old value. Integers wrap.
    ///
    /// A sum of floats then depends on the order in which threads arrive.
    #[doc(alias = "fetch_add")]
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn atomic_add(self, row: usize, col: usize, value: T) -> T {
        called!("ViewMut::atomic_add");
        // SAFETY: the element is in bounds, and the launch vouches that only atomics race for it.
        let update = |address| unsafe { T::add(address, value) };
        self.atomic(row, col, Order::Relaxed).map_or(T::zeroed(), update)
    }
}

impl<T: AtomicInteger> ViewMut<T> {
    /// Lowers an element atomically to at most `value`, and returns its old value.
    #[doc(alias = "fetch_min")]
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn atomic_min(self, row: usize, col: usize, value: T) -> T {
        called!("ViewMut::atomic_min");
        // SAFETY: the element is in bounds, and the launch vouches that only atomics race for it.
        let update = |address| unsafe { T::min(address, value) };
        self.atomic(row, col, Order::Relaxed).map_or(T::zeroed(), update)
    }

    /// Raises an element atomically to at least `value`, and returns its old value.
    #[doc(alias = "fetch_max")]
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn atomic_max(self, row: usize, col: usize, value: T) -> T {
        called!("ViewMut::atomic_max");
        // SAFETY: the element is in bounds, and the launch vouches that only atomics race for it.
        let update = |address| unsafe { T::max(address, value) };
        self.atomic(row, col, Order::Relaxed).map_or(T::zeroed(), update)
    }

    /// Atomically replaces an element with `new` if it is `expected`, and returns its old value.
    #[doc(alias = "compare_and_swap")]
    #[inline(always)]
    #[cfg_attr(feature = "emulator", track_caller)]
    pub fn atomic_cas(self, row: usize, col: usize, expected: T, new: T) -> T {
        called!("ViewMut::atomic_cas");
        // SAFETY: the element is in bounds, and the launch vouches that only atomics race for it.
        let update = |address| unsafe { T::cas(address, expected, new) };
        self.atomic(row, col, Order::Relaxed).map_or(T::zeroed(), update)
    }
}
