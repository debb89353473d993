//! The realigning mover: wide stores for contiguous lines that start anywhere.
//!
//! A slot is an aligned *chunk* of the destination. Its items are loaded one by one, which the L1
//! cache merges, and stored at once. Nothing outside the line is read or written: a chunk at either
//! end stores only its own items.
//!
//! A plain copy takes 4-byte words as its items. If its lines are not aligned to those, it loads
//! aligned words and shifts them into place. The few bytes at a line's ends that are in no whole word
//! are its *fringes*, and are copied one by one.

use core::array::from_fn;
use core::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use cumat_device::raw::intrinsics::{block_dim_x, load, thread_idx_x};

use super::Transfer;
use super::tile::{LinePair, Lookup, Mover, copy_pieces, copy_tile, store_items};
use super::transform::{Keep, Transform};
use crate::VECTOR_BYTES;
use crate::tiling::Tile;

/// Chunks that a thread moves at once.
pub const CHUNKS_PER_THREAD: usize = 4;

/// The most chunks that a line overlaps, if it starts at a multiple of `align` bytes.
pub const fn chunks_per_line(line_bytes: u64, align: u64, chunk_bytes: u64) -> u64 {
    (line_bytes + chunk_bytes.saturating_sub(align)).div_ceil(chunk_bytes)
}

/// Copies one tile of lines whose addresses and length are multiples of the size of `W`.
#[inline(always)]
pub(super) unsafe fn copy<W>(
    t: &Transfer,
    number: u64,
    lookup: &(impl Lookup<CHUNKS_PER_THREAD> + Lookup<1>),
) {
    // SAFETY: the launch contract. Whole words and fringes do not overlap.
    unsafe {
        if size_of::<W>() >= 4 {
            return items::<_, 4>(t, number, lookup, Keep::<u32>::BITS);
        }
        let tile = t.tiling.tile(number);
        let mover = Shifted { chunks: Chunks::new(&tile, t.line_bytes), line_bytes: t.line_bytes };
        copy_tile::<CHUNKS_PER_THREAD>(t, &tile, t.tiling.places(), lookup, mover);
        // The fringes come last, when the loads above have brought them into the cache.
        copy_fringes(t, &tile, lookup);
    }
}

/// Copies one tile of lines of the transform's items, in chunks of `V`.
#[inline(always)]
pub(super) unsafe fn items<T: Transform, const V: usize>(
    t: &Transfer,
    number: u64,
    lookup: &impl Lookup<CHUNKS_PER_THREAD>,
    transform: T,
) {
    let tile = t.tiling.tile(number);
    let mover = Realigned::<T, V> { chunks: Chunks::new(&tile, t.line_bytes), transform };
    // SAFETY: by the launch contract, the lines are contiguous and their items aligned.
    unsafe { copy_tile(t, &tile, t.tiling.places(), lookup, mover) }
}

/// A tile's chunks of `V` items of type `O`.
pub(super) struct Chunks<O, const V: usize> {
    /// The tile's first slot.
    first: u64,
    /// Where a line starts and ends, in bytes from that slot; clamped if that is far off.
    pub begin: i32,
    pub end: i32,
    items: PhantomData<O>,
}

impl<O, const V: usize> Chunks<O, V> {
    const BYTES: u32 = size_of::<[O; V]>() as u32;

    #[inline(always)]
    pub fn new(tile: &Tile, line_bytes: u64) -> Self {
        let near = |bytes: i64| bytes.clamp(-1 << 24, 1 << 24) as i32;
        let skipped = (tile.slot * u64::from(Self::BYTES)) as i64;
        let (begin, end) = (near(-skipped), near(line_bytes as i64 - skipped));
        Self { first: tile.slot, begin, end, items: PhantomData }
    }

    /// Where chunk `slot` starts, in bytes from `dst`. The first may start before it.
    #[inline(always)]
    pub fn offset(dst: u64, slot: u32) -> i32 {
        (slot * Self::BYTES) as i32 - (dst % u64::from(Self::BYTES)) as i32
    }

    /// Bit `i` is set if item `i` of a chunk lies wholly within its bytes `begin..end`.
    #[inline(always)]
    pub fn mask(begin: i32, end: i32) -> u32 {
        let whole_items = |bytes: i32| bytes.clamp(0, Self::BYTES as i32) >> size_of::<O>().ilog2();
        let below = |bytes: i32| !(u32::MAX << whole_items(bytes));
        below(end) & !below(begin + (size_of::<O>() as i32 - 1))
    }
}

/// A chunk between its loads and its stores.
#[derive(Zeroable)]
struct Chunk<L> {
    dst: u64,
    /// The items to store.
    mask: u32,
    loaded: L,
}

/// Loads the items in `mask`. The others are zero.
#[inline(always)]
unsafe fn load_items<T: Pod, const V: usize>(address: u64, mask: u32) -> [T; V] {
    from_fn(|i| match mask >> i & 1 {
        0 => Zeroable::zeroed(),
        // SAFETY: the caller's mask holds only items that it may read.
        _ => unsafe { load(address.wrapping_add((i * size_of::<T>()) as u64)) },
    })
}

struct Realigned<T: Transform, const V: usize> {
    chunks: Chunks<T::Out, V>,
    transform: T,
}

impl<T: Transform, const V: usize> Mover for Realigned<T, V> {
    type Loaded = Chunk<[T::In; V]>;

    #[inline(always)]
    fn skipped(&self) -> [u64; 2] {
        T::BYTES.map(|bytes| self.chunks.first * V as u64 * bytes)
    }

    #[inline(always)]
    unsafe fn load(&self, pair: LinePair, slot: u32) -> Self::Loaded {
        let offset = Chunks::<T::Out, V>::offset(pair.dst, slot);
        let mask = Chunks::<T::Out, V>::mask(self.chunks.begin - offset, self.chunks.end - offset);
        let mask = if pair.is_written { mask } else { 0 };
        let src = pair.src.wrapping_add_signed(match T::BYTES {
            [from, to] if from == to => offset.into(),
            [from, to] => ((offset >> to.ilog2()) * from as i32).into(),
        });
        // SAFETY: the mask holds only items of the line, and the source line exists.
        let loaded = unsafe { load_items(src, if pair.has_source { mask } else { 0 }) };
        Chunk { dst: pair.dst.wrapping_add_signed(offset.into()), mask, loaded }
    }

    #[inline(always)]
    unsafe fn store(&self, pair: LinePair, _: u32, chunk: &Self::Loaded) {
        let items = self.transform.apply(chunk.loaded, pair.has_source);
        // SAFETY: a chunk is aligned, and its mask holds only items of the line.
        unsafe { store_items(chunk.dst, true, items, chunk.mask) }
    }
}

pub(super) type WordChunks = Chunks<u32, 4>;

/// Moves all but the fringes of lines that are aligned to less than a word.
struct Shifted {
    chunks: WordChunks,
    line_bytes: u64,
}

impl Mover for Shifted {
    /// Aligned words of the source, and how many bytes into them the chunk starts.
    type Loaded = Chunk<([u32; 5], u32)>;

    #[inline(always)]
    fn skipped(&self) -> [u64; 2] {
        [self.chunks.first * VECTOR_BYTES; 2]
    }

    #[inline(always)]
    unsafe fn load(&self, pair: LinePair, slot: u32) -> Self::Loaded {
        let WordChunks { begin, end, .. } = self.chunks;
        let (head, tail) = fringes(pair, self.line_bytes);
        let offset = WordChunks::offset(pair.dst, slot);
        let mask = WordChunks::mask(begin + head as i32 - offset, end - tail as i32 - offset);
        let mask = if pair.is_written { mask } else { 0 };

        let src = pair.src.wrapping_add_signed(offset.into());
        let skew = src as u32 % 4;
        let needed = if skew == 0 { mask } else { mask | mask << 1 };
        let needed = if pair.has_source { needed } else { 0 };
        // SAFETY: the mask holds only words that are clear of the fringes, so their source words are
        // within the line too.
        let words = unsafe { load_items(src - u64::from(skew), needed) };
        Chunk { dst: pair.dst.wrapping_add_signed(offset.into()), mask, loaded: (words, skew) }
    }

    #[inline(always)]
    unsafe fn store(&self, _: LinePair, _: u32, chunk: &Self::Loaded) {
        let (words, skew) = chunk.loaded;
        let vector: [u32; 4] = from_fn(|i| {
            let pair = u64::from(words[i + 1]) << 32 | u64::from(words[i]);
            (pair >> (8 * skew)) as u32
        });
        // SAFETY: a chunk is aligned, and its mask holds only words of the line.
        unsafe { store_items(chunk.dst, true, vector, chunk.mask) }
    }
}

/// Up to three bytes precede the source's first whole word, and three more the destination's.
const MAX_FRINGE: usize = 6;

/// The bytes at the start and at the end of a line that are not in a whole destination word made
/// from whole source words. Only the low bits of the addresses matter.
#[inline(always)]
fn fringes(LinePair { src, dst, .. }: LinePair, len: u64) -> (u32, u32) {
    let fringe = |src: u32, dst: u32| src % 4 + dst.wrapping_sub(src) % 4;
    let short_len = len.min(2 * MAX_FRINGE as u64) as u32;
    let head = fringe((src as u32).wrapping_neg(), (dst as u32).wrapping_neg()).min(short_len);
    let tail = fringe(src.wrapping_add(len) as u32, dst.wrapping_add(len) as u32);
    (head, tail.min(short_len - head))
}

/// Copies the fringes at the ends of the tile's lines, with a thread for each.
#[inline(always)]
unsafe fn copy_fringes(t: &Transfer, tile: &Tile, lookup: &impl Lookup<1>) {
    let has_heads = tile.slot == 0;
    let has_tails = tile.slot + u64::from(tile.slots) == t.tiling.slots();
    let mut fringe = thread_idx_x();
    while fringe < 2 * tile.lines && (has_heads || has_tails) {
        // SAFETY: the line is in the tile, the lookup checks it, and fringes lie within a line.
        unsafe {
            let [pair] = lookup.find(t, [0; 2], tile, [fringe / 2]);
            let (head, tail) = fringes(pair, t.line_bytes);
            let (offset, len) = match fringe % 2 {
                0 => (0, head * u32::from(has_heads)),
                _ => (t.line_bytes - u64::from(tail), tail * u32::from(has_tails)),
            };
            let len = if pair.is_written { len } else { 0 };
            let byte = |i: usize| ((i as u32) < len).then_some(offset + i as u64);
            copy_pieces::<u8, MAX_FRINGE>(
                |i| byte(i).filter(|_| pair.has_source).map(|byte| pair.src + byte),
                |i| Some(pair.dst + byte(i)?),
            );
        }
        fringe += block_dim_x();
    }
}
