//! Finds the rows of a host table that have copies on the device.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::intrinsics::{index_1d, store};

use crate::element::kernels;
use crate::index::Index;
use crate::lines::Lines;

/// Parameters of the kernel, which has a thread for each position.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LocateParams {
    /// The row at each position.
    pub rows: Index,
    /// How many positions there are.
    pub len: u64,
    /// For each row, its line among the copies, which is out of range if it has none.
    pub places: Index,
    /// A row with a copy is located at that line of these.
    pub copies: Lines,
    /// Any other is located at its own line of these.
    pub table: Lines,
    /// Receives a `u64` for each position: that location, or `u64::MAX` if the row is out of range.
    pub locations: u64,
}

kernels! { LocateParams, registers = 32:
    locate_rows = locate,
}

#[inline(always)]
unsafe fn locate(p: Params<LocateParams>) {
    let (position, mut location) = (index_1d(), u64::MAX);
    if position >= p.len {
        return;
    }
    // SAFETY: the launch contract. The position exists, and its row is checked.
    unsafe {
        let [row] = p.rows.lookup([position]);
        if row < p.rows.limit {
            let [place] = p.places.lookup([row]);
            location =
                if place < p.places.limit { p.copies.at(place, 0) } else { p.table.at(row, 0) };
        }
        store(p.locations + 8 * position, location);
    }
}
