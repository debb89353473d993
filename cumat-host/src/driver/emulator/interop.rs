//! [`Interop`] on the emulator, whose only foreign streams and memory are those that it has lent.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Emulator;
use crate::base::{Fault, lock};
use crate::driver::{Capture, Driver, Interop, Place, RawEvent, RawStream};

impl Interop for Emulator {
    fn ordinal(&self) -> Option<i32> {
        None
    }

    fn with_context(&self, body: &mut dyn FnMut()) -> Result<(), Fault> {
        body();
        Ok(())
    }

    unsafe fn check_stream(&self, stream: RawStream) -> Result<(), String> {
        match stream.0 < lock(&self.0).streams.len() {
            true => Ok(()),
            false => Err("the stream is not this emulator's; take one from a loan".into()),
        }
    }

    fn locate(&self, address: u64, _: RawStream) -> Result<Option<Place>, Fault> {
        Ok(self.state()?.memory.locate(address))
    }

    fn capture(&self, stream: RawStream) -> Result<Capture, Fault> {
        let (mut state, stream) = self.on(stream)?;
        Ok(match state.recording(stream) {
            None => Capture::None,
            Some(recording) if recording.is_ruined => Capture::Blocked,
            Some(recording) => Capture::Recording(recording.number),
        })
    }

    fn watch_graph(&self, stream: RawStream) -> Result<Arc<AtomicBool>, Fault> {
        let ((mut state, stream), flag) = (self.on(stream)?, Arc::<AtomicBool>::default());
        let recording =
            state.recording(stream).ok_or(Fault::Device("there is no capture".into()))?;
        recording.watchers.0.push(flag.clone());
        Ok(flag)
    }

    /// Emulators cannot run each other's queues, so the peer's work runs now.
    fn wait_for_peer(&self, _: RawStream, peer: &dyn Driver, event: RawEvent) -> Result<(), Fault> {
        peer.synchronize(event)
    }

    unsafe fn map_peer_pages(&self, host_address: u64, bytes: usize) -> Result<u64, Fault> {
        // SAFETY: the peer keeps the memory live until it is unmapped.
        unsafe { self.lock_pages(host_address, bytes) }
    }

    unsafe fn unmap_peer_pages(&self, host_address: u64) -> Result<(), Fault> {
        // SAFETY: no queued work uses the mapping.
        unsafe { self.unlock_pages(host_address) }
    }
}
