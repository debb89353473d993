//! Many copies in one launch.

use cumat_kernels::copy::method::ZERO;
use cumat_kernels::copy::pack::{self as kernels, PackHeader, Part};

use crate::base::{Region, longest_rows};
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::fill;
use crate::ops::copy::method::{CopyMethod, Pair, access_width};
use crate::ops::copy::scaled::Cast;
use crate::ops::pack::parts::{Table, TableLaunch};

/// Threads in a block. Smaller tiles waste less of each part's last one.
fn threads(card: &Card) -> u32 {
    card.tuned(128, 32)
}

/// Work on regions that are not empty.
#[derive(Clone, Copy)]
pub(crate) enum Job {
    Copy { src: Region, dst: Region },
    Zero(Region),
}

impl Job {
    pub fn copy((src, dst): (Region, Region)) -> Self {
        Self::Copy { src, dst }
    }

    fn address_bits(self) -> u64 {
        match self {
            Self::Copy { src, dst } => src.address | dst.address,
            Self::Zero(_) => 0,
        }
    }

    /// `width` is the access width of the kernel, which suits every job's items.
    fn plan(self, card: &Card, casts: bool, width: u64, first_tile: u64) -> (Part, u32) {
        let threads = threads(card);
        let (src, dst) = match self {
            Self::Copy { src, dst } => longest_rows(src, dst),
            Self::Zero(dst) => {
                let transfer = fill::plan::transfer(dst, threads);
                return (Part { first_tile, method: ZERO, transfer }, 0);
            }
        };
        let pair = Pair::new(src, dst, casts);
        let method = match pair.method(card) {
            method if casts || method == CopyMethod::Transpose(width) => method,
            method @ (CopyMethod::Dense(16) | CopyMethod::Realign(_)) => method,
            _ => CopyMethod::Strided(width),
        };
        let (transfer, shared_bytes) = pair.transfer(method, threads);
        (Part { first_tile, method: method.code(), transfer }, shared_bytes)
    }
}

/// The grid is empty if there are no jobs.
pub(crate) fn pack(
    card: &Card,
    cast: Option<Cast>,
    jobs: impl Iterator<Item = Job> + Clone,
    item_bytes: u64,
) -> TableLaunch<PackHeader> {
    let width = access_width(jobs.clone().fold(item_bytes, |bits, job| bits | job.address_bits()));
    let mut grid = LaunchShape { blocks: 0, threads: threads(card), shared_bytes: 0 };
    let mut table = Table::new();
    for job in jobs {
        let (part, shared_bytes) = job.plan(card, cast.is_some(), width, grid.blocks);
        grid.blocks += part.transfer.tiling.tiles();
        grid.shared_bytes = grid.shared_bytes.max(shared_bytes);
        table.push(part);
    }

    let parts: &[Part] = bytemuck::cast_slice(&table.overflow);
    let owners = (0..).zip(parts).flat_map(|(number, part)| {
        std::iter::repeat_n::<u64>(number, part.transfer.tiling.tiles() as usize)
    });
    let owners: Vec<_> = owners.collect();
    table.overflow.extend(owners);

    let (kernel, scale) = match cast {
        Some(cast) => (cast.pick(&kernels::pack_cast), cast.scale),
        None => (&kernels::pack[width], 1.0),
    };
    table.launch(kernel, grid, PackHeader { item_bytes, scale, padding: 0 })
}
