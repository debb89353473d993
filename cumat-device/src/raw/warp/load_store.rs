//! Moves a warp's part of a tile between global memory and its lanes' *runs* of consecutive items.
//!
//! The items pass through shared memory. Global accesses are then coalesced and as wide as the
//! addresses allow, while the items that a lane gets do not depend on the addresses.

use core::array::from_fn;

use bytemuck::Pod;

use crate::raw::divisor::TileDivisor;
use crate::raw::intrinsics::{check, load, opaque, store, sync_warp};
use crate::raw::shared::{SharedSlice, load_pieces, store_pieces};
use crate::{SECTOR_BYTES, VECTOR_BYTES, Vector, WARP};

/// Bytes of a run, at most.
const MAX_RUN_BYTES: usize = 128;
const MAX_VECTORS: usize = MAX_RUN_BYTES / size_of::<Vector>();

/// Narrow accesses that a lane has in flight at once.
const BATCH: usize = 16;

/// The items of a tile in global memory, numbered line after line. There is at least one.
///
/// Strides are in bytes, and may be negative by wrapping.
#[derive(Clone, Copy)]
pub struct GlobalTile {
    address: u64,
    line_stride: u64,
    item_stride: u64,
    line_items: TileDivisor,
    count: u32,
    /// Known when compiling, which drops the division from every address.
    is_one_line: bool,
}

impl GlobalTile {
    /// `count` evenly spaced items from `address`.
    #[inline(always)]
    pub fn line(address: u64, item_stride: u64, count: u32) -> Self {
        // A single line is never divided, so any length will do.
        let line_items = const { TileDivisor::new(TileDivisor::MAX) };
        Self { address, line_stride: 0, item_stride, line_items, count, is_one_line: true }
    }

    /// The same items cut into lines of `line_items`, which start `line_stride` apart. The count
    /// must be a whole number of lines.
    #[inline(always)]
    pub fn in_lines(self, line_items: TileDivisor, line_stride: u64) -> Self {
        Self { line_items, line_stride, is_one_line: false, ..self }
    }

    #[inline(always)]
    fn item(&self, line: u32, item: u32) -> u64 {
        self.address
            .wrapping_add(u64::from(line).wrapping_mul(self.line_stride))
            .wrapping_add(u64::from(item).wrapping_mul(self.item_stride))
    }

    #[inline(always)]
    fn at(&self, position: u32) -> u64 {
        let (line, item) =
            if self.is_one_line { (0, position) } else { self.line_items.div_rem(position) };
        self.item(line, item)
    }

    #[inline(always)]
    fn is_reversed(&self) -> bool {
        (self.item_stride as i64) < 0
    }

    /// Whether the items are evenly spaced across line ends too.
    #[inline(always)]
    fn is_flat(&self) -> bool {
        let line_items = self.line_items.get();
        self.is_one_line || self.count <= line_items || self.item(1, 0) == self.item(0, line_items)
    }

    /// The lowest address of the vector that starts with the item at `position`.
    #[inline(always)]
    fn vector_at<T>(&self, position: u32) -> u64 {
        let back = if self.is_reversed() { VECTOR_BYTES - size_of::<T>() as u64 } else { 0 };
        self.at(position).wrapping_sub(back)
    }

    #[inline(always)]
    fn has_adjacent_items<T>(&self) -> bool {
        (self.item_stride as i64).unsigned_abs() == size_of::<T>() as u64
    }

    /// Whether these are 2-byte items with no gaps. Single accesses are too small for those, so they
    /// have paths of their own.
    #[inline(always)]
    fn has_packed_halves<T>(&self) -> bool {
        size_of::<T>() == 2 && self.has_adjacent_items::<T>() && self.is_flat()
    }

    /// Items from `position` up to the first that starts a sector, in the tile's order.
    #[inline(always)]
    fn items_to_sector<T>(&self, position: u32) -> u32 {
        let (address, width) = (self.item(0, position), size_of::<T>() as u64);
        let bytes = if self.is_reversed() { address + width } else { address.wrapping_neg() };
        (bytes % SECTOR_BYTES / width) as u32
    }

    #[inline(always)]
    fn has_whole_vectors<T>(&self) -> bool {
        let lines_align = self.line_items.get().is_multiple_of(per_vector::<T>())
            && self.line_stride.is_multiple_of(VECTOR_BYTES);
        self.has_adjacent_items::<T>()
            && self.count.is_multiple_of(per_vector::<T>())
            && self.vector_at::<T>(0).is_multiple_of(VECTOR_BYTES)
            && (lines_align || self.is_flat())
    }

    /// Puts the items of a vector in the tile's order, or back.
    #[inline(always)]
    fn orient<T>(&self, v: Vector) -> Vector {
        const { assert!(matches!(size_of::<T>(), 2 | 4 | 8)) };
        match size_of::<T>() {
            _ if !self.is_reversed() => v,
            2 => [v[3], v[2], v[1], v[0]].map(|word| word.rotate_left(16)),
            4 => [v[3], v[2], v[1], v[0]],
            _ => [v[2], v[3], v[0], v[1]],
        }
    }
}

/// A warp's shared memory for runs of `N` items, which lie back to back.
///
/// A run is whole vectors, and has at most 128 bytes. The buffer loads and stores a [`GlobalTile`] by itself if it
/// [`moves`](WarpBuffer::moves) such items. Others are put and taken one at a time.
#[derive(Clone, Copy)]
pub struct WarpBuffer<const N: usize> {
    bytes: SharedSlice<u8>,
    part: u32,
    lane: u32,
}

impl<const N: usize> WarpBuffer<N> {
    /// The buffer as `lane` sees it, for the `32 * N` items of a tile that follow `part` times as
    /// many. `bytes` is aligned to 16, and has room for 32 runs.
    #[inline(always)]
    pub fn new(bytes: SharedSlice<u8>, part: u32, lane: u32) -> Self {
        Self { bytes, part, lane }
    }

    /// Whether [`WarpBuffer::load`] and [`WarpBuffer::store`] take items of this many bytes.
    pub const fn moves(bytes: usize) -> bool {
        matches!(bytes, 2 | 4 | 8) && N.is_multiple_of(BATCH) && N * bytes <= MAX_RUN_BYTES
    }

    /// The room that follows this warp's items of `bytes` each, as a buffer for others.
    #[inline(always)]
    pub fn after(self, bytes: usize) -> Self {
        Self { bytes: self.bytes.cast::<u8>().skip(WARP * (N * bytes) as u32), ..self }
    }

    /// The position in the tile of item `i` of this lane's run.
    #[inline(always)]
    pub fn run_position(self, i: usize) -> u32 {
        self.first() + self.lane * N as u32 + i as u32
    }

    /// The position of the `i`th of the `N` items that this lane puts or takes. Neighbouring lanes have
    /// neighbouring ones.
    #[inline(always)]
    pub fn striped_position(self, i: usize) -> u32 {
        self.position(i as u32, 1)
    }

    /// Writes the item at a [striped position](WarpBuffer::striped_position).
    ///
    /// # Safety
    /// A barrier must separate this from other lanes' uses of the buffer, but for such writes.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn put<T: Pod>(self, i: usize, item: T) {
        let first = (i as u32 * WARP + self.lane) * size_of::<T>() as u32;
        // SAFETY: each item has a place of its own, and no piece of it crosses a vector.
        unsafe { store_pieces(|offset| self.swizzle(first + offset), item) }
    }

    /// Reads such an item.
    ///
    /// # Safety
    /// A barrier must have followed its write.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn take<T: Pod>(self, i: usize) -> T {
        let first = (i as u32 * WARP + self.lane) * size_of::<T>() as u32;
        // SAFETY: the item has been written, and no piece of it crosses a vector.
        unsafe { load_pieces(|offset| self.swizzle(first + offset)) }
    }

    /// Fills the buffer from `tile`.
    ///
    /// Positions past the end repeat items of the tile, which is cheaper than skipping their loads.
    ///
    /// # Safety
    /// The whole warp must make this call, with a tile whose items are aligned and readable. A
    /// barrier must separate it from any earlier use of the buffer.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn load<T: Pod>(self, tile: &GlobalTile) {
        // SAFETY: positions are clamped to the tile. Each byte of the buffer has one writer, and
        // the barrier separates it from its reader.
        unsafe {
            if tile.has_whole_vectors::<T>() {
                let mut loaded = [[0; 4]; MAX_VECTORS];
                for i in 0..vectors::<T, N>() {
                    let at = self.position(i as u32, per_vector::<T>());
                    loaded[i] = load(tile.vector_at::<T>(at.min(tile.count - per_vector::<T>())));
                }
                for i in 0..vectors::<T, N>() {
                    self.striped::<Vector>(i as u32).store(0, tile.orient::<T>(loaded[i]));
                }
            } else if tile.has_packed_halves::<T>() && self.first() + WARP * N as u32 <= tile.count
            {
                self.load_halves::<T>(tile);
            } else {
                self.for_each_batch::<T>(tile, |first, access| {
                    let loaded: [T; BATCH] = from_fn(|i| load(access(i as u32).0));
                    for i in 0..BATCH {
                        self.striped::<T>(first + i as u32).store(0, loaded[i]);
                    }
                });
            }
            sync_warp();
        }
    }

    /// This lane's run. Reading it again later, rather than keeping it, saves registers.
    ///
    /// # Safety
    /// The buffer must still hold what [`WarpBuffer::load`] put there.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn read<T: Pod>(self) -> [T; N] {
        let mut run = [T::zeroed(); N];
        for i in 0..vectors::<T, N>() {
            // SAFETY: a barrier has followed the buffer's writes, and `run` has this many vectors.
            unsafe {
                let vector = self.blocked::<T>(i).load(0);
                run.as_mut_ptr().cast::<Vector>().add(i).write_unaligned(vector);
            }
        }
        run
    }

    /// The bits that are set in any 64-bit word of this lane's run.
    ///
    /// # Safety
    /// As for [`WarpBuffer::read`].
    #[inline(always)]
    pub unsafe fn set_bits<T: Pod>(self) -> u64 {
        let (mut low, mut high) = (0, 0);
        for i in 0..vectors::<T, N>() {
            // SAFETY: a barrier has followed the buffer's writes.
            let vector = unsafe { self.blocked::<T>(i).load(0) };
            (low, high) = (low | vector[0] | vector[2], high | vector[1] | vector[3]);
        }
        u64::from(high) << 32 | u64::from(low)
    }

    /// Replaces this lane's run.
    ///
    /// # Safety
    /// A barrier must separate this from any earlier use of the buffer, except for reads of runs of
    /// the same size.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn write<T: Pod>(self, run: [T; N]) {
        for i in 0..vectors::<T, N>() {
            // SAFETY: `run` has this many vectors, and no other lane is using their places.
            unsafe {
                let vector = run.as_ptr().cast::<Vector>().add(i).read_unaligned();
                self.blocked::<T>(i).store(0, vector);
            }
        }
    }

    /// Stores the runs to `tile`, but for positions past its end.
    ///
    /// # Safety
    /// The whole warp must make this call after [`WarpBuffer::write`], with a tile whose items are
    /// aligned and writable.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    #[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
    pub unsafe fn store<T: Pod>(self, tile: &GlobalTile) {
        // SAFETY: positions are checked against the tile, and the barrier follows the runs' writes.
        unsafe {
            sync_warp();
            if tile.has_whole_vectors::<T>() {
                for i in 0..vectors::<T, N>() as u32 {
                    let at = self.position(i, per_vector::<T>());
                    let vector = tile.orient::<T>(self.striped::<Vector>(i).load(0));
                    if at < tile.count {
                        store(tile.vector_at::<T>(at), vector);
                    }
                }
            } else if tile.has_packed_halves::<T>() {
                self.store_halves::<T>(tile);
            } else {
                self.for_each_batch::<T>(tile, |first, access| {
                    for i in 0..BATCH as u32 {
                        let item = self.striped::<T>(first + i).load(0);
                        if let (address, true) = access(i) {
                            store(address, item);
                        }
                    }
                });
            }
        }
    }

    /// Fills the buffer with packed halves that all exist. One batch has too few bytes in flight.
    #[inline(always)]
    unsafe fn load_halves<T: Pod>(self, tile: &GlobalTile) {
        let (origin, step) = (tile.item(0, self.position(0, 1)), (WARP * 2) as u64);
        // SAFETY: the tile has all of this warp's positions, and each place has one writer.
        unsafe {
            let loaded: [T; N] = match tile.is_reversed() {
                false => from_fn(|i| load(origin + i as u64 * step)),
                true => from_fn(|i| load(origin - i as u64 * step)),
            };
            for i in 0..N {
                self.striped::<T>(i as u32).store(0, loaded[i]);
            }
        }
    }

    /// Stores packed halves as vectors from the first sector on, since a store to part of a sector is
    /// slow. The few items on either side go singly.
    #[inline(always)]
    unsafe fn store_halves<T: Pod>(self, tile: &GlobalTile) {
        let (first, per_vector) = (self.first(), per_vector::<T>());
        let count = tile.count.saturating_sub(first).min(WARP * N as u32);
        let head = tile.items_to_sector::<T>(first).min(count);
        let tail = count - (count - head) % per_vector;
        let flat = GlobalTile { is_one_line: true, ..*tile };
        // SAFETY: positions are checked against the tile, and places are within the buffer.
        unsafe {
            for i in 0..vectors::<T, N>() as u32 {
                let at = head + (i * WARP + self.lane) * per_vector;
                let pair = [0, 1].map(|next| {
                    let vector = (at / per_vector + next) % (WARP * vectors::<T, N>() as u32);
                    self.swizzle(vector * VECTOR_BYTES as u32).cast().load(0)
                });
                let vector = tile.orient::<T>(skip_halves(pair, head % per_vector));
                if at < tail {
                    store(flat.vector_at::<T>(first + at), vector);
                }
            }
            // A sector has at most half a warp of items.
            let (at, end) = match self.lane.checked_sub(WARP / 2) {
                None => (self.lane, head),
                Some(lane) => (tail + lane, count),
            };
            if at < end {
                store::<T>(flat.at(first + at), self.swizzle(at * 2).cast().load(0));
            }
        }
    }

    /// Runs `body` for each batch of narrow accesses. It gets the number of the batch's first access,
    /// and a function from an access within the batch to its address and whether its item exists.
    #[inline(always)]
    fn for_each_batch<T>(self, tile: &GlobalTile, body: impl Fn(u32, &dyn Fn(u32) -> (u64, bool))) {
        let mut batch = 0;
        while batch < (N / BATCH) as u32 {
            let first = batch * BATCH as u32;
            let at = self.position(first, 1);
            let is_whole = size_of::<T>() > 2 && at - self.lane + BATCH as u32 * WARP <= tile.count;
            // Constant offsets cost no instruction. Halves that could use them have their own paths.
            let (origin, step) = (tile.item(0, at), u64::from(WARP) * size_of::<T>() as u64);
            match (is_whole && tile.is_flat() && tile.has_adjacent_items::<T>(), tile.is_reversed())
            {
                (true, false) => body(first, &|i| (origin + u64::from(i) * step, true)),
                (true, true) => body(first, &|i| (origin - u64::from(i) * step, true)),
                (false, _) => body(first, &|i| {
                    let at = at + i * WARP;
                    (tile.at(at.min(tile.count - 1)), at < tile.count)
                }),
            }
            // Unrolled, this loop would double the time that the driver takes to compile a scan.
            batch = if N > BATCH { opaque(batch + 1) } else { 1 };
        }
    }

    /// The position in the tile of this warp's first item.
    #[inline(always)]
    fn first(self) -> u32 {
        self.part * WARP * N as u32
    }

    /// The position in the tile of this lane's access `i`, where each access takes `items` items.
    #[inline(always)]
    fn position(self, i: u32, items: u32) -> u32 {
        self.first() + (i * WARP + self.lane) * items
    }

    /// Where access `i` of this lane goes when neighbouring lanes hold neighbouring `T`s.
    #[inline(always)]
    fn striped<T: Pod>(self, i: u32) -> SharedSlice<T> {
        self.swizzle((i * WARP + self.lane) * size_of::<T>() as u32).cast()
    }

    /// Where vector `i` of this lane's run goes.
    #[inline(always)]
    fn blocked<T>(self, i: usize) -> SharedSlice<Vector> {
        check(
            size_of::<[T; N]>().is_multiple_of(size_of::<Vector>()),
            "a run is not whole vectors",
        );
        self.swizzle(self.lane * size_of::<[T; N]>() as u32 + i as u32 * VECTOR_BYTES as u32).cast()
    }

    /// Permutes the vectors in each 128-byte row of banks, so that neither pattern has conflicts.
    #[inline(always)]
    fn swizzle(self, offset: u32) -> SharedSlice<u8> {
        // The cast makes the stride a constant, even in a closure that is optimised alone.
        self.bytes.cast::<u8>().skip(offset ^ (offset >> 3 & 0x70))
    }
}

/// The vector that starts `halves` 2-byte items into a pair, which is fewer than one has.
#[inline(always)]
fn skip_halves(pair: [Vector; 2], halves: u32) -> Vector {
    // Both are read before the choice, or it would become an index and move the words out of registers.
    let pick = |is_later: bool, word: u32, later: u32| if is_later { later } else { word };
    let words: [u32; 8] = bytemuck::cast(pair);
    let words: [u32; 6] = from_fn(|i| pick(halves & 4 != 0, words[i], words[i + 2]));
    let words: [u32; 5] = from_fn(|i| pick(halves & 2 != 0, words[i], words[i + 1]));
    from_fn(|i| ((u64::from(words[i + 1]) << 32 | u64::from(words[i])) >> (halves % 2 * 16)) as u32)
}

const fn per_vector<T>() -> u32 {
    (size_of::<Vector>() / size_of::<T>()) as u32
}

const fn vectors<T, const N: usize>() -> usize {
    size_of::<[T; N]>() / size_of::<Vector>()
}
