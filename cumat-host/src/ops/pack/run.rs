//! Running a plan, and keeping its table for the next call.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use cumat_kernels::copy::pack::PackHeader;

use super::cpu;
use super::plan::{self, Job};
use crate::base::number::ElementType;
use crate::base::{Region, Result, Shape, check_len, check_shape, lock};
use crate::ops::copy::scaled::Cast;
use crate::ops::pack::parts::{Flow, Identity, Likeness, PartList, Parts, TableLaunch};
use crate::runtime::gpu::Access;
use crate::runtime::{Input, Stream};

/// A launch with a table on the device, and the operands that it was planned for.
pub(super) struct Cached {
    parts: Vec<Identity>,
    accesses: Vec<Option<Access>>,
    packed: Region,
    types: Option<(ElementType, ElementType)>,
    launch: TableLaunch<PackHeader>,
}

/// A [`PackPlan`](super::PackPlan) without its type of element.
pub(super) struct Plan {
    pub home: Stream,
    pub ranges: Vec<Range<usize>>,
    /// `None` if a part may have any shape of the right size.
    pub shapes: Option<Vec<Shape>>,
    /// The last launch that had a device table, for packing and for unpacking.
    pub cached: [Mutex<Option<Arc<Cached>>>; 2],
}

impl Plan {
    pub fn packed_len(&self) -> usize {
        self.ranges.last().map_or(0, |last| last.end)
    }

    pub fn check_parts(&self, operation: &'static str, parts: &dyn PartList) -> Result<()> {
        check_len(operation, "parts", self.ranges.len(), parts.len())?;
        for (number, part) in parts.inputs().enumerate() {
            self.home.check_same_device(operation, part.stream)?;
            if let Some(shapes) = &self.shapes {
                check_shape(
                    operation,
                    format_args!("part {number}"),
                    shapes[number],
                    part.shape(),
                )?;
            } else {
                let what = format_args!("elements in part {number}");
                check_len(operation, what, self.ranges[number].len(), part.nrows() * part.ncols())?;
            }
        }
        Ok(())
    }

    /// Returns the buffer as a row.
    pub fn check_packed<'a>(
        &self,
        operation: &'static str,
        packed: Input<'a>,
    ) -> Result<Input<'a>> {
        self.home.check_same_device(operation, packed.stream)?;
        let row = packed.into_row(operation, "the packed buffer")?;
        let len = row.region.cols as usize;
        check_len(operation, "elements in the packed buffer", self.packed_len(), len)?;
        Ok(row)
    }

    /// Checks the parts, and copies between them and the packed buffer. `cast` goes the parts' way,
    /// and with none their items are alike.
    pub fn run(&self, operation: &'static str, cast: Option<Cast>, parts: Parts) -> Result<()> {
        let packed = self.check_packed(operation, parts.whole)?.region;
        let (types, cache) = (cast.map(|cast| cast.types), &self.cached[parts.flow as usize]);
        let cached = lock(cache).clone();
        let cached = cached.filter(|it| it.types == types && it.packed == packed);
        let likeness =
            cached.as_ref().map(|it| parts.list.compare(&it.parts, &it.accesses, &self.home));
        // A match stands in for the checks too, which the same parts have passed.
        let cached = cached.filter(|_| likeness != Some(Likeness::Different));
        if cached.is_none() {
            self.check_parts(operation, parts.list)?;
        }
        if packed.is_empty() {
            return Ok(());
        }

        let jobs = self.jobs(parts.flow, parts.list.inputs().map(|part| part.region), packed);
        let call = parts.call(operation)?;
        // SAFETY: all are on one device. Each job is a part and its own place in the buffer, or a gap,
        // and a cached launch was planned for the same ones.
        unsafe {
            match (call.stream.gpu(), cached) {
                (None, _) => cpu::run(cast, jobs),
                (Some(_), Some(cached)) => {
                    let mut params = cached.launch.params;
                    params.header.scale = cast.map_or(1.0, |cast| cast.scale);
                    if likeness == Some(Likeness::SameAccesses) {
                        cached.launch.queue(
                            call,
                            &params,
                            cached.accesses.iter().flatten().cloned(),
                        )?;
                    } else {
                        cached.launch.queue(call, &params, parts.accesses().flatten())?;
                    }
                }
                (Some(gpu), None) => {
                    let mut launch = plan::pack(&gpu.card, cast, jobs, packed.item_bytes);
                    launch.upload(&call)?;
                    parts.launch(call, &launch)?;
                    if launch.device_table().is_some() {
                        let accesses = parts.accesses().collect();
                        let parts =
                            (0..parts.list.len()).map(|part| parts.list.identity(part)).collect();
                        *lock(cache) =
                            Some(Arc::new(Cached { parts, accesses, packed, types, launch }));
                    }
                }
            }
        }
        Ok(())
    }

    /// Each part's copy and, when packing, the zeroing of the gap before it.
    fn jobs(
        &self,
        flow: Flow,
        parts: impl Iterator<Item = Region> + Clone,
        packed: Region,
    ) -> impl Iterator<Item = Job> + Clone {
        let previous_ends = [0].into_iter().chain(self.ranges.iter().map(|range| range.end));
        parts.zip(&self.ranges).zip(previous_ends).flat_map(move |((part, range), previous_end)| {
            let gap = packed.block(0..1, previous_end as u64..range.start as u64);
            let zero = (flow == Flow::ToWhole && !gap.is_empty()).then_some(Job::Zero(gap));
            let copy = (!part.is_empty()).then(|| {
                let in_packed = Region {
                    address: packed.at(0, range.start as u64),
                    row_stride: part.cols.wrapping_mul(packed.col_stride),
                    col_stride: packed.col_stride,
                    item_bytes: packed.item_bytes,
                    on_host: packed.on_host,
                    ..part
                };
                Job::copy(flow.orient(part, in_packed))
            });
            zero.into_iter().chain(copy)
        })
    }
}
