//! The same scans in plain loops, on the CPU.

use core::ops::Range;

use bytemuck::Pod;

use super::Scan;
use crate::algorithm::{Host, Load, Run, Store};
use crate::operator::Operator;

/// A monotone operator combines this many values in each of three nested folds. Up to 2^24 values, that bounds
/// the error by 768 roundings. Other operators take one value after another.
const FOLD: u64 = 256;

/// Scans that advance together across lines.
const LANES: usize = 512;

/// One scan's progress. Each fold's total is the last output of its level, which keeps sums monotone.
#[derive(Clone, Copy)]
struct Progress<T> {
    inner: T,
    middle: T,
    outer: T,
    previous: T,
}

fn folds(len: u64) -> impl Iterator<Item = Range<u64>> {
    (0..len.div_ceil(FOLD)).map(move |i| i * FOLD..len.min((i + 1) * FOLD))
}

impl<T: Pod, L: Load<Value = T>, O: Operator<T>, S: Store<T>> Scan<L, O, S> {
    /// Scans one line of `len` items.
    ///
    /// # Safety
    /// The load and the store have that line, in host memory, and nothing else uses it meanwhile.
    #[inline(always)]
    pub unsafe fn along_on_host(&self, line: u64, len: u64) {
        let mut progress = self.start();
        for items in folds(len) {
            for item in items.clone() {
                // SAFETY: the item is in the line.
                unsafe { self.step(&mut progress, Run::single(line, item)) };
            }
            self.end_fold(&mut progress, items.end);
        }
    }

    /// Scans down the first `lines`, for each of these positions in them.
    ///
    /// # Safety
    /// The load and the store have those items, in host memory, and nothing else uses them meanwhile.
    #[inline(always)]
    pub unsafe fn across_on_host(&self, lines: u64, items: Range<u64>) {
        // SAFETY: the caller vouches for the items.
        unsafe { self.across_each_on_host(core::iter::once(0..lines), items) }
    }

    /// The same down each of several ranges of lines.
    #[inline(always)]
    pub(in crate::algorithm) unsafe fn across_each_on_host(
        &self,
        ranges: impl Iterator<Item = Range<u64>>,
        items: Range<u64>,
    ) {
        let mut all = [self.start(); LANES];
        for Range { start, end } in ranges {
            for first in items.clone().step_by(LANES) {
                let scans = &mut all[..LANES.min((items.end - first) as usize)];
                scans.fill(self.start());
                for fold in folds(end.saturating_sub(start)) {
                    for line in fold.clone() {
                        for (lane, progress) in scans.iter_mut().enumerate() {
                            let run = Run::single(start + line, first + lane as u64);
                            // SAFETY: the item is among those given.
                            unsafe { self.step(progress, run) };
                        }
                    }
                    scans.iter_mut().for_each(|progress| self.end_fold(progress, fold.end));
                }
            }
        }
    }

    #[inline(always)]
    fn start(&self) -> Progress<T> {
        Progress {
            inner: O::IDENTITY,
            middle: O::IDENTITY,
            outer: O::IDENTITY,
            previous: self.empty(),
        }
    }

    #[inline(always)]
    unsafe fn step(&self, progress: &mut Progress<T>, run: Run) {
        let operator = self.operator;
        // SAFETY: the caller vouches for the item.
        let [[item]] = unsafe { self.load.read::<Host, 1, 1>([run]) };
        progress.inner = operator.combine(progress.inner, self.load.value(item, run.start));
        let total = match O::IS_MONOTONE {
            true => {
                operator.combine(progress.outer, operator.combine(progress.middle, progress.inner))
            }
            false => progress.inner,
        };
        let result = if self.exclusive.is_some() { progress.previous } else { total };
        // SAFETY: as above.
        unsafe { self.store.write::<Host, 1>(run, [result]) };
        progress.previous = total;
    }

    #[inline(always)]
    fn end_fold(&self, it: &mut Progress<T>, done: u64) {
        if O::IS_MONOTONE {
            (it.middle, it.inner) = (self.operator.combine(it.middle, it.inner), O::IDENTITY);
            if done.is_multiple_of(FOLD * FOLD) {
                (it.outer, it.middle) = (self.operator.combine(it.outer, it.middle), O::IDENTITY);
            }
        }
    }
}
