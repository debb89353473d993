//! Kernels that use all of `cumat_device`'s public API between them.

use cumat_device::operator::Operator;
use cumat_device::prelude::*;
use cumat_device::{Atomic, AtomicInteger};

use super::scan_kernels::MatrixProduct;

/// `dst = src * scale + byte + half`, with a block for each row and a thread for each vector.
#[kernel]
pub fn affine(byte: u8, src: View<f32>, half: i16, dst: ViewMut<f32>, scale: f64) {
    let (row, col) = (thread::block_idx_x() as usize, thread::thread_idx_x() as usize * 4);
    if col < src.ncols() {
        let change = |value| value * scale as f32 + f32::from(byte) + f32::from(half);
        dst.store_vector(row, col, src.load_vector::<4>(row, col).map(change));
    }
}

/// Adds one to each element of a row.
#[kernel(registers = 32)]
pub fn increment(values: ViewMut<u32>) {
    let mut col = thread::index_1d();
    while let Some(value) = values.get(0, col) {
        values.store(0, col, value + 1);
        col += (thread::grid_dim_x() * thread::block_dim_x()) as usize;
    }
}

/// Each thread takes a value of a column, and writes a row with what each warp and block function gives.
#[kernel]
pub fn cooperate(values: View<i64>, results: ViewMut<i64>) {
    let row = thread::index_1d();
    let value = values.load(row, 0);
    let found = [
        warp::shuffle(value, warp::lane_id() + 1),
        warp::ballot(value < 0).into(),
        warp::any(value > 990).into(),
        warp::all(value > -990).into(),
        warp::reduce(value as i32, Min).into(),
        warp::inclusive_scan(value, Add),
        block::reduce(value as f32, Max) as i64,
        block::reduce(value, Add),
        block::inclusive_scan(value as f64, Min) as i64,
        warp::warp_id().into(),
    ];
    for (col, &result) in found.iter().enumerate() {
        results.store(row, col, result);
    }
}

#[inline(always)]
fn count<T: Atomic>(totals: ViewMut<T>, value: T) {
    totals.atomic_add(0, 0, value);
}

/// Columns 0 to 2 get the sum, the least and the largest. In column 3, one thread replaces a zero.
#[inline(always)]
fn fold<T: AtomicInteger>(totals: ViewMut<T>, value: T) {
    count(totals, value);
    totals.atomic_min(0, 1, value);
    totals.atomic_max(0, 2, value);
    totals.atomic_cas(0, 3, T::zeroed(), value);
}

/// Folds a column into a row of totals of each type.
#[kernel]
pub fn atomics(
    values: View<i64>,
    a: ViewMut<u32>,
    b: ViewMut<i32>,
    c: ViewMut<u64>,
    d: ViewMut<i64>,
    e: ViewMut<f32>,
    f: ViewMut<f64>,
) {
    let value = values.load(thread::index_1d(), 0);
    fold(a, value as u32);
    fold(b, value as i32);
    fold(c, value as u64);
    fold(d, value);
    count(e, value as f32);
    count(f, value as f64);
}

/// One block reverses a column through the end of `staged`, and folds it into four `totals`.
#[kernel]
pub fn share(
    values: ViewMut<u64>,
    results: ViewMut<u32>,
    totals: Shared<u32>,
    staged: Shared<u64>,
) {
    let own = thread::index_1d();
    let value = values.load(own, 0);
    staged.store(staged.len() - 1 - own, value);
    if own < totals.len() {
        totals.store(own, if own == 1 { u32::MAX } else { 0 });
    }
    thread::sync_threads();
    totals.atomic_add(0, value as u32);
    totals.atomic_min(1, value as u32);
    totals.atomic_max(2, value as u32);
    totals.atomic_cas(3, 0, 77);
    values.store(own, 0, staged.load(staged.len() - values.nrows() + own));
    thread::sync_threads();
    if own < results.ncols() {
        results.store(0, own, totals.load(own));
    }
}

/// Composes maps `x -> a * x + b`, which are three words with the count of maps. Their order matters.
#[derive(Clone, Copy, Default)]
pub struct Chain;

impl Operator<[u32; 3]> for Chain {
    const IDENTITY: [u32; 3] = [1, 0, 0];

    #[inline(always)]
    fn combine(self, [a, b, m]: [u32; 3], [c, d, n]: [u32; 3]) -> [u32; 3] {
        [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d), m + n]
    }
}

/// Like [`cooperate`], for values that are rows of `N` words. It writes a row for each function.
#[kernel(registers = 120, cooperate_narrow = <u32, 3, Chain>, cooperate_wide = <u64, 4, MatrixProduct>)]
pub fn cooperate_on_rows<T: Atomic, const N: usize, O>(
    values: View<T>,
    results: ViewMut<T>,
    staged: Shared<T>,
) where
    O: Operator<[T; N]> + Default,
{
    let (own, operator) = (thread::index_1d(), O::default());
    let value = core::array::from_fn(|col| values.load(own, col));
    // The functions' own shared memory must end before this.
    staged.store(thread::thread_idx_x() as usize, value[0]);
    let write = |row: usize, found: [T; N]| {
        found.iter().enumerate().for_each(|(col, &word)| results.store(own * 7 + row, col, word));
    };
    write(0, warp::reduce(value, operator));
    write(1, warp::inclusive_scan(value, operator));
    write(2, warp::exclusive_scan(value, operator));
    write(3, block::reduce(value, operator));
    write(4, block::inclusive_scan(value, operator));
    write(5, block::exclusive_scan(value, operator));
    let mut next = warp::shuffle(value, warp::lane_id() + 1);
    next[0] = staged.load(thread::thread_idx_x() as usize);
    write(6, next);
}

/// Finds the largest element of each row, with a warp for each.
#[kernel(largest_f32 = <f32, 4>, largest_bf16 = <bf16, 8>)]
pub fn largest<T: Float, const N: usize>(rows: View<T>, largest: ViewMut<<T as Float>::Wide>) {
    let (row, col) = (thread::block_idx_x() as usize, warp::lane_id() as usize * N);
    let values = rows.load_vector_or::<N>(row, col, T::from_f32(f32::NEG_INFINITY));
    let own = values.iter().fold(f32::NEG_INFINITY, |most, value| most.max(value.to_f32()));
    let all = warp::reduce(own, Max);
    if col == 0 {
        largest.store(row, 0, all.into());
    } else if own > all {
        debug_println!("{own} is above {all}, in {values:?}");
    }
}

/// Makes one of several mistakes, given 64 threads and a row of 64.
#[kernel]
pub fn mistake(mut kind: u32, values: ViewMut<u32>, staged: Shared<u32>) {
    let own = thread::thread_idx_x() as usize;
    kind %= 100;
    match kind {
        0 => values.store(0, own, values.load(0, own + usize::from(own == 63))),
        1 => values.store(usize::from(own == 5), own, 1),
        2 if own == 7 => values.store(0, own, staged.load(64)),
        3 if own == 0 => values.store(0, 0, 1),
        4 => {
            staged.store(own, 1);
            values.store(0, own, staged.load(63 - own));
        }
        5 if own != 9 => thread::sync_threads(),
        6 => {
            let first = values.load(0, 0);
            warp::sync_warp();
            if own == 0 {
                values.store(0, 0, first + 1);
            }
        }
        _ => {}
    }
}

/// Threads from `first` on make one kind of access past the end of a row or of `staged`, and store what that
/// gives. Kinds from 8 on are allowed.
#[kernel]
pub fn stray(kind: u32, first: u32, values: ViewMut<u32>, staged: Shared<u32>) {
    let (own, mut found) = (thread::index_1d(), 0);
    let (col, index) = (values.ncols() + own, staged.len() + own);
    if own < first as usize {
        return;
    }
    match kind {
        0 => found = values.load(0, col),
        1 => values.store(0, col, 1),
        2 => found = values.atomic_add(1, own, 1),
        3 => found = staged.load(index),
        4 => staged.store(index, 1),
        5 => found = staged.atomic_max(index, 1),
        6 => found = values.load_vector::<4>(1, 0)[0],
        7 => values.store_vector(1, 0, [1; 4]),
        8 => found = values.get(0, col).unwrap_or(0),
        9 => found = values.load_vector::<4>(0, col)[0],
        _ => values.store_vector(0, col, [1; 4]),
    }
    values.store(0, own, found);
}
