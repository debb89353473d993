//! Lookups and gradients that travel to the owners of their rows.

use std::ops::Range;

use anyhow::Result;
use cumat::{Grouped, Lenient, Matrix, Side, Stream, View};

use super::{AllToAll, Shares};

/// One rank's part of a table: a range of its rows. Every rank must make the same calls in the same
/// order, each with ids of its own, of which it may have none.
pub struct ShardedTable<'a, A> {
    ranks: &'a A,
    owned: Range<usize>,
    rows: Matrix<f32>,
    /// One row, with the end of each rank's range.
    ends: Matrix<i64>,
}

/// The way that a lookup's ids went, which their gradient takes too.
pub struct Route {
    /// This rank's ids, by owner.
    grouped: Grouped<i64>,
    sent: Shares,
    received: Shares,
    /// The rows of this rank's part that the ranks have asked for.
    wanted: Matrix<i64>,
}

impl<'a, A: AllToAll> ShardedTable<'a, A> {
    /// Cuts `len` rows into even ranges. `load` gives the values of this rank's.
    ///
    /// # Errors
    /// Here and below, if cumat or the transport fails. The other ranks are then left waiting.
    pub fn new(
        home: &Stream,
        ranks: &'a A,
        (len, cols): (usize, usize),
        load: impl FnOnce(Range<usize>) -> Vec<f32>,
    ) -> Result<Self> {
        let start = |rank: usize| len * rank / ranks.world_size();
        let ends = Vec::from_iter((1..=ranks.world_size()).map(|rank| start(rank) as i64));
        let owned = start(ranks.rank())..start(ranks.rank() + 1);
        let rows = Matrix::from_slice(home, (owned.len(), cols), &load(owned.clone()))?;
        Ok(Self { ranks, owned, rows, ends: Matrix::from_slice(home, (1, ends.len()), &ends)? })
    }

    /// Which of the table's rows this rank has, and their values.
    pub fn part(&self) -> (Range<usize>, &Matrix<f32>) {
        (self.owned.clone(), &self.rows)
    }

    /// The table's row for each of a column of ids. One that is out of range gives zeros.
    pub fn lookup(&self, ids: View<i64>) -> Result<(Matrix<f32>, Route)> {
        let route = self.send_to_owners(ids)?;
        let found = self.rows.gather_rows(&Lenient::new(&route.wanted)?)?;
        let by_owner = self.ranks.all_to_all(found.view(), &route.received, &route.sent)?;
        Ok((by_owner.gather_rows(&Lenient::new(&route.grouped.inverse)?)?, route))
    }

    /// Adds `scale` times each row of `gradient` to the row that its id looked up.
    pub fn add(&mut self, route: &Route, gradient: View<f32>, scale: f32) -> Result<()> {
        let order = route.grouped.order.cols(..route.sent.total())?;
        let by_owner = gradient.gather_rows(&order)?;
        let terms = self.ranks.all_to_all(by_owner.view(), &route.sent, &route.received)?;
        Ok(self.rows.scatter_add_rows(&Lenient::new(&route.wanted)?, &terms, scale)?)
    }

    fn send_to_owners(&self, ids: View<i64>) -> Result<Route> {
        // An id past the table gets no owner. A negative one goes to rank 0, as padding.
        let owners = self.ends.search_sorted(&ids.t(), Side::Right)?;
        let (by_owner, grouped) =
            ids.dispatch_rows(&owners.t().lenient(), self.ranks.world_size())?;
        let (sent, received) = self.agree_on_shares(grouped.bags.offsets())?;
        let mut wanted = self.ranks.all_to_all(by_owner.rows(..sent.total())?, &sent, &received)?;

        // From the table's numbering to this part's: as a single row, the ids take one subtraction.
        let mut start = Matrix::zeros(wanted.stream(), (1, wanted.len()))?;
        start.fill(self.owned.start as i64)?;
        wanted.t_mut().scatter_add_rows(&[0], &start, -1)?;
        Ok(Route { grouped, sent, received, wanted })
    }

    /// The only waits of a step are here, because NCCL takes its counts from the host.
    fn agree_on_shares(&self, offsets: View<i64>) -> Result<(Shares, Shares)> {
        let ends = offsets.to_vec()?;
        let lengths = Vec::from_iter(ends.windows(2).map(|pair| (pair[1] - pair[0]) as usize));
        let outgoing = Matrix::from_slice(offsets.stream(), (lengths.len(), 1), &lengths)?;
        let one_each = Shares::from_lengths(vec![1; lengths.len()]);
        let incoming = self.ranks.all_to_all(outgoing.view(), &one_each, &one_each)?.to_vec()?;
        Ok((Shares::from_lengths(lengths), Shares::from_lengths(incoming)))
    }
}
