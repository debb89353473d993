//! The devices that a test runs on, and the kinds of stream that it works on there.

use std::fmt;
use std::ops::Deref;
use std::ptr::without_provenance_mut;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use crate::driver::EventKind;
use crate::driver::emulator::Emulator;
use crate::{Device, Emulation, Result, Stream};

/// A test that is ignored unless the `cuda` feature promises a GPU. Other such tests run beside it,
/// unless it is marked `alone`.
macro_rules! gpu_test {
    ($(#[$doc:meta])* alone fn $name:ident() $body:block) => {
        gpu_test!(@alone $(#[$doc])* $name $body);
    };
    ($(#[$doc:meta])* fn $name:ident() $body:block) => {
        gpu_test!(@shared $(#[$doc])* $name $body);
    };
    (@$turn:ident $(#[$doc:meta])* $name:ident $body:block) => {
        $(#[$doc])*
        #[test]
        #[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
        fn $name() -> crate::Result<()> {
            let _turn = crate::tests::support::Turn::$turn();
            $body
        }
    };
}

/// Runs each function on every device, on cumat's own streams and on adopted ones.
macro_rules! conformance {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            conformance!(@on $test: cpu, emulated, emulated_small_tiles_default_stream);
            conformance!(@gpu $test: cuda, cuda_adopted, cuda_default_stream);
        }
    )+};
    (@gpu $test:ident: $($target:ident),+) => {
        conformance!(@on $test: $(
            #[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")] $target
        ),+);
    };
    (@on $test:ident: $($(#[$attribute:meta])? $target:ident),+) => {$(
        #[test]
        $(#[$attribute])?
        fn $target() {
            crate::tests::support::run_on(stringify!($target), super::$test);
        }
    )+};
}

/// Like `conformance!`, for tests that provoke late errors. On CUDA each runs alone, or another test's wait
/// could get its error.
macro_rules! late_tests {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            conformance!(@on $test: cpu);
            late_tests!(@queues $test);
        }
    )+};
    // The CPU returns errors at the call.
    (queued: $($test:ident),+ $(,)?) => {$(
        mod $test {
            late_tests!(@queues $test);
        }
    )+};
    (@queues $test:ident) => {
        conformance!(@on $test: emulated, emulated_small_tiles_default_stream);
        conformance!(@gpu $test: cuda_alone, cuda_adopted_alone);
    };
}

/// The body of each conformance test. There are about a thousand, so it is compiled once.
#[inline(never)]
pub fn run_on(target: &str, test: fn(&Target) -> Result<()>) {
    let is_alone = target.ends_with("_alone");
    let _turn =
        (is_alone.then(Turn::alone), (target.starts_with("cuda") && !is_alone).then(Turn::shared));
    let target = match target.trim_end_matches("_alone") {
        "cpu" => Ok(Target::cpu()),
        "emulated" => Ok(Target::emulated(Emulation::new().seed(1))),
        "emulated_small_tiles_default_stream" => Target::small_tiles(2).on_default_stream(),
        "cuda" => Target::cuda(),
        "cuda_adopted" => Target::cuda().and_then(Target::on_adopted_streams),
        "cuda_default_stream" => Target::cuda().and_then(Target::on_default_stream),
        _ => unreachable!(),
    };
    test(&target.unwrap()).unwrap();
}

/// A test's right to use the GPU.
pub enum Turn {}

static GPU: RwLock<()> = RwLock::new(());

impl Turn {
    pub fn shared() -> impl Sized {
        GPU.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn alone() -> impl Sized {
        GPU.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A device, with the stream that a test's matrices live on.
#[derive(Clone)]
pub struct Target {
    pub device: Device,
    pub emulator: Option<Arc<Emulator>>,
    home: Stream,
    /// Whether new streams are another library's.
    adopts: bool,
}

impl Target {
    pub fn new(device: Device) -> Self {
        Self { home: device.stream().clone(), device, emulator: None, adopts: false }
    }

    pub fn cpu() -> Self {
        Self::new(Device::cpu())
    }

    pub fn cuda() -> Result<Self> {
        Device::cuda(0).map(Self::new)
    }

    pub fn emulated(emulation: Emulation) -> Self {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("emulated:test-{}", OPENED.fetch_add(1, Ordering::Relaxed));
        let (emulator, card) = emulation.connect();
        let emulator = Arc::new(emulator);
        let device = Device::on_driver(name, emulator.clone(), card).unwrap();
        Self { emulator: Some(emulator), ..Self::new(device) }
    }

    pub fn small_tiles(seed: u64) -> Self {
        Self::emulated(Emulation::new().seed(seed).small_tiles())
    }

    pub fn on_adopted_streams(self) -> Result<Self> {
        Ok(Self { home: self.foreign_stream()?, adopts: true, ..self })
    }

    /// Its home is the legacy default stream, and its new streams are adopted too.
    pub fn on_default_stream(self) -> Result<Self> {
        Ok(Self { home: self.default_stream(0)?, adopts: true, ..self })
    }

    pub fn is_cuda(&self) -> bool {
        self.home.gpu().is_some_and(|gpu| gpu.driver.ordinal().is_some())
    }

    pub fn is_cpu(&self) -> bool {
        self.home.gpu().is_none()
    }

    pub fn stream(&self) -> &Stream {
        &self.home
    }

    pub fn new_stream(&self) -> Result<Stream> {
        if self.adopts { self.foreign_stream() } else { Stream::new(&self.device) }
    }

    /// The legacy default stream for 0 and 1, and this thread's for 2.
    pub fn default_stream(&self, handle: usize) -> Result<Stream> {
        // SAFETY: the default streams are never destroyed.
        unsafe { Stream::adopt(&self.device, without_provenance_mut(handle)) }
    }

    /// Waits for a stream as another library does, which cumat does not see. The device is a GPU.
    pub fn wait_unseen(&self, stream: &Stream) {
        let gpu = stream.gpu().unwrap();
        let event = gpu.driver.create_event(EventKind::Plain).unwrap();
        gpu.driver.record(event, gpu.raw_stream(stream.id())).unwrap();
        gpu.driver.synchronize(event).unwrap();
    }

    /// A new stream of another library's, adopted. The device is a GPU.
    pub fn foreign_stream(&self) -> Result<Stream> {
        let raw = self.home.gpu().unwrap().driver.create_stream(false).unwrap();
        // SAFETY: a driver's streams live as long as it does.
        unsafe { Stream::adopt(&self.device, without_provenance_mut(raw.0)) }
    }
}

impl Deref for Target {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.device
    }
}

impl AsRef<Stream> for Target {
    fn as_ref(&self) -> &Stream {
        &self.home
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.device.fmt(f)
    }
}
