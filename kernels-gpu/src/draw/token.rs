//! A block for each row, which turns the summaries of its groups into a token.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, load, opaque, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{ballot, lane_id, rank, warp_id};

use super::filter::{BlockFilter, Chosen};
use super::load::Logit;
use super::locate::{BlockLocate, Spot, Ties, pick_lane};
use super::row::Row;
use super::rules::{Cut, NO_TOKEN, Softmax, logit, ordinal};
use super::{Batch, GROUP, PIECE};
use crate::element::kernel_tables;

/// Stands for an invalid random number. No `f64` is this close to one.
const NO_SHARE: u64 = u64::MAX;

/// Parameters of `draw_token`, whose grid has a block for each row. Its threads are a power of two.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TokenParams {
    /// The rows, after `draw_summary`.
    pub batch: Batch,
    /// Room for a `u32` for each group of each row.
    pub chosen: u64,
}

kernel_tables! { TokenParams, T in scaled as "":
    draw_token = draw::<T>, registers = 64;
}

/// The shared memory of a block of this many threads.
pub const fn shared_bytes(threads: u32) -> u32 {
    let mut layout = SharedLayout::new();
    BlockDraw::new(&mut layout, threads);
    layout.bytes()
}

#[inline(always)]
unsafe fn draw<T: Logit>(p: Params<TokenParams>) {
    let number = u64::from(block_idx_x());
    let (row, block) =
        (Row::new(&p.batch, number), BlockDraw::new(&mut SharedLayout::new(), block_dim_x()));
    // SAFETY: the whole block has this row, and so takes the same arms. A valid row keeps its largest
    // logit, which has a mass. One thread writes the share before a barrier, and one the token.
    unsafe {
        let filters = p.batch.filters(number);
        if thread_idx_x() == block_dim_x() - 1 {
            block.share.store(0, p.batch.random_share(number).unwrap_or(NO_SHARE));
        }
        let (max, least_lead) = block.extreme_leads(&row);
        let filters = filters.filter(|_| block.share.load(0) != NO_SHARE);
        let softmax = filters.and_then(|filters| Softmax::new(max, filters.scale, row.cols));
        let token = match filters.zip(softmax) {
            Some((filters, softmax)) if filters.keep_all() => block.among_all::<T>(&row, &softmax),
            Some((filters, softmax)) => {
                let list = p.chosen + number * u64::from(row.groups) * 4;
                let (cut, chosen) =
                    block.filter.apply::<T>(&row, &softmax, &filters, least_lead, list);
                // Otherwise the address of the leads is held in registers through the filters.
                let row = Row::new(&p.batch, opaque(block_idx_x()).into());
                block.among_kept::<T>(&row, &softmax, cut, block.filter.narrow(&row, cut, chosen))
            }
            None => NO_TOKEN,
        };
        if thread_idx_x() == 0 {
            // Otherwise the row's number is held in registers until now.
            p.batch.store_token(opaque(block_idx_x()).into(), token);
        }
    }
}

/// The shared memory of a block. The whole block makes each call, and only its first warp gets a token.
#[derive(Clone, Copy)]
struct BlockDraw {
    /// The row's random share, which would take two registers until the end otherwise.
    share: SharedSlice<u64>,
    max: BlockReduce<u32>,
    search: BlockLocate,
    filter: BlockFilter,
}

impl BlockDraw {
    #[inline(always)]
    const fn new(layout: &mut SharedLayout, threads: u32) -> Self {
        Self {
            share: layout.slice(1),
            max: BlockReduce::new(layout),
            search: BlockLocate::new(layout),
            filter: BlockFilter::new(layout, threads),
        }
    }

    /// The largest lead of the row, and the least of this thread's that are not masked. It has a barrier.
    #[inline(always)]
    unsafe fn extreme_leads(self, row: &Row) -> (f32, f32) {
        let (mut piece, mut most, mut least) = (thread_idx_x(), f32::NEG_INFINITY, f32::INFINITY);
        // SAFETY: the row has these pieces, and all threads reach the reduction.
        unsafe {
            while piece < row.lead_pieces() {
                let leads = row.leads(piece);
                for i in 0..PIECE {
                    most = most.max(leads[i]);
                    least = if leads[i] >= f32::MIN { least.min(leads[i]) } else { least };
                }
                piece += block_dim_x();
            }
            (logit(self.max.min(ordinal(most))), least)
        }
    }

    /// With no filter, the summaries lead to one group, and no other is read.
    #[inline(always)]
    unsafe fn among_all<T: Logit>(self, row: &Row, softmax: &Softmax) -> u64 {
        // SAFETY: the search gives a piece of the leads, and then whole warps go on. The group that has a
        // mass has a logit with one.
        unsafe {
            let Spot { part: piece, rest, .. } = self.search.locate(
                row.lead_pieces(),
                self.share.load(0),
                Ties { kept: 0, mass: 0 },
                #[inline(always)]
                |piece| (row.mass_of_groups(softmax, piece), 0),
            );
            if warp_id() != 0 {
                return NO_TOKEN;
            }
            let first = piece * PIECE as u32;
            let offset = 4 * u64::from(first + lane_id() % PIECE as u32);
            let mass = softmax.group_mass(load(row.leads + offset), load(row.sums + offset));
            let (group, rest) = pick_lane(if lane_id() < PIECE as u32 { mass } else { 0 }, rest);
            let first = (first + group) * GROUP as u32;
            let mass = softmax.mass(row.logit::<T>(first + lane_id()));
            (first + pick_lane(mass, rest).0).into()
        }
    }

    #[inline(always)]
    unsafe fn among_kept<T: Logit>(
        self,
        row: &Row,
        softmax: &Softmax,
        cut: Cut,
        chosen: Chosen,
    ) -> u64 {
        let last = logit(cut.ordinal());
        // SAFETY: the search gives a chosen group with a mass that is kept, and then whole warps go on.
        unsafe {
            let Spot { part, rest, ties } = self.search.locate(
                chosen.len,
                self.share.load(0),
                Ties { kept: cut.ties(), mass: softmax.mass(last) },
                #[inline(always)]
                |number| {
                    let (mut mass, mut ties) = (0, 0);
                    let add = |logit| {
                        mass += if logit > last { softmax.mass(logit) } else { 0 };
                        ties += u32::from(logit == last);
                    };
                    row.visit_group::<T>(chosen.group(number), |logit| logit >= last, add);
                    (mass, ties)
                },
            );
            if warp_id() != 0 {
                return NO_TOKEN;
            }
            let first = chosen.group(part) * GROUP as u32;
            let own = row.logit::<T>(first + lane_id());
            let is_kept = (own > last) | (own == last) & (rank(ballot(own == last)) < ties);
            (first + pick_lane(if is_kept { softmax.mass(own) } else { 0 }, rest).0).into()
        }
    }
}
