//! Gather of whole bags.

use bytemuck::{Pod, bytes_of};

use super::{Mapping, RaggedCopy, end_of};
use crate::base::{Result, counted};
use crate::indices::{
    AsIndices, Bags, Checked, Extent, IndexSource, last_offset_bound, offsets_in,
};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output, Stream};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// The rows of the bags that `indices` name, one bag after another, and the bags that they then form.
    /// It waits once, to learn how many rows that is.
    ///
    /// `bags` cut up the *rows* of this matrix. So the column ids of a CSR matrix are one column: if
    /// they are stored as a row, call this on its [`t`](Self::t). A [`Lenient`](crate::Lenient) index
    /// that is out of range gives an empty bag.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let edges = Matrix::from_slice(&device, (5, 1), &[1, 2, 0, 1, 2])?;
    /// let nodes = Bags::from_slice(&device, &[0, 2, 2, 5])?;
    /// let (neighbours, batch) = edges.gather_bags(&nodes, &[2, 1, 0])?;
    /// assert_eq!(neighbours.to_vec()?, [0, 1, 2, 1, 2]);
    /// assert_eq!(batch.offsets().to_vec()?, [0, 3, 3, 5]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an index is out of range, the bags [do not suit](Bags#checks) the rows, devices differ, or the
    /// results do not fit in memory.
    #[doc(alias("jagged_index_select", "csr_row_index", "ragged_gather"))]
    pub fn gather_bags(
        &self,
        bags: &Bags,
        indices: &(impl AsIndices + ?Sized),
    ) -> Result<(Matrix<T>, Bags)> {
        const OPERATION: &str = "gather_bags";
        let home = self.stream();
        let picks = Picks::new(OPERATION, home, self.input(), bags, IndexSource::of(indices))?;
        // With no room, only the offsets are made.
        let mut values = Matrix::<T>::zeros(home, (0, self.ncols()))?;
        let mut picked = picks.measure(values.output().lenient())?;
        let shape = (end_of(OPERATION, &picked)?, self.ncols());
        let write = &mut |dst: Output| picks.gather(&[], dst, Extent::Unknown, &mut picked);
        // SAFETY: a gather writes every element.
        values = unsafe { Matrix::build(OPERATION, home, shape, write) }?;
        Ok((values, picked))
    }

    /// Like [`gather_bags`](Self::gather_bags), with no wait, into as many rows as `dst` has.
    /// `dst_bags` are [refilled](Bags#refilling), and must have a bag for each index.
    ///
    /// Rows that are left over get `fill`. For column ids that is usually -1, which
    /// [`Lenient`](crate::Lenient) takes as padding. If `dst` is [lenient](crate::ViewMut::lenient), rows
    /// that do not fit are dropped. `dst_bags` keep their full lengths either way, so their last
    /// [offset](Bags::offsets) is the room that was needed.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let edges = Matrix::from_slice(&device, (5, 1), &[1, 2, 0, 1, 2])?;
    /// let nodes = Bags::from_slice(&device, &[0, 2, 2, 5])?;
    /// let (mut neighbours, mut batch) = (Matrix::zeros(&device, (4, 1))?, Bags::uniform(&device, 2, 0)?);
    /// edges.gather_bags_into(&nodes, &[1, 0], -1, &mut neighbours, &mut batch)?;
    /// assert_eq!(neighbours.to_vec()?, [1, 2, -1, -1]);
    /// edges.gather_bags_into(&nodes, &[2, 2], -1, &mut neighbours.view_mut().lenient(), &mut batch)?;
    /// assert_eq!(neighbours.to_vec()?, [0, 1, 2, 0]);
    /// assert_eq!(batch.offsets().to_vec()?, [0, 3, 6]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `dst` has other columns than this matrix, `dst_bags` cannot be refilled, or as for `gather_bags`.
    /// Too few rows are a [late error](crate::Error#late-errors), unless `dst` is lenient.
    pub fn gather_bags_into(
        &self,
        bags: &Bags,
        indices: &(impl AsIndices + ?Sized),
        fill: T,
        dst: &mut impl AsViewMut<T>,
        dst_bags: &mut Bags,
    ) -> Result<()> {
        let (indices, dst) = (IndexSource::of(indices), output(dst));
        let picks = Picks::new("gather_bags_into", dst.stream, self.input(), bags, indices)?;
        picks.gather(bytes_of(&fill), dst, Extent::of(&dst), dst_bags)
    }
}

/// Bags of rows, and the indices that pick among them.
struct Picks<'a> {
    operation: &'static str,
    rows: Input<'a>,
    bags: &'a Bags,
    indices: Checked<'a>,
    count: usize,
}

impl<'a> Picks<'a> {
    fn new(
        operation: &'static str,
        home: &Stream,
        rows: Input<'a>,
        bags: &'a Bags,
        indices: IndexSource<'a>,
    ) -> Result<Self> {
        bags.check_end(operation, counted::BAG_ROWS, rows.nrows())?;
        let checked = indices.selecting("bags").check(&Call::on(operation, home), bags.len())?;
        Ok(Self { operation, rows, bags, indices: checked, count: indices.len() })
    }

    /// The bags that a gather makes. `no_rows` is an empty destination.
    fn measure(&self, no_rows: Output) -> Result<Bags> {
        let write = &mut |offsets: Output| self.write(&[], no_rows, offsets);
        // SAFETY: it writes every offset.
        unsafe { Bags::build(self.operation, no_rows.stream, self.count, Extent::Unknown, write) }
    }

    fn gather(&self, fill: &[u8], dst: Output, extent: Extent, dst_bags: &mut Bags) -> Result<()> {
        let write = &mut |offsets: Output| self.write(fill, dst, offsets);
        // SAFETY: it writes every offset.
        unsafe { dst_bags.refill(self.operation, dst.stream, self.count, extent, write) }
    }

    /// There is one more offset than there are indices.
    fn write(&self, fill: &[u8], dst: Output, offsets: Output) -> Result<()> {
        let room = dst.room_for("rows in the picked bags", dst.nrows(), usize::MAX);
        let (mut call, dst) = Call::writing(self.operation, dst);
        let (src, offsets) = (call.read(self.rows)?, call.write(offsets)?);
        let mapping = Mapping::Picked {
            result: offsets_in(offsets, dst.shape().0),
            source: self.bags.read_over(&mut call, counted::BAG_ROWS, src.shape().0)?,
            picks: self.indices.read_in(&mut call)?,
            room: room.map(|rule| last_offset_bound(offsets, dst.rows, rule)),
        };
        // SAFETY: all of these are from the call, and each index has a bag of the result.
        unsafe { RaggedCopy { mapping, src, dst }.run(call, fill) }
    }
}
