//! Prefix sums, with the guarantees of the kernels.

use super::Scan;
use crate::base::number::{Accumulator, ElementType, Number, by_element};
use crate::base::{Region, pointer};
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// Terms in each of three nested folds. Up to 2^24 terms, that bounds the error by 768 roundings.
const FOLD: u64 = 256;

/// Scans that advance together when their items are not contiguous.
const LANES: usize = 512;

pub(crate) unsafe fn scan(items: ElementType, scan: Scan, src: Region, dst: Region) {
    // From here on, each column is summed from the top.
    let [src, dst] = [src, dst].map(|region| {
        let region = region.t_if(!scan.down_cols);
        if scan.reverse { region.flip_rows() } else { region }
    });
    let job = Job { src, dst, exclusive: scan.exclusive };
    let runs = match dst.item_bytes > src.item_bytes {
        false => by_element!(T in summed => Job::sum::<T, T> as unsafe fn(&Job)),
        true => by_element!(T in halves => Job::sum::<T, f32> as unsafe fn(&Job)),
    };
    // SAFETY: the CPU contract; `items` and the sizes name the types, and `dst` may be `src`.
    unsafe { runs[items.summed_as()](&job) }
}

/// Like [`scan`] along rows, into `f32`s or `f64`s. A negative weight counts as NaN.
pub(crate) unsafe fn sum_weights(items: ElementType, src: Region, dst: Region) {
    let job = Job { src: src.t(), dst: dst.t(), exclusive: false };
    let run = match items {
        ElementType::F64 => Job::sum_weights::<f64, f64>,
        _ => by_element!(T in scaled => Job::sum_weights::<T, f32> as unsafe fn(&Job))[items],
    };
    // SAFETY: the CPU contract; `items` names the types, and `dst` may be `src`.
    unsafe { run(&job) }
}

#[derive(Clone, Copy)]
struct Job {
    src: Region,
    dst: Region,
    exclusive: bool,
}

/// One column's progress. Each fold's total is the last output of its level, which keeps the sums
/// monotone.
#[derive(Clone, Copy)]
struct Column<S, O> {
    inner: S,
    middle: S,
    outer: S,
    previous: O,
}

impl Job {
    unsafe fn sum<I: Number, O: Number<Sum = I::Sum>>(&self) {
        // SAFETY: the caller vouches for the types.
        unsafe { self.run::<I, O>(I::widen) }
    }

    unsafe fn sum_weights<I: Number<Sum = S>, S>(&self)
    where
        S: Number<Sum = S> + Accumulator + PartialOrd + From<f32>,
    {
        let term =
            |weight: I| if weight.widen() < S::zeroed() { f32::NAN.into() } else { weight.widen() };
        // SAFETY: the caller vouches for the types.
        unsafe { self.run::<I, S>(term) }
    }

    unsafe fn run<I: Number, O: Number<Sum = I::Sum>>(&self, term: impl Fn(I) -> I::Sum + Sync) {
        let (Self { src, dst, exclusive }, identity) = (*self, I::Sum::IDENTITY);
        let new =
            || Column { inner: identity, middle: identity, outer: identity, previous: O::zeroed() };
        let step = |column: &mut Column<I::Sum, O>, row: u64, col: u64| {
            // SAFETY: the CPU contract; each column belongs to one task.
            unsafe {
                column.inner = column.inner + term(pointer::<I>(src.at(row, col)).read());
                let sum = O::round(column.outer + (column.middle + column.inner));
                pointer::<O>(dst.at(row, col)).write(if exclusive { column.previous } else { sum });
                column.previous = sum;
            }
        };
        let end_fold = |column: &mut Column<I::Sum, O>, rows_done: u64| {
            (column.middle, column.inner) = (column.middle + column.inner, identity);
            if rows_done.is_multiple_of(FOLD * FOLD) {
                (column.outer, column.middle) = (column.outer + column.middle, identity);
            }
        };
        let folds = || (0..src.rows.div_ceil(FOLD)).map(|i| i * FOLD..src.rows.min((i + 1) * FOLD));

        let has_dense_columns = src.cols == 1 || !src.has_dense_rows();
        let task_cols = (TASK_BYTES / (src.rows * src.item_bytes)).max(1);
        let task_cols = if has_dense_columns { task_cols } else { task_cols.max(LANES as u64) };
        for_each_block(src.blocks((src.rows, task_cols)), |_, cols| {
            if has_dense_columns {
                for col in cols {
                    let mut column = new();
                    for rows in folds() {
                        rows.clone().for_each(|row| step(&mut column, row, col));
                        end_fold(&mut column, rows.end);
                    }
                }
                return;
            }
            for first in cols.clone().step_by(LANES) {
                let columns = &mut [new(); LANES][..LANES.min((cols.end - first) as usize)];
                for rows in folds() {
                    for row in rows.clone() {
                        (first..)
                            .zip(&mut *columns)
                            .for_each(|(col, column)| step(column, row, col));
                    }
                    columns.iter_mut().for_each(|column| end_fold(column, rows.end));
                }
            }
        });
    }
}
