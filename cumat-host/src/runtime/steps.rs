//! What plans are made of: steps on one stream, over an arena of scratch memory.
//!
//! A *plan* is a function that gives its steps to a [`Steps`]. It may call other plans, each of which
//! takes and clears its own scratch. It is pure and allocates nothing, so the executor runs it twice:
//! to learn what it needs, and then, once nothing can be lacking, to queue it.

use std::marker::PhantomData;

use bytemuck::{Pod, bytes_of};
use cumat_kernels::scan::LookBack;
use cumat_kernels::zero::{ZeroParams, zero};
use cumat_kernels::{Kernel, VECTOR_BYTES, Vector};

use crate::base::limits::MAX_BLOCKS;
use crate::base::{ALLOCATION_ALIGN, Fault, Region};
use crate::driver::{Card, LaunchShape, Step};

/// `len` values in scratch memory, which is aligned as an allocation is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scratch<T> {
    pub address: u64,
    pub len: u64,
    element: PhantomData<T>,
}

impl<T> Scratch<T> {
    /// The values as one row.
    pub fn row(self) -> Region {
        Region::dense(self.address, (1, self.len), size_of::<T>() as u64)
    }
}

/// Where a plan's steps go. After one has failed, the rest are dropped.
pub(crate) struct Steps<'a> {
    pub card: &'a Card,
    take: &'a mut dyn FnMut(Step) -> Result<(), Fault>,
    result: Result<(), Fault>,
    /// The first free byte of the arena, and the highest that this has been.
    next: u64,
    peak: u64,
}

impl Steps<'_> {
    /// Gives each step of `plan` to `take`, with the arena at `scratch`, which is not zero. Returns
    /// the bytes of it that were used.
    pub fn run(
        card: &Card,
        scratch: u64,
        plan: &dyn Fn(&mut Steps),
        take: &mut dyn FnMut(Step) -> Result<(), Fault>,
    ) -> Result<u64, Fault> {
        let mut steps = Steps { card, take, result: Ok(()), next: scratch, peak: scratch };
        plan(&mut steps);
        steps.result.map(|()| steps.peak - scratch)
    }

    pub fn push(&mut self, step: Step) {
        if self.result.is_ok() {
            self.result = (self.take)(step);
        }
    }

    pub fn launch<P: Pod>(&mut self, kernel: &Kernel<P>, grid: LaunchShape, params: &P) {
        self.push(Step::Launch { entry: kernel.entry, grid, params: bytes_of(params) });
    }

    /// Arbitrary values, which are the plan's own until it, or the enclosing scope, ends.
    pub fn scratch<T: Pod>(&mut self, len: u64) -> Scratch<T> {
        // No device has this much, and sums of such requests do not overflow.
        const TOO_MUCH: u64 = 1 << 56;
        let address = self.next.next_multiple_of(ALLOCATION_ALIGN as u64);
        if len > 0 {
            self.next = address + len.saturating_mul(size_of::<T>() as u64).min(TOO_MUCH);
            self.peak = self.peak.max(self.next);
        }
        Scratch { address, len, element: PhantomData }
    }

    /// Like [`Steps::scratch`], with a launch that makes the values zero.
    pub fn zeroed<T: Pod>(&mut self, len: u64) -> Scratch<T> {
        let vectors = len.saturating_mul(size_of::<T>() as u64).div_ceil(VECTOR_BYTES);
        let (dst, threads) = (self.scratch::<Vector>(vectors).address, self.card.tuned(512, 32));
        if vectors > 0 {
            // More would be terabytes, which must fail as a lack of memory.
            let blocks = vectors.div_ceil(threads.into()).min(MAX_BLOCKS as u64);
            let grid = LaunchShape { blocks, threads, shared_bytes: 0 };
            self.launch(&zero, grid, &ZeroParams { dst, vectors });
        }
        Scratch { address: dst, len, element: PhantomData }
    }

    /// Like [`Steps::scratch`], as a row-major matrix.
    pub fn matrix(&mut self, shape @ (rows, cols): (u64, u64), item_bytes: u64) -> Region {
        let bytes = rows.saturating_mul(cols).saturating_mul(item_bytes);
        Region::dense(self.scratch::<u8>(bytes).address, shape, item_bytes)
    }

    /// Such a matrix in the shape of `region`.
    pub fn matrix_like(&mut self, region: Region, item_bytes: u64) -> Region {
        self.matrix((region.rows, region.cols), item_bytes)
    }

    /// The look-back of one scan over `tiles`, with its scratch memory cleared.
    pub fn look_back(&mut self, tiles: u64, fan_log2: u32, value_bytes: u64) -> LookBack {
        // The executor refuses a grid of more tiles than these bits count.
        let mut look_back = LookBack::new(tiles.min(u32::MAX.into()) as u32, fan_log2);
        look_back.scratch = self.zeroed::<u8>(look_back.scratch_bytes(1, value_bytes)).address;
        look_back
    }

    /// Runs part of a plan, whose scratch later steps may then have.
    pub fn scope(&mut self, part: impl FnOnce(&mut Self)) {
        let next = self.next;
        part(self);
        self.next = next;
    }
}
