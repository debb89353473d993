//! Scans and recurrences.

use candle_core::{D, Tensor};
use cumat::{Bags, Over, View, ViewMut, op};

use super::bags::check_has_slices;
use crate::bridge::{Computed, Lent, Native, Output, Partial, Queue, for_dtype, lines};
use crate::error::{Result, refuse};

/// From this many elements in a slice, a launch for each slice costs less than two transposes.
const MIN_SLICE_ELEMENTS: usize = 1 << 17;

/// Which way a [prefix sum](crate::CumatOps::prefix_sum), or any other scan, goes.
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

    fn turned(self) -> Self {
        Self { reverse: !self.reverse, ..self }
    }

    fn applied_to(self, axis: cumat::Scan) -> cumat::Scan {
        let scan = if self.exclusive { axis.exclusive() } else { axis };
        if self.reverse { scan.reverse() } else { scan }
    }
}

/// What a [`scan`](crate::CumatOps::scan) keeps track of. Only the sum has a gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Running {
    /// As `cumsum`. Halves are summed in `f32`, and integers wrap.
    Sum,
    /// As `cumprod`, likewise.
    Product,
    /// As `cummin`. A NaN spreads.
    Min,
    /// As `cummax`, likewise.
    Max,
}

/// The lines that are scanned. Bags cut only the first dimension.
#[derive(Clone)]
struct Lines {
    dim: usize,
    scan: Scan,
    bags: Option<Bags>,
}

/// Scans a view, with its factors if it has any.
type Kernel<'a, T> =
    &'a dyn Fn(Over<cumat::Scan>, View<T>, Option<View<T>>, &mut ViewMut<T>) -> cumat::Result<()>;

pub(crate) fn scan(
    method: &'static str,
    terms: &Tensor,
    dim: usize,
    scan: Scan,
    running: Running,
) -> Result<Tensor> {
    Lines { dim, scan, bags: None }.scan(method, terms, running)
}

pub(crate) fn scan_bags(
    terms: &Tensor,
    bags: &Bags,
    scan: Scan,
    running: Running,
) -> Result<Tensor> {
    check_has_slices(terms)?;
    Lines { dim: 0, scan, bags: Some(bags.clone()) }.scan("scan_bags", terms, running)
}

pub(crate) fn recurrence(b: &Tensor, a: &Tensor, dim: usize, scan: Scan) -> Result<Tensor> {
    if (a.dims(), a.dtype()) != (b.dims(), b.dtype()) {
        refuse!(
            "the factors are {:?}, but must be {:?}",
            (a.dims(), a.dtype()),
            (b.dims(), b.dtype())
        );
    }
    let lines = Lines { dim, scan, bags: None };
    if lines.needs_transposes(&[b, a]) {
        let last = |it: &Tensor| it.transpose(dim, D::Minus1);
        return lines::contiguous(&last(&recurrence(&last(b)?, &last(a)?, b.rank() - 1, scan)?)?);
    }
    let states = for_dtype!(T = b.dtype(), floats, {
        lines.run::<T>(b, Some(a), &|over, b, a, dst| {
            b.recurrence_into(over, &a.expect("it was given"), dst)
        })
    })?;
    // The gradient of each state follows a recurrence in the other direction, and is also that of its term.
    let exclusive = Scan { exclusive: true, ..scan };
    let of_states = move |a: &Tensor, gradient: &Tensor| match scan.exclusive {
        true => recurrence(gradient, a, dim, exclusive.turned()),
        false => Ok(gradient.add(&recurrence(&gradient.mul(a)?, a, dim, exclusive.turned())?)?),
    };
    let (factors, both) = (a.clone(), (b.clone(), a.clone()));
    let of_b = Partial::new(b, move |gradient| of_states(&factors, gradient));
    let of_a = Partial::new(a, move |gradient| {
        Ok(of_states(&both.1, gradient)?.mul(&recurrence(&both.0, &both.1, dim, exclusive)?)?)
    });
    states.function_of("recurrence", of_b, Some(of_a))
}

impl Lines {
    fn needs_transposes(&self, operands: &[&Tensor]) -> bool {
        let dims = operands[0].dims();
        lines::is_in_the_middle(dims, self.dim)
            && (lines::product(&dims[self.dim..]) < MIN_SLICE_ELEMENTS
                || !operands.iter().all(|it| it.is_contiguous()))
    }

    fn scan(self, method: &'static str, terms: &Tensor, running: Running) -> Result<Tensor> {
        if self.needs_transposes(&[terms]) {
            let last = |it: &Tensor| it.transpose(self.dim, D::Minus1);
            let results = scan(method, &last(terms)?, terms.rank() - 1, self.scan, running)?;
            return lines::contiguous(&last(&results)?);
        }
        let results = for_dtype!(T = terms.dtype(), numbers, {
            self.run::<T>(terms, None, &|over, terms, _, dst| match running {
                Running::Sum => terms.scan_into(over, op::Sum, dst),
                Running::Product => terms.scan_into(over, op::Product, dst),
                Running::Min => terms.scan_into(over, op::Min, dst),
                Running::Max => terms.scan_into(over, op::Max, dst),
            })
        })?;
        let back = Self { scan: self.scan.turned(), ..self };
        let partial = match running {
            Running::Sum => {
                Partial::new(terms, move |gradient| back.clone().scan(method, gradient, running))
            }
            _ => Partial::unsupported(terms),
        };
        results.function_of(method, partial, None)
    }

    fn run<T: Native>(
        &self,
        terms: &Tensor,
        factors: Option<&Tensor>,
        kernel: Kernel<T>,
    ) -> Result<Computed> {
        let (dims, dim) = (terms.dims(), self.dim);
        if lines::is_in_the_middle(dims, dim) {
            return self.run_slices(terms, factors, kernel);
        }
        let queue = if self.bags.is_some() {
            Queue::checked(terms.device())
        } else {
            Queue::of(terms.device())
        }?;
        let (mut results, scan) =
            (Output::<T>::new(&queue, dims)?, self.scan.applied_to(cumat::Scan::along_rows()));
        let over = self.bags.as_ref().map_or(scan.into(), |bags| scan.within(bags));
        let operands =
            (Lent::along(terms, dim), factors.map(|it| Lent::along(it, dim)), results.along(dim));
        queue.lend(operands, |(terms, factors, mut dst)| kernel(over, terms, factors, &mut dst))?;
        Ok(results.finish())
    }

    /// Takes contiguous tensors as stacks of matrices whose rows are along `dim`.
    fn run_slices<T: Native>(
        &self,
        terms: &Tensor,
        factors: Option<&Tensor>,
        kernel: Kernel<T>,
    ) -> Result<Computed> {
        let (queue, dims) = (Queue::of(terms.device())?, terms.dims());
        let ((slices, cols), rows) = (lines::around(dims, self.dim), dims[self.dim]);
        let stack = |tensor: &Tensor| {
            tensor.detach().reshape((slices * rows, cols)).map(|it| Lent::<T>::rows(&it))
        };
        let mut results = Output::<T>::new(&queue, &[slices * rows, cols])?;
        let operands = (stack(terms)?, factors.map(stack).transpose()?, results.along(1));
        queue.lend(operands, |(terms, factors, mut dst)| {
            (0..slices).map(|slice| slice * rows..(slice + 1) * rows).try_for_each(|slice| {
                let factors = factors.map(|it| it.rows(slice.clone())).transpose()?;
                let over = self.scan.applied_to(cumat::Scan::down_cols()).into();
                kernel(
                    over,
                    terms.rows(slice.clone())?,
                    factors,
                    &mut dst.view_mut().rows_mut(slice)?,
                )
            })
        })?;
        Ok(results.finish().reshape(dims))
    }
}
