//! The same in plain loops.

use core::ops::Range;

use cumat_device::algorithm::{Host, Memory, Place, Ptr, Run};

use super::group::Group;
use super::{Encode, Misfit, RUN_LEN, scaling};
use crate::quantised::Format;
use crate::quantised::scale::Extent;

impl Group<'_> {
    /// Visits each run, with its values and their extent.
    #[inline(always)]
    unsafe fn for_each_run(&self, mut visit: impl FnMut(Run, [f32; RUN_LEN], Extent)) {
        let columns = self.columns();
        for item in columns.clone().step_by(RUN_LEN) {
            let len = (columns.end - item).min(RUN_LEN as u64) as u32;
            let (run, mut extent) =
                (Run { start: Place { line: self.line, item }, len }, Extent::default());
            // SAFETY: the caller vouches for the source, which is host memory.
            let [values] = unsafe { self.job.src.read::<Host, RUN_LEN, 1>([run]) };
            extent.add(self.format, values, len);
            visit(run, values, extent);
        }
    }
}

#[inline(always)]
pub(super) unsafe fn encode<const FORMAT: u32>(
    _: bool,
    job: &Encode,
    lines: Range<u64>,
    owned: Range<u64>,
) -> Option<Misfit> {
    let (format, groups, copies) =
        (Format::of(FORMAT), job.table.columns.groups(), u64::from(job.copies));
    let mut misfit = None;
    for (line, number) in lines.flat_map(|line| (0..groups).map(move |it| (line, it))) {
        let (group, mut extent) = (Group { job, format, line, number }, Extent::default());
        // SAFETY: the operands are host memory, of which the caller has the owned lines to itself.
        unsafe {
            let entries =
                (line * copies..(line + 1) * copies).map(|it| job.to.read::<Host, 1>([it])[0]);
            let destinations = entries.filter(|to| *to < job.to.limit && owned.contains(to));
            let finds = job.scaling == scaling::FIND && destinations.clone().next().is_some();
            if finds || job.scaling == scaling::MEASURE && job.is_written::<Host>(line) {
                group.for_each_run(
                    #[inline(always)]
                    |_, _, of_run| extent = extent.join(of_run),
                );
            }
            if job.scaling == scaling::MEASURE {
                let largest = Ptr::new(group.largest());
                Host::write(largest, extent.0[0].max(Host::read(largest)));
                continue;
            }
            if job.scaling == scaling::MEASURED {
                group.write_only_scale::<Host>();
            }
            for to in destinations {
                let encoder = group.encoder::<Host>(extent, to);
                group.write_scale::<Host>(&encoder, to);
                group.for_each_run(
                    #[inline(always)]
                    |run, values, of_run| {
                        let ([codes], misfits) = encoder.codes([values], of_run);
                        group.write_codes::<Host>(run, codes, to);
                        if misfits != 0 && misfit.is_none() {
                            misfit = Some(group.misfit::<Host>(
                                run.start.item + u64::from(misfits.trailing_zeros()),
                            ));
                        }
                    },
                );
            }
        }
    }
    misfit
}
