//! The arithmetic of DeepSeek-V3's router. The `routing` example puts it together.

use cumat_device::operator::Operator;
use cumat_device::prelude::*;

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

/// The score by which an expert is chosen. Its bias balances the load, and is no part of its weight.
#[map]
pub fn biased_score(logit: f32, bias: f32) -> f32 {
    sigmoid(logit) + bias
}

/// The largest of some numbers, and the next.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TopTwo(f32, f32);

#[derive(Clone, Copy)]
struct Merge;

impl Operator<TopTwo> for Merge {
    const IDENTITY: TopTwo = TopTwo(f32::NEG_INFINITY, f32::NEG_INFINITY);
    const COMMUTES: bool = true;

    fn combine(self, a: TopTwo, b: TopTwo) -> TopTwo {
        TopTwo(a.0.max(b.0), a.0.min(b.0).max(a.1.max(b.1)))
    }
}

/// A group's score is the sum of its two best experts'.
#[reduce]
pub fn group_score(score: f32) -> f32 {
    let TopTwo(best, next): TopTwo = combine!(Merge, TopTwo(score, f32::NEG_INFINITY));
    best + next
}

/// A bit for each of a token's groups. They are distinct, so adding sets them.
#[reduce]
pub fn group_bits(group: i32) -> u32 {
    combine!(Add, 1u32.unbounded_shl(group as u32))
}

/// Rules out the experts of all other groups.
#[map]
pub fn within_groups(score: f32, groups: u32, #[scalar] group_size: u32, at: Position) -> f32 {
    let group = (at.col() as u32).checked_div(group_size).unwrap_or(0);
    if groups.unbounded_shr(group) & 1 == 1 { score } else { f32::NEG_INFINITY }
}

/// The weights of a token's experts, which add up to `scale`.
#[reduce_then_map]
pub fn weight(logit: f32, #[scalar] scale: f32) -> f32 {
    let score = sigmoid(logit);
    let sum: f32 = combine!(Add, score);
    scale * score / sum
}
