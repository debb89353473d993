//! Calls that are recorded once, and then replayed with one launch.

use std::fmt;

use super::Stream;
use super::gpu::OwnGraph;
use crate::base::{Error, Result};

/// A step of calls that the host queues at the cost of one: a CUDA graph.
///
/// A [replay](Self::replay) makes the recorded calls again, on the same memory, with whatever that holds by
/// then. All else is as it was at the capture: shapes, views and numbers that were passed by value. So keep
/// what changes from step to step in matrices.
///
/// ```
/// # #[cfg(feature = "emulator")] {
/// use cumat::{Device, Graph, Matrix, Scan};
///
/// # let device = Device::emulated(cumat::Emulation::new());
/// let mut values = Matrix::from_slice(&device, (1, 3), &[1, 2, 3])?;
/// let mut sums = Matrix::zeros(&device, (1, 3))?;
/// let graph = Graph::capture(&device, || values.prefix_sum_into(Scan::along_rows(), &mut sums))?;
/// graph.replay()?;
/// assert_eq!(sums.to_vec()?, [1, 3, 6]);
///
/// values.copy_from_slice(&[5, 5, 5])?;
/// graph.replay()?;
/// assert_eq!(sums.to_vec()?, [5, 10, 15]);
/// # }
/// # Ok::<(), cumat::Error>(())
/// ```
///
/// | The graph and | Rule |
/// |---|---|
/// | Other calls | A replay is ordered with them on every stream, as its calls would be, and has their [late errors](Error#late-errors). If several replays are queued at once, the error of one may come from a wait for each. |
/// | Memory | It borrows nothing. What it touches stays allocated until it is dropped, even if the matrix is. |
/// | A [`HostMatrix`](crate::HostMatrix) | It can read one, but not write one. While it lives, the CPU cannot write that one either. |
/// | Other libraries' memory | Once an import is dropped, or a matrix exported, a replay that would touch it is an error. |
/// | Threads | Any can replay it. Order that with another's use of what it writes, as by a channel: a download, or an operation that waits to size its result, could otherwise see parts of two steps. |
///
/// Dropping a graph waits for its last replay.
#[doc(alias("CUDAGraph", "cuda_graph"))]
pub struct Graph {
    own: OwnGraph,
    stream: Stream,
}

impl Graph {
    /// Records the calls that `step` makes, without running them. `home` is a GPU, or the one of its streams
    /// that they all run on.
    ///
    /// Each `_into` and in-place operation can be recorded, with indices that are on the device. So can your
    /// own functions and kernels, and another library's work on the stream of a [loan](crate::MatrixBase::lend).
    /// Any call that a replay could not repeat is an error, and leaves the capture valid: one that allocates,
    /// waits or copies from a slice, or that runs on another stream or device. Other threads' calls are not affected,
    /// and are not recorded.
    ///
    /// # Errors
    /// If `step` fails. [`Error::InvalidStream`], if `home` is the CPU or is being captured already.
    pub fn capture<E: From<Error>>(
        home: &impl AsRef<Stream>,
        step: impl FnOnce() -> Result<(), E>,
    ) -> Result<Self, E> {
        let (mut step, mut outcome) = (Some(step), Ok(()));
        let graph = Self::record(home.as_ref(), &mut || {
            outcome = step.take().map_or(Ok(()), |step| step());
            outcome.is_ok()
        });
        outcome?;
        Ok(graph?.expect("the step has succeeded"))
    }

    fn record(stream: &Stream, step: &mut dyn FnMut() -> bool) -> Result<Option<Self>> {
        const OPERATION: &str = "Graph::capture";
        let Some(gpu) = stream.gpu() else {
            let reason =
                "the CPU has no graphs, and needs none; make the calls at each step".into();
            return Err(Error::InvalidStream { operation: OPERATION, reason });
        };
        let own = gpu.capture(stream.id(), step).map_err(|fault| fault.during(OPERATION))?;
        Ok(own.map(|own| Self { own, stream: stream.clone() }))
    }

    /// Queues the recorded calls on the graph's stream. It does not wait.
    ///
    /// # Errors
    /// If the graph has lost memory to another library, this thread or the stream is being captured, or the device has
    /// failed.
    #[doc(alias = "launch")]
    pub fn replay(&self) -> Result<()> {
        let replayed = self.stream.gpu().map_or(Ok(()), |gpu| gpu.replay(&self.own));
        replayed.map_err(|fault| fault.during("Graph::replay"))
    }

    /// The stream that its replays run on.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Some(gpu) = self.stream.gpu() {
            gpu.destroy(&mut self.own);
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("stream", &self.stream).finish_non_exhaustive()
    }
}
