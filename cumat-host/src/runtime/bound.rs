//! Integers on a device that must all be in range, and their check on the CPU.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::host::{TASK_BYTES, for_each_block};
use crate::base::{Fault, Region, Rule, pointer};

/// A matrix of integers, which are read as unsigned and counted row after row.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub entries: Region,
    /// Entries from here up break the rule, unless they are padding.
    pub limit: u64,
    pub rule: Rule,
}

impl Bound {
    /// The entry that is no fault although it is out of range, or zero if there is none.
    pub fn padding(&self) -> u64 {
        match self.rule {
            Rule::Id { kind, .. } => kind.padding(),
            _ => 0,
        }
    }

    /// # Safety
    /// The entries are live host memory, which nothing writes meanwhile.
    pub unsafe fn check_on_cpu(&self) -> Result<(), Fault> {
        let (Self { entries, limit, rule }, padding) = (*self, self.padding());
        if entries.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller vouches for the entries, and only places among them are read.
        let entry = |row, col| unsafe {
            match entries.item_bytes {
                4 => pointer::<u32>(entries.at(row, col)).read().into(),
                _ => pointer::<u64>(entries.at(row, col)).read(),
            }
        };
        let is_bad = |entry: u64| entry >= limit && (entry != padding || entry == 0);
        let first = AtomicU64::new(u64::MAX);
        for_each_block(entries.chunks(TASK_BYTES), |mut rows, cols| {
            let bad_col = |row| cols.clone().find(|&col| is_bad(entry(row, col)));
            if let Some(position) = rows.find_map(|row| Some(row * entries.cols + bad_col(row)?)) {
                first.fetch_min(position, Relaxed);
            }
        });
        match first.into_inner() {
            u64::MAX => Ok(()),
            first => Err(rule.broken(first, entry(first / entries.cols, first % entries.cols))),
        }
    }
}
