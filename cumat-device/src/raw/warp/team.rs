//! Equal parts of a warp, each with a task of its own.

use super::{ballot, lane_id, shuffle};
use crate::WARP;
use crate::operator::{Addend, Unsigned};
use crate::raw::intrinsics::{opaque, warp_reduce_add};

/// The adjacent lanes that this one works with. All teams of a warp have one size, and make each call
/// together.
#[derive(Clone, Copy)]
pub struct Team {
    /// Lanes in the team: a power of two, up to a warp.
    pub lanes: u32,
    /// This lane's number in it.
    pub member: u32,
    /// The lane of its first member.
    pub first_lane: u32,
}

impl Team {
    /// This lane's team, among teams of `lanes`.
    #[inline(always)]
    pub fn new(lanes: u32) -> Self {
        // Otherwise every partner's number is computed at the kernel's start, and held in a register.
        let lane = opaque(lane_id());
        Self { lanes, member: lane & (lanes - 1), first_lane: lane & !(lanes - 1) }
    }

    /// The least of the members' values.
    ///
    /// # Safety
    /// The whole warp must make this call.
    #[inline(always)]
    pub unsafe fn min<T: Unsigned>(self, mut value: T) -> T {
        let lane = self.first_lane + self.member;
        for level in 0..WARP.ilog2() {
            if 1 << level >= self.lanes {
                break;
            }
            // SAFETY: all lanes are here, and the flipped bit is one of a lane's five.
            value = value.min(unsafe { shuffle(value, lane ^ (1 << level)) });
        }
        value
    }

    /// The sum of the values of the members before this one, and that of all.
    ///
    /// # Safety
    /// The whole warp must make this call.
    #[inline(always)]
    pub unsafe fn sums<T: Unsigned + Addend>(self, value: T) -> (T, T) {
        let (lane, mut before, mut total) = (self.first_lane + self.member, T::MIN, value);
        for level in 0..WARP.ilog2() {
            if 1 << level >= self.lanes {
                break;
            }
            // SAFETY: all lanes are here, and the flipped bit is one of a lane's five.
            let other = unsafe { shuffle(total, lane ^ (1 << level)) };
            before = before.plus(if lane >> level & 1 != 0 { other } else { T::MIN });
            total = total.plus(other);
        }
        (before, total)
    }

    /// The sum of all members' values, which does not overflow. It is quicker than [`Team::sums`] for a whole warp.
    ///
    /// # Safety
    /// The whole warp must make this call.
    #[inline(always)]
    pub unsafe fn total<T: Unsigned + Addend>(self, value: T) -> T {
        /// A warp's pieces of so many bits add up within a word.
        const BITS: u32 = u32::BITS - WARP.ilog2();

        let [low, high] = value.to_words();
        // SAFETY: all lanes are here, and their teams have one size.
        unsafe {
            if self.lanes < WARP {
                return self.sums(value).1;
            } else if size_of::<T>() == size_of::<u32>() {
                return T::from_words([warp_reduce_add(low), 0]);
            }
            let (wide, mut total) = (u64::from(high) << 32 | u64::from(low), 0);
            for piece in 0..u64::BITS.div_ceil(BITS) {
                let shift = piece * BITS;
                total += u64::from(warp_reduce_add((wide >> shift) as u32 % (1 << BITS))) << shift;
            }
            T::from_words([total as u32, (total >> 32) as u32])
        }
    }

    /// The first member whose `vote` is true, if there is one.
    ///
    /// # Safety
    /// The whole warp must make this call.
    #[inline(always)]
    pub unsafe fn first(self, vote: bool) -> u32 {
        // SAFETY: all lanes are here.
        (unsafe { ballot(vote) } >> self.first_lane).trailing_zeros()
    }
}
