//! Rows that come with their neighbours.

use std::ops::Range;

use bytemuck::Pod;

use super::tables::{Fetch, sealed};
use super::{NEW, NEXT, Tables};
use crate::base::limits::MAX_BATCH_ROWS;
use crate::base::{Error, Result, Shape, check_limit};
use crate::matrix::{Matrix, ViewMut};
use crate::runtime::Stream;
use crate::runtime::transfer::zeroed_vec;

/// [`Tables`] whose rows a [`Loader`](crate::Loader) delivers with their neighbours, as a speech model
/// sees each frame with those around it.
///
/// A row of a batch is `before` earlier rows, the row itself, and `after` later rows, side by side in
/// the table's order. The table is not copied. The shuffle, the checkpoints and
/// [`Batch::indices`](crate::Batch::indices) are those of the plain table, so tables that need no
/// neighbours, such as labels, go beside this one in a tuple.
///
/// Neighbours that lie past the first or the last row repeat that row, as in Kaldi's `splice-feats`.
///
/// ```
/// use cumat::{Device, Loader, LoaderOptions, PageableTable, Spliced};
///
/// let frames = PageableTable::new((5, 1), [10, 11, 12, 20, 21])?;
/// let labels = PageableTable::new((5, 1), *b"aabcc")?;
/// let tables = (Spliced::new(frames, 1, 1).sequences([0, 3, 5]), labels);
/// let options = LoaderOptions::new(4).shuffle(false);
/// let batch = Loader::new(&Device::cuda_or_cpu()?, tables, options)?.next().unwrap()?;
/// let (frames, labels) = batch.matrices();
/// assert_eq!((frames.shape(), labels.shape()), ((4, 3), (4, 1)));
/// assert_eq!(frames.to_vec()?, [10, 10, 11, 10, 11, 12, 11, 12, 12, 20, 20, 21]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[doc(alias("context", "splice-feats", "sliding_window"))]
#[derive(Clone, Debug)]
#[must_use]
pub struct Spliced<A> {
    tables: A,
    before: usize,
    after: usize,
    sequences: Option<Vec<usize>>,
    zero_edges: bool,
}

impl<A: Tables> Spliced<A> {
    /// Gives each row of `tables` this many neighbours on each side. They count towards a batch's limit
    /// of 2^28 rows.
    pub fn new(tables: A, before: usize, after: usize) -> Self {
        Self { tables, before, after, sequences: None, zero_edges: false }
    }

    /// Cuts the rows into sequences, such as utterances, each with edges of its own, so that no row
    /// gets a neighbour from another.
    ///
    /// Sequence `i` is `offsets[i]..offsets[i + 1]`. [`Loader::new`](crate::Loader::new) checks that
    /// the offsets begin with zero, never decrease, and end with the number of rows.
    pub fn sequences(self, offsets: impl Into<Vec<usize>>) -> Self {
        Self { sequences: Some(offsets.into()), ..self }
    }

    /// Whether neighbours that lie past an edge are zeros. By default they repeat the row at the edge.
    pub fn zero_edges(self, zero_edges: bool) -> Self {
        Self { zero_edges, ..self }
    }

    /// Rows side by side.
    fn width(&self) -> usize {
        self.before.saturating_add(self.after).saturating_add(1)
    }

    /// The rows of the sequence that has `row`.
    fn sequence_of(&self, row: usize, table_rows: usize) -> Range<usize> {
        let Some(offsets) = &self.sequences else { return 0..table_rows };
        let next = offsets.partition_point(|&offset| offset <= row);
        offsets[next - 1]..offsets[next]
    }
}

impl<A: Tables> sealed::Sealed for Spliced<A> {}

impl<A: Tables> Tables for Spliced<A> {
    type Matrices = A::Matrices;

    fn checked_rows(&self, stream: &Stream) -> Result<usize> {
        let rows = self.tables.checked_rows(stream)?;
        check_limit(NEW, "rows side by side", MAX_BATCH_ROWS, self.width())?;
        self.sequences.as_ref().map_or(Ok(()), |offsets| check_sequences(offsets, rows))?;
        Ok(rows)
    }

    fn fetch(&self, fetch: &mut Fetch, spare: Option<A::Matrices>) -> Result<A::Matrices> {
        let width = self.width();
        let len = fetch.rows.len().saturating_mul(width);
        check_limit(NEXT, "rows and neighbours in a batch", MAX_BATCH_ROWS, len)?;
        let (mut rows, mut zeroed) = (zeroed_vec(NEXT, len)?, Vec::new());
        for (number, (&centre, window)) in fetch.rows.iter().zip(rows.chunks_mut(width)).enumerate()
        {
            let sequence = self.sequence_of(centre, fetch.table_rows);
            let is_all_zero = fetch.splice.zeroed.binary_search(&number).is_ok();
            for (place, row) in window.iter_mut().enumerate() {
                let wanted = centre as i128 + place as i128 - self.before as i128;
                *row = wanted.clamp(sequence.start as i128, sequence.end as i128 - 1) as usize;
                if is_all_zero || self.zero_edges && *row as i128 != wanted {
                    zeroed.push(number * width + place);
                }
            }
        }
        let mut inner = Fetch::new(fetch.stream, &rows, fetch.table_rows);
        inner.splice = Splice { width: fetch.splice.width.saturating_mul(width), zeroed };
        self.tables.fetch(&mut inner, spare)
    }
}

fn check_sequences(offsets: &[usize], rows: usize) -> Result<()> {
    let reason = if let Some(at) = offsets.windows(2).position(|pair| pair[1] < pair[0]) {
        let (offset, position, previous) = (offsets[at + 1], at + 1, offsets[at]);
        format!(
            "sequence offset {offset} at position {position} follows {previous}; \
             offsets must not decrease"
        )
    } else {
        let found = match (offsets.first(), offsets.last()) {
            (Some(0), Some(&last)) if last == rows => return Ok(()),
            (Some(first), Some(last)) => format!("run from {first} to {last}"),
            _ => "are missing".into(),
        };
        format!("the sequence offsets {found}; begin them with 0, and end with the {rows} rows")
    };
    Err(Error::InvalidOption { operation: NEW, reason })
}

/// How the rows that a table gathers become those of a batch.
pub(super) struct Splice {
    /// Gathered rows side by side in each.
    width: usize,
    /// The gathered rows that become zeros, in ascending order.
    zeroed: Vec<usize>,
}

impl Splice {
    pub const NONE: Self = Self { width: 1, zeroed: Vec::new() };

    pub fn shape(&self, (rows, cols): Shape) -> Shape {
        (rows / self.width, cols.saturating_mul(self.width))
    }

    /// Rows past an edge are gathered like any other first, so that tables need no notion of padding.
    pub fn zero_edges<T: Pod>(&self, gathered: &mut ViewMut<T>) -> Result<()> {
        if self.zeroed.is_empty() {
            return Ok(());
        }
        let zeros = Matrix::zeros(gathered.stream(), (self.zeroed.len(), gathered.ncols()))?;
        gathered.scatter_rows(&self.zeroed, &zeros)
    }
}
