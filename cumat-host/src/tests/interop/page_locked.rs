//! An import of page-locked host memory takes the paths of a `HostMatrix`.

use std::collections::BTreeSet;
use std::ptr::null_mut;

use crate::tests::support::spy::Spy;
use crate::tests::support::*;
use crate::{
    Emulation, ForeignViewMut, HostMatrix, Indices, Layout, Matrix, Order, Result, ViewMut,
};

const ROWS: usize = 5000;
const COLS: usize = 16;

#[test]
fn emulated() -> Result<()> {
    let spy = Spy::emulated(Emulation::new());
    let device = spy.open().unwrap();
    let mut memory = HostMatrix::zeros(&device, (1 + ROWS, COLS))?;
    // SAFETY: the loan has that many rows, and is used for nothing else.
    memory.lend_mut(|loan| unsafe { runs_as_a_host_matrix(&spy, &device, loan.pointer) })?
}

gpu_test! {
    fn cuda() {
        let (spy, mut pointer) = (Spy::cuda(), null_mut::<i32>());
        let device = spy.open().unwrap();
        neighbour::enter();
        // SAFETY: the memory has that many rows, and is freed when no work is left on it.
        unsafe {
            cu!(cuMemAllocHost_v2(&raw mut pointer, 4 * (1 + ROWS) * COLS));
            pointer.write_bytes(0, (1 + ROWS) * COLS);
            runs_as_a_host_matrix(&spy, &device, pointer)?;
            device.synchronize()?;
            cu!(cuMemFreeHost(pointer));
        }
        Ok(())
    }
}

/// # Safety
/// `pointer` is to `1 + ROWS` rows of page-locked memory, which nothing else uses.
unsafe fn runs_as_a_host_matrix(spy: &Spy, device: &Target, pointer: *mut i32) -> Result<()> {
    let layout = Layout::new(Order::RowMajor, COLS, (ROWS, COLS), COLS)?;
    // SAFETY: the layout is all rows but the first.
    let mut import = unsafe { ForeignViewMut::from_raw_parts(device, pointer, layout) }?;
    let [imported, on_host, on_device] = [
        kernels_of_a_step(spy, import.view_mut())?,
        kernels_of_a_step(spy, HostMatrix::zeros(device, (ROWS, COLS))?.view_mut())?,
        kernels_of_a_step(spy, Matrix::zeros(device, (ROWS, COLS))?.view_mut())?,
    ];
    assert_eq!(imported, on_host);
    assert!(imported.iter().any(|name| name.starts_with("fetch")), "{imported:?}");
    assert!(on_device.iter().any(|name| name.contains("atomic")), "{on_device:?}");
    assert!(!imported.iter().any(|name| name.contains("atomic")), "{imported:?}");
    Ok(())
}

/// Adds to rows of the table, and gathers them.
fn kernels_of_a_step(spy: &Spy, mut table: ViewMut<i32>) -> Result<BTreeSet<&'static str>> {
    let (device, rows) = (table.device(), [ROWS - 1, 3, 0, 3]);
    let mut expected = Vec::from_iter(0..(ROWS * COLS) as i32);
    table.copy_from_slice(&expected)?;
    let (indices, ones) = (Indices::from_slice(&device, &rows)?, [1; 4 * COLS]);
    let ones = Matrix::from_slice(&device, (4, COLS), &ones)?;

    spy.books().launched.clear();
    table.scatter_add_rows(&indices, &ones, 1)?;
    let gathered = table.gather_rows(&indices)?;
    let launched = spy.books().launched.clone();

    rows.iter().for_each(|row| expected[row * COLS..][..COLS].iter_mut().for_each(|it| *it += 1));
    assert_eq!(table.to_vec()?, expected);
    assert_eq!(gathered.to_vec()?, rows.map(|row| &expected[row * COLS..][..COLS]).concat());
    Ok(launched)
}
