//! Reductions and scans of one value from each lane.

use bytemuck::Pod;

use super::{lane_id, shuffle};
use crate::WARP;
use crate::operator::Operator;

const LEVELS: usize = WARP.ilog2() as usize;

/// Combines the values of all lanes. Each lane gets the result.
///
/// # Safety
/// The whole warp must make this call.
#[inline(always)]
pub unsafe fn reduce<T: Pod>(mut value: T, operator: impl Operator<T>) -> T {
    for level in 0..WARP.ilog2() {
        // SAFETY: all lanes are here, and the flipped bit is one of a lane's five.
        let other = unsafe { shuffle(value, lane_id() ^ (1 << level)) };
        value = match lane_id() >> level & 1 {
            0 => operator.combine(value, other),
            _ => operator.combine(other, value),
        };
    }
    value
}

/// Combines the values of this lane and those before it.
///
/// # Safety
/// The whole warp must make this call.
#[inline(always)]
pub unsafe fn inclusive_scan<T: Pod>(value: T, operator: impl Operator<T>) -> T {
    // SAFETY: all lanes are here.
    unsafe { segmented_scan::<T, 1, _>(value, operator, u32::MAX, true).0 }
}

/// The value of the lane before, or for the first the identity. It makes an inclusive scan exclusive.
///
/// # Safety
/// The whole warp must make this call.
#[inline(always)]
pub unsafe fn shift_up<T: Pod, O: Operator<T>>(value: T, _: O) -> T {
    // SAFETY: all lanes are here, and the lane is under 32.
    let before = unsafe { shuffle(value, lane_id().saturating_sub(1)) };
    if lane_id() == 0 { O::IDENTITY } else { before }
}

/// What precedes a lane in its warp: the totals of groups of 1, 2, 4, 8 and 16 lanes.
///
/// They stay apart because `a + (b + x)` and `(a + b) + x` round differently. Applied in turn, they
/// give a lane's items exactly what the next lane builds on, which keeps a float sum monotone. For an
/// operator that [need not be](Operator::IS_MONOTONE), the first holds them all.
#[derive(Clone, Copy)]
pub struct WarpPrefix<T>([T; LEVELS]);

impl<T: Pod> WarpPrefix<T> {
    /// The prefix of a lane that nothing precedes.
    #[inline(always)]
    pub fn none<O: Operator<T>>(_: O) -> Self {
        Self([O::IDENTITY; LEVELS])
    }

    /// Puts the prefix in front of `value`.
    #[inline(always)]
    pub fn apply<O: Operator<T>>(&self, mut value: T, operator: O) -> T {
        for level in 0..if O::IS_MONOTONE { LEVELS } else { 1 } {
            value = operator.combine(self.0[level], value);
        }
        value
    }
}

/// Sklansky's scan, over lanes that each hold a run of `N` items, which *segments* may cut anywhere.
///
/// `total` covers the items of the run's last segment, and `is_uncut` says that this segment began
/// before the run. `behind` counts the items of the run's first segment that precede the run.
///
/// Returns `total` extended back to the start of its segment or of the warp, and the prefix of the
/// first segment.
///
/// # Safety
/// The whole warp must make this call.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
#[cfg_attr(not(target_arch = "nvptx64"), inline(never))]
pub unsafe fn segmented_scan<T: Pod, const N: usize, O: Operator<T>>(
    mut total: T,
    operator: O,
    behind: u32,
    is_uncut: bool,
) -> (T, WarpPrefix<T>) {
    let mut prefix = WarpPrefix::none(operator);
    for level in 0..LEVELS {
        let (lane, half) = (lane_id(), 1 << level);
        // SAFETY: all lanes are here, and each reads the last lane of its group's left half.
        let left = unsafe { shuffle(total, lane & !(2 * half - 1) | (half - 1)) };
        let continues_left_half = behind > (lane & (half - 1)) * N as u32;
        let left = if lane & half != 0 && continues_left_half { left } else { O::IDENTITY };
        match O::IS_MONOTONE {
            true => prefix.0[level] = left,
            false => prefix.0[0] = operator.combine(left, prefix.0[0]),
        }
        if is_uncut {
            total = operator.combine(left, total);
        }
    }
    (total, prefix)
}
