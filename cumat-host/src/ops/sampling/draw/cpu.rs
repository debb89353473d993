//! A draw on the CPU, by the kernels' rules. A task takes whole rows, and no scratch memory.

use std::marker::PhantomData;

use cumat_device::Philox;
use cumat_kernels::draw::rules::*;

use super::TokenDraw;
use crate::base::number::{Number, by_element};
use crate::base::{Region, pointer};
use crate::indices::cpu::{read_integer, write_integer};
use crate::ops::sampling::random;
use crate::runtime::host::{TASK_BYTES, for_each_block};

/// The ordinals that one pass of a select tells apart.
const BINS: usize = 1 << 11;

pub(super) unsafe fn draw(draw: &TokenDraw) {
    let TokenDraw { element, logits, tokens, states, .. } = *draw;
    let token = by_element!(T in scaled => token::<T> as unsafe fn(&TokenDraw, u64) -> Option<u64>)
        [element];
    let task_rows = (TASK_BYTES / logits.row_bytes().max(64)).max(1);
    for_each_block(tokens.blocks((task_rows, 1)), |rows, _| {
        for row in rows {
            // SAFETY: every operand has this row, whose token belongs to one task.
            unsafe {
                let token = token(draw, row).unwrap_or(NO_TOKEN);
                write_integer(tokens.at(row, 0), tokens.item_bytes, token);
            }
        }
    });
    // SAFETY: the tasks that read the states are done.
    unsafe { random::cpu::advance(states) }
}

unsafe fn token<T: Number<Sum = f32>>(draw: &TokenDraw, row: u64) -> Option<u64> {
    let TokenDraw { logits, settings, states, uniforms, .. } = *draw;
    let read = |setting: &Setting| match setting.item_bytes {
        0 => setting.value,
        // SAFETY: a column has an item of this size for each row.
        bytes => unsafe { read_integer(setting.at(row), bytes) },
    };
    let filters = Filters::new(&settings, logits.cols as u32, read)?;
    let share = match states.len {
        0 => fraction(read(&uniforms), uniforms.item_bytes),
        _ => {
            let (state, number) = states.source(row, 1);
            // SAFETY: the row has this state, which is advanced only after all tasks.
            let [seed, step] = unsafe { random::cpu::read(states, state) };
            fraction(Philox::new(seed, step).f64_at(number).to_bits(), 8)
        }
    }?;
    let row = Row::<T> { logits: logits.block(row..row + 1, 0..logits.cols), element: PhantomData };
    let max =
        row.logits().try_fold(f32::NEG_INFINITY, |max, it| (!it.is_nan()).then(|| max.max(it)));
    let max = max.filter(|max| max.is_finite())?;
    let softmax = Softmax::new(max, filters.scale, logits.cols as u32)?;
    let cut = row.cut(&softmax, &filters);
    let mut rest = part_of(row.kept_masses(&softmax, cut).sum(), share);
    let is_passed = |mass| rest.checked_sub(mass).map(|left| rest = left).is_none();
    row.kept_masses(&softmax, cut).position(is_passed).map(|token| token as u64)
}

fn mass(softmax: &Softmax, logit: f32) -> u64 {
    // Masses fit in 63 bits, and a signed conversion is one instruction.
    (softmax.exponent(logit).exp2() * softmax.unit) as i64 as u64
}

/// One row, which is live and not written while this exists.
struct Row<T> {
    logits: Region,
    element: PhantomData<T>,
}

impl<T: Number<Sum = f32>> Row<T> {
    fn logits(&self) -> impl Iterator<Item = f32> {
        // SAFETY: the row has these columns, and they are `T`s.
        (0..self.logits.cols).map(|col| unsafe { *pointer::<T>(self.logits.at(0, col)) }.widen())
    }

    /// The mass of each logit, or zero if the cut drops it.
    fn kept_masses(&self, softmax: &Softmax, cut: Cut) -> impl Iterator<Item = u64> {
        let (last, mut ties) = (logit(cut.ordinal()), 0);
        self.logits().map(move |logit| {
            ties += u32::from(logit == last);
            let is_kept = logit > last || (logit == last && ties <= cut.ties());
            if is_kept { mass(softmax, logit) } else { 0 }
        })
    }

    fn cut(&self, softmax: &Softmax, filters: &Filters) -> Cut {
        let (first, mut cut) = (ordinal(softmax.max), Cut::through(LAST_ORDINAL));
        if let Some(k) = filters.top_k {
            let last = if k == 1 { first } else { LAST_ORDINAL };
            cut = self.select(first, last, k.into(), |_| 1);
        }
        if let Some(p) = filters.top_p {
            let goal = part_of(self.kept_masses(softmax, cut).sum(), p);
            cut = self.select(first, cut.ordinal(), goal.max(1), |logit| mass(softmax, logit));
        }
        cut.min(Cut::through(softmax.last_from(filters.min_p.log2())))
    }

    /// The shortest start of the order whose weight reaches `goal`, which is not zero. It ends at an
    /// ordinal from `first` to `last`, and none is before `first`.
    fn select(
        &self,
        mut first: u32,
        mut last: u32,
        mut goal: u64,
        weigh: impl Fn(f32) -> u64,
    ) -> Cut {
        // A short row would spend its time on empty bins.
        let len = (self.logits.cols as usize).next_power_of_two().clamp(16, BINS);
        let bins = &mut [0u64; BINS][..len];
        while first < last {
            let shift = ((last - first).ilog2() + 1).saturating_sub(len.ilog2());
            bins.fill(0);
            for logit in self.logits() {
                let offset = ordinal(logit).wrapping_sub(first);
                if offset <= last - first {
                    bins[(offset >> shift) as usize] += weigh(logit);
                }
            }
            let mut bin = 0;
            while bins[bin] < goal {
                (goal, bin) = (goal - bins[bin], bin + 1);
            }
            first += (bin as u32) << shift;
            last = first + (last - first).min((1 << shift) - 1);
        }
        Cut::making_up(last, weigh(logit(last)), goal)
    }
}
