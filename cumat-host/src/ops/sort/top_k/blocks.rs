//! Top-k with a block for each row: the size of its groups, and who finds their leads.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::key::KeyOrder;
use cumat_kernels::select::leads::*;
use cumat_kernels::select::long::{LeadSearch, LongParams, shared_bytes, top_k_long};
use cumat_kernels::{MAX_THREADS, VECTOR_BYTES, WARP};

use super::{TopK, plan};
use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::copy::plan::thread_for_each;
use crate::runtime::Steps;

/// Every GPU has this much for a block, so the same `k` fit on all.
const BLOCK_SHARED_BYTES: u32 = 48 << 10;

/// Leads in scratch memory, for each SM. More would hardly shorten the second reading of a row.
const LEAD_BYTES_PER_SM: u64 = 128 << 10;

/// Keeps the keys of as many groups as a block can choose under 2^31. One such group holds any row that
/// is too short for groups to help.
const MAX_GROUP_BITS: u32 = 18;

/// A block that selects takes about this many times as long for a byte as one that finds leads.
const SELECTION_COST: u64 = 4;

pub(super) struct Blocks {
    search: LeadSearch,
    /// Unless each block finds its own.
    leads: Option<ScratchLeads>,
}

/// Leads that a launch of their own finds.
struct ScratchLeads {
    /// The rows that it takes at a time.
    rows: u64,
    /// Whether they are too many for one block to select from, and get a top-k of their own.
    are_ranked: bool,
}

impl Blocks {
    /// There is none if the shared memory of a block cannot hold `k` keys.
    pub fn new(card: &Card, src: Region, k: u64) -> Option<Self> {
        if k > card.tuned(BLOCK_SHARED_BYTES.into(), 80) {
            return None;
        }
        // The chosen groups of a random row have a few more than `k` keys within their bound.
        let capacity = if k == 1 { 1 } else { k + k / 4 + card.tuned(16, 1) }.min(src.cols) as u32;
        let direct = LeadSearch { capacity, threads: MAX_THREADS, ..LeadSearch::zeroed() };
        let spare_bytes = BLOCK_SHARED_BYTES.checked_sub(shared_bytes(src.item_bytes, &direct))?;
        let finish = |bits: Option<u32>, leads: Option<ScratchLeads>, bytes: u64| {
            let blocks = leads.as_ref().map_or(src.rows, |leads| leads.rows);
            let (groups, group_bits) =
                bits.map_or((0, MAX_GROUP_BITS), |bits| (groups(src, bits) as u32, bits));
            let threads = threads(card, src, blocks, bytes, capacity);
            Some(Self { search: LeadSearch { groups, group_bits, threads, ..direct }, leads })
        };

        // A block reads `cols / size` leads and `k * size` keys, which is least if these are equal.
        let best_bits = root_bits(src, k, 2);
        // Choosing most of the groups would save nothing.
        if src.cols >> best_bits < k + k / 2 {
            return finish(None, None, SELECTION_COST * src.row_bytes());
        }
        // Beyond this size, too much of a row is read twice.
        let most_bits = (src.cols / (8 * k)).max(1).ilog2().clamp(best_bits, MAX_GROUP_BITS);
        let own_bits = bits_within(src, spare_bytes.into()).max(best_bits);
        // A block reads this much in the time that another launch takes. Longer rows need two blocks for
        // each SM to keep the memory busy.
        let is_quick = src.row_bytes() <= card.tuned(128 << 10, 1 << 10);
        // A block takes a sector for each key of a column-major matrix. That beats a second launch only for a few
        // short rows.
        let is_across = plan::is_across(src)
            && (src.cols >= card.tuned(4096, 0) || src.rows * src.cols >= 1 << 20);
        if own_bits <= most_bits && !is_across && (is_quick || src.rows >= 2 * card.sms) {
            return finish(Some(own_bits), None, src.row_bytes());
        }

        // A batch has two blocks for each SM, if that keeps the groups small enough.
        let scratch_bytes = card.sms * card.tuned(LEAD_BYTES_PER_SM, 1 << 10);
        let least_bits =
            bits_within(src, scratch_bytes / src.rows.min(2 * card.sms)).min(most_bits);
        // A block takes longer over this many leads than two more launches do, which sort `k` twice.
        let are_ranked = src.cols >> least_bits.max(best_bits) >= card.tuned(24 * (1024 + k), 64);
        let bits = match are_ranked {
            true => root_bits(src, k, 3),
            // A thread for each group of a few rows would leave most of a GPU idle, and one lead is quickly chosen.
            false if k == 1 && plan::is_across(src) => best_bits.min(filling_bits(card, src)),
            false => best_bits,
        };
        let bits = bits.max(least_bits);
        let most_rows = (scratch_bytes / (groups(src, bits) * lead_bytes(src))).max(1);
        let rows = src.rows.div_ceil(src.rows.div_ceil(most_rows));
        let leads = ScratchLeads { rows, are_ranked };
        finish(Some(bits), Some(leads), SELECTION_COST * (k << bits) * src.item_bytes)
    }

    pub fn launch(&self, steps: &mut Steps, top_k: &TopK) {
        let Some(ScratchLeads { rows, are_ranked }) = self.leads else {
            return select(steps, top_k, self.search);
        };
        for first in (0..top_k.src.rows).step_by(rows as usize) {
            let batch = top_k.rows(first..top_k.src.rows.min(first + rows));
            steps.scope(|steps| {
                let leads = find_leads(steps, &batch, &self.search);
                let ranked = if are_ranked { rank(steps, leads, batch.positions.cols) } else { 0 };
                select(steps, &batch, LeadSearch { leads: leads.address, ranked, ..self.search });
            });
        }
    }
}

fn lead_bytes(src: Region) -> u64 {
    src.item_bytes.max(4)
}

/// The keys that a row's groups cover. The first starts less than a vector before the row.
fn covered_keys(src: Region) -> u64 {
    src.cols + VECTOR_BYTES / src.item_bytes - 1
}

fn groups(src: Region, bits: u32) -> u64 {
    covered_keys(src).div_ceil(1 << bits)
}

/// The bits of the smallest groups whose leads take no more than `bytes` for a row.
fn bits_within(src: Region, bytes: u64) -> u32 {
    let leads = (bytes / lead_bytes(src)).max(1);
    covered_keys(src).div_ceil(leads).next_power_of_two().ilog2()
}

/// The bits of a group of about this root of `cols / k` keys.
fn root_bits(src: Region, k: u64, root: u32) -> u32 {
    let least = (LANE_BYTES / src.item_bytes).ilog2();
    (src.cols / k).ilog2().div_ceil(root).clamp(least, MAX_GROUP_BITS)
}

/// The bits of the largest groups of which there is one for each lane of a GPU's schedulers.
fn filling_bits(card: &Card, src: Region) -> u32 {
    (src.rows * src.cols / (card.sms * 128)).max(LANE_BYTES / src.item_bytes).ilog2()
}

/// Threads for each of `blocks`, which each take as long as finding the leads of `bytes`.
fn threads(card: &Card, src: Region, blocks: u64, bytes: u64, capacity: u32) -> u32 {
    // What the kernels' registers allow.
    let sm_threads = if src.item_bytes == 8 { 512 } else { 1024 };
    // With these, all blocks run at once, and each thread has something to load.
    let filling = 1 << (card.sms * sm_threads / blocks).min(bytes / LANE_BYTES).max(1).ilog2();
    // Otherwise small blocks have less to do between passes, and an SM has more of them to overlap.
    // On an H100 it is best to give a thread 512 bytes, and all but the smallest sorts two warps.
    let efficient = (bytes / 512).max(capacity.min(64).into()).next_power_of_two().min(256);
    let threads = if filling >= 128 { filling } else { efficient.max(filling) };
    threads.clamp(WARP.into(), card.tuned(MAX_THREADS, 64).into()) as u32
}

fn find_leads(steps: &mut Steps, top_k: &TopK, search: &LeadSearch) -> Region {
    let (&LeadSearch { groups, group_bits, .. }, src) = (search, top_k.src);
    let leads = steps.matrix((src.rows, groups.into()), lead_bytes(src));
    if plan::is_across(src) {
        let (lines, rows) = (leads.as_lines(), Divisor::new(src.rows));
        let params = AcrossParams { src: top_k.source(), leads: lines, rows, group_bits, groups };
        let grid = thread_for_each(steps.card, leads.rows * leads.cols);
        steps.launch(&top_k_leads_across[src.item_bytes], grid, &params);
        return leads;
    }
    let spans = leads.cols.div_ceil((WARP_BYTES / (src.item_bytes << group_bits)).max(1));
    // Small blocks spread one row over many SMs.
    let threads = steps.card.tuned(128, 64);
    let blocks = (src.rows * spans).div_ceil((threads / WARP).into());
    let (lines, row_spans) = (leads.as_lines(), Divisor::new(spans));
    let params = LeadParams { src: top_k.source(), leads: lines, row_spans, group_bits, groups };
    steps.launch(
        &top_k_leads[src.item_bytes],
        LaunchShape { blocks, threads, shared_bytes: 0 },
        &params,
    );
    leads
}

/// Finds the `k` groups with the first leads, and returns the address of their numbers.
fn rank(steps: &mut Steps, leads: Region, k: u64) -> u64 {
    let ordinal = if leads.item_bytes == 8 { ElementType::U64 } else { ElementType::U32 };
    let (order, positions) = (KeyOrder::new(ordinal, false), steps.matrix((leads.rows, k), 4));
    plan::top_k(steps, &TopK { order, src: leads, values: None, positions });
    positions.address
}

fn select(steps: &mut Steps, top_k: &TopK, search: LeadSearch) {
    let (src, dst, key_bytes) = (top_k.source(), top_k.results(), top_k.src.item_bytes);
    let shared_bytes = shared_bytes(key_bytes, &search);
    let grid = LaunchShape { blocks: src.rows, threads: search.threads, shared_bytes };
    steps.launch(&top_k_long[key_bytes], grid, &LongParams { src, dst, search });
}
