//! A block for each row, which turns the summaries of its groups into a token. Its threads are a power of two.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::Global;
use cumat_device::raw::block::BlockReduce;
use cumat_device::raw::intrinsics::{block_dim_x, block_idx_x, opaque, thread_idx_x};
use cumat_device::raw::shared::{SharedLayout, SharedSlice};
use cumat_device::raw::warp::{Team, any, ballot, lane_id, rank};
use cumat_device::{Params, WARP};

use super::filter::{BlockFilter, Chosen};
use super::load::Logit;
use super::locate::{BlockLocate, Spot, Ties, pick_summed_lane};
use super::row::{Cost, Logits, Row, Stored};
use super::rules::{Cut, Filters, LAST_ORDINAL, NO_TOKEN, Softmax, logit, ordinal};
use super::summary::Summary;
use super::{Batch, GROUP, PIECE};
use crate::element::kernel_tables;

/// Stands for an invalid random number. No `f64` is this close to one.
const NO_SHARE: u64 = u64::MAX;

/// A warp goes through this many groups sooner than a block narrows them to one.
const FEW_GROUPS: u32 = 8;

kernel_tables! { Batch, T in scaled as "":
    draw_token = draw::<T>, registers = 64;
}

/// The shared memory of a block of this many threads.
pub const fn shared_bytes(threads: u32) -> u32 {
    let mut layout = SharedLayout::new();
    BlockDraw::new(&mut layout, threads, false);
    layout.bytes()
}

#[inline(always)]
unsafe fn draw<T: Logit>(batch: Params<Batch>) {
    let number = u64::from(block_idx_x());
    // SAFETY: the whole block has this row, and one thread writes its token.
    unsafe {
        BlockDraw::new(&mut SharedLayout::new(), block_dim_x(), false).run(
            #[inline(always)]
            |number| Row::<Stored<T>>::stored(&batch, number.into()),
            batch.filters::<Global>(number),
            #[inline(always)]
            || batch.random_share::<Global>(number, 0, 1),
            #[inline(always)]
            |number, drawn| batch.store_token(number.into(), drawn.token),
        );
    }
}

/// What a block has found out about its row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Drawn {
    /// The token, or [`NO_TOKEN`]. The rest then means nothing.
    pub token: u64,
    /// What the filters keep.
    pub cut: Cut,
    /// The length of the list of groups that hold all that, unless they [keep all](Filters::keep_all).
    pub chosen: u32,
    /// The largest logit.
    pub max: f32,
}

impl Drawn {
    /// That of a row which cannot be drawn from.
    pub(super) const NONE: Self = Self { token: NO_TOKEN, cut: Cut::NOTHING, chosen: 0, max: 0.0 };
}

/// The shared memory of a block. The whole block makes each call.
#[derive(Clone, Copy)]
pub(super) struct BlockDraw {
    /// The row's random share, which would take two registers until the end otherwise.
    share: SharedSlice<u64>,
    max: BlockReduce<u32>,
    search: BlockLocate,
    filter: BlockFilter,
}

impl BlockDraw {
    /// Logits are *sparse* if most have more bits to spare than all do. A select then skips the ordinals that do not
    /// occur.
    #[inline(always)]
    pub const fn new(layout: &mut SharedLayout, threads: u32, is_sparse: bool) -> Self {
        Self {
            share: layout.slice(1),
            max: BlockReduce::new(layout),
            search: BlockLocate::new(layout),
            filter: BlockFilter::new(layout, threads, is_sparse),
        }
    }

    /// Draws from the row that `row_of` gives for the block's number. One thread then calls `finish` with that
    /// number and the result.
    #[inline(always)]
    pub unsafe fn run<L: Logits>(
        self,
        row_of: impl Fn(u32) -> Row<L>,
        filters: Option<Filters>,
        share: impl Fn() -> Option<u64>,
        finish: impl Fn(u32, Drawn),
    ) {
        let row = row_of(block_idx_x());
        let finish = |drawn| {
            if thread_idx_x() == 0 {
                // Otherwise the block's number is held in registers until now.
                finish(opaque(block_idx_x()), drawn);
            }
        };
        // SAFETY: the whole block has this row, and so takes the same arms. A valid row keeps its largest
        // logit, which has a mass. One thread writes the share before a barrier.
        unsafe {
            if thread_idx_x() == block_dim_x() - 1 {
                self.share.store(0, share().unwrap_or(NO_SHARE));
            }
            let (max, least_lead) = self.extreme_leads(&row);
            let filters = filters.filter(|_| self.share.load(0) != NO_SHARE);
            let softmax = filters.and_then(|filters| Softmax::new(max, filters.scale, row.cols));
            let Some((filters, softmax)) = filters.zip(softmax) else { return finish(Drawn::NONE) };
            let (cut, chosen, spot) = if filters.keep_all() {
                (Cut::through(LAST_ORDINAL), 0, self.among_all(&row, &softmax))
            } else {
                // Otherwise the address of the leads is held in registers through the filters.
                let row = || row_of(opaque(block_idx_x()));
                let (cut, chosen) = self.filter.apply(row, &softmax, &filters, least_lead);
                (cut, chosen.len, self.among_kept(&row().logits, &softmax, cut, chosen))
            };
            // Otherwise the warp's number is held in a register until now.
            if opaque(thread_idx_x()) >= WARP {
                return;
            }
            let token = pick_token(&row_of(opaque(block_idx_x())), &softmax, (cut, chosen), spot);
            finish(Drawn { token: token.into(), cut, chosen, max });
        }
    }

    /// The largest lead of the row, and the least of this thread's that are not masked. It has a barrier.
    #[inline(always)]
    unsafe fn extreme_leads<L>(self, row: &Row<L>) -> (f32, f32) {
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
    unsafe fn among_all(self, row: &Row<impl Logits>, softmax: &Softmax) -> Spot {
        // SAFETY: the search asks only for the row's pieces and groups.
        unsafe {
            self.search.descend(
                (row.lead_pieces(), self.share.load(0)),
                #[inline(always)]
                |piece| row.mass_of_groups(softmax, piece),
                #[inline(always)]
                |group| {
                    let Summary { lead, sum } = row.summary(group);
                    softmax.group_mass(lead, sum)
                },
            )
        }
    }

    /// A few of the chosen groups, of which one has the token.
    #[inline(always)]
    unsafe fn among_kept<L: Logits>(
        self,
        logits: &L,
        softmax: &Softmax,
        cut: Cut,
        chosen: Chosen,
    ) -> Spot {
        let last = logit(cut.ordinal());
        // SAFETY: the search gives a chosen group with a mass that is kept.
        unsafe {
            self.search.locate(
                (chosen.len, FEW_GROUPS),
                L::LANES,
                self.share.load(0),
                Ties { kept: cut.ties(), mass: softmax.mass(last) },
                #[inline(always)]
                |number| {
                    let (mut mass, mut ties) = (0, 0);
                    logits.visit_group(
                        chosen.group(number),
                        Cost::Heavy,
                        |logit| logit >= last,
                        #[inline(always)]
                        |_, logit| {
                            mass += if logit > last { softmax.mass(logit) } else { 0 };
                            ties += u32::from(logit == last);
                        },
                    );
                    (mass, ties)
                },
            )
        }
    }
}

/// The token at a spot among the `chosen` groups, or in a group of the row if none was chosen. The whole warp makes this
/// call.
#[inline(always)]
unsafe fn pick_token(
    row: &Row<impl Logits>,
    softmax: &Softmax,
    (cut, chosen): (Cut, u32),
    mut spot: Spot,
) -> u32 {
    let (last, chosen) = (logit(cut.ordinal()), Chosen { list: row.sums(), len: chosen });
    loop {
        // SAFETY: all lanes are here. The masses of chosen groups are exact, so one from the spot on has the rest.
        unsafe {
            let first =
                GROUP as u32 * if chosen.len == 0 { spot.part } else { chosen.group(spot.part) };
            let own = row.logits.logit(first + lane_id());
            let ties = ballot(own == last);
            let is_kept = (own > last) | (own == last) & (rank(ties) < spot.ties);
            let mass = if is_kept { softmax.mass(own) } else { 0 };
            let sums @ (_, total) = Team::new(WARP).sums(mass);
            if any((spot.rest < total) | (chosen.len == 0)) {
                return first + pick_summed_lane(mass, sums, spot.rest).0;
            }
            let ties = spot.ties.saturating_sub(ties.count_ones());
            spot = Spot { part: opaque(spot.part + 1), rest: spot.rest - total, ties };
        }
    }
}
