//! A reduction as a chain of passes, whatever it computes.

use cumat_device::algorithm::reduce::Schedule;
use cumat_kernels::reduce::Part;

use crate::base::{Axis, Order, Region};
use crate::driver::LaunchShape;
use crate::runtime::Steps;

const SHORT_LINE_ITEMS: u64 = 3;

/// Lines of this length have totals of well under 1% of their size.
const LONG_LINE_BYTES: u64 = 8192;

/// One reading of items, or of the totals that the pass before has left. It cuts each of its reductions into
/// spans, and finishes if there is one.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    /// Its rows are the lines.
    pub src: Region,
    /// Whether those are the columns of the caller's matrix.
    pub is_turned: bool,
    pub is_across: bool,
    pub reads_totals: bool,
    /// Whether the next pass joins the totals of all its reductions.
    pub merges: bool,
}

/// Whether each result takes an item of every contiguous line.
pub(super) fn is_across(axis: Axis, order: Order) -> bool {
    axis == if order == Order::RowMajor { Axis::Cols } else { Axis::Rows }
}

impl Reading {
    /// That of the items. Unless the operator `commutes`, all of a matrix is read row after row.
    pub fn first(region: Region, order: Order, axis: Axis, commutes: bool) -> Self {
        let (mut is_turned, mut is_across) = (order == Order::ColMajor, is_across(axis, order));
        let lines = region.t_if(is_turned);
        // Several lines are never joined end to end, or the gaps between them would change a sum's bits.
        let merges = axis == Axis::All && lines.rows.min(lines.cols) > 1;
        if merges && !commutes {
            return Self { merges, ..Self::first(region, order, Axis::Rows, commutes) };
        } else if merges {
            is_across = lines.rows > lines.cols && lines.row_bytes() < LONG_LINE_BYTES;
        } else if axis == Axis::All {
            let src = lines.as_one_row().expect("it is a row, a column or empty");
            is_turned ^= lines.rows != 1;
            return Self { src, is_turned, is_across, reads_totals: false, merges };
        } else if !is_across && lines.cols <= SHORT_LINE_ITEMS {
            // A thread's runs are then of several lines, rather than mostly empty.
            (is_turned, is_across) = (!is_turned, true);
        }
        Self { src: region.t_if(is_turned), is_turned, is_across, reads_totals: false, merges }
    }

    /// How many reductions it has, and how many items each is of.
    pub(super) fn size(&self) -> (u64, u64) {
        let lines = self.src.t_if(self.is_across);
        (lines.rows, lines.cols)
    }
}

/// What a reduction computes: its kernels, its loops for the CPU, and where its results go.
///
/// A pass that is given `totals` leaves a line of them for each result. Otherwise it finishes.
pub(crate) trait Work: Copy {
    /// The items in a run, and the runs in a batch, of the kernel for a reading.
    fn batch(&self, reading: &Reading) -> (usize, usize);
    fn total_bytes(&self) -> u64;

    /// Whether any order of combining gives the same bits.
    fn is_exact(&self) -> bool {
        false
    }

    /// The same work and bits, with runs of one item across lines.
    fn thin(&self) -> Option<Self> {
        None
    }

    fn launch(
        &self,
        steps: &mut Steps,
        reading: &Reading,
        totals: Option<Region>,
        schedule: (Schedule, LaunchShape),
    );

    /// A loop that reduces a part as the span with some number.
    ///
    /// # Safety
    /// The CPU contract holds while the loop is used, and it is given each span of each result once.
    unsafe fn on_host(
        &self,
        reading: &Reading,
        totals: Option<Region>,
    ) -> impl Fn(Part, u64) + Sync;
}

#[derive(Clone, Copy)]
pub(crate) struct Pass<W> {
    pub reading: Reading,
    pub work: W,
}

impl<W: Work> Pass<W> {
    /// The size of its totals, unless it finishes.
    pub(super) fn totals_bytes(&self, spans: u64) -> Option<u64> {
        (spans > 1 || self.reading.merges)
            .then(|| self.reading.size().0 * spans * self.work.total_bytes())
    }

    /// Its totals, and the pass after it, if it leaves them at an address.
    pub(super) fn leaving(
        &self,
        spans: u64,
        address: Option<u64>,
    ) -> (Option<Region>, Option<Self>) {
        let totals = address
            .map(|it| Region::dense(it, (self.reading.size().0, spans), self.work.total_bytes()));
        let next = totals.map(|totals| {
            let src = if self.reading.merges { totals.flatten() } else { totals };
            let reading = Reading {
                src,
                is_turned: false,
                is_across: false,
                reads_totals: true,
                merges: false,
            };
            Self { reading, ..*self }
        });
        (totals, next)
    }
}
