//! How a block reads one of its request's lists, and picks out the tokens of its slice of the row.

use cumat_device::algorithm::Global;
use cumat_device::raw::intrinsics::{block_dim_x, load, opaque, thread_idx_x};
use cumat_device::raw::warp::lane_id;
use cumat_device::{VECTOR_BYTES, Vector, WARP};

use crate::draw::GROUP;
use crate::integers::Integers;

/// One for each lane, so that they do not queue for it.
pub(super) const SPARE_PLACES: u32 = WARP;

/// Loads that a thread has in flight.
const BATCH: usize = 4;

/// One thread's way through the lists of a request.
///
/// Each read calls `note` for this thread's share of the items, with the token's place in the slice. One that is not
/// in it gets one of the [`SPARE_PLACES`] after it, which takes half as long as a branch.
pub(super) struct Reader {
    request: u32,
    /// The first token of the slice.
    first: u32,
    /// The tokens in it.
    len: u32,
    /// How many items it has seen that come before that, as padding does.
    pub earlier: u32,
    /// One more than the largest item that it has seen, where padding is -1.
    pub end: u32,
}

impl Reader {
    #[inline(always)]
    pub fn new(request: u32, first_group: u32, groups: u32) -> Self {
        let [first, len] = [first_group * GROUP as u32, groups * GROUP as u32];
        Self { request, first: opaque(first), len, earlier: 0, end: 0 }
    }

    /// Reads whole vectors where it can. The request's line has `len` items.
    #[inline(always)]
    pub unsafe fn read(&mut self, list: &Integers, len: u32, note: impl Fn(u32)) {
        let (start, is_wide) = (list.lines.at(self.request.into(), 0), list.width == 8);
        let (item_shift, vector_shift) = if is_wide { (3, 1) } else { (2, 2) };
        let head = match list.lines.item_stride == list.width {
            true => len.min((start.wrapping_neg() % VECTOR_BYTES) as u32 >> item_shift),
            false => len,
        };
        let vectors = (len - head) >> vector_shift;
        let skipped = vectors << vector_shift;
        // SAFETY: the vectors are aligned, and lie between the items that are read singly.
        unsafe {
            self.read_vectors(start + (u64::from(head) << item_shift), vectors, is_wide, &note);
            let position = |number| if number < head { number } else { number + skipped };
            self.read_singly(list, len - skipped, position, |place, _| note(place));
        }
    }

    /// Reads the items at `len` positions of the request's line. `note` also gets the number of each.
    #[inline(always)]
    pub unsafe fn read_singly(
        &mut self,
        list: &Integers,
        len: u32,
        position: impl Fn(u32) -> u32,
        note: impl Fn(u32, u32),
    ) {
        let request = self.request.into();
        in_batches(
            len,
            0,
            // SAFETY: the line has this item.
            #[inline(always)]
            |number| unsafe { list.get::<Global>(request, position(number).into()) },
            #[inline(always)]
            |number, item| self.see(narrow(item), |place| note(place, number)),
        );
    }

    #[inline(always)]
    unsafe fn read_vectors(&mut self, start: u64, len: u32, is_wide: bool, note: &impl Fn(u32)) {
        in_batches(
            len,
            [0; 4],
            // SAFETY: the caller vouches for the vectors.
            #[inline(always)]
            |number| unsafe { load::<Vector>(start + u64::from(number) * VECTOR_BYTES) },
            #[inline(always)]
            |_, vector| {
                if is_wide {
                    for i in 0..2 {
                        let item = u64::from(vector[2 * i + 1]) << 32 | u64::from(vector[2 * i]);
                        self.see(narrow(item), note);
                    }
                } else {
                    for i in 0..4 {
                        self.see(vector[i], note);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn see(&mut self, token: u32, note: impl Fn(u32)) {
        let place = token.wrapping_sub(self.first);
        self.end = self.end.max(token.wrapping_add(1));
        self.earlier += place >> 31;
        note(place.min(self.len + lane_id()));
    }
}

/// An item that 32 bits cannot hold becomes a token that no row has.
#[inline(always)]
fn narrow(item: u64) -> u32 {
    i32::try_from(item as i64).unwrap_or(i32::MAX) as u32
}

/// Loads this thread's share of `len` things, several at a time, and visits each.
#[inline(always)]
fn in_batches<T: Copy>(len: u32, blank: T, load: impl Fn(u32) -> T, mut visit: impl FnMut(u32, T)) {
    let (threads, mut first) = (block_dim_x(), opaque(thread_idx_x()));
    while first < len {
        let mut batch = [blank; BATCH];
        for i in 0..BATCH {
            if first + i as u32 * threads < len {
                batch[i] = load(first + i as u32 * threads);
            }
        }
        for i in 0..BATCH {
            if first + i as u32 * threads < len {
                visit(first + i as u32 * threads, batch[i]);
            }
        }
        first += BATCH as u32 * threads;
    }
}
