//! The same reduction in plain loops, on the CPU.

use core::mem::replace;
use core::ops::Range;

use super::{List, NO_KEY, Reduction, Update};
use crate::algorithm::{Host, Load, Run};
use crate::operator::Operator;

/// Items of a line that advance together.
const LANES: usize = 128;

/// Terms are combined this many at a time, and so are those totals, and then theirs. That bounds the error of a
/// sum of 2^24 floats by 256 roundings.
const FOLD: u64 = 64;

/// The last level takes any number of totals.
const LEVELS: usize = 4;

impl<L: Load, F, O, U> Reduction<L, F, O, U> {
    /// Reduces some `items` of the runs that begin at the positions `starts`, in a list of `len`. So threads can
    /// cut the work anywhere.
    ///
    /// # Safety
    /// All is in host memory, and nothing else uses these items of those runs' results meanwhile. Each entry with a
    /// key names a line of the source and one of the destination, which have the items.
    #[inline(always)]
    pub unsafe fn on_host<T: Copy, E: List>(
        &self,
        (list, len): (E, u64),
        starts: Range<u64>,
        items: Range<u64>,
    ) where
        F: Fn(L::Value, E::Weight) -> T,
        O: Operator<T>,
        U: Update<T>,
    {
        // SAFETY: it is called only for positions in the list.
        let key_at = |position| unsafe { list.entries::<Host, 1>([position])[0].key };
        let (mut begin, levels) = (starts.start, &mut [[O::IDENTITY; LANES]; LEVELS]);
        while 0 < begin && begin < starts.end && key_at(begin) == key_at(begin - 1) {
            begin += 1;
        }
        while begin < starts.end {
            let key = key_at(begin);
            let end = (begin + 1..len).find(|&it| key_at(it) != key).unwrap_or(len);
            for first in items.clone().step_by(LANES).filter(|_| key != NO_KEY) {
                let target = Run::within::<LANES>(key, first, items.end);
                // SAFETY: the caller vouches for the run's lines.
                unsafe { self.reduce_run(list, begin..end, target, levels) };
            }
            begin = end;
        }
    }

    /// The levels hold identities before and after.
    #[inline(always)]
    unsafe fn reduce_run<T: Copy, E: List>(
        &self,
        list: E,
        positions: Range<u64>,
        target: Run,
        levels: &mut [[T; LANES]; LEVELS],
    ) where
        F: Fn(L::Value, E::Weight) -> T,
        O: Operator<T>,
        U: Update<T>,
    {
        let (first, lanes, mut top) = (target.start.item, target.len as usize, 0);
        let carry = |levels: &mut [[T; LANES]; LEVELS], level: usize| {
            for lane in 0..lanes {
                let total = replace(&mut levels[level][lane], O::IDENTITY);
                levels[level + 1][lane] = self.operator.combine(levels[level + 1][lane], total);
            }
        };
        // SAFETY: the caller vouches for the entries, their lines and the target.
        unsafe {
            for (done, position) in (1u64..).zip(positions) {
                let [entry] = list.entries::<Host, 1>([position]);
                for (lane, total) in levels[0][..lanes].iter_mut().enumerate() {
                    let run = Run::single(entry.line.into(), first + lane as u64);
                    let [[item]] = self.load.read::<Host, 1, 1>([run]);
                    let term = (self.weigh)(self.load.value(item, run.start), entry.weight);
                    *total = self.operator.combine(*total, term);
                }
                let full = ((done.trailing_zeros() / FOLD.ilog2()) as usize).min(LEVELS - 1);
                (0..full).for_each(|level| carry(levels, level));
                top = top.max(full);
            }
            (0..top).for_each(|level| carry(levels, level));
            for (lane, total) in levels[top][..lanes].iter_mut().enumerate() {
                let run = Run::single(target.start.line, first + lane as u64);
                let old = self.update.read::<Host, 1>(run);
                self.update.write::<Host, 1>(run, old, [replace(total, O::IDENTITY)]);
            }
        }
    }
}
