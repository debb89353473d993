//! Fill on a GPU.

use cumat_kernels::copy::Transfer;
use cumat_kernels::copy::fill::{self as kernels, FillParams};
use cumat_kernels::{VECTOR_BYTES, Vector};

use crate::base::{Region, longest_rows};
use crate::driver::LaunchShape;
use crate::ops::copy::method::{access_width, chunk_tiling};
use crate::ops::copy::plan::threads;
use crate::runtime::Steps;

/// The bytes of every aligned chunk of `dst`, if copies of `value` give them all the same.
pub(crate) fn pattern(dst: Region, value: &[u8]) -> Option<Vector> {
    let period = access_width(dst.address | dst.item_bytes) as usize;
    let repeats = value.chunks(period).all(|chunk| chunk == &value[..period]);
    repeats.then(|| bytemuck::cast::<[u8; 16], _>(std::array::from_fn(|i| value[i % period])))
}

pub(crate) fn fill(steps: &mut Steps, dst: Region, pattern: Vector) {
    let threads = threads(steps.card);
    let transfer = transfer(dst, threads);
    let grid = LaunchShape { blocks: transfer.tiling.tiles(), threads, shared_bytes: 0 };
    steps.launch(&kernels::fill, grid, &FillParams { transfer, pattern });
}

/// `dst` has dense rows or dense columns, as every view does.
pub(crate) fn transfer(dst: Region, threads: u32) -> Transfer {
    let (_, dst) = longest_rows(dst, dst);
    let tiling = chunk_tiling(&dst, dst.rows, VECTOR_BYTES, threads);
    Transfer { src: dst.as_lines(), dst: dst.as_lines(), tiling, line_bytes: dst.row_bytes() }
}
