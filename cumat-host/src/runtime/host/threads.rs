//! The threads that large jobs on the host run on.
//!
//! They are not rayon's global pool. The caller may hold a lock that its own tasks there wait for,
//! and then no worker would be left for cumat's. If the threads cannot be started, or were left behind
//! by a fork, the calling thread does the work.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Sender};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

fn pool() -> Option<&'static ThreadPool> {
    /// With the process that has the threads.
    static POOL: OnceLock<(ThreadPool, u32)> = OnceLock::new();
    if POOL.get().is_none() {
        let builder = ThreadPoolBuilder::new().thread_name(|number| format!("cumat-{number}"));
        let _ = POOL.set((builder.build().ok()?, process::id()));
    }
    POOL.get().filter(|(_, owner)| *owner == process::id()).map(|(pool, _)| pool)
}

pub(crate) fn count() -> u64 {
    pool().map_or(1, |pool| pool.current_num_threads() as u64)
}

/// Calls `task` with each number in `0..count`, in parallel if there are several.
pub(crate) fn for_each(count: u64, task: &(dyn Fn(u64) + Sync)) {
    match (count > 1).then(pool).flatten() {
        Some(pool) => install(pool, &mut || (0..count).into_par_iter().for_each(task)),
        None => (0..count).for_each(task),
    }
}

/// Calls `task` with the start and the values of each chunk, in parallel if there are several.
pub(crate) fn for_each_chunk<T: Send>(
    values: &mut [T],
    chunk_len: usize,
    task: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    let task = |(number, chunk): (usize, &mut [T])| task(number * chunk_len, chunk);
    match (values.len() > chunk_len).then(pool).flatten() {
        Some(pool) => {
            install(pool, &mut || values.par_chunks_mut(chunk_len).enumerate().for_each(task))
        }
        None => values.chunks_mut(chunk_len).enumerate().for_each(task),
    }
}

/// Has a thread run `task` some time, if there are threads. Nobody waits for it.
pub(super) fn offer(task: impl FnOnce() + Send + 'static) {
    if let Some(pool) = pool() {
        pool.spawn(task);
    }
}

/// Sorts in place, in parallel if there is more than one task's worth.
pub(crate) fn sort<T: Ord + Send>(values: &mut [T]) {
    match (size_of_val(values) as u64 > super::TASK_BYTES).then(pool).flatten() {
        Some(pool) => install(pool, &mut || values.par_sort_unstable()),
        None => values.sort_unstable(),
    }
}

/// Runs `work`, whose parallel iterators then use the pool.
fn install(pool: &ThreadPool, work: &mut (dyn FnMut() + Send)) {
    // A worker of another pool would run that pool's tasks while it waits in rayon, and they may
    // want a lock that it holds.
    if rayon::current_thread_index().is_some() && pool.current_thread_index().is_none() {
        return scope(|scope| scope.spawn(work));
    }
    pool.install(work);
}

/// Starts tasks that may borrow for `'a`.
pub(crate) struct Scope<'a> {
    /// Each task holds a clone until it has ended, and sends its panic if it has one.
    running: Sender<Box<dyn Any + Send>>,
    /// Invariant, so that `'a` cannot shrink to a borrow that ends before the scope.
    borrows: PhantomData<&'a mut &'a ()>,
}

/// Runs `work` on this thread, and then sleeps until the tasks that it has spawned have ended.
pub(crate) fn scope<'a, R>(work: impl FnOnce(&Scope<'a>) -> R) -> R {
    let (running, panics) = mpsc::channel();
    let result = catch_unwind(AssertUnwindSafe(|| work(&Scope { running, borrows: PhantomData })));
    // This ends only when every sender is gone.
    let panic = Vec::from_iter(panics).pop();
    result
        .and_then(|value| panic.map_or(Ok(value), Err))
        .unwrap_or_else(|panic| resume_unwind(panic))
}

impl<'a> Scope<'a> {
    /// Tasks start in the order of the calls.
    pub fn spawn(&self, task: impl FnOnce() + Send + 'a) {
        let Some(pool) = pool() else { return task() };
        let (task, running): (Box<dyn FnOnce() + Send + 'a>, _) =
            (Box::new(task), self.running.clone());
        // SAFETY: only the lifetime changes. `'a` outlasts the call of `scope`, which does not return
        // before the task has been consumed and its sender dropped.
        let task: Box<dyn FnOnce() + Send> = unsafe { std::mem::transmute(task) };
        pool.spawn_fifo(move || {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(task)) {
                let _ = running.send(panic);
            }
        });
    }
}
