//! Prefix sums.

use candle_core::{D, Tensor};

use crate::bridge::{Computed, Number, Output, Partial, Queue, for_dtype, lines};
use crate::error::Result;

/// From this many elements in a slice, a launch for each slice costs less than two transposes.
const MIN_SLICE_ELEMENTS: usize = 1 << 17;

/// Which [prefix sum](crate::CumatOps::prefix_sum) to take.
///
/// | `[1, 2, 3]` | forward | [`reverse`](Self::reverse) |
/// |---|---|---|
/// | [`inclusive`](Self::inclusive) | `[1, 3, 6]` | `[6, 5, 3]` |
/// | [`exclusive`](Self::exclusive) | `[0, 1, 3]` | `[5, 3, 0]` |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    exclusive: bool,
    reverse: bool,
}

impl Scan {
    /// Each sum includes its own element, as those of `cumsum` do.
    pub const fn inclusive() -> Self {
        Self { exclusive: false, reverse: false }
    }

    /// Each sum stops short of its own element.
    pub const fn exclusive() -> Self {
        Self { exclusive: true, reverse: false }
    }

    /// Sums from the far end.
    #[must_use]
    pub const fn reverse(self) -> Self {
        Self { reverse: true, ..self }
    }

    fn applied_to(self, axis: cumat::Scan) -> cumat::Scan {
        let scan = if self.exclusive { axis.exclusive() } else { axis };
        if self.reverse { scan.reverse() } else { scan }
    }
}

pub(crate) fn prefix_sum(terms: &Tensor, dim: usize, scan: Scan) -> Result<Tensor> {
    let dims = terms.dims();
    let is_sliced = lines::is_in_the_middle(dims, dim);
    if is_sliced && (lines::product(&dims[dim..]) < MIN_SLICE_ELEMENTS || !terms.is_contiguous()) {
        let sums = prefix_sum(&terms.transpose(dim, D::Minus1)?, dims.len() - 1, scan)?;
        return lines::contiguous(&sums.transpose(dim, D::Minus1)?);
    }
    let queue = Queue::of(terms.device())?;
    let sums = for_dtype!(T = terms.dtype(), numbers, {
        let sum = if is_sliced { sum_slices::<T> } else { sum_lines::<T> };
        sum(&queue, terms, dim, scan)
    })?;
    let transposed = Scan { reverse: !scan.reverse, ..scan };
    let backward = move |gradient: &Tensor| prefix_sum(gradient, dim, transposed);
    sums.function_of("prefix_sum", Partial::new(terms, backward), None)
}

fn sum_lines<T: Number>(queue: &Queue, terms: &Tensor, dim: usize, scan: Scan) -> Result<Computed> {
    let mut sums = Output::<T>::new(queue, terms.dims())?;
    let scan = scan.applied_to(cumat::Scan::along_rows());
    queue.read::<T, _>(terms, dim, |terms| {
        Ok(terms.prefix_sum_into(scan, &mut *sums.lines(dim)?)?)
    })?;
    Ok(sums.finish())
}

/// Takes a contiguous tensor as a stack of matrices whose rows are along `dim`.
fn sum_slices<T: Number>(
    queue: &Queue,
    terms: &Tensor,
    dim: usize,
    scan: Scan,
) -> Result<Computed> {
    let (dims, scan) = (terms.dims(), scan.applied_to(cumat::Scan::down_cols()));
    let ((slices, cols), rows) = (lines::around(dims, dim), dims[dim]);
    let stack = terms.detach().reshape((slices * rows, cols))?;
    let mut sums = Output::<T>::new(queue, stack.dims())?;
    queue.read::<T, _>(&stack, 1, |stack| {
        let mut sums = sums.lines(1)?;
        for slice in (0..slices).map(|slice| slice * rows..(slice + 1) * rows) {
            stack.rows(slice.clone())?.prefix_sum_into(scan, &mut sums.rows_mut(slice)?)?;
        }
        Ok(())
    })?;
    Ok(sums.finish().reshape(dims))
}
