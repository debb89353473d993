//! Making and reading offsets on the CPU, by the kernels' rules.

use std::ops::Range;

use cumat_kernels::ragged::{MAX_OFFSET, Offsets, Terms};

use crate::base::{Fault, Region, Rule, pointer};
use crate::indices::cpu::entry;

/// Writes the dense row of offsets `dst`.
pub(crate) unsafe fn offsets(terms: &Terms, dst: Region) {
    // SAFETY: the CPU contract; the terms have an entry for each number that is asked for.
    let term = |number: u64| unsafe {
        match (entry(&terms.entries, number), terms.method) {
            (entry, _) if entry >= terms.entries.limit => 0,
            (pick, Terms::PICKED) => {
                let Range { start, end } = bag(&terms.source, pick);
                end - start
            }
            (_, Terms::UNIFORM) => terms.source.len,
            (entry, _) => entry,
        }
    };
    let mut offset = 0;
    for number in 0..dst.cols {
        offset = match (terms.method, number) {
            (Terms::OFFSETS, _) => term(number).max(offset),
            (_, 0) => 0,
            _ => term(number - 1).saturating_add(offset).min(MAX_OFFSET),
        };
        // SAFETY: the CPU contract; `dst` has this column.
        unsafe { pointer::<u64>(dst.at(0, number)).write(offset) };
    }
}

/// Checks that the `len` entries of offsets keep a rule, if there is one.
pub(super) unsafe fn check_ascent(
    terms: &Terms,
    ascent: Option<Rule>,
    len: u64,
) -> Result<(), Fault> {
    let (Some(rule), mut before) = (ascent, 0) else { return Ok(()) };
    (0..len).try_for_each(|number| {
        // SAFETY: the CPU contract; there is an entry for each offset.
        let offset = unsafe { entry(&terms.entries, number) };
        let is_good =
            (std::mem::replace(&mut before, offset)..terms.entries.limit).contains(&offset);
        if is_good { Ok(()) } else { Err(rule.broken(number, offset)) }
    })
}

/// All of the offsets, which nothing may write while the slice lives.
pub(crate) unsafe fn slice(offsets: &Offsets) -> &[u64] {
    // SAFETY: the CPU contract; there is one more offset than there are bags.
    unsafe { std::slice::from_raw_parts(pointer(offsets.address), offsets.bags as usize + 1) }
}

/// The positions of a bag that exists, cut at the end of the list.
pub(crate) unsafe fn bag(offsets: &Offsets, number: u64) -> Range<u64> {
    // SAFETY: the CPU contract.
    let all = unsafe { slice(offsets) };
    let [begin, end] = [0, 1].map(|side| all[number as usize + side].min(offsets.len));
    begin..end
}
