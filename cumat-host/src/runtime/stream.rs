//! Queues of work on a device.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gpu::{Gpu, StreamId};
use super::{Completion, Context, Device};
use crate::base::{Error, Result};

/// A queue of work on a device. Clones are handles to the same queue.
///
/// Each matrix has a *home* stream. An operation runs on the home stream of its destination, and a
/// new result shares the home of its first operand. Work on different streams may overlap, but
/// results are always as if it ran in the order of the calls: a read waits for the last write to
/// the same bytes, and a write waits for every earlier use of them.
///
/// ```
/// use cumat::{Device, HostMatrix, Matrix, Scan, Stream};
///
/// let device = Device::cuda_or_cpu()?;
/// let table = HostMatrix::from_vec(&device, (2, 2), vec![1, 2, 3, 4])?;
/// let mut batch = Matrix::zeros(&Stream::new(&device)?, (1, 2))?;
/// let mut sums = Matrix::zeros(&device, (1, 2))?;
///
/// table.gather_rows_into(&[1], &mut batch)?; // on the new stream
/// batch.prefix_sum_into(Scan::along_rows(), &mut sums)?; // on the device's, after the gather
/// assert_eq!(sums.to_vec()?, [3, 7]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream(Arc<Handle>);

struct Handle {
    context: Arc<Context>,
    id: StreamId,
    /// What keeps another library's stream alive. It is dropped after the stream is closed.
    _owner: Option<Owner>,
}

pub(crate) type Owner = Box<dyn Send + Sync>;

impl Stream {
    /// A stream on `device` that nobody else holds. It may be one that was dropped with work queued.
    ///
    /// # Errors
    /// If there is no memory for one, or a GPU has 4,096 open already.
    pub fn new(device: &Device) -> Result<Self> {
        Self::open("Stream::new", device, false)
    }

    /// An `urgent` stream is for small kernels that must not queue behind large ones.
    pub(crate) fn open(operation: &'static str, device: &Device, urgent: bool) -> Result<Self> {
        let own = device.stream();
        let id = own.gpu().map_or(Ok(StreamId::OWN), |gpu| gpu.open_stream(urgent));
        let id = id.map_err(|fault| fault.during(operation))?;
        Ok(own.sibling(id, None))
    }

    /// A handle to a stream of the same device that has just been opened or adopted.
    pub(crate) fn sibling(&self, id: StreamId, owner: Option<Owner>) -> Self {
        Self(Arc::new(Handle { context: self.context().clone(), id, _owner: owner }))
    }

    /// The device that runs the stream.
    pub fn device(&self) -> Device {
        Device::from_context(self.context().clone())
    }

    /// Waits for the work queued so far.
    ///
    /// # Errors
    /// If that work failed.
    pub fn synchronize(&self) -> Result<()> {
        let result = self.gpu().map_or(Ok(()), |gpu| {
            let end = gpu.end_of_replays(self.id())?;
            gpu.block_on(end).and_then(|()| gpu.report_stream(end))
        });
        result.map_err(|fault| fault.during("Stream::synchronize"))
    }

    /// Whether the work queued so far is done. It does not wait for that work.
    ///
    /// # Errors
    /// If that work failed.
    pub fn is_idle(&self) -> Result<bool> {
        let result = self.gpu().map_or(Ok(true), |gpu| {
            let end = gpu.end_of(self.id())?;
            if gpu.poll(end)? { gpu.report_stream(end).map(|()| true) } else { Ok(false) }
        });
        result.map_err(|fault| fault.during("Stream::is_idle"))
    }

    /// Returns any [late error](Error#late-errors) of the work that has finished, and of the graphs that
    /// were captured on this stream. Call it after waiting through another library, and before using what
    /// that has read. It does not wait, unless hundreds of calls are still queued.
    ///
    /// # Errors
    /// That error. Also if the stream is being captured, or the device has failed.
    #[doc(alias("take_error", "last_error"))]
    pub fn check(&self) -> Result<()> {
        let result = self.gpu().map_or(Ok(()), |gpu| gpu.check_stream(self.id()));
        result.map_err(|fault| fault.during("Stream::check"))
    }

    /// Like [`synchronize`](Self::synchronize), as a future. Work that is queued after this call does
    /// not delay it, unless the stream has taken hundreds more calls before it is polled.
    ///
    /// ```
    /// async fn step(batch: &mut cumat::Matrix<f32>) -> cumat::Result<()> {
    ///     batch.fill(0.0)?;
    ///     batch.stream().completion().await
    /// }
    /// ```
    pub fn completion(&self) -> Completion {
        Completion::of_stream(self)
    }

    /// Runs `enqueue`, waits for what it put on this stream, and returns how long the device took.
    ///
    /// The clock starts when the stream finishes its earlier work, or at once if it is idle.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut matrix = Matrix::zeros(&device, (100, 100))?;
    /// let elapsed = device.stream().time(|| matrix.fill(1.0f32))?;
    /// println!("the fill took {elapsed:?}");
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `enqueue` or its work failed.
    pub fn time<E: From<Error>>(
        &self,
        enqueue: impl FnOnce() -> Result<(), E>,
    ) -> Result<Duration, E> {
        let Some(gpu) = self.gpu() else {
            let start = Instant::now();
            return enqueue().map(|()| start.elapsed());
        };
        let timer = gpu.start_timer(self.id()).map_err(|fault| fault.during("Stream::time"))?;
        enqueue()?;
        Ok(timer.stop().map_err(|fault| fault.during("Stream::time"))?)
    }

    pub(crate) fn own(context: Arc<Context>) -> Self {
        Self(Arc::new(Handle { context, id: StreamId::OWN, _owner: None }))
    }

    #[inline]
    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.0.context
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.0.context.gpu()
    }

    /// Whether work on it would not run now, as it does not while a graph is being captured.
    pub(crate) fn is_captured(&self) -> bool {
        self.gpu().is_some_and(|gpu| gpu.check_running(self.id()).is_err())
    }

    pub(crate) fn id(&self) -> StreamId {
        self.0.id
    }

    #[inline]
    pub(crate) fn check_same_device(&self, operation: &'static str, other: &Self) -> Result<()> {
        if Arc::ptr_eq(self.context(), other.context()) {
            return Ok(());
        }
        Err(self.mismatch(operation, other))
    }

    #[cold]
    fn mismatch(&self, operation: &'static str, other: &Self) -> Error {
        let [expected, found] = [self, other].map(|stream| stream.device().to_string());
        Error::DeviceMismatch { operation, expected, found }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(gpu) = self.context.gpu().filter(|_| self.id != StreamId::OWN) {
            gpu.close_stream(self.id);
        }
    }
}

impl AsRef<Stream> for Stream {
    fn as_ref(&self) -> &Stream {
        self
    }
}

/// The CPU has no queues, so all of its streams are equal.
impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.context(), other.context()) && self.id() == other.id()
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device()).field("id", &self.id().0).finish()
    }
}
