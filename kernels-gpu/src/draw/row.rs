//! One row of a batch: its logits, the summaries of its groups, and their masses.

use cumat_device::VECTOR_BYTES;
use cumat_device::raw::intrinsics::{exp2, f32_to_u64, load};

use super::load::{Logit, load_singly, load_vectors, unpack, wanted_places};
use super::rules::Softmax;
use super::{Batch, GROUP, PIECE};

/// Where a row's arrays start.
#[derive(Clone, Copy)]
pub(super) struct Row {
    logits: u64,
    pub cols: u32,
    pub groups: u32,
    pub leads: u64,
    pub sums: u64,
}

impl Row {
    #[inline(always)]
    pub fn new(batch: &Batch, row: u64) -> Self {
        let Batch { logits, cols, groups, leads, sums, .. } = *batch;
        let offset = row * u64::from(groups) * 4;
        Self { logits: logits.at(row, 0), cols, groups, leads: leads + offset, sums: sums + offset }
    }

    /// The pieces that its leads make.
    #[inline(always)]
    pub fn lead_pieces(&self) -> u32 {
        self.groups / PIECE as u32
    }

    /// The logit at any position. Past the end, it is negative infinity.
    #[inline(always)]
    pub unsafe fn logit<T: Logit>(&self, position: u32) -> f32 {
        let offset = position.min(self.cols - 1) * size_of::<T>() as u32;
        // SAFETY: the position is clamped to the row, which is dense and not empty.
        let logit = unsafe { load::<T>(self.logits + u64::from(offset)) }.widen();
        if position < self.cols { logit } else { f32::NEG_INFINITY }
    }

    /// The `N` logits from `first`, which is a multiple of `N`. They fill from one to eight vectors.
    #[inline(always)]
    pub unsafe fn logits<T: Logit, const N: usize>(&self, first: u32) -> [f32; N] {
        let (address, skew) = self.address_and_skew::<T>(first);
        // SAFETY: the vectors lie within the row, and single logits stop at its end.
        unpack::<T, N>(unsafe {
            match self.has_vectors(first, N) {
                true => load_vectors::<T, N>(address, skew),
                false => load_singly::<T, N>(address, self.cols.saturating_sub(first)),
            }
        })
    }

    /// Where a run of whole vectors' length starts, and how far that is past the start of a vector.
    #[inline(always)]
    fn address_and_skew<T>(&self, first: u32) -> (u64, u32) {
        (
            self.logits + u64::from(first) * size_of::<T>() as u64,
            (self.logits % VECTOR_BYTES) as u32,
        )
    }

    /// Whether the vectors that such a run touches lie within the row. A skewed one's reach past it on both
    /// sides.
    #[inline(always)]
    fn has_vectors(&self, first: u32, len: usize) -> bool {
        let margin =
            if self.logits.is_multiple_of(VECTOR_BYTES) { 0 } else { VECTOR_BYTES as u32 / 2 };
        (first >= margin) & (first + len as u32 + margin <= self.cols)
    }

    /// Calls `visit` with each logit of a group that is `wanted`.
    #[inline(always)]
    pub unsafe fn visit_group<T: Logit>(
        &self,
        group: u32,
        wanted: impl Fn(f32) -> bool,
        visit: impl FnMut(f32),
    ) {
        let first = group * GROUP as u32;
        let (address, skew) = self.address_and_skew::<T>(first);
        // SAFETY: the vectors lie within the row, and single logits are clamped to it.
        unsafe {
            let places = match self.has_vectors(first, GROUP) {
                true => wanted_places::<T>(address, skew, &wanted),
                false => u32::MAX,
            };
            visit_places(places, |place| self.logit::<T>(first + place), wanted, visit);
        }
    }

    /// Like [`Row::visit_group`], for a piece of the leads.
    #[inline(always)]
    pub unsafe fn visit_leads(
        &self,
        piece: u32,
        wanted: impl Fn(f32) -> bool,
        visit: impl FnMut(f32),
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
        let (leads, sums) = unsafe { (self.leads(piece), load_piece(self.sums, piece)) };
        let mut mass = 0;
        for i in 0..PIECE {
            mass += softmax.group_mass(leads[i], sums[i]);
        }
        mass
    }
}

/// Few places are usually set, but most are in some lane. So a warp takes far fewer turns this way than with
/// a branch for each place. Registers cannot be indexed, so each logit is read again, from the cache.
#[inline(always)]
fn visit_places(
    mut places: u32,
    logit_at: impl Fn(u32) -> f32,
    wanted: impl Fn(f32) -> bool,
    mut visit: impl FnMut(f32),
) {
    while places != 0 {
        let logit = logit_at(places.trailing_zeros());
        if wanted(logit) {
            visit(logit);
        }
        places &= places - 1;
    }
}

/// A piece of the `f32`s at `array`, which is aligned to a vector.
#[inline(always)]
unsafe fn load_piece(array: u64, piece: u32) -> [f32; PIECE] {
    let address = array + u64::from(piece) * size_of::<[f32; PIECE]>() as u64;
    // SAFETY: the array has this piece, which is whole vectors.
    unpack::<f32, PIECE>(unsafe { load_vectors::<f32, PIECE>(address, 0) })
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
