//! What the runtime keeps for reuse: staging buffers, and dropped matrices' memory.

use super::streams::busy;
use crate::runtime::gpu::staging_bytes;
use crate::tests::support::spy::{Call, Spy};
use crate::tests::support::*;
use crate::{Emulation, Indices, Matrix, MemoryUsage, Result, Stream};

conformance!(copies_that_helpers_share_are_whole);

fn count(spy: &Spy, call: Call) -> usize {
    spy.books().calls.get(&call).copied().unwrap_or(0)
}

fn with_spares(spare_bytes: usize) -> Spy {
    let mut spy = Spy::emulated(Emulation::new());
    spy.card.spare_bytes = spare_bytes;
    spy
}

/// An emulated stream runs one command for each poll, so this many hold it up.
fn held_up(device: &Target) -> Result<Stream> {
    let stream = Stream::new(device)?;
    let mut ballast = Matrix::<u8>::zeros(&stream, (1, 1))?;
    let one = Matrix::zeros(&stream, (1, 1))?;
    (0..3000).try_for_each(|_| ballast.copy_from(&one))?;
    Ok(stream)
}

#[test]
fn hundreds_of_small_uploads_queue_up_behind_a_stream() -> Result<()> {
    for (len, uploads) in [(100, 500), (10_000, 100)] {
        let spy = Spy::emulated(Emulation::new());
        let device = spy.open().unwrap();
        let stream = held_up(&device)?;
        spy.arm(None);
        let upload = |value| Matrix::from_slice(&stream, (1, len), &vec![value; len]);
        let matrices = (0..uploads).map(upload).collect::<Result<Vec<_>>>()?;
        assert_eq!(count(&spy, Call::Synchronize), 0);
        assert!(!matrices[0].is_ready()?);
        for (value, matrix) in (0..).zip(matrices) {
            assert_eq!(matrix.to_vec()?, vec![value; len]);
        }
    }
    Ok(())
}

#[test]
fn a_stream_that_is_held_up_neither_grows_the_pool_nor_stalls_others() -> Result<()> {
    let spy = Spy::emulated(Emulation::new().small_tiles());
    let device = spy.open().unwrap();
    let values = vec![7u8; staging_bytes(&spy.card) as usize];
    let late = Matrix::from_slice(&held_up(&device)?, (1, values.len()), &values)?;
    spy.arm(None);
    (0..20).try_for_each(|_| Matrix::from_slice(&device, (1, values.len()), &values)?.wait())?;
    assert_eq!(count(&spy, Call::LockPages), 1);
    assert!(!late.is_ready()?);
    Ok(())
}

#[test]
fn a_snapshot_is_one_launch_and_one_wait() -> Result<()> {
    let spy = with_spares(1 << 20);
    let device = spy.open().unwrap();
    let values = Matrix::from_slice(&device, (1, 3), &[2, 0, 1])?;
    Indices::from_matrix(&values)?;
    spy.arm(None);
    Indices::from_matrix(&values)?;
    let calls = Vec::from_iter(spy.books().calls.clone());
    assert_eq!(calls, [(Call::Record, 1), (Call::Synchronize, 1), (Call::Launch, 1)]);
    Ok(())
}

#[test]
fn reused_memory_is_written_only_after_its_last_owners_readers() -> Result<()> {
    let spy = with_spares(1 << 20);
    let device = spy.open().unwrap();
    let mut original = Matrix::from_slice(&device, (1, 4), &[1; 4])?;
    let copy = original.cols(..2)?.on(&busy(&device)?)?.to_matrix()?;
    original.cols_mut(2..)?.fill(3)?;
    spy.arm(None);
    drop(original);
    assert_eq!(Matrix::from_slice(&device, (1, 4), &[2; 4])?.to_vec()?, [2; 4]);
    assert_eq!(count(&spy, Call::Allocate) + count(&spy, Call::Free), 0);
    assert_eq!(copy.to_vec()?, [1; 2]);
    Ok(())
}

#[test]
fn spare_memory_is_bounded_and_released() -> Result<()> {
    const BUDGET: usize = 64 << 10;
    let spy = with_spares(BUDGET);
    let device = spy.open().unwrap();
    let streams = (0..8).map(|_| device.foreign_stream()).collect::<Result<Vec<_>>>()?;
    for stream in &streams {
        (1000..1050).try_for_each(|len| Matrix::<u8>::zeros(stream, (1, len)).map(drop))?;
    }
    assert_eq!(device.memory_usage(), MemoryUsage::default());
    assert!((BUDGET / 2..=BUDGET).contains(&spy.books().allocated.values().sum()));
    device.release_unused_memory()?;
    assert_eq!((device.memory_usage(), spy.books().allocated.len()), (MemoryUsage::default(), 0));
    Ok(())
}

fn copies_that_helpers_share_are_whole(device: &Target) -> Result<()> {
    let values = Vec::from_iter(0..(5u64 << 17) + 3);
    for bytes in [1..(1 << 20) + 6, 0..size_of_val(&values[..])] {
        let values: &[u8] = &bytemuck::cast_slice(&values)[bytes];
        assert!(Matrix::from_slice(device, (1, values.len()), values)?.to_vec()? == values);
    }
    Ok(())
}
