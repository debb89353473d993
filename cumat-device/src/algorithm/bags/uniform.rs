//! Bags that all have one short length. Every cut then falls between two of them, so threads need never meet.

use bytemuck::{Pod, Zeroable};

use crate::algorithm::{Global, Load, Place, Run, Store};
use crate::operator::Operator;
use crate::raw::divisor::Divisor;
use crate::raw::intrinsics::index_1d;

/// How [`reduce_uniform`] shares its work among threads.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Uniform {
    bags: u64,
    len: u64,
    items: u64,
    /// The threads that take each bag.
    team: Divisor,
}

impl Uniform {
    /// For `bags` of `len` lines each. A line has `items`, which is at least one, and the kernel takes `V * R` of
    /// them in each thread.
    pub const fn new((bags, len, items): (u64, u32, u64), thread_items: usize) -> Self {
        Self {
            bags,
            len: len as u64,
            items,
            team: Divisor::new(items.div_ceil(thread_items as u64)),
        }
    }

    /// The fewest threads that the grid must have.
    pub const fn threads(&self) -> u64 {
        self.bags * self.team.get()
    }
}

/// Gives `store` a line of totals for each bag, whose lines `load_of` gives from line zero. Each total starts from
/// `start`, and takes one line after another.
///
/// A thread has `R` runs of `V` items, and loads `K` runs at a time, which is a multiple of `R`.
///
/// # Safety
/// The shape is for `V` and `R`, its lines are whole runs, and the grid has its threads. Each load has a bag's lines. `store` has a line for each
/// bag, which nothing else uses.
#[inline(always)]
pub unsafe fn reduce_uniform<
    const V: usize,
    const R: usize,
    const K: usize,
    L: Load<Value: Pod>,
>(
    shape: &Uniform,
    load_of: impl Fn(u64) -> L,
    (start, operator): (L::Value, impl Operator<L::Value>),
    store: impl Store<L::Value>,
) {
    let (bag, member) = shape.team.div_rem(index_1d());
    if bag >= shape.bags {
        return;
    }
    // A thread's runs are a team apart, so that accesses coalesce. One past the end repeats the first.
    let item = inlined!(|r: usize| (member + r as u64 * shape.team.get()) * V as u64);
    let exists = inlined!(|r: usize| r == 0 || item(r) < shape.items);
    let run = inlined!(|line: u64, r: usize| Run {
        start: Place { line, item: item(if exists(r) { r } else { 0 }) },
        len: V as u32,
    });
    let (load, len) = (load_of(bag), shape.len as u32);
    let (mut totals, mut first) = ([[start; V]; R], 0);
    // SAFETY: lines are clamped to the bag, and each run of a result has one thread.
    unsafe {
        while first < len {
            let mut runs = [Run::single(0, 0); K];
            for k in 0..K {
                runs[k] = run((first + (k / R) as u32).min(len - 1).into(), k % R);
            }
            let items = load.read::<Global, V, K>(runs);
            for k in 0..K {
                for i in 0..V {
                    let (total, value) =
                        (totals[k % R][i], load.value(items[k][i], runs[k].place(i)));
                    let is_term = k < R || first + ((k / R) as u32) < len;
                    totals[k % R][i] = if is_term { operator.combine(total, value) } else { total };
                }
            }
            first += (K / R) as u32;
        }
        for r in 0..R {
            if exists(r) {
                store.write::<Global, V>(run(bag, r), totals[r]);
            }
        }
    }
}
