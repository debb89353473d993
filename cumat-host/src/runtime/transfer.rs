//! Moving bytes between plain host memory and a device.
//!
//! On a GPU they pass through staging buffers a chunk at a time, so that the host copies one chunk
//! while the device copies another.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use super::call::rehearse;
use super::gpu::{Gpu, Stage, staging_bytes};
use super::host::copy_when_ready;
use super::{Call, Input, Output, Steps};
use crate::base::{Blocks, Error, Fault, Region, Result, pointer, prepare_to_fill, try_vec};
use crate::driver::Step;

/// A plan that copies a region to another of the same shape, and touches nothing else.
pub(crate) type Copier = fn(&mut Steps, Region, Region);

/// The [`Copier`] for regions with no gaps.
pub(crate) fn copy_dense(steps: &mut Steps, src: Region, dst: Region) {
    steps.push(Step::Copy {
        src: src.address,
        dst: dst.address,
        bytes: dst.rows * dst.row_bytes(),
    });
}

/// `len` zeros, or an error if the host has no room for them.
pub(crate) fn zeroed_vec<T: Pod>(operation: &'static str, len: usize) -> Result<Vec<T>> {
    let bytes = len as u128 * size_of::<T>() as u128;
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory {
        operation,
        bytes,
        memory: "host memory",
    })
}

/// Has `fill` make the bytes of a row-major matrix with no gaps, in chunks of whole elements. It gets
/// each chunk's offset.
pub(crate) fn upload_dense(
    operation: &'static str,
    dst: Output,
    mut fill: impl FnMut(usize, &mut [u8]),
) -> Result<()> {
    if dst.region.is_empty() {
        return Ok(());
    }
    assert!(dst.region.is_dense());
    let Some(dst) = dst.write_on_host(operation)? else {
        return upload_staged(operation, dst, copy_dense, &mut fill);
    };
    // SAFETY: the bytes are an output's, with no gaps, and host memory is always initialised.
    fill(0, unsafe { std::slice::from_raw_parts_mut(pointer(dst.address), byte_len(dst)) });
    Ok(())
}

/// The items of a row-major matrix with no gaps, which are `T`s.
pub(crate) fn download_dense<T: Pod>(operation: &'static str, src: Input) -> Result<Vec<T>> {
    assert!(src.region.is_empty() || src.region.is_dense());
    let download = |bytes: &mut [MaybeUninit<u8>]| {
        let Some(src) = src.read_on_host(operation)? else {
            return download_staged(operation, src, copy_dense, bytes);
        };
        // SAFETY: the bytes are an input's, have no gaps, and are no longer being written.
        let src = unsafe { std::slice::from_raw_parts(pointer(src.address), bytes.len()) };
        copy_when_ready(|| Ok(src), bytes)
    };
    // SAFETY: both ways write every byte.
    unsafe { new_vec(operation, src.region, download) }
}

/// A `T` for each item of `region`, with the bytes that `fill` writes. It is not called for none.
///
/// # Safety
/// If `fill` succeeds, it has written every byte.
pub(crate) unsafe fn new_vec<T: Pod>(
    operation: &'static str,
    region: Region,
    fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>,
) -> Result<Vec<T>> {
    let len = (region.rows * region.cols) as usize;
    let mut values = try_vec::<T>(operation, len)?;
    prepare_to_fill(values.spare_capacity_mut());
    if !region.is_empty() {
        let (start, bytes) = (values.as_mut_ptr(), len * size_of::<T>());
        assert_eq!(bytes, byte_len(region));
        // SAFETY: the vector has room for these bytes.
        fill(unsafe { std::slice::from_raw_parts_mut(start.cast(), bytes) })?;
    }
    // SAFETY: every byte has been written, and any bytes are a `T`.
    unsafe { values.set_len(len) };
    Ok(values)
}

fn byte_len(region: Region) -> usize {
    (region.rows * region.row_bytes()) as usize
}

/// The GPU of an operand that the host cannot reach, and the parts of it that fill a staging buffer
/// each, in row-major order. The first is the largest.
fn chunks<'a>(operand: &Input<'a>) -> (&'a Gpu, Blocks) {
    let gpu = operand.stream.gpu().expect("the CPU's memory is all on the host");
    (gpu, operand.region.chunks(staging_bytes(&gpu.card)))
}

/// Chunks may take different kernels. Loading them all first keeps a failure from leaving the
/// destination half written.
fn rehearse_later_chunks(
    operation: &'static str,
    operand: &Input,
    plan: &dyn Fn(&mut Steps, Region),
) -> Result<()> {
    let (gpu, chunks) = chunks(operand);
    (1..chunks.len())
        .map(|number| operand.block(chunks.get(number)).region)
        .try_for_each(|chunk| rehearse(gpu, &|steps| plan(steps, chunk)).map(drop))
        .map_err(|fault| fault.during(operation))
}

/// Like [`upload_dense`], to GPU memory of any layout that `copy` can write. `dst` is not empty.
pub(crate) fn upload_staged(
    operation: &'static str,
    dst: Output,
    copy: Copier,
    fill: &mut dyn FnMut(usize, &mut [u8]),
) -> Result<()> {
    let (gpu, chunks) = chunks(&dst);
    if chunks.len() > 1 {
        dst.check_uncaptured(operation, true)?;
    }
    let chunk = |number| dst.block(chunks.get(number));
    let (mut stage, mut start) = (gpu.stage(operation, byte_len(chunk(0).region))?, 0);
    rehearse_later_chunks(operation, &dst, &|steps, dst| {
        copy(steps, dst.dense_at(stage.address()), dst)
    })?;
    for number in 0..chunks.len() {
        if number > 0 {
            stage.renew()?;
        }
        let (mut call, dst) = Call::writing(operation, chunk(number));
        fill(start, &mut stage.bytes()?[..byte_len(dst)]);
        start += byte_len(dst);
        let staged = dst.dense_at(call.stage(&stage, false));
        // SAFETY: a copier touches only its regions, and the stage holds the largest chunk.
        unsafe { call.run_on_gpu(|steps| copy(steps, staged, dst)) }?;
    }
    Ok(())
}

/// Copies GPU memory that is not empty to `bytes`, which are as many. Two stages take turns, and it
/// has both before it writes to `bytes`.
pub(crate) fn download_staged(
    operation: &'static str,
    src: Input,
    copy: Copier,
    mut bytes: &mut [MaybeUninit<u8>],
) -> Result<()> {
    fn finish<'a>((mut stage, values): (Stage<'a>, &mut [MaybeUninit<u8>])) -> Result<Stage<'a>> {
        let (len, filling) = (values.len(), &mut stage);
        copy_when_ready(move || Ok(&{ filling }.results()?[..len]), values)?;
        Ok(stage)
    }
    let (gpu, chunks) = chunks(&src);
    if chunks.len() > 1 {
        src.check_uncaptured(operation, false)?;
    }
    let chunk = |number| src.block(chunks.get(number));
    let (mut pending, mut spare) = (None, None);
    for number in 0..chunks.len() {
        let stage = spare.map_or_else(|| gpu.stage(operation, byte_len(chunk(0).region)), Ok)?;
        if number == 0 {
            let plan =
                |steps: &mut Steps, src: Region| copy(steps, src, src.dense_at(stage.address()));
            rehearse_later_chunks(operation, &src, &plan)?;
        }
        let mut call = Call::on(operation, src.stream);
        let src = call.read(chunk(number))?;
        let staged = src.dense_at(call.stage(&stage, true));
        // SAFETY: a copier touches only its regions, and the stage holds the largest chunk.
        unsafe { call.run_on_gpu(|steps| copy(steps, src, staged)) }?;
        let values;
        (values, bytes) = bytes.split_at_mut(byte_len(src));
        spare = pending.replace((stage, values)).map(finish).transpose()?;
    }
    pending.map(finish).transpose().map(drop)
}

/// Queues a copy between the memories of two GPUs that [are peers](Gpu::is_peer_of). Both regions are
/// of one size, not empty, and without gaps.
pub(crate) fn copy_from_peer(operation: &'static str, src: Input, dst: Output) -> Result<()> {
    let ((theirs, _), (ours, _)) = (chunks(&src), chunks(&dst));
    let bytes = byte_len(dst.region);
    assert!(src.region.is_dense() && dst.region.is_dense() && bytes == byte_len(src.region));
    let during = |fault: Fault| fault.during(operation);

    // To its own GPU, the source is lent to the other for the length of the copy.
    src.mark_use(operation, false)?;
    ours.follow_results(dst.stream.id(), src.stream.context(), src.stream.id()).map_err(during)?;
    let (call, to) = Call::writing(operation, dst);
    let copy = Step::CopyFromPeer { src: src.region.address, dst: to.address, bytes: bytes as u64 };
    // SAFETY: the copy follows every write to the source, and every later one will follow the copy.
    let copied = unsafe { call.run_on_gpu(|steps| steps.push(copy)) };
    let returned = theirs.follow(src.stream.id(), ours, dst.stream.id()).map_err(during);
    // If the source's stream cannot be made to wait, the host must.
    let returned = returned.and_then(|()| src.mark_use(operation, false));
    copied.and(returned.or_else(|_| dst.wait(operation, false)))
}
