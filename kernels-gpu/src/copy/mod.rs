//! Kernels that move lines: gather, copy, cast, scatter, fetch, pack, concat and fill.
//!
//! Most are one tile copier, `copy_tile`, with three choices.
//!
//! A **lookup** finds the source and the destination of each line:
//!
//! | Kernels | Source | Destination |
//! |---|---|---|
//! | [`gather`] | by an index | in order |
//! | [`pack`] | in order | in order |
//! | [`scatter_tile`] | by an index | by an index, unless a later position has the same |
//! | [`scatter`] | by an index, perhaps in a cache | by an index in a sorted order, where the last duplicate wins |
//! | [`fetch`] | by an index, read a tile ahead | in a sorted order |
//!
//! A **mover** lays slots over a line, and loads and stores them:
//!
//! | Mover | For | Slot |
//! |---|---|---|
//! | dense | contiguous lines, with everything aligned | one access |
//! | realign | long contiguous lines that start anywhere | an aligned chunk of the destination |
//! | packets | contiguous lines in host memory | 16 bytes, aligned as on the host |
//! | strided | anything else | an item |
//!
//! A **transform** keeps each item as it is, or scales it and rounds it to another type.
//!
//! Four kernels give a thread different work, and so are not the copier. A transposing tile is read
//! and written by different threads, a [`concat`](mod@concat) thread keeps one slot over many lines,
//! and neither a [`fill`] nor a fill of [`missing`] lines has a source.

mod aligned;
pub mod concat;
pub mod fetch;
pub mod fill;
pub mod gather;
pub mod missing;
pub mod pack;
mod packets;
mod realign;
pub mod scatter;
pub mod scatter_tile;
mod tile;
mod transform;
mod transpose;
pub mod transpose_words;

pub use aligned::{dense_slots_per_thread, strided_slots_per_thread};
use bytemuck::{Pod, Zeroable};
pub use packets::{PACKET_SLOTS_PER_THREAD, PacketLayout};
pub use realign::{CHUNKS_PER_THREAD, chunks_per_line};
pub use transform::vector_items;
pub use transpose::{transpose_covers, transpose_items_per_thread, transpose_shared_bytes};

use crate::lines::Lines;
use crate::tiling::Tiling;

/// A copy of lines of items.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Transfer {
    /// What is read.
    pub src: Lines,
    /// What is written.
    pub dst: Lines,
    /// The lines that are copied, and their slots.
    pub tiling: Tiling,
    /// The items of one line, in bytes: of the source if slots are packets, and otherwise of the
    /// destination.
    pub line_bytes: u64,
}

/// How a kernel that has several movers is told which to use.
pub mod method {
    /// The dense mover, with 16-byte slots.
    pub const DENSE: u64 = 0;
    /// The realigning mover.
    pub const REALIGN: u64 = 1;
    /// A transposing tile. Not for a cast.
    pub const TRANSPOSE: u64 = 2;
    /// The strided mover.
    pub const STRIDED: u64 = 3;
    /// A fill with zeros. Only for a pack.
    pub const ZERO: u64 = 4;
}
