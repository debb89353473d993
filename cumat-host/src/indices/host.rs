//! Indices in a plain slice.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32};

use cumat_kernels::index::Index;

use super::IntegerIndex;
use crate::base::{Error, Result, address_of};
use crate::runtime::host::cache::Bypass;
use crate::runtime::host::threads;

/// A slice of any [`IntegerIndex`].
#[derive(Clone, Copy)]
pub enum HostIndices<'a> {
    I32(&'a [i32]),
    U32(&'a [u32]),
    I64(&'a [i64]),
    U64(&'a [u64]),
}

/// Evaluates `$body` with the slice in its own type.
macro_rules! typed {
    ($list:expr, $values:ident => $body:expr) => {
        match $list {
            HostIndices::I32($values) => $body,
            HostIndices::U32($values) => $body,
            HostIndices::I64($values) => $body,
            HostIndices::U64($values) => $body,
        }
    };
}

impl<'a> HostIndices<'a> {
    pub(crate) fn new<I: IntegerIndex>(values: &'a [I]) -> Self {
        match (size_of::<I>(), I::SIGNED) {
            (4, true) => Self::I32(bytemuck::cast_slice(values)),
            (4, false) => Self::U32(bytemuck::cast_slice(values)),
            (_, true) => Self::I64(bytemuck::cast_slice(values)),
            (_, false) => Self::U64(bytemuck::cast_slice(values)),
        }
    }

    pub(crate) fn len(self) -> usize {
        typed!(self, values => values.len())
    }

    pub(super) fn bytes(self) -> &'a [u8] {
        typed!(self, values => bytemuck::cast_slice(values))
    }

    /// Bytes in an entry, and whether it has a sign.
    pub(super) fn kind(self) -> (usize, bool) {
        let width = if matches!(self, Self::I32(_) | Self::U32(_)) { 4 } else { 8 };
        (width, matches!(self, Self::I32(_) | Self::I64(_)))
    }

    /// The bits of an entry, as an unsigned number.
    pub(crate) fn get(self, position: usize) -> u64 {
        typed!(self, values => bits(values[position]))
    }

    /// The list as CPU code sees it, once it has been checked against `limit`.
    pub(crate) fn below(self, limit: usize) -> Index {
        let width = self.kind().0 as u64;
        Index { address: address_of(self.bytes()), stride: width, limit: limit as u64, width }
    }

    pub(crate) fn check(
        self,
        operation: &'static str,
        limit: usize,
        what: &'static str,
    ) -> Result<()> {
        if typed!(self, values => are_surely_below(values, limit)) {
            return Ok(());
        }
        let is_bad = |&(_, value): &(usize, i128)| !(0..limit as i128).contains(&value);
        let bad =
            typed!(self, values => values.iter().map(|&it| it.into()).enumerate().find(is_bad));
        bad.map_or(Ok(()), |(position, value)| {
            Err(Error::IndexOutOfRange { operation, position, value, limit, what })
        })
    }

    /// Fills `narrow` with the low halves of the entries from `first`. Returns their high halves
    /// or-ed together, and the largest low half.
    pub(super) fn narrow(self, first: usize, narrow: &mut [u32]) -> (u32, u32) {
        let (high_bits, max) = (AtomicU32::new(0), AtomicU32::new(0));
        threads::for_each_chunk(narrow, task_len(narrow.len()), &|start, narrow| {
            let found = typed!(self, values => narrow_task(&values[first + start..], narrow));
            high_bits.fetch_or(found.0, Relaxed);
            max.fetch_max(found.1, Relaxed);
        });
        (high_bits.into_inner(), max.into_inner())
    }
}

/// The entries of a list of `len` that a thread takes at a time.
fn task_len(len: usize) -> usize {
    const TASK_LEN: usize = 64 << 10;
    // Waking other threads takes as long as a few tasks.
    if len <= 4 * TASK_LEN { 4 * TASK_LEN } else { TASK_LEN }
}

/// Whether all values are in `0..limit`, and below 2^63. With no branch, any CPU does this in vector instructions.
fn are_surely_below<I: IntegerIndex + Into<i128>>(values: &[I], limit: usize) -> bool {
    let (last, task_len) = (i64::try_from(limit).unwrap_or(i64::MAX) - 1, task_len(values.len()));
    let signs = AtomicI64::new(0);
    threads::for_each(values.len().div_ceil(task_len) as u64, &|task| {
        let values = &values[task as usize * task_len..];
        let values = values[..values.len().min(task_len)].iter().map(|&it| it.into() as i64);
        signs.fetch_or(values.fold(0, |signs, it| signs | it | last.wrapping_sub(it)), Relaxed);
    });
    signs.into_inner() >= 0
}

fn bits<I: IntegerIndex>(value: I) -> u64 {
    value.index_bits()
}

fn narrow_task<I: IntegerIndex>(values: &[I], narrow: &mut [u32]) -> (u32, u32) {
    // A fetch waits for this, and SSE2 has no unsigned maximum.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the feature.
        return unsafe { narrow_with_avx2(values, narrow) };
    }
    narrow_serially(values, narrow)
}

#[inline(always)]
fn narrow_serially<I: IntegerIndex>(values: &[I], narrow: &mut [u32]) -> (u32, u32) {
    const RUN: usize = 256;
    let (mut bits, mut max, mut lows, bypass) = (0, 0, [0; RUN], Bypass);
    for (narrow, values) in narrow.chunks_mut(RUN).zip(values.chunks(RUN)) {
        for (low, value) in lows[..narrow.len()].iter_mut().zip(values) {
            *low = value.index_bits() as u32;
            (bits, max) = (bits | value.index_bits(), u32::max(max, *low));
        }
        // SAFETY: both are this long, and this run of `narrow` is not touched again.
        unsafe { bypass.copy(lows.as_ptr().cast(), narrow.as_mut_ptr().cast(), 4 * narrow.len()) };
    }
    ((bits >> 32) as u32, max)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn narrow_with_avx2<I: IntegerIndex>(values: &[I], narrow: &mut [u32]) -> (u32, u32) {
    narrow_serially(values, narrow)
}
