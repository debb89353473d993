//! Lending a matrix to another library for the length of a closure.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;

use bytemuck::Pod;

use crate::base::{Order, Result, Shape, pointer};
use crate::matrix::MatrixBase;
use crate::matrix::storage::{Storage, StorageMut};
use crate::runtime::Input;

/// What cuBLAS, NCCL or a kernel of your own needs to work on a matrix. `P` is `*const T` from
/// [`lend`](MatrixBase::lend), and `*mut T` from [`lend_mut`](MatrixBase::lend_mut).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Loan<P> {
    /// The first element, as the device addresses it. If there is none, it is aligned and dangling.
    pub pointer: P,
    /// Rows and columns.
    pub shape: Shape,
    /// Whether rows or columns are contiguous.
    pub order: Order,
    /// The distance from one such line to the next, in elements. The gap between lines is not lent.
    pub leading_dim: usize,
    /// The matrix's home stream, as a `CUstream` or `cudaStream_t`, or the one that stands in for it during
    /// [`Graph::capture`](crate::Graph::capture). On the CPU it is null.
    pub stream: *mut c_void,
}

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// Lends the elements to `borrower`, which may queue work that reads them on the loan's stream.
    /// That work follows earlier writes, and later writes and the free follow it, on every stream.
    /// The host does not wait. Work that is queued after `borrower` returns, or on another stream,
    /// is not ordered.
    ///
    /// In `borrower` the GPU's primary context is current, and cumat can be called. So loans nest:
    /// give the operands of one call the same home stream, with [`on`](crate::View::on) if need be.
    /// On the CPU the pointer is to host memory, and the work must be done when `borrower` returns.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Order};
    /// let device = Device::cuda_or_cpu()?;
    /// let matrix = Matrix::<f32>::zeros(&device, (4, 8))?;
    /// let mut product = Matrix::<f32>::zeros(&device, (4, 4))?;
    /// matrix.cols(2..5)?.lend(|a| {
    ///     product.lend_mut(|c| {
    ///         // Call cuBLAS here, with `a.pointer` and `c.pointer`.
    ///         assert_eq!((a.shape, a.order, a.leading_dim), ((4, 3), Order::RowMajor, 8));
    ///         assert_eq!(a.stream, c.stream);
    ///     })
    /// })??;
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device has failed, before `borrower` or after it.
    pub fn lend<R>(&self, borrower: impl FnOnce(Loan<*const T>) -> R) -> Result<R> {
        ordered("lend", self.input(), false, || borrower(self.loan(<*mut T>::cast_const)))
    }

    fn loan<P>(&self, cast: fn(*mut T) -> P) -> Loan<P> {
        let Input { region, stream, .. } = self.input();
        let stream = stream.gpu().map_or(0, |gpu| gpu.stream_for_loans(stream.id()).0);
        Loan {
            pointer: cast(if region.is_empty() {
                ptr::dangling_mut()
            } else {
                pointer(region.address)
            }),
            shape: self.shape(),
            order: self.order(),
            leading_dim: self.layout().leading_dim(),
            stream: ptr::with_exposed_provenance_mut(stream),
        }
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Like [`lend`](Self::lend), for work that may also write the elements. It follows every
    /// earlier use of them, and every later use follows it.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let mut matrix = Matrix::<i32>::zeros(&Device::cpu(), (2, 2))?;
    /// // SAFETY: on the CPU the pointer is to host memory, and row 1 is within the loan.
    /// matrix.col_mut(1)?.lend_mut(|col| unsafe { col.pointer.add(col.leading_dim).write(7) })?;
    /// assert_eq!(matrix.to_vec()?, [0, 0, 0, 7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device has failed, before `borrower` or after it.
    pub fn lend_mut<R>(&mut self, borrower: impl FnOnce(Loan<*mut T>) -> R) -> Result<R> {
        ordered("lend_mut", self.input(), true, || borrower(self.loan(|pointer| pointer)))
    }
}

/// The two marks need not be one step: the borrow keeps conflicting uses out in between.
fn ordered<R>(
    operation: &'static str,
    operand: Input,
    write: bool,
    body: impl FnOnce() -> R,
) -> Result<R> {
    let Some(gpu) = operand.stream.gpu() else { return Ok(body()) };
    operand.mark_use(operation, write)?;
    let (mut body, mut outcome) = (Some(body), None);
    // A body that panics may have queued work already.
    let mut run = || outcome = body.take().map(|body| catch_unwind(AssertUnwindSafe(body)));
    gpu.driver.with_context(&mut run).map_err(|fault| fault.during(operation))?;
    let marked = operand.mark_use(operation, write);
    match outcome.expect("the driver has called the body") {
        Ok(value) => marked.map(|()| value),
        Err(panic) => resume_unwind(panic),
    }
}
