//! Lending tensors to cumat, as views.

mod locks;
mod operands;

use cumat::Imports;
pub(super) use locks::{Memory, Request};
pub use operands::{Lent, LentMut};

use super::Queue;
use crate::error::{Error, Result, named};

/// Calls `work` with a cumat view of each tensor, so that any of cumat's operations, and any function of your own, runs
/// on candle's memory and stream. Nothing waits, and a CUDA graph can capture it.
///
/// `operands` is [`x.lent::<T>()`](crate::CumatOps::lent), [`x.lent_mut::<T>()`](crate::CumatOps::lent_mut), or a tuple, a
/// `Vec` or an `Option` of those. A view has a column for each element along its tensor's last dimension, and a row for
/// each of the rest.
///
/// ```
/// use candle_core::{DType, Device, Tensor};
/// use cumat_candle::{CumatOps, lend};
///
/// let device = Device::cuda_if_available(0)?;
/// let cache = Tensor::zeros((2, 2, 3), DType::F32, &device)?; // two blocks of two slots
/// let (keys, slots) = (Tensor::new(&[[1f32, 2.0, 3.0]], &device)?, Tensor::new(&[3i64], &device)?);
/// let operands = (cache.lent_mut::<f32>(), slots.lent::<i64>(), keys.lent::<f32>());
/// lend(operands, |(mut cache, slots, keys)| cache.scatter_rows(&slots, &keys))?;
/// assert_eq!(cache.get(1)?.to_vec2::<f32>()?, [[0.0; 3], [1.0, 2.0, 3.0]]);
/// # Ok::<(), candle_core::Error>(())
/// ```
///
/// The tensors are locked as they are for one of candle's own operations. So `work` must not use them, or any that
/// shares their storage, through candle: that can wait for ever. So can a call that
/// writes two tensors while another thread has candle read both, as candle locks them in the order of its arguments. No gradient passes through a view.
///
/// # Errors
/// - If a tensor has another dtype than its `T`, or they are not all on one device.
/// - If one that is written has rows that are not evenly spaced, or lies within the span of another.
/// - If it is called within `work`, as every method of this crate does. Lend all tensors in one call.
/// - If `work` fails, or as for [`check`](crate::check).
pub fn lend<L: Lendable, R>(
    operands: L,
    work: impl FnOnce(L::Views<'_>) -> cumat::Result<R>,
) -> candle_core::Result<R> {
    named("lend", || {
        let requests = requests_of(&operands)?;
        let first = requests.iter().find_map(|it| it.memory.tensor());
        let queue = Queue::checked(first.map_or(&candle_core::Device::Cpu, |it| it.device()))?;
        // The work may use a view on any stream, which must follow all that candle has queued by then.
        let imports = || Imports::new(&queue.stream);
        queue.run(&operands, &requests, imports, |views| work(views).map_err(Error::whole))
    })
}

/// What can be [lent](lend). It cannot be implemented outside this crate.
pub trait Lendable: sealed::Lendable {}

impl<L: sealed::Lendable> Lendable for L {}

pub(super) mod sealed {
    use cumat::{ForeignView, ForeignViewMut, Imports, Pod};

    use super::Request;
    use crate::error::Result;

    pub trait Lendable {
        /// What holds the memory while it is lent.
        type Imported;
        /// What the work gets.
        type Views<'v>;

        fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()>;

        /// Takes the next place for each of its requests.
        fn import(&self, places: &mut Places) -> Result<Self::Imported>;

        fn views(imported: &mut Self::Imported) -> Self::Views<'_>;
    }

    /// Where the memory of each request is, while that is locked.
    pub struct Places<'a> {
        pub(super) imports: Imports,
        pub(super) requests:
            std::iter::Zip<std::slice::Iter<'a, Request<'a>>, std::slice::Iter<'a, usize>>,
    }

    impl Places<'_> {
        fn next<T>(&mut self, is_written: bool) -> (*mut T, cumat::Layout) {
            let (request, &address) = self.requests.next().expect("each import has its request");
            assert!(request.dtype.size_in_bytes() == size_of::<T>());
            assert!(request.memory.is_written() == is_written);
            (std::ptr::with_exposed_provenance_mut(address), request.layout)
        }

        pub(in crate::bridge) fn view<T: Pod>(&mut self) -> Result<ForeignView<T>> {
            let (pointer, layout) = self.next::<T>(false);
            // SAFETY: the layout lies in its storage, and in no request that is written. The lock keeps others from
            // writing or freeing it until `Queue::run` has dropped the view. On a GPU candle queues its earlier and later
            // work on this stream, or orders it by cudarc's events, just as it does for its own kernels.
            Ok(unsafe { self.imports.view(pointer, layout) }?)
        }

        pub(in crate::bridge) fn view_mut<T: Pod>(&mut self) -> Result<ForeignViewMut<T>> {
            let (pointer, layout) = self.next::<T>(true);
            // SAFETY: as above. The lock is exclusive, and no other request overlaps this one.
            Ok(unsafe { self.imports.view_mut(pointer, layout) }?)
        }
    }
}

fn requests_of(operands: &impl Lendable) -> Result<Vec<Request<'_>>> {
    let mut requests = Vec::new();
    operands.request(&mut requests).map(|()| requests)
}

impl Queue {
    /// [`lend`], for this crate's own methods. Each of their destinations has this stream as its home, so no view leaves it.
    pub fn lend<L: Lendable, R>(
        &self,
        operands: L,
        work: impl FnOnce(L::Views<'_>) -> cumat::Result<R>,
    ) -> Result<R> {
        self.run(
            &operands,
            &requests_of(&operands)?,
            || Ok(self.imports.clone()),
            |views| Ok(work(views)?),
        )
    }

    fn run<L: Lendable, R>(
        &self,
        operands: &L,
        requests: &[Request],
        imports: impl Fn() -> cumat::Result<Imports>,
        work: impl FnOnce(L::Views<'_>) -> Result<R>,
    ) -> Result<R> {
        requests
            .iter()
            .filter_map(|it| it.memory.tensor())
            .try_for_each(|it| self.check_device(it))?;
        let (mut work, mut result) = (Some(work), None);
        locks::with_addresses(requests, &mut |addresses| {
            let imports = imports()?;
            let places = &mut sealed::Places { imports, requests: requests.iter().zip(addresses) };
            let work = work.take().expect("the storages are locked once");
            result = Some(work(L::views(&mut operands.import(places)?))?);
            Ok(())
        })?;
        Ok(result.expect("the work has succeeded"))
    }
}
