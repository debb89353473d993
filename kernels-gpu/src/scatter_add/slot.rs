//! One thread's items of a line.

use core::array::from_fn;

use bytemuck::Pod;
use cumat_device::raw::intrinsics::{load, store};

use crate::lines::Lines;
use crate::segment::{load_sums, store_sums};

/// Slot `number` of the `slots` in a line of `items`. Unlike a pool's, it loads nothing for an item
/// past the end: a scatter-add often has one column.
#[derive(Clone, Copy)]
pub(super) struct Slot<const V: usize> {
    pub number: u64,
    pub slots: u64,
    /// How many of its items exist.
    pub len: u32,
}

impl<const V: usize> Slot<V> {
    #[inline(always)]
    pub fn new(number: u64, slots: u64, items: u64) -> Self {
        let len = (0..V as u64).map(|i| u32::from(number + i * slots < items)).sum();
        Self { number, slots, len }
    }

    /// Each address comes from the one before, since offsets would each be kept in registers.
    #[inline(always)]
    fn addresses<const VECTORS: bool>(&self, lines: &Lines, line: u64, bytes: usize) -> [u64; V] {
        let mut next = match VECTORS {
            true => lines.at(line, 0) + self.number * bytes as u64,
            false => lines.at(line, self.number),
        };
        from_fn(|_| {
            let address = next;
            next = next.wrapping_add(self.slots.wrapping_mul(lines.item_stride));
            address
        })
    }

    /// Items past the end of the line are zero.
    #[inline(always)]
    pub unsafe fn load<T: Pod, const VECTORS: bool>(&self, lines: &Lines, line: u64) -> [T; V] {
        let addresses = self.addresses::<VECTORS>(lines, line, size_of::<[T; V]>());
        // SAFETY: the caller vouches for the line, and for its alignment if it has vectors.
        unsafe {
            if VECTORS {
                return load_sums(addresses[0]);
            }
            from_fn(|i| if (i as u32) < self.len { load(addresses[i]) } else { T::zeroed() })
        }
    }

    #[inline(always)]
    pub unsafe fn store<T: Pod, const VECTORS: bool>(
        &self,
        lines: &Lines,
        line: u64,
        items: [T; V],
    ) {
        let addresses = self.addresses::<VECTORS>(lines, line, size_of::<[T; V]>());
        // SAFETY: as above.
        unsafe {
            if VECTORS {
                return store_sums(addresses[0], items);
            }
            for i in 0..V {
                if (i as u32) < self.len {
                    store(addresses[i], items[i]);
                }
            }
        }
    }
}
