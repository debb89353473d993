//! One row of a batch: its logits, the summaries of its groups, and their masses.

use core::marker::PhantomData;
use core::num::NonZeroU32;

use cumat_device::VECTOR_BYTES;
use cumat_device::raw::intrinsics::{exp2, f32_to_u64, load, prefetch, store};
use cumat_device::raw::warp::lane_id;

use super::load::{
    Logit, Packed, load_singly, load_vectors, pick, unpack, visit_all, wanted_places,
};
use super::rules::Softmax;
use super::summary::Summary;
use super::{Batch, GROUP, PIECE};

/// A lane's share of a group that is visited, which stays in its registers. With 8, top-p took up to a fifth longer. With
/// 32, so did short rows.
const LANE_LOGITS: usize = 16;

/// A row's logits, as the filters and the searches read them.
pub(super) trait Logits: Copy {
    /// The low bits that are zero in each.
    const SPARE_BITS: u32;

    /// The adjacent lanes that share the visit of a group. It is a power of two.
    const LANES: u32 = 1;

    /// The logit at any position. Past the end, it is negative infinity.
    unsafe fn logit(&self, position: u32) -> f32;

    /// Calls `visit` with the place in its group, and the value, of each logit in this lane's share that
    /// is `wanted`. It may leave out negative infinity.
    unsafe fn visit_group(
        &self,
        group: u32,
        cost: Cost,
        wanted: impl Fn(f32) -> bool,
        visit: impl FnMut(u32, f32),
    );
}

/// What the visit of one logit takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cost {
    /// A few instructions, and no wait. Listing the logits that are wanted would take as long.
    Light,
    Heavy,
}

/// What whole vectors tell of a group, with a bit for each place.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    /// The logits that are wanted.
    pub known: u32,
    /// Those that no vector of the row holds, and that must be read singly.
    pub unknown: u32,
}

impl Wanted {
    #[inline(always)]
    pub fn possible(self) -> u32 {
        self.known | self.unknown
    }
}

/// The logits of one row as they lie in memory, which is dense and not empty.
#[derive(Clone, Copy)]
pub(super) struct Stored<T> {
    address: u64,
    cols: u32,
    element: PhantomData<T>,
}

impl<T: Logit> Logits for Stored<T> {
    const SPARE_BITS: u32 = T::SPARE_BITS;
    const LANES: u32 = (GROUP / LANE_LOGITS) as u32;

    #[inline(always)]
    unsafe fn logit(&self, position: u32) -> f32 {
        let offset = position.min(self.cols - 1) * size_of::<T>() as u32;
        // SAFETY: the position is clamped to the row.
        let logit = unsafe { load::<T>(self.address + u64::from(offset)) }.widen();
        if position < self.cols { logit } else { f32::NEG_INFINITY }
    }

    #[inline(always)]
    unsafe fn visit_group(
        &self,
        group: u32,
        cost: Cost,
        wanted: impl Fn(f32) -> bool,
        mut visit: impl FnMut(u32, f32),
    ) {
        let own = lane_id() % Self::LANES * LANE_LOGITS as u32;
        // SAFETY: any run may be asked for.
        let words = unsafe { self.run(group * GROUP as u32 + own, LANE_LOGITS) };
        if cost == Cost::Light {
            return visit_all::<T>(words, LANE_LOGITS, |place, logit| {
                if wanted(logit) {
                    visit(own + place, logit);
                }
            });
        }
        let (logits, mut places) = (unpack::<T, GROUP>(words), 0);
        for i in 0..LANE_LOGITS {
            places |= u32::from(wanted(logits[i])) << i;
        }
        for place in Places(places) {
            visit(own + place, pick::<T>(words, LANE_LOGITS, place));
        }
    }
}

impl<T: Logit> Stored<T> {
    #[inline(always)]
    pub fn new(address: u64, cols: u32) -> Self {
        Self { address, cols, element: PhantomData }
    }

    /// Which logits of a group are `wanted`.
    #[inline(always)]
    pub unsafe fn wanted_places(&self, group: u32, wanted: &impl Fn(f32) -> bool) -> Wanted {
        let (first, items) =
            (group * GROUP as u32, (VECTOR_BYTES as usize / size_of::<T>()) as u32);
        let exists = !u32::MAX.unbounded_shl(self.cols.saturating_sub(first));
        // The row's whole vectors start at `head`, and a group touches `len` logits of them.
        let head = (self.address as u32).wrapping_neg() / size_of::<T>() as u32 % items;
        let len = GROUP as u32 + if head == 0 { 0 } else { items };
        if self.cols < head + len {
            return Wanted { known: 0, unknown: exists };
        }
        // At either end of the row, the nearest vectors within it are read.
        let start = head + (first.saturating_sub(head).min(self.cols - head - len) & !(items - 1));
        // SAFETY: those are `len` logits of the row, from the start of a vector.
        let places =
            unsafe { wanted_places::<T>(self.address_and_skew(start).0, head != 0, wanted) };
        let own =
            |places: u64| ((places << items) >> (first + items - start).min(u64::BITS - 1)) as u32;
        Wanted { known: own(places), unknown: exists & !own((1 << len) - 1) }
    }

    /// The logits of any group. Past the end, they are negative infinity.
    #[inline(always)]
    pub unsafe fn group(&self, group: u32) -> [f32; GROUP] {
        // SAFETY: any run may be asked for.
        unpack::<T, GROUP>(unsafe { self.run(group * GROUP as u32, GROUP) })
    }

    /// The same for a run of whole vectors' length, as it lies in memory.
    #[inline(always)]
    unsafe fn run(&self, first: u32, len: usize) -> Packed {
        let (address, skew) = self.address_and_skew(first);
        // SAFETY: the vectors lie within the row, and single logits stop at its end.
        unsafe {
            match self.has_vectors(first, len) {
                true => load_vectors::<T>(address, len, skew),
                false => load_singly::<T>(address, len, self.cols.saturating_sub(first)),
            }
        }
    }

    /// Starts to bring a group into the cache, if the row has it.
    #[inline(always)]
    pub unsafe fn prefetch(&self, group: u32) {
        /// What the cache fetches at least.
        const BYTES: usize = 64;

        for i in 0..GROUP * size_of::<T>() / BYTES {
            let position = group * GROUP as u32 + (i * BYTES / size_of::<T>()) as u32;
            if position < self.cols {
                // SAFETY: the row has this logit.
                unsafe { prefetch(self.address_and_skew(position).0) };
            }
        }
    }

    /// Where a run of whole vectors' length starts, and how far that is past the start of a vector.
    #[inline(always)]
    fn address_and_skew(&self, first: u32) -> (u64, u32) {
        (
            self.address + u64::from(first) * size_of::<T>() as u64,
            (self.address % VECTOR_BYTES) as u32,
        )
    }

    /// Whether the vectors that such a run touches lie within the row. A skewed one's reach past it on both
    /// sides.
    #[inline(always)]
    fn has_vectors(&self, first: u32, len: usize) -> bool {
        let margin =
            if self.address.is_multiple_of(VECTOR_BYTES) { 0 } else { VECTOR_BYTES as u32 / 2 };
        (first >= margin) & (first + len as u32 + margin <= self.cols)
    }
}

/// A row's logits, and where its summaries start.
#[derive(Clone, Copy)]
pub(super) struct Row<L> {
    pub logits: L,
    pub cols: u32,
    pub groups: u32,
    pub leads: u64,
    /// From the leads to the sums. It is the same for all rows, and so takes no registers.
    gap: u64,
}

impl<T: Logit> Row<Stored<T>> {
    #[inline(always)]
    pub fn stored(batch: &Batch, row: u64) -> Self {
        Self::new(batch, row, Stored::new(batch.logits.at(row, 0), batch.cols))
    }
}

impl<L> Row<L> {
    /// Any logits, with the summaries of one of the batch's rows.
    #[inline(always)]
    pub fn new(batch: &Batch, row: u64, logits: L) -> Self {
        let Batch { cols, groups, leads, sums, .. } = *batch;
        let offset = row * u64::from(groups) * 4;
        Self { logits, cols, groups, leads: leads + offset, gap: sums.wrapping_sub(leads) }
    }

    /// Where the sums start. Filters are done with them before they choose groups, and list those in their place.
    #[inline(always)]
    pub fn sums(&self) -> u64 {
        self.leads.wrapping_add(self.gap)
    }

    /// The pieces that its leads make.
    #[inline(always)]
    pub fn lead_pieces(&self) -> u32 {
        self.groups / PIECE as u32
    }

    /// The lead and the sum of one of its groups.
    #[inline(always)]
    pub unsafe fn summary(&self, group: u32) -> Summary {
        let offset = 4 * u64::from(group);
        // SAFETY: an earlier launch has written both.
        unsafe { Summary { lead: load(self.leads + offset), sum: load(self.sums() + offset) } }
    }

    /// Only one thread makes this call for each group.
    #[inline(always)]
    pub unsafe fn store_summary(&self, group: u32, Summary { lead, sum }: Summary) {
        let offset = 4 * u64::from(group);
        // SAFETY: the row has the group.
        unsafe {
            store(self.leads + offset, lead);
            store(self.sums() + offset, sum);
        }
    }

    /// Like [`Logits::visit_group`], for a piece of the leads.
    #[inline(always)]
    pub unsafe fn visit_leads(
        &self,
        piece: u32,
        wanted: impl Fn(f32) -> bool,
        visit: impl FnMut(u32, f32),
    ) {
        // SAFETY: the leads have this piece.
        unsafe {
            let lead = |place| load(self.leads + 4 * u64::from(piece * PIECE as u32 + place));
            let (leads, mut places) = (self.leads(piece), 0);
            for i in 0..PIECE {
                places |= u32::from(wanted(leads[i])) << i;
            }
            visit_places(places, lead, |_| true, visit);
        }
    }

    /// The leads of a piece, which is under [`Row::lead_pieces`].
    #[inline(always)]
    pub unsafe fn leads(&self, piece: u32) -> [f32; PIECE] {
        // SAFETY: the leads are whole pieces, from an aligned address.
        unsafe { load_piece(self.leads, piece) }
    }

    /// The mass of the groups of such a piece.
    #[inline(always)]
    pub unsafe fn mass_of_groups(&self, softmax: &Softmax, piece: u32) -> u64 {
        // SAFETY: the sums are laid out as the leads are.
        let (leads, sums) = unsafe { (self.leads(piece), load_piece(self.sums(), piece)) };
        let mut mass = 0;
        for i in 0..PIECE {
            mass += softmax.group_mass(leads[i], sums[i]);
        }
        mass
    }
}

/// Few places are usually set, but most are in some lane. So a warp takes far fewer turns this way than with
/// a branch for each place.
#[inline(always)]
pub(super) fn visit_places(
    places: u32,
    mut logit_at: impl FnMut(u32) -> f32,
    wanted: impl Fn(f32) -> bool,
    mut visit: impl FnMut(u32, f32),
) {
    for place in Places(places) {
        let logit = logit_at(place);
        if wanted(logit) {
            visit(place, logit);
        }
    }
}

/// The places of a word's bits that are set, from the lowest.
pub(super) struct Places(pub u32);

impl Iterator for Places {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let place = NonZeroU32::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(place)
    }
}

/// A piece of the `f32`s at `array`, which is aligned to a vector.
#[inline(always)]
pub(super) unsafe fn load_piece(array: u64, piece: u32) -> [f32; PIECE] {
    let address = array + u64::from(piece) * size_of::<[f32; PIECE]>() as u64;
    // SAFETY: the array has this piece, which is whole vectors.
    unpack::<f32, PIECE>(unsafe { load_vectors::<f32>(address, PIECE, 0) })
}

impl Softmax {
    #[inline(always)]
    fn unrounded_mass(&self, logit: f32) -> f32 {
        exp2(self.exponent(logit)) * self.unit
    }

    /// The mass of a logit that is not above the largest.
    #[inline(always)]
    pub(super) fn mass(&self, logit: f32) -> u64 {
        f32_to_u64(self.unrounded_mass(logit))
    }

    /// The mass of a group, which is that of its logits but for rounding. It is zero if theirs is.
    #[inline(always)]
    pub(super) fn group_mass(&self, lead: f32, sum: f32) -> u64 {
        let mass = self.unrounded_mass(lead);
        f32_to_u64(if mass >= 1.0 { mass * sum } else { 0.0 })
    }
}
