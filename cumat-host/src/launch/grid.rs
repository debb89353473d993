//! The size of a launch.

use cumat_device::{MAX_THREADS, WARP};

use super::LAUNCH;
use crate::base::limits::MAX_BLOCKS;
use crate::base::{Error, Result, check_limit};

/// CUDA's limits on the blocks of a grid along `y` and `z`, and on the threads of a block along `z`.
const MAX_BLOCKS_ACROSS: usize = 65_535;
const MAX_THREADS_DEEP: usize = 64;

/// How many threads a [`launch`](crate::Function::launch) starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias("LaunchConfig", "dim3"))]
#[must_use]
pub struct Grid {
    blocks: [usize; 3],
    threads: [usize; 3],
    pub(super) shared_bytes: usize,
}

impl Grid {
    /// So many blocks, of so many threads each. For a `#[kernel]`, `threads` is a multiple of 32, up to 512.
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self::new_3d([blocks, 1, 1], [threads, 1, 1])
    }

    /// Both in `x`, `y` and `z`, for [PTX from elsewhere](crate::Function::from_ptx).
    pub fn new_3d(blocks: [usize; 3], threads: [usize; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// The dynamic shared memory of each block, for PTX from elsewhere. A `#[kernel]` gets what its
    /// [`SharedLen`](crate::SharedLen)s need.
    pub fn shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// The blocks and the threads, if a kernel with this limit takes them.
    pub(super) fn check(self, max_threads: u32, is_rust: bool) -> Result<([u32; 3], [u32; 3])> {
        let Self { blocks: [x, y, z], threads: [wide, high, deep], .. } = self;
        let threads = wide.saturating_mul(high).saturating_mul(deep);
        let is_whole_warps =
            (1..=MAX_THREADS as usize).contains(&wide) && wide % WARP as usize == 0;
        let rule = if is_rust && !(is_whole_warps && [y, z, high, deep] == [1; 4]) {
            Some("a `#[kernel]` takes one dimension, and a multiple of 32 threads, up to 512")
        } else {
            (threads == 0).then_some("a block needs a thread")
        };
        if let Some(rule) = rule {
            let reason =
                format!("got {:?} blocks of {:?} threads, but {rule}", self.blocks, self.threads);
            return Err(Error::InvalidOption { operation: LAUNCH, reason });
        }
        check_limit(LAUNCH, "threads in a block", max_threads as usize, threads)?;
        check_limit(LAUNCH, "threads along z", MAX_THREADS_DEEP, deep)?;
        check_limit(LAUNCH, "blocks along x", MAX_BLOCKS, x)?;
        check_limit(LAUNCH, "blocks along y or z", MAX_BLOCKS_ACROSS, y.max(z))?;
        Ok((self.blocks.map(|len| len as u32), self.threads.map(|len| len as u32)))
    }
}
