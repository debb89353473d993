//! Stream capture and graphs on the emulator. As in CUDA, a call that is not allowed during a capture
//! fails, and ruins the capture.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::streams::{Command, Point, State};
use crate::base::Fault;
use crate::driver::{RawEvent, RawGraph};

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

/// The whole life of a graph.
impl State {
    pub fn begin_capture(&mut self, stream: usize) {
        static CAPTURES: AtomicU64 = AtomicU64::new(0);
        let (number, lanes) =
            (CAPTURES.fetch_add(1, Ordering::Relaxed), [(stream, Vec::new())].into());
        self.recordings.push(Recording {
            number,
            lanes,
            watchers: Watchers::default(),
            is_ruined: false,
        });
    }

    pub fn end_capture(&mut self, stream: usize) -> Result<RawGraph, Fault> {
        let ended = self.recordings.extract_if(.., |it| it.lanes.contains_key(&stream)).next();
        let ended = ended
            .filter(|it| !it.is_ruined)
            .ok_or(Fault::Device("there is no valid capture to end".into()))?;
        let graph = RawGraph(ended.number as usize);
        self.graphs.insert(graph, Arc::new(ended));
        Ok(graph)
    }

    pub fn replay(&mut self, graph: RawGraph, stream: usize) -> Result<(), Fault> {
        let graph = self
            .graphs
            .get(&graph)
            .cloned()
            .ok_or(Fault::Device("the graph has been destroyed".into()))?;
        // Several lanes each get a new stream, so that only the captured waits order them.
        let stream_for =
            |&lane| (lane, if graph.lanes.len() == 1 { stream } else { self.add_stream() });
        let lanes = BTreeMap::from_iter(graph.lanes.keys().map(stream_for));
        let (start, mut ends) = (self.end(stream), Vec::new());
        for (lane, commands) in &graph.lanes {
            self.push(lanes[lane], Command::Wait(start))?;
            for mut command in commands.iter().cloned() {
                if let Command::Wait(point) = &mut command {
                    *point = Point { stream: lanes[&point.stream], commands: point.commands + 1 };
                }
                self.push(lanes[lane], command)?;
            }
            ends.push(Command::Wait(self.end(lanes[lane])));
        }
        // The lanes that joined last run first, so that a missing wait gives a wrong result.
        ends.into_iter()
            .rev()
            .chain([Command::Release(graph)])
            .try_for_each(|command| self.push(stream, command))
    }
}
