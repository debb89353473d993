//! Shuffled minibatches, fetched ahead of their use.

mod batch;
mod options;
mod pageable;
mod schedule;
mod shuffle;
mod splice;
mod tables;

use std::fmt;
use std::iter::FusedIterator;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

pub use batch::Batch;
pub use options::LoaderOptions;
pub use pageable::PageableTable;
use schedule::Schedule;
pub use splice::Spliced;
use tables::Fetch;
pub use tables::Tables;

use crate::base::{Error, Result};
use crate::runtime::gpu::recorder;
use crate::runtime::{Device, Stream};

const NEW: &str = "Loader::new";
const NEXT: &str = "Loader::next";

/// An iterator over shuffled minibatches of [`Tables`]. `M` is what each [`Batch`] holds.
///
/// ```
/// use cumat::{Device, HostMatrix, Loader, LoaderOptions, PageableTable};
///
/// let device = Device::cuda_or_cpu()?;
/// let features = PageableTable::new((100, 8), vec![0.5f32; 800])?;
/// let labels = HostMatrix::from_vec(&device, (100, 1), vec![1u32; 100])?;
/// let options = LoaderOptions::new(32).seed(7).epochs(2).drop_last(true);
/// for batch in Loader::new(&device, (features, labels), options)? {
///     let batch = batch?;
///     let (features, labels) = batch.matrices();
///     assert_eq!((features.shape(), labels.shape()), ((32, 8), (32, 1)));
/// }
/// # Ok::<(), cumat::Error>(())
/// ```
///
/// It fetches ahead on a thread and a stream of its own, so work on one batch overlaps the fetch of
/// the next. If each batch is dropped before the next is taken, the device holds at most
/// [`prefetch`](LoaderOptions::prefetch) + 1. Keeping more is fine, and allocates more.
///
/// It ends after its first error. Dropping it waits for the fetch in progress, and lets go of the
/// tables and of every batch that was not taken.
///
/// # The order
///
/// The batches depend only on the options and the number of rows, and are the same on every device.
/// The order of the rows is the same in every release, so a checkpoint stays valid.
///
/// The shuffle is a Feistel network with cycle walking. Let `mix(s)` be the first output of
/// SplitMix64 from state `s`, `b` the bits in `rows - 1` but at least 8, and `h = b / 2`. Round `r`
/// of `0..6` has the key `mix(mix(mix(seed) ^ epoch) ^ r)`. It splits a `b`-bit number into `h`
/// bits `high` and the rest `low`, and gives `low << h | (high ^ mix(key ^ low)) % 2^h`. The row at
/// a position is what the six rounds make of it, repeated until the result is under `rows`.
///
/// That is pseudo-random, and not uniform over all permutations: in a table of 256 rows, the rows at
/// some pairs of positions are related 7% more often than chance. It suits training. For statistics
/// that need every order to be equally likely, shuffle indices yourself and gather by them.
#[must_use = "dropping a loader stops it"]
#[doc(alias = "DataLoader")]
pub struct Loader<M> {
    /// `None` once the worker has been stopped.
    worker: Option<Worker<M>>,
    batches_per_epoch: usize,
}

struct Worker<M> {
    receiver: Receiver<Result<Batch<M>>>,
    thread: JoinHandle<()>,
}

impl<M: Send + 'static> Loader<M> {
    /// Starts to fetch batches to `device`.
    ///
    /// # Errors
    /// If an option is out of range, a batch would have over 2^28 rows, the tables differ in their
    /// number of rows, one is on another device, or a thread cannot be started.
    pub fn new(
        device: &Device,
        tables: impl Tables<Matrices = M>,
        options: LoaderOptions,
    ) -> Result<Self> {
        let depth = options.prefetch;
        let schedule = Schedule::new(NEW, options, tables.checked_rows(device.stream())?)?;
        let batches_per_epoch = schedule.batches_per_epoch();
        let stream = Stream::open(NEW, device, true)?;
        // The worker holds one more batch while it waits to send it.
        let (sender, receiver) = sync_channel(depth - 1);

        let work = move || fetch_all(&tables, &schedule, &stream, depth, &sender);
        let thread = thread::Builder::new().name("cumat-loader".into()).spawn(work);
        let thread = thread.map_err(|cause| Error::Unavailable {
            device: format!("a loader on {device}"),
            reason: format!("its thread did not start ({cause}); raise the limit on threads"),
        })?;
        Ok(Self { worker: Some(Worker { receiver, thread }), batches_per_epoch })
    }
}

impl<M> Loader<M> {
    /// The batches in a whole epoch. Every rank has the same number.
    pub fn batches_per_epoch(&self) -> usize {
        self.batches_per_epoch
    }

    fn stop(&mut self) -> thread::Result<()> {
        let Some(Worker { receiver, thread }) = self.worker.take() else { return Ok(()) };
        // The worker's next send fails, which ends it.
        drop(receiver);
        // A table may own its loader, which the worker then drops.
        if thread.thread().id() == thread::current().id() { Ok(()) } else { thread.join() }
    }
}

/// Sends batches until they run out, one fails, or nobody is listening.
fn fetch_all<T: Tables>(
    tables: &T,
    schedule: &Schedule,
    stream: &Stream,
    depth: usize,
    sender: &SyncSender<Result<Batch<T::Matrices>>>,
) {
    let (spares, returned) = sync_channel(depth + 1);
    for (count, (epoch, number)) in schedule.batches().enumerate() {
        let batch = schedule.rows(NEXT, epoch, number).and_then(|rows| {
            // A batch comes back when its work is queued, not done. Reusing it at once would make
            // the next fetch wait for that work, so the whole ring is allocated first.
            let spare = if count > depth { returned.try_recv().ok() } else { None };
            let fetch = &mut Fetch::new(stream, &rows, schedule.table_rows);
            let matrices = tables.fetch(fetch, spare)?;
            Ok(Batch { epoch, number, rows, matrices: Some(matrices), spares: spares.clone() })
        });
        let (has_failed, batch) = (batch.is_err(), batch.map_err(|error| error.within(NEXT)));
        if sender.send(batch).is_err() || has_failed {
            return;
        }
    }
}

impl<M> Iterator for Loader<M> {
    type Item = Result<Batch<M>>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Err(fault) = recorder::check_closed() {
            return Some(Err(fault.during(NEXT)));
        }
        let batch = self.worker.as_ref()?.receiver.recv().ok();
        // A panic in a table's own `as_ref` must not pass for the end of the data.
        if batch.is_none()
            && let Err(panic) = self.stop()
        {
            std::panic::resume_unwind(panic);
        }
        batch
    }
}

impl<M> FusedIterator for Loader<M> {}

impl<M> Drop for Loader<M> {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

impl<M> fmt::Debug for Loader<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("batches_per_epoch", &self.batches_per_epoch)
            .finish_non_exhaustive()
    }
}
