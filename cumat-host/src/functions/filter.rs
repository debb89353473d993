//! Filters.

use bytemuck::Pod;
use cumat_device::algorithm::Integers;
use cumat_device::function::Filter;
use cumat_device::function::raw::{FilterCode, Filtering};

use super::Operands;
use super::job::{Job, check_aligned, launch};
use super::operands::sealed::{All, Apart, One};
use super::operands::{List, list_of};
use crate::base::{Result, Rule, Shape};
use crate::indices::{IntegerIndex, check_fits};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::ops::scan::filter;
use crate::runtime::{Call, Output, Steps, Stream};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// One row with the elements that a `#[filter]` function of your own keeps, in their order. The function gets
    /// each element of this matrix, and then the `other` [`Operand`](super::Operand)s.
    ///
    /// ```ignore
    /// #[filter]
    /// pub fn is_below(x: f32, #[scalar] limit: f32) -> bool {
    ///     x < limit
    /// }
    ///
    /// let small = x.filter(&is_below, (0.5,))?;
    /// ```
    ///
    /// It counts them first, and waits for that count to size the result. [`filter_into`](Self::filter_into) takes
    /// one pass, and never waits.
    ///
    /// # Errors
    /// As for [`map_from`](Self::map_from), or unless each matrix is 1 x 1, or has this one's shape and is a row, a
    /// column, or row-major with no gaps.
    #[doc(alias("copy_if", "select", "masked_select", "compress"))]
    pub fn filter<A: Operands<Apart>, F: Filter<A::After<T>, T>>(
        &self,
        _function: &F,
        others: A,
    ) -> Result<Matrix<T>> {
        // SAFETY: the function takes these operands.
        unsafe { self.filtering("filter", F::FILTER, others, false).list_new() }
    }

    /// Like [`filter`](Self::filter), with no wait. `kept` is a row or a column with room for them, whose other
    /// elements stay as they are. `count` is 1 x 1, and gets their number.
    ///
    /// # Errors
    /// As for `filter` and for [`nonzero_into`](Self::nonzero_into). So too little room is a
    /// [late error](crate::Error#late-errors), unless `kept` is [lenient](crate::ViewMut::lenient).
    pub fn filter_into<A: Operands<Apart>, F: Filter<A::After<T>, T>, I: IntegerIndex>(
        &self,
        _function: &F,
        others: A,
        kept: &mut impl AsViewMut<T>,
        count: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        // SAFETY: the function takes these operands, and `kept` has the type of the first.
        unsafe {
            self.filtering("filter_into", F::FILTER, others, false)
                .list::<I>(output(kept), output(count))
        }
    }

    /// Like [`filter`](Self::filter), for the positions of those elements, counted row after row.
    ///
    /// # Errors
    /// As for `filter`.
    pub fn filter_positions<A: Operands<Apart>, F: Filter<A::After<T>, T>>(
        &self,
        _function: &F,
        others: A,
    ) -> Result<Matrix<i64>> {
        // SAFETY: the function takes these operands, and the positions have the count's type.
        unsafe { self.filtering("filter_positions", F::FILTER, others, true).list_new() }
    }

    /// Like [`filter_into`](Self::filter_into), for the positions. Places that are left over become -1.
    ///
    /// # Errors
    /// As for `filter_into`.
    pub fn filter_positions_into<A: Operands<Apart>, F: Filter<A::After<T>, T>, I: IntegerIndex>(
        &self,
        _function: &F,
        others: A,
        positions: &mut impl AsViewMut<I>,
        count: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        let request = self.filtering("filter_positions_into", F::FILTER, others, true);
        // SAFETY: the function takes these operands, and the positions have the count's type.
        unsafe { request.list::<I>(output(positions), output(count)) }
    }

    fn filtering<'a>(
        &'a self,
        operation: &'static str,
        code: &'static FilterCode,
        others: impl All + 'a,
        gives_positions: bool,
    ) -> Request<'a> {
        let operands =
            list_of([self.given()].into_iter().chain(others.list().into_iter().flatten()));
        Request {
            operation,
            code,
            operands,
            home: self.stream(),
            shape: self.shape(),
            gives_positions,
        }
    }
}

/// A filter that lacks only its destinations. Its methods ask that the code is for the operands' types, and that
/// the destination has that of the first, or for positions that of the count.
struct Request<'a> {
    operation: &'static str,
    code: &'static FilterCode,
    operands: List<'a>,
    home: &'a Stream,
    shape: Shape,
    gives_positions: bool,
}

impl Request<'_> {
    unsafe fn list_new<U: Pod>(&self) -> Result<Matrix<U>> {
        let (mut none, mut count) =
            (Matrix::<U>::zeros(self.home, (1, 0))?, Matrix::<i64>::zeros(self.home, (1, 1))?);
        // SAFETY: the caller vouches for the types.
        unsafe { self.run(none.output().lenient(), count.output()) }?;
        // It is cleared, since the function could keep fewer the second time.
        let mut kept = Matrix::zeros(self.home, (1, count.to_vec()?[0] as usize))?;
        // SAFETY: as above.
        unsafe { self.run(kept.output(), count.output()) }.map(|()| kept)
    }

    unsafe fn list<I: IntegerIndex>(&self, dst: Output, count: Output) -> Result<()> {
        check_fits::<I>(self.operation, self.shape.0.saturating_mul(self.shape.1))?;
        // SAFETY: the caller vouches for the types.
        unsafe { self.run(dst, count) }
    }

    unsafe fn run(&self, dst: Output, count: Output) -> Result<()> {
        let Self { operation, code, gives_positions, .. } = *self;
        let mut call = Call::on(operation, dst.stream);
        let job = Job::new(&mut call, self.operands, self.shape, None)?.in_one_line(operation)?;
        let (count, items) = (call.write(count)?, job.work());
        call.check_shape("the count", (1, 1), count)?;
        let dst = dst.into_row(operation, "the destination")?;
        let room = dst.room_for("kept elements", dst.ncols(), items.shape().1);
        let places = call.write(dst)?;
        check_aligned(&call, places)?;
        let mut arguments = job.arguments();
        arguments.dst = places.as_lines().typed();

        let on_gpu = |steps: &mut Steps| {
            let (stage, sizes) = (
                if gives_positions { &code.positions } else { &code.values },
                (items.cols, places.cols),
            );
            let (run_len, runs) = (stage.batch.run_len as u32, stage.batch.runs as u32);
            let ((schedule, scratch, grid), prefetch_tiles) = match gives_positions {
                true => (filter::plan(steps, sizes.0, sizes.1, run_len), 0),
                false => filter::plan_to_compact(steps, sizes, run_len * runs, places.item_bytes),
            };
            let count = Integers { items: count.as_lines().typed(), width: count.item_bytes };
            let filtering =
                Filtering { schedule, scratch, count, overflow: steps.note(room), prefetch_tiles };
            launch(steps, stage, (filtering, grid), arguments);
        };
        let on_cpu = || {
            let width = gives_positions.then_some(count.item_bytes);
            // SAFETY: the CPU contract; the items and the places exist, and the places belong to one task.
            let found = filter::on_cpu(items, places.cols, &|part| unsafe {
                (code.on_host)(&arguments, width, part)
            });
            // SAFETY: the CPU contract.
            unsafe { filter::end_on_cpu(found, gives_positions.then_some(places), count) };
            Rule::check_room(room, found)
        };
        // SAFETY: the operands and the places are each one line, the count is one integer, and the caller vouches
        // for the types.
        unsafe { call.run(on_gpu, on_cpu) }
    }
}
