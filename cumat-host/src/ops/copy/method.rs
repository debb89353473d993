//! The planner of the tile copier: which mover suits two layouts, and its tiles. Gather, copy, cast,
//! scatter, fetch and pack all ask it.

use cumat_kernels::copy::*;
use cumat_kernels::tiling::Tiling;
use cumat_kernels::{SECTOR_BYTES, VECTOR_BYTES};

use super::tiling;
use crate::base::Region;
use crate::driver::Card;

/// The most that PCIe carries in one packet.
const PACKET_BYTES: u64 = 128;

/// The shortest misaligned row that is copied in chunks. In shorter rows, most would be partial.
fn realign_bytes(card: &Card) -> u64 {
    card.tuned(64, 5)
}

/// The same for a cast, in items. Rows of 17 gain by it, and rows of 9 `f32`s lose.
const REALIGN_CAST_ITEMS: u64 = 16;

/// The widest access that suits every address, stride and length that has been or-ed into `bits`.
pub(crate) fn access_width(bits: u64) -> u64 {
    1 << (bits | VECTOR_BYTES).trailing_zeros()
}

/// The most items by which one of these dense rows may start after a memory sector does.
pub(crate) fn sector_lead(region: Region) -> u64 {
    let align = 1 << (region.row_address_bits() | SECTOR_BYTES).trailing_zeros();
    (SECTOR_BYTES - align) / region.item_bytes
}

/// A [mover](cumat_kernels::copy) or a transposing tile, and the width in bytes that everything is
/// aligned to. For a cast, that is the width of a slot or an item in the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CopyMethod {
    Dense(u64),
    Realign(u64),
    Packets(u64),
    Transpose(u64),
    Strided(u64),
}

impl CopyMethod {
    /// Its name in a kernel that has several movers, none of which is for packets.
    pub fn code(self) -> u64 {
        match self {
            Self::Dense(_) => method::DENSE,
            Self::Realign(_) => method::REALIGN,
            Self::Transpose(_) => method::TRANSPOSE,
            Self::Strided(_) => method::STRIDED,
            Self::Packets(_) => unreachable!("only a scatter or a fetch asks for packets"),
        }
    }
}

/// A source and a destination, turned so that writes along the rows coalesce.
#[derive(Clone, Copy)]
pub(crate) struct Pair {
    pub(super) src: Region,
    pub(super) dst: Region,
    /// The rows that are copied, before any turn.
    rows: u64,
    /// The [`Region::row_address_bits`] of a cache that some source rows come from.
    cache_bits: u64,
    casts: bool,
    pub is_turned: bool,
}

impl Pair {
    /// Every row of `dst` is written.
    pub fn new(src: Region, dst: Region, casts: bool) -> Self {
        let is_turned = !dst.has_dense_rows() && dst.t().has_dense_rows();
        let rows = dst.rows;
        let (src, dst) = (src.t_if(is_turned), dst.t_if(is_turned));
        Self { src, dst, rows, cache_bits: 0, casts, is_turned }
    }

    /// For a copy of this many rows, which indices select, perhaps from a cache too.
    pub fn selecting(self, rows: u64, cache: Option<Region>) -> Self {
        Self { rows, cache_bits: cache.map_or(0, |cache| cache.row_address_bits()), ..self }
    }

    /// The alignment of whole rows, if they are dense and an index would select them.
    fn row_width(&self) -> Option<u64> {
        let Self { src, dst, .. } = self;
        let bits = src.row_address_bits() | dst.row_address_bits() | self.cache_bits;
        (!self.is_turned && src.has_dense_rows() && dst.has_dense_rows())
            .then(|| access_width(bits | dst.row_bytes()))
    }

    /// The alignment of single items. Strides are multiples of an item.
    pub fn item_width(&self) -> u64 {
        access_width(self.src.address | self.dst.address | self.dst.item_bytes)
    }

    /// Items in a dense slot or a chunk of a cast.
    fn vector_items(&self) -> u64 {
        vector_items(self.src.item_bytes as usize, self.dst.item_bytes as usize) as u64
    }

    /// The method for a kernel in which each block takes one tile.
    pub fn method(&self, card: &Card) -> CopyMethod {
        let (Self { src, dst, .. }, item_width) = (self, self.item_width());
        if self.casts {
            let vector = self.vector_items();
            return match self.row_width() {
                Some(_) if src.has_vectors_of(vector) && dst.has_vectors_of(vector) => {
                    CopyMethod::Dense(vector * dst.item_bytes)
                }
                // Only a warp that loads neighbouring items asks the host for each packet once.
                Some(_) if dst.cols >= REALIGN_CAST_ITEMS && !src.on_host => {
                    CopyMethod::Realign(dst.item_bytes)
                }
                _ => CopyMethod::Strided(dst.item_bytes),
            };
        }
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

    /// The method for a kernel whose blocks stride over the tiles, as one that crosses PCIe does.
    pub fn striding_method(&self) -> CopyMethod {
        self.row_width().map_or(CopyMethod::Strided(self.item_width()), CopyMethod::Packets)
    }

    /// The kernel's operands for blocks of `threads`, and the shared memory that it needs.
    pub fn transfer(&self, method: CopyMethod, threads: u32) -> (Transfer, u32) {
        let Self { src, dst, rows, .. } = *self;
        let items = if self.is_turned { (dst.rows, rows) } else { (rows, dst.cols) };
        let flat = |shape, per_thread: usize| tiling::flat(shape, threads * per_thread as u32);
        let (mut line_bytes, mut shared_bytes) = (dst.row_bytes(), 0);
        let tiling = match method {
            CopyMethod::Dense(width) => {
                flat((rows, line_bytes / width), dense_slots_per_thread(width as usize))
            }
            CopyMethod::Realign(_) if self.casts => {
                chunk_tiling(&dst, rows, self.vector_items() * dst.item_bytes, threads)
            }
            CopyMethod::Realign(_) => chunk_tiling(&dst, rows, VECTOR_BYTES, threads),
            CopyMethod::Packets(_) => {
                line_bytes = src.row_bytes();
                flat((rows, self.packet_slots()), PACKET_SLOTS_PER_THREAD)
            }
            CopyMethod::Transpose(width) => {
                let tiling = tiling::square(items, threads, width as u32);
                let (lines, items) = (tiling.tile_lines(), tiling.tile_slots().get());
                shared_bytes = transpose_shared_bytes(lines, items, width as u32);
                tiling
            }
            CopyMethod::Strided(_) => flat(items, strided_slots_per_thread(self.casts)),
        };
        (Transfer { src: src.as_lines(), dst: dst.as_lines(), tiling, line_bytes }, shared_bytes)
    }

    /// Whether packets are laid over the source. On the device, the cache merges loads of single
    /// items, but not stores.
    fn has_source_granules(&self) -> bool {
        self.src.on_host && !self.dst.on_host
    }

    fn granule_bytes(&self) -> u64 {
        let most = if self.src.on_host || self.dst.on_host { PACKET_BYTES } else { VECTOR_BYTES };
        self.src.row_bytes().next_power_of_two().clamp(VECTOR_BYTES, most)
    }

    /// Room for a row wherever in a granule it starts.
    fn packet_slots(&self) -> u64 {
        let side = if self.has_source_granules() { self.src } else { self.dst };
        let (bits, granule) = (side.row_address_bits() | self.cache_bits, self.granule_bytes());
        let most_lead = granule - (1 << (bits | granule).trailing_zeros());
        (self.src.row_bytes() + most_lead).next_multiple_of(granule) / VECTOR_BYTES
    }

    pub fn packet_layout(&self) -> PacketLayout {
        let mask = self.granule_bytes() - 1;
        let readable = if self.src.is_dense() { self.src.span() } else { 0..0 };
        PacketLayout {
            granule_masks: if self.has_source_granules() { [mask, 0] } else { [0, mask] },
            readable: [readable.start, readable.end],
        }
    }
}

/// Tiles over the aligned chunks of this many dense rows of `dst`.
pub(crate) fn chunk_tiling(dst: &Region, rows: u64, chunk_bytes: u64, threads: u32) -> Tiling {
    let align = access_width(dst.row_address_bits());
    let chunks = chunks_per_line(dst.row_bytes(), align, chunk_bytes);
    tiling::flat((rows, chunks), threads * CHUNKS_PER_THREAD as u32)
}
