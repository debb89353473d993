//! The one pass over all of a long row, which finds the lead of each group.

use bytemuck::{Pod, Zeroable};
use cumat_device::operator::Unsigned;
use cumat_device::raw::divisor::Divisor;
use cumat_device::raw::intrinsics::{index_1d, load, opaque, store};
use cumat_device::raw::warp::Team;
use cumat_device::{Params, VECTOR_BYTES, Vector, WARP};

use super::{Key, Row, Source};
use crate::element::kernel_tables;
use crate::lines::Lines;

/// Vectors that a lane loads together, all from one group.
const LANE_VECTORS: usize = 4;

/// The smallest group.
pub const LANE_BYTES: u64 = LANE_VECTORS as u64 * VECTOR_BYTES;

/// What a warp loads together. Its *span* is that much, or one group if that is more.
pub const WARP_BYTES: u64 = WARP as u64 * LANE_BYTES;

/// Parameters of `top_k_leads`, whose grid has a warp for each span of each row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct LeadParams {
    /// The rows.
    pub src: Source,
    /// Receives an ordinal for each group of each row.
    pub leads: Lines,
    /// Enough spans for any row.
    pub row_spans: Divisor,
    /// A group has two to this power keys, and at least [`LANE_BYTES`].
    pub group_bits: u32,
    /// Enough groups for any row. One that a row lacks has the last ordinal as its lead.
    pub groups: u32,
}

kernel_tables! { LeadParams, K in [2 4 8]:
    top_k_leads = find_leads::<K>, registers = 48;
}

/// Parameters of `top_k_leads_across`, whose grid has a thread for each row of each group.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct AcrossParams {
    /// The rows, which are not dense.
    pub src: Source,
    /// As for `top_k_leads`.
    pub leads: Lines,
    /// How many rows there are.
    pub rows: Divisor,
    /// As for `top_k_leads`.
    pub group_bits: u32,
    /// As for `top_k_leads`.
    pub groups: u32,
}

kernel_tables! { AcrossParams, K in [2 4 8]:
    top_k_leads_across = find_leads_across::<K>, registers = if size_of::<K>() == 8 { 64 } else { 48 };
}

/// Adjacent lanes take adjacent rows, and so adjacent keys of a column-major matrix.
#[inline(always)]
unsafe fn find_leads_across<K: Key>(p: Params<AcrossParams>) {
    /// Keys that are loaded together.
    const BATCH: usize = 16;

    let (group, number) = p.rows.div_rem(index_1d());
    if group >= p.groups.into() {
        return;
    }
    let (first, mut lead) = (group << p.group_bits, K::Ordinal::MAX);
    // SAFETY: the row has the group's first key, and only this thread has the place for its lead.
    unsafe {
        if first < p.src.cols {
            let (part, mut next) = (p.src.row(number).part(first, 1 << p.group_bits), 0);
            while next < part.len as u32 {
                let keys: [K; BATCH] = part.keys(next, 1);
                for i in 0..BATCH {
                    lead = lead.min(keys[i].ordinal(&part.order));
                }
                next = opaque(next + BATCH as u32);
            }
        }
        store(p.leads.at(number, group), lead);
    }
}

#[inline(always)]
unsafe fn find_leads<K: Key>(p: Params<LeadParams>) {
    let (row, span) = p.row_spans.div_rem(index_1d() / u64::from(WARP));
    if row < p.src.rows {
        let groups = Groups::new::<K>(p.src.row(row), p.group_bits);
        // SAFETY: the whole warp has this row, and each of its groups has a place for its lead.
        unsafe {
            if let Some((group, lead)) = groups.lead_in::<K>(span as u32, p.groups) {
                store(p.leads.at(row, group.into()), lead);
            }
        }
    }
}

/// A row, cut into groups. Those of a dense one start on whole vectors, so the first may lack some keys, as the
/// last may.
#[derive(Clone, Copy)]
pub(super) struct Groups {
    pub row: Row,
    /// A group has two to this power keys.
    pub bits: u32,
    /// Keys that the first group lacks.
    pub skew: u32,
}

impl Groups {
    #[inline(always)]
    pub fn new<K: Key>(row: Row, bits: u32) -> Self {
        let is_dense = row.stride == size_of::<K>() as u64;
        let skew =
            if is_dense { (row.address % VECTOR_BYTES) as u32 / size_of::<K>() as u32 } else { 0 };
        Self { row, bits, skew }
    }

    #[inline(always)]
    pub fn len(&self) -> u32 {
        ((self.row.len + u64::from(self.skew) - 1) >> self.bits) as u32 + 1
    }

    /// The position of a group's key. If the group lacks that key, it is not in the row.
    #[inline(always)]
    pub fn position(&self, group: u32, key: u32) -> u64 {
        (u64::from(group) << self.bits | u64::from(key)).wrapping_sub(self.skew.into())
    }

    /// Two to this power lanes share a group.
    #[inline(always)]
    fn team_bits<K>(&self) -> u32 {
        (self.bits - (LANE_BYTES / size_of::<K>() as u64).ilog2()).min(WARP.ilog2())
    }

    #[inline(always)]
    pub fn spans<K>(&self) -> u32 {
        ((self.len() - 1) >> (WARP.ilog2() - self.team_bits::<K>())) + 1
    }

    /// Reads a span, and gives each of its groups that is under `end`, with its lead, to one lane. The
    /// whole warp makes this call.
    #[inline(always)]
    pub unsafe fn lead_in<K: Key>(&self, span: u32, end: u32) -> Option<(u32, K::Ordinal)> {
        let team_bits = self.team_bits::<K>();
        let team = Team::new(1 << team_bits);
        let group = (span << (WARP.ilog2() - team_bits)) + (team.first_lane >> team_bits);
        let team_keys = (LANE_BYTES as u32 / size_of::<K>() as u32) << team_bits;
        let (mut lead, mut key) = (K::Ordinal::MAX, 0);
        while key < 1 << self.bits {
            let (first, len) = (self.position(group, key) as i64, self.row.len as i64);
            if first >= len {
                break;
            }
            let is_whole = (first >= 0) & (first + i64::from(team_keys) <= len);
            // SAFETY: vectors are adjacent keys within the row, and the skew aligns them.
            lead = lead.min(unsafe {
                match is_whole & (self.row.stride == size_of::<K>() as u64) {
                    true => least_of_vectors::<K>(&self.row, first as u64, team),
                    false => least_of_keys::<K>(&self.row, first, team),
                }
            });
            key += team_keys;
        }
        // SAFETY: all lanes are here.
        let lead = unsafe { team.min(lead) };
        ((team.member == 0) & (group < end)).then_some((group, lead))
    }
}

/// The least ordinal in this lane's share of the team's keys from `first`.
#[inline(always)]
unsafe fn least_of_vectors<K: Key>(row: &Row, first: u64, team: Team) -> K::Ordinal {
    let origin = row.address + first * size_of::<K>() as u64;
    let mut vectors = [Vector::zeroed(); LANE_VECTORS];
    for i in 0..LANE_VECTORS {
        let offset = (i as u32 * team.lanes + team.member) * VECTOR_BYTES as u32;
        // SAFETY: all the team's keys are in the row, and the first is aligned to a vector.
        vectors[i] = unsafe { load(origin + u64::from(offset)) };
    }
    let mut least = K::Ordinal::MAX;
    for i in 0..LANE_VECTORS {
        for key in 0..size_of::<Vector>() / size_of::<K>() {
            least = least.min(K::unpack(vectors[i], key).ordinal(&row.order));
        }
    }
    least
}

/// The same for any stride. A key beyond either end of the row counts as the one at that end, which is
/// in the same group.
#[inline(always)]
unsafe fn least_of_keys<K: Key>(row: &Row, first: i64, team: Team) -> K::Ordinal {
    /// Keys that are loaded together.
    const BATCH: u32 = 8;

    let (mut least, mut done) = (K::Ordinal::MAX, 0);
    while done < LANE_BYTES as u32 / size_of::<K>() as u32 {
        for i in 0..BATCH {
            let position = first + i64::from((done + i) * team.lanes + team.member);
            // SAFETY: the position is clamped to the row, which is not empty.
            let key = unsafe { row.key::<K>((position.max(0) as u64).min(row.len - 1)) };
            least = least.min(key.ordinal(&row.order));
        }
        done = opaque(done + BATCH);
    }
    least
}
