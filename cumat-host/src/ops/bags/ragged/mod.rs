//! Ragged data: the rows of a matrix, cut into [`Bags`].
//!
//! Each operation lists where each row of its result comes from, and then is a lenient gather.

mod cpu;
mod gather;
mod ids;
mod pad;
pub(crate) mod plan;

use cumat_kernels::index::Index;
use cumat_kernels::ragged::{Offsets, Terms};

use crate::base::{Error, Region, Result, Rule};
use crate::indices::Bags;
use crate::ops::copy::transfer::to_vec;
use crate::ops::rows::gather_or::filler;
use crate::runtime::{Bound, Call};

/// What each position of a result stands for. One that stands for nothing gets -1.
#[derive(Clone, Copy)]
pub(crate) enum Mapping {
    /// The number of its bag.
    BagIds { result: Offsets },
    /// Bag `i` of the result is bag `picks[i]` of the source. Its offsets must keep any `room`.
    Picked { result: Offsets, source: Offsets, picks: Index, room: Option<Bound> },
    /// Each bag of the result has `width` positions.
    Pad { source: Offsets, width: Width },
    /// Each bag of the source has `width` positions.
    Unpad { result: Offsets, width: Width },
}

/// The positions that each bag has on the side that is padded.
#[derive(Clone, Copy)]
pub(crate) struct Width {
    pub len: u64,
    /// Whether the device must check that no bag is longer.
    pub is_checked: bool,
}

impl Mapping {
    /// The bags whose lengths are to be checked, their rule, and the most that it allows.
    fn width_rule(&self) -> Option<(Offsets, Rule, u64)> {
        let (Self::Pad { source: bags, width } | Self::Unpad { result: bags, width }) = *self
        else {
            return None;
        };
        width.is_checked.then_some((bags, Rule::Width(width.len), width.len))
    }
}

/// A gather of the rows that a mapping names.
#[derive(Clone, Copy)]
pub(crate) struct RaggedCopy {
    pub mapping: Mapping,
    pub src: Region,
    pub dst: Region,
}

impl RaggedCopy {
    /// The offsets that must be made before the mapping can be used, their terms, and any bound on them.
    fn new_offsets(&self) -> Option<(Terms, Region, Option<Bound>)> {
        let Mapping::Picked { result, source, picks, room } = self.mapping else { return None };
        let terms = Terms { method: Terms::PICKED, entries: picks, source };
        Some((terms, Region::dense(result.address, (1, result.bags + 1), 8), room))
    }

    /// Rows that have no source get the item `fill`, or zeros if it is empty.
    ///
    /// # Safety
    /// `call` has given out the regions and all that the mapping names. It writes `dst`, and the offsets
    /// of a picked result. The mapping's lengths are the rows of the regions.
    unsafe fn run(self, call: Call, fill: &[u8]) -> Result<()> {
        if self.dst.cols != self.src.cols {
            let Region { rows, cols, .. } = self.dst;
            let (operation, wanted) = (call.operation, self.src.cols);
            let reason = format_args!(
                "the destination is {rows} x {cols}, but must have the source's {wanted} columns; \
                 each row is one value, so pass single values as a column"
            );
            return Err(Error::layout(operation, reason));
        }
        let mut upload = None;
        // Rebound, so that it may borrow the upload.
        let mut call = call;
        if self.mapping.width_rule().is_some() {
            call.run_even_if_empty();
        }
        // The gather itself writes zeros.
        let fill = Some(fill).filter(|item| !self.dst.is_empty() && item.iter().any(|&it| it != 0));
        let value = fill.map(|item| filler(&mut call, item, self.dst, &mut upload)).transpose()?;
        // SAFETY: the operands are the call's, and the gather checks each position that it is given.
        unsafe { call.run(|steps| plan::copy(steps, &self, value), || cpu::copy(&self, fill)) }
    }
}

/// The last offset. It waits, unless the host knows it.
fn end_of(operation: &'static str, bags: &Bags) -> Result<usize> {
    if let Some(known) = bags.known() {
        return Ok(known.end);
    }
    let last = to_vec::<i64>(operation, bags.offsets().col(bags.len())?.input())?[0];
    Ok(usize::try_from(last).unwrap_or(usize::MAX))
}
