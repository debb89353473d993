//! An `_into` call with prepared indices, or with a plan that is reused, allocates nothing.
//!
//! Device memory is only ever allocated along with its record on the host, so this covers both. The
//! emulator is left out because it boxes the work that it queues.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use cumat::{
    Align, Bags, Device, HostMatrix, Indices, Lenient, Matrix, PackPlan, Pool, Result, Scan, Side,
    Stream,
};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: both calls go to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn repeated_calls_allocate_nothing(device: &Device) -> Result<()> {
    let (rows, cols) = (100, 429);
    let host = HostMatrix::<f32>::zeros(device, (rows, cols))?;
    let table = Matrix::<f32>::zeros(device, (rows, cols))?;
    let tokens = Matrix::<i64>::zeros(device, (1, rows))?;
    let indices = Indices::from_slice(device, &vec![0; 2 * rows])?;
    let bags = Bags::from_slice(device, &Vec::from_iter(0..=rows))?;
    let parts = (0..rows).map(|row| table.row(row)).collect::<Result<Vec<_>>>()?;
    let plan = PackPlan::new(device, &vec![(1, cols); rows], Align::NONE)?;
    let scaled_plan = PackPlan::<f32>::from_ranges(device, plan.ranges())?;
    let mut dst = Matrix::zeros(&Stream::new(device)?, (rows, cols))?;
    let mut positions = Matrix::zeros(device, (rows, 2))?;

    let mut calls = || {
        let before = ALLOCATIONS.get();
        table.gather_rows_into(&indices.slice(rows..)?, &mut dst)?;
        table.gather_rows_into(&Lenient::new(&tokens)?, &mut dst)?;
        host.gather_rows_into(&indices.slice(..rows)?, &mut dst)?;
        table.prefix_sum_into(Scan::along_rows(), &mut dst)?;
        dst.reshape_mut((1, rows * cols))?.prefix_sum_in_place(Scan::along_rows())?;
        cumat::concat_cols_into(&[table.cols(..9)?, table.cols(9..)?], &mut dst)?;
        plan.pack_into(&parts, &mut dst.reshape_mut((1, rows * cols))?)?;
        scaled_plan.pack_scaled_into(&parts, 0.5, &mut dst.reshape_mut((1, rows * cols))?)?;
        table.gather_rows_scaled_into(&Lenient::new(&tokens)?, 0.5, &mut dst)?;
        table.gather_rows_pooled_into(&indices.slice(rows..)?, &bags, Pool::mean(), &mut dst)?;
        dst.copy_from(&table)?;
        dst.fill(1.0)?;
        table.search_sorted_into(&table.cols(..2)?, Side::Left, &mut positions)?;
        table.sample_into(&table.cols(..2)?, &mut positions)?;
        Result::<_>::Ok(ALLOCATIONS.get() - before)
    };
    // The first round loads kernels, and makes the plan's table and the stream's scratch memory.
    calls()?;
    for _ in 0..300 {
        assert_eq!(calls()?, 0);
    }
    Ok(())
}

#[test]
fn cpu() -> Result<()> {
    repeated_calls_allocate_nothing(&Device::cpu())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
fn cuda() -> Result<()> {
    repeated_calls_allocate_nothing(&Device::cuda(0)?)
}
