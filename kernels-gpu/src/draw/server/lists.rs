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
    /// How many items it has seen that come before that, as padding does.
    pub earlier: u32,
    /// One more than the largest item that it has seen, where padding is -1.
    pub end: u32,
}

impl Reader {
    #[inline(always)]
    pub fn new(request: u32, first_group: u32) -> Self {
        Self { request, first: first_group * GROUP as u32, earlier: 0, end: 0 }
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
            let body = (start + (u64::from(head) << item_shift), vectors, is_wide);
            let next = &mut opaque(thread_idx_x());
            self.read_vectors::<BATCH>(body, next, &note);
            self.read_vectors::<1>(body, next, &note);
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
        let (threads, mut first) = (block_dim_x(), opaque(thread_idx_x()));
        while first < len {
            let (number, mut items) = (|i: usize| first + i as u32 * threads, [0; BATCH]);
            for i in 0..BATCH {
                if number(i) < len {
                    // SAFETY: the line has this item.
                    items[i] = unsafe {
                        list.get::<Global>(self.request.into(), position(number(i)).into())
                    };
                }
            }
            for i in 0..BATCH {
                if number(i) < len {
                    self.see(narrow(items[i]), |place| note(place, number(i)));
                }
            }
            first += BATCH as u32 * threads;
        }
    }

    /// Reads vectors `N` at a time while this thread has so many left. `next` counts from `start`.
    #[inline(always)]
    unsafe fn read_vectors<const N: usize>(
        &mut self,
        (start, len, is_wide): (u64, u32, bool),
        next: &mut u32,
        note: &impl Fn(u32),
    ) {
        while *next + (N as u32 - 1) * block_dim_x() < len {
            let mut vectors = [[0; 4]; N];
            for i in 0..N {
                // SAFETY: the caller vouches for the vectors.
                vectors[i] = unsafe { load::<Vector>(start + u64::from(*next) * VECTOR_BYTES) };
                *next += block_dim_x();
            }
            if is_wide {
                for i in 0..2 * N {
                    let [low, high] =
                        [0, 1].map(|half| u64::from(vectors[i / 2][i % 2 * 2 + half]));
                    self.see(narrow(high << 32 | low), note);
                }
            } else {
                for i in 0..4 * N {
                    self.see(vectors[i / 4][i % 4], note);
                }
            }
            *next = opaque(*next);
        }
    }

    #[inline(always)]
    fn see(&mut self, token: u32, note: impl Fn(u32)) {
        let place = token.wrapping_sub(self.first);
        self.end = self.end.max(token.wrapping_add(1));
        self.earlier += place >> 31;
        note(place.min(block_dim_x() * GROUP as u32 + lane_id()));
    }
}

/// An item that 32 bits cannot hold becomes a token that no row has.
#[inline(always)]
fn narrow(item: u64) -> u32 {
    i32::try_from(item as i64).unwrap_or(i32::MAX) as u32
}
