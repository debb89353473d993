//! Plans the scatter-add by [`cumat_kernels::scatter_add::buckets`].

use cumat_kernels::divisor::Divisor;
use cumat_kernels::index::Index;
use cumat_kernels::scatter_add::buckets::combine::*;
use cumat_kernels::scatter_add::buckets::partition::*;
use cumat_kernels::scatter_add::buckets::{Partitioned, Split, TILES_PER_THREAD, sum_words};
use cumat_kernels::{MAX_THREADS, VECTOR_BYTES, Vector, WARP};

use super::job::{Combine, Scatter};
use crate::driver::{Card, LaunchShape};
use crate::runtime::Steps;

/// With more, a tile has under two entries for each.
const MOST_BUCKETS: u64 = 4096;

/// One block loads them all, and more would hold up its launch.
const MOST_SAMPLES: u64 = 4096;

/// With fewer samples for a part, chance would split some buckets of a uniform list.
const FEWEST_PART_SAMPLES: u64 = 16;

/// Scratch memory for each index, which leaves room for alignment under the 31 that are documented.
const SCRATCH_BYTES: u64 = 30;

/// How a scatter-add is cut into tiles, buckets and parts. The bits of its sums follow from that, so it depends on no
/// address or layout.
pub(super) struct Buckets<'a> {
    job: &'a Scatter,
    tile_threads: u32,
    threads: u32,
    bucket_rows: u64,
}

/// Whether buckets take less time than a sort, for skewed keys too.
fn suits(card: &Card, job: &Scatter) -> bool {
    let (len, cols, rows) = (job.src.rows, job.src.cols, job.dst.rows);
    let is_float_sum = matches!(job.combine, Combine::Add { .. }) && job.items.is_float();
    // A shorter list takes one launch. From here on, a popular key holds that up for longer than these take.
    let is_long = len >= card.tuned(if cols <= 4 { 3000 } else { 8192 }, 300);
    // Buckets take several times the instructions for each item, and save only the sort's for each row.
    let is_narrow = cols <= card.tuned(16, 9) && len * cols * cols <= 15 << 20;
    // Rows of several items are read twice, in no order.
    let is_cached = cols == 1 || len * job.src.row_bytes() <= card.l2_bytes / 2;
    // Every cell is visited, and the more there are, the fewer parts fit in the scratch memory.
    let is_dense = rows <= len * (16 / cols).min(4);
    is_float_sum && !job.widens() && is_long && is_narrow && is_cached && is_dense
}

impl<'a> Buckets<'a> {
    /// Unless a sort would do better.
    pub fn new(card: &Card, job: &'a Scatter) -> Option<Self> {
        if !suits(card, job) {
            return None;
        }
        // Tiles are as short as they can be while each, and the sample, has an SM to itself.
        let filling = job.src.rows.div_ceil((card.sms - 1).max(1) * ENTRIES_PER_THREAD as u64);
        let tile_threads = filling.next_power_of_two().clamp(128, MAX_THREADS.into()) as u32;
        let (tile_threads, threads) = card.tuned((tile_threads, MAX_THREADS), (WARP, WARP));
        let mut plan = Self { job, tile_threads, threads, bucket_rows: 1 };

        // An SM holds two blocks, and the driver takes 1 KiB of its shared memory for each.
        let room = (card.shared_bytes_per_sm / 2 - 1024).min(card.shared_bytes_per_block.into());
        let cell_bytes = 4 + 4 * u64::from(sum_words(job.total_bytes()));
        let most_cells =
            card.tuned(room.checked_sub(plan.shared_bytes().into())? / cell_bytes, 100);
        let fewest = job.dst.rows.div_ceil((most_cells / job.dst.cols).max(1));
        // Buckets come in whole waves of blocks. With little work, each SM keeps one place free for a part.
        let is_little = job.src.rows * job.src.cols <= card.sms * 1024;
        let wave = card.tuned(if is_little { card.sms } else { 2 * card.sms }, 4);
        plan.bucket_rows = job.dst.rows.div_ceil(fewest.next_multiple_of(wave)).max(1);
        while plan.partition_shared_bytes() > card.shared_bytes_per_block
            && plan.tile_threads > WARP
        {
            plan.tile_threads /= 2;
        }
        let fits = (1..=MOST_BUCKETS).contains(&plan.buckets())
            && plan.tiles() <= u64::from(threads) * TILES_PER_THREAD as u64
            && plan.shared_bytes() <= card.shared_bytes_per_block
            && plan.most_parts() >= 2;
        fits.then_some(plan)
    }

    fn buckets(&self) -> u64 {
        self.job.dst.rows.div_ceil(self.bucket_rows)
    }

    fn cells(&self) -> u64 {
        self.bucket_rows * self.job.dst.cols
    }

    fn tile_len(&self) -> u64 {
        u64::from(self.tile_threads) * ENTRIES_PER_THREAD as u64
    }

    fn tiles(&self) -> u64 {
        self.job.src.rows.div_ceil(self.tile_len())
    }

    /// Single items are partitioned along with their keys, which spares a scattered load for each.
    fn listed_item_bytes(&self) -> u64 {
        if self.job.src.cols == 1 { self.job.src.item_bytes } else { 0 }
    }

    fn starts(&self) -> u64 {
        (self.tiles() + 1) * (self.buckets() + 1)
    }

    fn samples(&self) -> u64 {
        let most = self.tile_len().min(self.job.src.rows).min(MOST_SAMPLES);
        most - most % u64::from(SAMPLE_RUN)
    }

    /// As many as the samples tell apart, and the scratch memory has room for.
    fn most_parts(&self) -> u64 {
        let spare = (SCRATCH_BYTES - 4 - self.listed_item_bytes()) * self.job.src.rows;
        let part_bytes =
            self.cells() * (self.job.total_bytes() + 1) + 2 * size_of::<Split>() as u64 + 4;
        (spare.saturating_sub(2 * self.starts()) / part_bytes)
            .min(self.samples() / FEWEST_PART_SAMPLES)
    }

    fn partition_shared_bytes(&self) -> u32 {
        let (buckets, item_bytes) = (self.buckets().min(MOST_BUCKETS), self.listed_item_bytes());
        PartitionShared::new(buckets as u32, self.tile_len() as u32, item_bytes as u32).bytes
    }

    fn shared_bytes(&self) -> u32 {
        let words = sum_words(self.job.total_bytes());
        CombineShared::new(self.cells() as u32, words, self.tiles() as u32).bytes
    }

    pub fn run(&self, steps: &mut Steps, keys: Index) {
        let (Scatter { items, src, .. }, card) = (*self.job, steps.card);
        let (list, partials) = (self.partition(steps, keys), self.most_parts() * self.cells());
        let params = CombineParams {
            operands: self.job.operands(),
            list,
            partials: steps.scratch::<u8>(partials * self.job.total_bytes()).address,
            touched: steps.scratch::<u8>(partials).address,
            cols: Divisor::new(src.cols),
            bucket_rows: self.bucket_rows as u32,
            is_merge: 0,
        };
        let kernel =
            if src.cols == 1 { &bucket_sums_single[items] } else { &bucket_sums_rows[items] };
        let (blocks, threads) = (self.most_parts() + self.buckets(), self.threads);
        steps.launch(
            kernel,
            LaunchShape { blocks, threads, shared_bytes: self.shared_bytes() },
            &params,
        );
        if !has_merging_launch(self.cells() as u32, threads) {
            return;
        }
        // Few cells are merged, and small blocks spread them over more SMs.
        let (blocks, threads) = card.tuned((2 * card.sms, 256), (3, WARP));
        let params = CombineParams { is_merge: 1, ..params };
        steps.launch(kernel, LaunchShape { blocks, threads, shared_bytes: 0 }, &params);
    }

    fn partition(&self, steps: &mut Steps, keys: Index) -> Partitioned {
        let (len, samples, item_bytes) =
            (self.job.src.rows, self.samples(), self.listed_item_bytes());
        let mut room =
            |bytes: u64| steps.scratch::<Vector>((len * bytes).div_ceil(VECTOR_BYTES)).address;
        let list = Partitioned {
            entries: room(4),
            items: if item_bytes > 0 { room(item_bytes) } else { 0 },
            starts: steps.scratch::<u16>(self.starts()).address,
            splits: steps.scratch::<Split>(2 * self.most_parts()).address,
            summed: steps.scratch::<u32>(self.most_parts()).address,
            buckets: self.buckets() as u32,
            tiles: self.tiles() as u32,
            tile_len: self.tile_len() as u32,
            most_parts: self.most_parts() as u32,
        };
        let params = PartitionParams {
            keys,
            src: self.job.src.as_lines(),
            item_bytes,
            list,
            bucket_rows: Divisor::new(self.bucket_rows),
            len: len as u32,
            samples: samples as u32,
            sample_stride: (len / samples) as u32 * SAMPLE_RUN,
            part_samples: samples.div_ceil(self.most_parts()) as u32,
            checks: steps.take_checks(),
        };
        let (threads, shared_bytes) = (self.tile_threads, self.partition_shared_bytes());
        let grid = LaunchShape { blocks: 1 + self.tiles(), threads, shared_bytes };
        steps.launch(&bucket_partition, grid, &params);
        list
    }
}
