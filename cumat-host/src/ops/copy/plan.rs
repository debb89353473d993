//! Gather and copy: which kernel suits two layouts.

use cumat_kernels::gather::*;
use cumat_kernels::index::Index;
use cumat_kernels::tiling::Tiling;
use cumat_kernels::transfer::Transfer;
use cumat_kernels::{Kernel, VECTOR_BYTES};

use super::tiling;
use crate::base::{Region, longest_rows};
use crate::driver::{Card, Grid};
use crate::ops::cast::{self, Cast};
use crate::runtime::Steps;
use crate::runtime::transfer::copy_dense;

/// Threads in a block of a kernel that copies. From 128 to 512, speed is the same.
pub(crate) fn threads(card: &Card) -> u32 {
    card.tuned(256, 32)
}

/// The shortest misaligned line that is moved in 16-byte chunks. In shorter lines, most chunks would
/// be partial.
fn realign_bytes(card: &Card) -> u64 {
    card.tuned(64, 5)
}

/// The widest access that suits every address, stride and length that has been or-ed into `bits`.
pub(crate) fn access_width(bits: u64) -> u64 {
    1 << (bits | VECTOR_BYTES).trailing_zeros()
}

/// Picks from kernels for accesses of 1, 2, 4, 8 and 16 bytes.
pub(crate) fn by_width<P>(width: u64, kernels: [&'static Kernel<P>; 5]) -> &'static Kernel<P> {
    kernels[width.ilog2() as usize]
}

/// Copies between regions of one shape. A contiguous copy is left to the driver, which can use a copy
/// engine.
pub(crate) fn copy(steps: &mut Steps, src: Region, dst: Region) {
    let (src, dst) = longest_rows(src, dst);
    // The driver would make a copy from host to host before it returns.
    if src.is_dense() && dst.is_dense() && !(src.on_host && dst.on_host) {
        return copy_dense(steps, src, dst);
    }
    gather(steps, src, Index::IDENTITY, dst);
}

pub(crate) fn copy_or_cast(steps: &mut Steps, cast: Option<Cast>, src: Region, dst: Region) {
    let Some(cast) = cast else { return copy(steps, src, dst) };
    let (src, dst) = longest_rows(src, dst);
    cast::plan::gather(steps, cast, src, Index::IDENTITY, dst);
}

/// Row `i` of `dst` gets row `index[i]` of `src`, which may be empty.
pub(crate) fn gather(steps: &mut Steps, src: Region, index: Index, dst: Region) {
    let pair = Pair::new(src, dst);
    let (method, threads) = (pair.method(steps.card), threads(steps.card));
    let (transfer, shared_bytes) = pair.transfer(method, threads);
    let kernel = match method {
        CopyMethod::Dense(width) => by_width(
            width,
            [&gather_dense_1, &gather_dense_2, &gather_dense_4, &gather_dense_8, &gather_dense_16],
        ),
        CopyMethod::Realign(1 | 2) => &gather_realign_1,
        CopyMethod::Realign(_) => &gather_realign_4,
        CopyMethod::Transpose(width) => by_width(
            width,
            [
                &gather_transpose_1,
                &gather_transpose_2,
                &gather_transpose_4,
                &gather_transpose_8,
                &gather_transpose_16,
            ],
        ),
        CopyMethod::Strided(width) => by_width(
            width,
            [
                &gather_strided_1,
                &gather_strided_2,
                &gather_strided_4,
                &gather_strided_8,
                &gather_strided_16,
            ],
        ),
    };
    let selection = Selection { index, of_items: pair.transposed.into() };
    let grid = Grid { blocks: transfer.tiling.tiles(), threads, shared_bytes };
    steps.launch(kernel, grid, &GatherParams { transfer, selection, item_bytes: dst.item_bytes });
}

/// A family of kernels, and the width in bytes that everything is aligned to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CopyMethod {
    Dense(u64),
    Realign(u64),
    Transpose(u64),
    Strided(u64),
}

/// A source and a destination, turned so that writes along the rows coalesce.
pub(crate) struct Pair {
    src: Region,
    dst: Region,
    transposed: bool,
}

impl Pair {
    pub fn new(src: Region, dst: Region) -> Self {
        let transposed = !dst.has_dense_rows() && dst.t().has_dense_rows();
        Self { src: src.t_if(transposed), dst: dst.t_if(transposed), transposed }
    }

    /// The alignment of whole rows, if they are dense and an index would select them.
    fn row_width(&self) -> Option<u64> {
        let Self { src, dst, transposed } = self;
        (!transposed && src.has_dense_rows() && dst.has_dense_rows()).then(|| {
            access_width(src.row_address_bits() | dst.row_address_bits() | dst.row_bytes())
        })
    }

    /// The alignment of single items. Strides are multiples of an item.
    fn item_width(&self) -> u64 {
        access_width(self.src.address | self.dst.address | self.dst.item_bytes)
    }

    pub fn method(&self, card: &Card) -> CopyMethod {
        let (Self { src, dst, .. }, item_width) = (self, self.item_width());
        match self.row_width() {
            Some(width @ ..16) if dst.row_bytes() >= realign_bytes(card) => {
                CopyMethod::Realign(width)
            }
            Some(width) => CopyMethod::Dense(width),
            None if [src.row_stride, dst.item_bytes] == [item_width; 2] && dst.has_dense_rows() => {
                CopyMethod::Transpose(item_width)
            }
            None => CopyMethod::Strided(item_width),
        }
    }

    /// The kernel's operands for blocks of `threads`, and the shared memory that it needs.
    pub fn transfer(&self, method: CopyMethod, threads: u32) -> (Transfer, u32) {
        let Self { src, dst, .. } = self;
        let capacity = |per_thread: usize| threads * per_thread as u32;
        let mut shared_bytes = 0;
        let tiling = match method {
            CopyMethod::Dense(width) => tiling::flat(
                (dst.rows, dst.row_bytes() / width),
                capacity(pieces_per_thread(width as usize)),
            ),
            CopyMethod::Realign(_) => chunk_tiling(dst, threads),
            CopyMethod::Transpose(width) => {
                let tiling = tiling::square((dst.rows, dst.cols), threads, width as u32);
                let (lines, items) = (tiling.tile_lines(), tiling.tile_slots().get());
                shared_bytes = transpose_shared_bytes(lines, items, width as u32);
                tiling
            }
            CopyMethod::Strided(_) => {
                tiling::flat((dst.rows, dst.cols), capacity(STRIDED_ITEMS_PER_THREAD))
            }
        };
        let line_bytes = dst.row_bytes();
        (Transfer { src: src.side(), dst: dst.side(), tiling, line_bytes }, shared_bytes)
    }
}

/// Tiles over the aligned chunks of dense rows.
pub(crate) fn chunk_tiling(dst: &Region, threads: u32) -> Tiling {
    let chunks = chunks_per_line(dst.row_bytes(), access_width(dst.row_address_bits()));
    tiling::flat((dst.rows, chunks), threads * CHUNKS_PER_THREAD as u32)
}
