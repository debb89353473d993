//! Casts on the CPU: the kernels' own conversion, in a plain loop for each pair of types.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cumat_device::algorithm::{Load, map};
use cumat_device::raw::convert::{Convertible, convert};
use cumat_kernels::lines::Lines;
use cumat_kernels::{ByElement, OnHost};

use super::Conversion;
use crate::base::number::by_element;
use crate::base::{Fault, Region, pointer};
use crate::ops::copy::cpu::copy;
use crate::ops::copy::map::blocks_on_cpu;
use crate::runtime::host::{fastest, for_each_block};

/// Some items of some lines.
type Part = (Range<u64>, Range<u64>);

/// Casts a part, and tells whether all of it fits.
type CastPart = unsafe fn(&[Lines; 2], Part) -> bool;

static LOOPS: ByElement<ByElement<OnHost<CastPart>>> = by_element!(I in all => by_element!(O in all =>
    OnHost { general: general::<I, O> as CastPart, fast: contiguous::<I, O> }
));

pub(crate) unsafe fn cast(job: Conversion) -> Result<(), Fault> {
    let (from, to) = job.types;
    if from == to {
        // SAFETY: the CPU contract.
        unsafe { copy(job.src, job.dst) };
        return Ok(());
    }
    let [src, dst] = job.in_lines();
    let are_contiguous = src.has_dense_rows() && dst.has_dense_rows();
    let (cast_part, sides) =
        (fastest(&LOOPS[from][to], are_contiguous), [src.as_lines(), dst.as_lines()]);
    let all_fit = AtomicBool::new(true);
    for_each_block(blocks_on_cpu(dst, are_contiguous), |lines, items| {
        // SAFETY: the CPU contract; the items have these types, and each block belongs to one task.
        all_fit.fetch_and(unsafe { cast_part(&sides, (lines, items)) }, Relaxed);
    });
    let Some(rule) = job.rule.filter(|_| !all_fit.into_inner()) else { return Ok(()) };
    // SAFETY: the CPU contract.
    let first = unsafe { first_misfit(job) };
    first.map_or(Ok(()), |(position, bits)| Err(rule.broken(position, bits)))
}

/// The position and the bits of the first number that does not fit, counted row after row.
unsafe fn first_misfit(
    Conversion { types: (from, to), src, dst, .. }: Conversion,
) -> Option<(u64, u64)> {
    let (Region { rows, cols, .. }, sides) = (src, [src.as_lines(), dst.as_lines()]);
    let mut bytes = [0; 8];
    // SAFETY: the CPU contract; only items of the two regions are touched.
    unsafe {
        let fits = |row, items| (LOOPS[from][to].general)(&sides, (row..row + 1, items));
        let row = (0..rows).find(|&row| !fits(row, 0..cols))?;
        let col = (0..cols).find(|&col| !fits(row, col..col + 1))?;
        pointer::<u8>(src.at(row, col)).copy_to(bytes.as_mut_ptr(), src.item_bytes as usize);
        Some((row * cols + col, u64::from_le_bytes(bytes)))
    }
}

#[inline(always)]
unsafe fn general<I: Convertible, O: Convertible>([src, dst]: &[Lines; 2], part: Part) -> bool {
    let all_misfits = &Cell::new(0);
    let converted = src.typed::<I>().map(
        #[inline(always)]
        |item, _| {
            let mut misfits = all_misfits.get();
            let [value] = convert::<I, O, 1>([item], &mut misfits);
            all_misfits.set(misfits);
            value
        },
    );
    // SAFETY: the caller vouches for the part.
    unsafe { map::on_host(part, converted, dst.typed::<O>()) };
    all_misfits.get() == 0
}

/// Constant strides let the loop use vectors.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
unsafe fn contiguous<I: Convertible, O: Convertible>(&[src, dst]: &[Lines; 2], part: Part) -> bool {
    let src = Lines { item_stride: size_of::<I>() as u64, ..src };
    let dst = Lines { item_stride: size_of::<O>() as u64, ..dst };
    // SAFETY: the caller vouches for the part, whose items are adjacent.
    unsafe { general::<I, O>(&[src, dst], part) }
}
