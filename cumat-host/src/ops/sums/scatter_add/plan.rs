//! Chooses how to combine rows by index. [`cumat_kernels::scatter_add`] describes the ways.

use bytemuck::Zeroable;
use cumat_device::algorithm::Ptr;
use cumat_device::algorithm::runs::Schedule;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::index::Index;
use cumat_kernels::scatter_add::atomic::{AtomicParams, ITEMS_PER_THREAD, LINES_PER_THREAD};
use cumat_kernels::scatter_add::ordered::{OrderedParams, Stage};
use cumat_kernels::scatter_add::{
    MOST_KEYS_PER_THREAD, Old, Optional, SortedList, extremes, sums, winners,
};
use cumat_kernels::tiling::Tiling;
use cumat_kernels::{Kernel, MAX_THREADS, SECTOR_BYTES, VECTOR_BYTES, WARP};

use super::buckets::Buckets;
use super::job::{Combine, Scatter};
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::sort;
use crate::runtime::Steps;

/// The fewest entries in a tile of a long list. Each tile has two lines of partial results.
const SHORTEST_TILE: u32 = 128;

/// The most. They fit in the shared memory of any GPU.
const LONGEST_TILE: u32 = 2048;

/// The threads that an SM holds of the kernels that sum vectors.
const SM_THREADS: u64 = 896;

/// Combines each row of the source with the row that its key names.
pub(crate) fn scatter(steps: &mut Steps, job: &Scatter, keys: Index) {
    let (src, len) = (job.src, job.src.rows);
    if let Some(buckets) = Buckets::new(steps.card, job) {
        buckets.run(steps, keys);
    } else if job.suits_atomics(steps.card) {
        job.atomically(steps, keys);
    } else if let Some((schedule, threads)) = job.by_classes(steps.card) {
        job.launch(
            steps,
            &job.params(Stage::SHORT, (SortedList::of(keys), len), schedule),
            threads,
        );
    } else if src.cols == 1
        && let Some(sorted) = sort::carrying(steps, keys, src.t())
    {
        // Sorting the terms themselves spares a scattered load for each.
        let src = Region::dense(sorted.order.address, (len, 1), src.item_bytes);
        Scatter { src, ..*job }.reduce_runs(steps, SortedList::of(sorted.keys), len);
    } else {
        let list = sorted_list(steps, keys, len as u32);
        job.reduce_runs(steps, list, len);
    }
}

/// Sorts `len` keys, which are not none. Each stands for the row that has its position.
pub(crate) fn sorted_list(steps: &mut Steps, keys: Index, len: u32) -> SortedList {
    let sorted = sort::positions(steps, keys, len, u64::BITS);
    SortedList { members: Optional::at(sorted.order.address), ..SortedList::of(sorted.keys) }
}

/// Cuts a line into equal stretches of at most `most` slots, and gives their length. It is even, so
/// that each stretch of vectors starts on a memory sector.
fn stretch(slots: u64, most: u64) -> u32 {
    slots.div_ceil(slots.div_ceil(most)).next_multiple_of(2).min(slots) as u32
}

impl Scatter {
    /// Atomic updates do not cross PCIe, and there are none for items of under 4 bytes.
    fn suits_atomics(&self, card: &Card) -> bool {
        // Tens of long rows are combined by classes in less time.
        let is_few_and_long =
            (16..=256).contains(&self.src.rows) && self.src.row_bytes() >= card.tuned(4096, 1024);
        // Each item of a long list takes a trip to the L2 cache. With wide rows, a sort costs less than those.
        let is_long_and_wide = self.src.row_bytes() >= card.tuned(128, 64)
            && self.src.rows * self.src.row_bytes() >= card.tuned(32 << 20, 4096);
        !self.dst.on_host
            && match self.combine {
                Combine::Add { .. } => !self.items.is_float() && !is_few_and_long,
                Combine::Min | Combine::Max => {
                    self.dst.item_bytes >= 4
                        && !is_few_and_long
                        && !(is_long_and_wide && self.has_vectors_of_extremes())
                }
            }
    }

    fn has_scalars(&self) -> bool {
        self.dst.row_bytes() < VECTOR_BYTES && self.items.is_float() && !self.widens()
    }

    fn vector_items(&self) -> u64 {
        VECTOR_BYTES / self.dst.item_bytes
    }

    fn has_vectors_of(&self, items: u64) -> bool {
        self.dst.has_vectors_of(items) && self.src.has_vectors_of(items)
    }

    /// Only the commonest widths have a kernel for extremes of vectors.
    fn has_vectors_of_extremes(&self) -> bool {
        matches!(self.dst.item_bytes, 2 | 4) && self.has_vectors_of(self.vector_items())
    }

    /// For a sum it does not depend on any address, since the order of the terms follows from it.
    fn slot_items(&self) -> u64 {
        match self.combine {
            _ if self.has_winners => winners::slot_items(self.dst.item_bytes),
            Combine::Add { .. } if self.has_scalars() => 1,
            Combine::Add { .. } => self.vector_items(),
            _ if self.has_vectors_of_extremes() => self.vector_items(),
            _ => extremes::slot_items(self.dst.item_bytes),
        }
    }

    fn slots(&self) -> u64 {
        self.dst.cols.div_ceil(self.slot_items())
    }

    /// The size of a total in a kernel.
    pub(super) fn total_bytes(&self) -> u64 {
        self.dst.item_bytes.max(4)
    }

    fn kernel(&self) -> &'static Kernel<OrderedParams> {
        let sums = match (self.combine, self.has_vectors_of(self.slot_items())) {
            _ if self.has_winners => &winners::scatter_add_won,
            (Combine::Add { .. }, _) if self.has_scalars() => &sums::scatter_add_scalars,
            (Combine::Add { .. }, true) if self.widens() => &sums::widening::scatter_add_vectors,
            (Combine::Add { .. }, false) if self.widens() => &sums::widening::scatter_add_items,
            (Combine::Add { .. }, true) => &sums::scatter_add_vectors,
            (Combine::Add { .. }, false) => &sums::scatter_add_items,
            _ if !self.has_vectors_of_extremes() => return extremes::ITEMS[self.dst.item_bytes],
            _ if self.dst.item_bytes == 2 => return &extremes::scatter_extreme_vectors_2,
            _ => return &extremes::scatter_extreme_vectors_4,
        };
        &sums[self.items.summed_as()]
    }

    /// For `len` entries, in tiles of `tile_len` by `lanes` slots.
    fn schedule(&self, len: u64, tile_len: u32, lanes: u32) -> Schedule {
        Schedule::new((len, self.dst.cols), tile_len, lanes, self.slot_items() as usize)
    }

    fn params(
        &self,
        stage: Stage,
        (list, len): (SortedList, u64),
        schedule: Schedule,
    ) -> OrderedParams {
        let (operands, len) = (self.operands(), len as u32);
        let stretch_blocks =
            Divisor::new(if self.is_by_stretches() { schedule.tiling.bands() } else { 1 });
        OrderedParams { operands, schedule, stretch_blocks, list, len, stage, ..Zeroable::zeroed() }
    }

    /// A sector of a column-major source has items for several tiles. It is still in the cache for the later ones only
    /// if one stretch of the rows is finished before the next.
    fn is_by_stretches(&self) -> bool {
        !self.src.has_dense_rows() && self.src.t().has_dense_rows()
    }

    fn shared_bytes(&self, params: &OrderedParams, threads: u32) -> u32 {
        params.shared(threads, (self.slot_items() * self.total_bytes()) as usize).bytes
    }

    fn launch(&self, steps: &mut Steps, params: &OrderedParams, threads: u32) {
        let shared_bytes = self.shared_bytes(params, threads);
        let grid = LaunchShape { blocks: params.schedule.blocks(), threads, shared_bytes };
        let params = OrderedParams { checks: steps.take_checks(), ..*params };
        steps.launch(self.kernel(), grid, &params);
    }

    /// The one launch of a short list and its threads, if the list is short enough.
    fn by_classes(&self, card: &Card) -> Option<(Schedule, u32)> {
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
        let schedule = self.schedule(classes, 1, lanes);
        let params = self.params(Stage::SHORT, (Zeroable::zeroed(), len), schedule);
        (self.shared_bytes(&params, threads) <= card.shared_bytes_per_block)
            .then_some((schedule, threads))
    }

    /// The tiles of a sorted list, and their threads.
    fn list_tiles(&self, card: &Card, len: u64) -> (Schedule, u32) {
        // Small blocks end sooner and more evenly, but shares of long, misaligned lines must stay short.
        let slots = self.slots();
        let is_misaligned =
            slots > WARP.into() && !self.dst.row_bytes().is_multiple_of(VECTOR_BYTES);
        // A large block has its SM to itself, which costs sums by key of very long lines more than it saves.
        let is_large = is_misaligned && (self.old == Old::KEPT || slots <= 1024);
        let threads = card.tuned(if is_large { MAX_THREADS } else { 128 }, WARP);
        let lanes = stretch(slots, card.tuned(WARP.into(), 8));
        let teams = threads / lanes;
        // A thread loads four lines at a time, and a second turn pays only on a GPU that is full. An odd
        // share spreads the teams over the banks of shared memory.
        let fills_gpu = len * slots >= card.sms * 4096;
        let share = SHORTEST_TILE.div_ceil(teams).max(if fills_gpu { 7 } else { 4 });
        let tile_len = teams * card.tuned(share, 3);
        // A stretch that is finished first should fit in the cache, but still write whole sectors. The teams stay as
        // they are, and with them the order of each sum.
        let fitting = card.l2_bytes / 2 / (self.src.rows * self.slot_items() * self.src.item_bytes);
        let narrow =
            card.tuned((1 << fitting.max(1).ilog2()).max(SECTOR_BYTES / self.dst.item_bytes), 4);
        if self.is_by_stretches() && narrow < lanes.into() {
            return (self.schedule(len, tile_len, narrow as u32), teams * narrow as u32);
        }
        (self.schedule(len, tile_len, lanes), threads)
    }

    /// The same for partial results. Few of those are used, so tiles are narrow and long, to save launches.
    fn partial_tiles(&self, card: &Card, len: u64) -> (Schedule, u32) {
        let (threads, slots) = (card.tuned(MAX_THREADS, WARP), self.slots());
        let lanes = stretch(slots, (4 * u64::from(threads) / len).clamp(2, card.tuned(32, 8)) & !1);
        let teams = threads / lanes;
        let share = len.div_ceil(teams.into()).min(card.tuned((LONGEST_TILE / teams).into(), 3));
        (self.schedule(len, teams * share as u32, lanes), threads)
    }

    /// The scatter of `len` partial results, which are in new scratch memory.
    fn of_partials(&self, steps: &mut Steps, len: u64) -> Self {
        let item_bytes = match self.combine {
            Combine::Add { .. } => self.total_bytes(),
            Combine::Min | Combine::Max => self.dst.item_bytes,
        };
        let src = steps.matrix((len, self.slots() * self.slot_items()), item_bytes);
        let items = if self.widens() { ElementType::F32 } else { self.items };
        Self { items, has_winners: false, src, ..*self }
    }

    /// Reduces a sorted list of `len`, and then the partial results, until one tile holds them.
    pub fn reduce_runs(&self, steps: &mut Steps, list: SortedList, len: u64) {
        let (schedule, mut threads) = self.list_tiles(steps.card, len);
        let (mut job, mut params) = (*self, self.params(Stage::SORTED, (list, len), schedule));
        while let len @ 1.. = params.schedule.partials() {
            let (next, address) = (job.of_partials(steps, len), steps.scratch::<u64>(len).address);
            (params.partials, params.partial_keys) = (next.src.as_lines(), Ptr::new(address));
            job.launch(steps, &params, threads);

            let keys = Index { address, stride: 8, limit: list.keys.limit, width: 8 };
            let schedule;
            (job, (schedule, threads)) = (next, next.partial_tiles(steps.card, len));
            params = job.params(Stage::PARTIALS, (SortedList::of(keys), len), schedule);
        }
        job.launch(steps, &params, threads);
    }

    fn atomically(&self, steps: &mut Steps, keys: Index) {
        let Self { src, dst, .. } = *self;
        let threads = steps.card.tuned(256, WARP);
        // A narrow tile has many lines, and so spares a popular row many updates.
        let narrow = dst.cols.min(steps.card.tuned(32, 8));
        let capacity = u64::from(threads) * ITEMS_PER_THREAD as u64;
        // Full threads take fewer instructions for each line, but a list of a few waves ends sooner in smaller tiles.
        let is_long = src.rows >= steps.card.tuned(steps.card.sms * 16_384, 1000);
        let thread_lines = if is_long { LINES_PER_THREAD } else { LINES_PER_THREAD / 2 };
        let most_lines = (capacity / narrow).min(u64::from(threads) * thread_lines as u64);
        let lines = src.rows.min(most_lines);
        let (lines, items) =
            (lines as u32, dst.cols.min(capacity / lines / narrow * narrow) as u32);
        let params = AtomicParams {
            operands: self.operands(),
            tiling: Tiling::new((src.rows, dst.cols), (lines, items)),
            keys,
            slots_log2: (4 * lines).next_power_of_two().ilog2().into(),
            checks: steps.take_checks(),
        };
        let kernel = match (self.combine, dst.item_bytes) {
            (Combine::Add { .. }, 4) => &sums::scatter_add_atomic_4,
            (Combine::Add { .. }, _) => &sums::scatter_add_atomic_8,
            (_, 4) => &extremes::scatter_extreme_atomic_4,
            _ => &extremes::scatter_extreme_atomic_8,
        };
        let shared = match dst.item_bytes {
            4 => params.shared::<u32>(threads),
            _ => params.shared::<u64>(threads),
        };
        let grid =
            LaunchShape { blocks: params.tiling.tiles(), threads, shared_bytes: shared.bytes };
        steps.launch(kernel, grid, &params);
    }
}
