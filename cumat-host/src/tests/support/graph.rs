//! Capturing and replaying graphs, as the owner of an adopted stream does.

use super::{Target, neighbour};
use crate::driver::{Driver, RawGraph, RawStream, Step};
use crate::{Result, Stream};

/// Dropping it destroys it.
pub struct OwnersGraph<'a> {
    device: &'a Target,
    stream: RawStream,
    emulated: Option<RawGraph>,
    /// A `CUgraphExec`.
    executable: usize,
}

impl<'a> OwnersGraph<'a> {
    /// Captures in the global mode, as PyTorch does by default. Panics if the capture was ruined.
    pub fn capture<R>(
        device: &'a Target,
        stream: &Stream,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<(Self, R)> {
        let stream = stream.gpu().unwrap().raw_stream(stream.id());
        let mut graph = Self { device, stream, emulated: None, executable: 0 };
        if let Some(emulator) = &device.emulator {
            emulator.begin_capture(stream).unwrap();
            let result = work();
            graph.emulated = Some(emulator.end_capture(stream).unwrap());
            return Ok((graph, result?));
        }
        let mut template = 0usize;
        neighbour::enter();
        // SAFETY: the stream is live, and the pointers are to live variables.
        let result = unsafe {
            cu!(cuStreamBeginCapture_v2(stream, 0u32));
            let result = work();
            cu!(cuStreamEndCapture(stream, &raw mut template));
            cu!(cuGraphInstantiateWithFlags(&raw mut graph.executable, template, 0u64));
            cu!(cuGraphDestroy(template));
            result
        };
        Ok((graph, result?))
    }

    /// On the stream that was captured.
    pub fn replay(&self) {
        match self.device.emulator.as_ref().zip(self.emulated) {
            // SAFETY: the graph is live, and the test keeps to the rules of an adopted stream.
            Some((emulator, graph)) => unsafe {
                emulator.enqueue(self.stream, Step::Replay(graph)).unwrap()
            },
            // SAFETY: the graph and the stream are live.
            None => unsafe { cu!(cuGraphLaunch(self.executable, self.stream)) },
        }
    }
}

impl Drop for OwnersGraph<'_> {
    fn drop(&mut self) {
        if let Some((emulator, graph)) = self.device.emulator.as_ref().zip(self.emulated) {
            // SAFETY: the graph is never used again.
            unsafe { emulator.destroy_graph(graph) };
        } else if self.executable != 0 {
            // SAFETY: the graph is live, and never used again.
            unsafe { cu!(cuGraphExecDestroy(self.executable)) };
        }
    }
}

/// Runs each function on the devices that have graphs. A capture restricts every thread of a process.
macro_rules! graph_tests {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::tests::support::Target;

            #[test]
            fn emulated() -> crate::Result<()> {
                super::$test(&Target::small_tiles(3).on_adopted_streams()?)
            }

            gpu_test! { alone fn cuda() { super::$test(&Target::cuda()?.on_adopted_streams()?) } }
        }
    )+};
}
