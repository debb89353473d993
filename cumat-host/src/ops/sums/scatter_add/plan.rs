//! Chooses how to add rows by index. [`cumat_kernels::scatter_add`] describes the three ways.

use bytemuck::Zeroable;
use cumat_kernels::index::Index;
use cumat_kernels::scatter_add::atomic::*;
use cumat_kernels::scatter_add::*;
use cumat_kernels::tiling::Tiling;
use cumat_kernels::{MAX_THREADS, VECTOR_BYTES, WARP};

use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::sort::{self, Sorted};
use crate::runtime::Steps;

/// The fewest entries in a tile of a long list. Each tile has two lines of partial sums.
const SHORTEST_TILE: u32 = 128;

/// The most. They fit in the shared memory of any GPU.
const LONGEST_TILE: u32 = 2048;

/// The threads that an SM holds of the kernels that sum vectors.
const SM_THREADS: u64 = 896;

/// Row `keys[i]` of `dst` gains `scale` times row `i` of `src`. Neither is empty.
#[derive(Clone, Copy)]
pub(crate) struct ScatterAdd {
    /// The type of the source. The destination has it too, or `f32`s if its items are wider.
    pub items: ElementType,
    /// The bits of an accumulator.
    pub scale: u64,
    pub keys: Index,
    pub src: Region,
    pub dst: Region,
}

/// A sorted list, and what its members add. See [`AddParams`] for the fields.
pub(crate) struct SortedTerms {
    pub sorted: Sorted,
    pub len: u64,
    pub sources: Index,
    pub weights: u64,
    pub overwrites: bool,
}

impl SortedTerms {
    /// Each member adds the row with its number.
    pub fn plain(sorted: Sorted, len: u64) -> Self {
        Self { sorted, len, sources: Index::IDENTITY, weights: 0, overwrites: false }
    }
}

pub(crate) fn scatter_add(steps: &mut Steps, add: &ScatterAdd) {
    let (ScatterAdd { keys, src, .. }, len) = (*add, add.src.rows);
    // Atomic additions do not cross PCIe. Tens of long rows are summed by classes in less time.
    let is_few_and_long =
        (16..=256).contains(&len) && src.row_bytes() >= steps.card.tuned(4096, 1024);
    if !add.items.is_float() && !add.dst.on_host && !is_few_and_long {
        add.atomically(steps);
    } else if let Some((params, threads)) = add.by_classes(steps.card) {
        add.launch(steps, &params, threads);
    } else if src.cols == 1
        && let Some(sorted) = sort::carrying(steps, keys, src.t())
    {
        // Sorting the terms themselves spares a scattered load for each.
        let src = Region::dense(sorted.order.address, (len, 1), src.item_bytes);
        let sorted = Sorted { order: Index::IDENTITY, ..sorted };
        ScatterAdd { src, ..*add }.sum(steps, &SortedTerms::plain(sorted, len));
    } else {
        let sorted = sort::positions(steps, keys, len as u32, u64::BITS);
        add.sum(steps, &SortedTerms::plain(sorted, len));
    }
}

/// Cuts a line into equal stretches of at most `most` slots, and gives their length. It is even, so
/// that each stretch of vectors starts on a memory sector.
fn stretch(slots: u64, most: u64) -> u32 {
    slots.div_ceil(slots.div_ceil(most)).next_multiple_of(2).min(slots) as u32
}

impl ScatterAdd {
    fn widens(&self) -> bool {
        self.src.item_bytes < self.dst.item_bytes
    }

    fn has_scalars(&self) -> bool {
        self.dst.row_bytes() < VECTOR_BYTES && self.items.is_float() && !self.widens()
    }

    fn slot_items(&self) -> u64 {
        if self.has_scalars() { 1 } else { VECTOR_BYTES / self.dst.item_bytes }
    }

    fn slots(&self) -> u64 {
        self.dst.cols.div_ceil(self.slot_items())
    }

    fn params(&self, tiling: Tiling) -> AddParams {
        AddParams {
            src: self.src.as_lines(),
            dst: self.dst.as_lines(),
            items: self.dst.cols,
            tiling,
            keys: self.keys,
            members: Index::IDENTITY,
            sources: Index::IDENTITY,
            scale: [self.scale as u32, (self.scale >> 32) as u32],
            ..AddParams::zeroed()
        }
    }

    fn shared_bytes(&self, params: &AddParams, threads: u32) -> u32 {
        params.shared(threads, self.dst.item_bytes as usize).bytes
    }

    fn launch(&self, steps: &mut Steps, params: &AddParams, threads: u32) {
        let has_vectors = self.dst.has_vectors_of(self.slot_items())
            && (params.reads_partials != 0 || self.src.has_vectors_of(self.slot_items()));
        let kernels = match (self.widens(), has_vectors) {
            _ if self.has_scalars() => &scatter_add_scalars,
            (false, true) => &scatter_add_vectors,
            (false, false) => &scatter_add_items,
            (true, true) => &widening::scatter_add_vectors,
            (true, false) => &widening::scatter_add_items,
        };
        let shared_bytes = self.shared_bytes(params, threads);
        let grid = LaunchShape { blocks: params.tiling.tiles(), threads, shared_bytes };
        let params = AddParams { checks: steps.take_checks(), ..*params };
        steps.launch(&kernels[self.items.summed_as()], grid, &params);
    }

    /// The one launch of a short list and its threads, if the list is short enough.
    fn by_classes(&self, card: &Card) -> Option<(AddParams, u32)> {
        let (len, slots) = (self.src.rows, self.slots());
        // One block may get all of the list. The narrower its stretch, the sooner it is through.
        let most_lanes = (((1 << 17) / len) & !1).clamp(2, WARP.into());
        let lanes = stretch(slots, card.tuned(most_lanes, 4));
        let stretches = slots.div_ceil(lanes.into());
        // Each block reads the whole list, so an SM gets only one unless its class would be large.
        let classes = (card.sms / stretches).min(len.div_ceil(32)).max(len.div_ceil(1024));
        let blocks = classes * stretches;
        // A block waits for memory most of the time, so it is best if all run at once, unless that
        // leaves a thread many entries.
        let filling = (card.sms * SM_THREADS / blocks).max(len / 2).clamp(64, MAX_THREADS.into());
        let threads = card.tuned(1 << filling.ilog2(), WARP);
        let most = u64::from(threads * card.tuned(MOST_KEYS_PER_THREAD, 10));
        let is_cheaper_than_a_sort = blocks <= card.sms || len <= 4096 && blocks * len <= 4 << 20;
        if len > most || len > 1024 && !is_cheaper_than_a_sort {
            return None;
        }
        let params = AddParams {
            short_len: len as u32,
            ..self.params(Tiling::new((classes, slots), (1, lanes)))
        };
        (self.shared_bytes(&params, threads) <= card.shared_bytes_per_block)
            .then_some((params, threads))
    }

    /// The tiles of a sorted list, and their threads.
    fn list_tiles(&self, card: &Card, len: u64) -> (Tiling, u32) {
        // Small blocks end sooner and more evenly, but runs of long, misaligned lines must stay short.
        let slots = self.slots();
        let is_misaligned =
            slots > WARP.into() && !self.dst.row_bytes().is_multiple_of(VECTOR_BYTES);
        let threads = card.tuned(if is_misaligned { MAX_THREADS } else { 128 }, WARP);
        let lanes = stretch(slots, card.tuned(WARP.into(), 8));
        let teams = threads / lanes;
        // A thread loads four lines at a time, and a second turn pays only on a GPU that is full. An odd
        // run spreads the teams over the banks of shared memory.
        let fills_gpu = len * slots >= card.sms * 4096;
        let run = SHORTEST_TILE.div_ceil(teams).max(if fills_gpu { 7 } else { 4 });
        (Tiling::new((len, slots), (teams * card.tuned(run, 3), lanes)), threads)
    }

    /// The same for partial sums. Few of those are used, so tiles are narrow and long, to save launches.
    fn partial_tiles(&self, card: &Card, len: u64) -> (Tiling, u32) {
        let (threads, slots) = (card.tuned(MAX_THREADS, WARP), self.slots());
        let lanes = stretch(slots, (4 * u64::from(threads) / len).clamp(2, card.tuned(32, 8)) & !1);
        let teams = threads / lanes;
        let run = len.div_ceil(teams.into()).min(card.tuned((LONGEST_TILE / teams).into(), 3));
        (Tiling::new((len, slots), (teams * run as u32, lanes)), threads)
    }

    /// Sums a sorted list, and then the partial sums, until one tile holds them. The keys are its own.
    pub fn sum(&self, steps: &mut Steps, terms: &SortedTerms) {
        let SortedTerms { ref sorted, len, sources, weights, overwrites } = *terms;
        let (tiling, mut threads) = self.list_tiles(steps.card, len);
        let (mut add, overwrites) = (*self, overwrites.into());
        let mut params = AddParams {
            keys: sorted.keys,
            members: sorted.order,
            sources,
            weights,
            overwrites,
            ..self.params(tiling)
        };
        while params.tiling.bands() > 1 {
            let len = 2 * params.tiling.bands();
            let room = (len, add.slots() * add.slot_items());
            let partials = steps.matrix(room, self.dst.item_bytes.max(4));
            let partial_keys = steps.scratch::<u64>(len).address;
            add.launch(
                steps,
                &AddParams { partials: partials.as_lines(), partial_keys, ..params },
                threads,
            );

            let keys =
                Index { address: partial_keys, stride: 8, limit: sorted.keys.limit, width: 8 };
            let items = if self.widens() { ElementType::F32 } else { self.items };
            add = Self { items, keys, src: partials, ..add };
            let tiling;
            (tiling, threads) = add.partial_tiles(steps.card, len);
            params = AddParams { reads_partials: 1, overwrites, ..add.params(tiling) };
        }
        add.launch(steps, &params, threads);
    }

    fn atomically(&self, steps: &mut Steps) {
        let Self { src, dst, keys, scale, .. } = *self;
        let threads = steps.card.tuned(256, WARP);
        // A narrow tile has many lines, and so spares a popular row many additions.
        let narrow = dst.cols.min(steps.card.tuned(32, 8));
        let capacity = u64::from(threads) * ITEMS_PER_THREAD as u64;
        let most_lines = (capacity / narrow).min(u64::from(threads) * LINES_PER_THREAD as u64);
        let lines = src.rows.min(most_lines);
        let (lines, items) =
            (lines as u32, dst.cols.min(capacity / lines / narrow * narrow) as u32);
        let params = AtomicAddParams {
            src: src.as_lines(),
            dst: dst.as_lines(),
            tiling: Tiling::new((src.rows, dst.cols), (lines, items)),
            keys,
            scale,
            slots_log2: (4 * lines).next_power_of_two().ilog2().into(),
            checks: steps.take_checks(),
        };
        let (kernel, shared) = match dst.item_bytes {
            4 => (&scatter_add_atomic_4, params.shared::<u32>(threads)),
            _ => (&scatter_add_atomic_8, params.shared::<u64>(threads)),
        };
        let grid =
            LaunchShape { blocks: params.tiling.tiles(), threads, shared_bytes: shared.bytes };
        steps.launch(kernel, grid, &params);
    }
}
