//! Each operation's workload: its operands, the bytes that it counts, its calls and its check.

pub mod bags;
pub mod cached;
mod check;
pub mod copy;
pub mod count;
pub mod draw;
pub mod experts;
pub mod fetch;
pub mod gather;
pub mod order;
pub mod own;
pub mod parts;
pub mod pooled_max;
pub mod quantised;
pub mod reduce;
pub mod running;
pub mod scan;
pub mod scatter;
pub mod search;
pub mod segmented;
pub mod select;
pub mod serve;
pub mod sort_bags;
pub mod tables;
pub mod train;
pub mod transfer;

use anyhow::Result;
use cumat::Device;
use serde::Serialize;
use serde_json::Value;

/// An operation on random operands of given sizes. Nothing is allocated until it is prepared.
pub trait Workload: Describe {
    /// The bytes that one call must move, from which its throughput follows.
    fn bytes(&self) -> usize;

    /// Whether each call builds on the last one's result, so that only the first can be checked.
    fn accumulates(&self) -> bool {
        false
    }

    /// Whether it launches a kernel of its own, which the CPU device cannot run.
    fn needs_gpu(&self) -> bool {
        false
    }

    /// Makes the operands.
    fn prepare(&self, device: &Device) -> Result<Job>;

    /// Makes the operands, and fails unless a first call gives the right result.
    fn prepare_checked(&self, device: &Device) -> Result<Job> {
        let mut job = self.prepare(device)?;
        job(Step::Reuse)?;
        job(Step::Check)?;
        // The check's memory must not count as the call's.
        device.release_unused_memory()?;
        Ok(job)
    }
}

/// A workload's operands, and the steps that can be taken on them.
pub type Job = Box<dyn FnMut(Step) -> Result<()>>;

/// What a [`Job`] is asked to do. An operation with only one form treats the first two alike.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// Call the form that writes to an output that was allocated beforehand.
    Reuse,
    /// Call the form that allocates its result, and drop that.
    Allocate,
    /// Fail unless the output of the last `Reuse` is right.
    Check,
}

/// A workload as the Python peers get it.
pub trait Describe {
    /// Its fields, and the name of its type as `operation`.
    fn describe(&self) -> Value;
}

impl<W: Serialize> Describe for W {
    fn describe(&self) -> Value {
        serde_json::to_value(self).expect("a workload is plain data")
    }
}

/// A [`Job`] that owns the variables that these `match` arms over a [`Step`] use.
macro_rules! job {
    (|$step:ident| $arms:expr) => {{
        let job: $crate::Job = Box::new(move |$step| {
            $arms;
            Ok(())
        });
        Ok(job)
    }};
}

use job;

mod prelude {
    pub use anyhow::{Result, ensure};
    pub use cumat::{Device, Matrix};
    pub use serde::Serialize;

    pub use super::Step::{Allocate, Check, Reuse};
    pub use super::check::*;
    pub(super) use super::job;
    pub use super::{Job, Workload};
    pub(crate) use crate::data::*;
}
