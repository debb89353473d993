//! Stream capture and graphs on the emulator. As in CUDA, a call that is not allowed during a capture
//! fails, and ruins the capture.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::streams::{Command, Point, State};
use crate::base::Fault;
use crate::driver::RawEvent;

/// A capture that has not ended.
pub(super) struct Recording {
    pub number: u64,
    /// The commands of each stream that has joined it. Their waits are for each other.
    lanes: BTreeMap<usize, Vec<Command>>,
    pub watchers: Watchers,
    pub is_ruined: bool,
}

/// Flags that are set when a graph is gone.
#[derive(Default)]
pub(super) struct Watchers(pub Vec<Arc<AtomicBool>>);

impl Drop for Watchers {
    fn drop(&mut self) {
        self.0.iter().for_each(|flag| flag.store(true, Ordering::Release));
    }
}

impl Recording {
    pub fn push(&mut self, stream: usize, command: Command) -> Result<(), Fault> {
        if !matches!(command, Command::Work(..) | Command::Wait(_)) {
            return Err(self.ruin("allocate, free or time work"));
        }
        self.lanes.entry(stream).or_default().push(command);
        Ok(())
    }

    pub fn end(&self, stream: usize) -> Point {
        Point { stream, commands: self.lanes[&stream].len() }
    }

    pub fn ruin(&mut self, attempt: &str) -> Fault {
        self.is_ruined = true;
        Fault::Device(format!("a capture was ruined by an attempt to {attempt}"))
    }
}

impl State {
    pub fn recording(&mut self, stream: usize) -> Option<&mut Recording> {
        self.recordings.iter_mut().find(|recording| recording.lanes.contains_key(&stream))
    }

    /// Makes `stream` wait. A wait for a captured event draws the stream into that capture.
    pub fn wait(&mut self, stream: usize, event: RawEvent) -> Result<(), Fault> {
        let (point, capture) = (self.events[event.0].point, self.events[event.0].capture);
        match (self.recording(stream), capture) {
            (None, None) => self.push(stream, Command::Wait(point)),
            (Some(ours), _) if capture != Some(ours.number) => {
                Err(ours.ruin("wait for outside work"))
            }
            _ => match self.recordings.iter_mut().find(|it| Some(it.number) == capture) {
                Some(recording) => recording.push(stream, Command::Wait(point)),
                None => Err(Fault::Device("a wait is for a capture that has ended".into())),
            },
        }
    }

    /// The point that the host must reach for `event`.
    pub fn point_for_host(&mut self, event: RawEvent) -> Result<Point, Fault> {
        let Some(number) = self.events[event.0].capture else {
            return Ok(self.events[event.0].point);
        };
        match self.recordings.iter_mut().find(|recording| recording.number == number) {
            Some(recording) => Err(recording.ruin("wait for it on the host")),
            None => Err(Fault::Device("the host waits for a captured event".into())),
        }
    }
}

/// The other library's side, which tests play.
#[cfg(test)]
pub(crate) use owner::Graph;

#[cfg(test)]
mod owner {
    use std::sync::atomic::AtomicU64;

    use super::*;
    use crate::driver::RawStream;
    use crate::driver::emulator::Emulator;

    pub(crate) struct Graph(Arc<Recording>);

    impl Emulator {
        pub fn begin_capture(&self, stream: RawStream) -> Result<(), Fault> {
            static CAPTURES: AtomicU64 = AtomicU64::new(0);
            let (mut state, number) = (self.state()?, CAPTURES.fetch_add(1, Ordering::Relaxed));
            let (lanes, watchers) =
                ([(state.resolve(stream), Vec::new())].into(), Watchers::default());
            state.recordings.push(Recording { number, lanes, watchers, is_ruined: false });
            Ok(())
        }

        pub fn end_capture(&self, stream: RawStream) -> Result<Graph, Fault> {
            let mut state = self.state()?;
            let stream = state.resolve(stream);
            let ended = state.recordings.extract_if(.., |it| it.lanes.contains_key(&stream)).next();
            let graph = ended.filter(|it| !it.is_ruined).map(|it| Graph(Arc::new(it)));
            graph.ok_or(Fault::Device("there is no valid capture to end".into()))
        }

        /// Each lane gets a new stream, so that only the captured waits order them.
        pub fn replay(&self, Graph(graph): &Graph, stream: RawStream) -> Result<(), Fault> {
            let mut state = self.state()?;
            let stream = state.resolve(stream);
            let lanes = BTreeMap::from_iter(graph.lanes.keys().map(|&it| (it, state.add_stream())));
            let (start, mut ends) = (state.end(stream), Vec::new());
            for (lane, commands) in &graph.lanes {
                state.push(lanes[lane], Command::Wait(start))?;
                for mut command in commands.iter().cloned() {
                    if let Command::Wait(point) = &mut command {
                        *point =
                            Point { stream: lanes[&point.stream], commands: point.commands + 1 };
                    }
                    state.push(lanes[lane], command)?;
                }
                ends.push(Command::Wait(state.end(lanes[lane])));
            }
            // The lanes that joined last run first, so that a missing wait gives a wrong result.
            let mut commands = ends.into_iter().rev().chain([Command::Release(graph.clone())]);
            commands.try_for_each(|command| state.push(stream, command))
        }
    }
}
