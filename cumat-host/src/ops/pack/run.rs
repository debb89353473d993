//! Running a plan, and keeping its table for the next call.

use std::sync::Arc;

use bytemuck::Pod;
use cumat_kernels::copy::pack::PackHeader;

use super::plan::{self, Job};
use super::{PackPlan, cpu};
use crate::base::number::ElementType;
use crate::base::{Layout, Region, Result, lock};
use crate::matrix::{AsView, input};
use crate::ops::cast::Cast;
use crate::ops::parts::{Direction, Parts, TableLaunch};
use crate::runtime::Stream;

/// A launch with a table on the device, and the operands that it was planned for.
pub(super) struct Cached {
    parts: Vec<(u64, Layout)>,
    packed: Region,
    types: Option<(ElementType, ElementType)>,
    launch: TableLaunch<PackHeader>,
}

/// What a table knows of a part: its buffer's address, and its place in that buffer.
fn identify<T: Pod>(part: &impl AsView<T>) -> (u64, Layout) {
    (input(part).buffer.address(), part.as_view().layout())
}

impl Cached {
    /// With thousands of small parts, this pass and the ordering of accesses take as long as the
    /// kernel. So it stands in for the checks too, which the same parts have passed.
    fn fits<T: Pod>(&self, home: &Stream, parts: &[impl AsView<T>], packed: Region) -> bool {
        let is_same = |(part, known)| {
            identify(part) == known && Arc::ptr_eq(input(part).stream.context(), home.context())
        };
        self.packed == packed
            && self.parts.len() == parts.len()
            && parts.iter().zip(self.parts.iter().copied()).all(is_same)
    }
}

impl<T: Pod> PackPlan<T> {
    /// Checks the parts, and copies between them and the packed buffer.
    /// `cast` goes the parts' way, and with none, `P` is `T`.
    pub(super) fn run<P: Pod>(
        &self,
        operation: &'static str,
        cast: Option<Cast>,
        parts: Parts<P, impl AsView<P>>,
    ) -> Result<()> {
        let packed = self.check_packed(operation, parts.whole)?.region;
        let (types, cache) = (cast.map(|cast| cast.types), &self.cached[parts.direction as usize]);
        let cached = lock(cache).clone();
        let cached =
            cached.filter(|it| it.types == types && it.fits(&self.home, parts.parts, packed));
        if cached.is_none() {
            self.check_parts(operation, parts.parts)?;
        }
        if packed.is_empty() {
            return Ok(());
        }

        let jobs = self.jobs(parts.direction, parts.inputs().map(|part| part.region), packed);
        let call = parts.call(operation)?;
        // SAFETY: all are on one device. Each job is a part and its own place in the buffer, or a gap,
        // and a cached launch was planned for the same ones.
        unsafe {
            match (call.stream.gpu(), cached) {
                (None, _) => cpu::run(cast, jobs),
                (Some(_), Some(cached)) => {
                    let mut params = cached.launch.params;
                    params.header.scale = cast.map_or(1.0, |cast| cast.scale);
                    parts.launch(call, &cached.launch, &params)?;
                }
                (Some(gpu), None) => {
                    let mut launch = plan::pack(&gpu.card, cast, jobs, packed.item_bytes);
                    launch.upload(&call)?;
                    parts.launch(call, &launch, &launch.params)?;
                    if launch.device_table().is_some() {
                        let parts = parts.parts.iter().map(identify).collect();
                        *lock(cache) = Some(Arc::new(Cached { parts, packed, types, launch }));
                    }
                }
            }
        }
        Ok(())
    }

    /// Each part's copy and, when packing, the zeroing of the gap before it.
    fn jobs(
        &self,
        direction: Direction,
        parts: impl Iterator<Item = Region> + Clone,
        packed: Region,
    ) -> impl Iterator<Item = Job> + Clone {
        let previous_ends = [0].into_iter().chain(self.ranges.iter().map(|range| range.end));
        parts.zip(&self.ranges).zip(previous_ends).flat_map(move |((part, range), previous_end)| {
            let gap = packed.block(0..1, previous_end as u64..range.start as u64);
            let zero =
                (direction == Direction::ToWhole && !gap.is_empty()).then_some(Job::Zero(gap));
            let copy = (!part.is_empty()).then(|| {
                let in_packed = Region {
                    address: packed.at(0, range.start as u64),
                    row_stride: part.cols.wrapping_mul(packed.col_stride),
                    col_stride: packed.col_stride,
                    item_bytes: packed.item_bytes,
                    on_host: packed.on_host,
                    ..part
                };
                Job::copy(direction.orient(part, in_packed))
            });
            zero.into_iter().chain(copy)
        })
    }
}
