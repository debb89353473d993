//! The first call of each operation, which compiles its kernel. Run with `CUDA_CACHE_DISABLE=1` to
//! see what a machine with a cold driver cache sees.

use std::any::type_name;
use std::time::Instant;

use bytemuck::Zeroable;
use cumat::Direction::Descending;
use cumat::{
    Align, Axis, Bags, Device, HostMatrix, MaskElement, Matrix, PackPlan, Pod, Pool, Real, Result,
    Scan, Scannable, Sortable, Summable, bf16, f16, op,
};

const SHAPE: (usize, usize) = (1000, 429);

fn time<T: Pod>(name: &str, call: impl FnOnce() -> Result<Matrix<T>>) -> Result<()> {
    let start = Instant::now();
    call()?.wait()?;
    let element = type_name::<T>().rsplit(':').next().unwrap_or_default();
    println!("{name:<24}{element:<6}{:>8.0} ms", start.elapsed().as_secs_f64() * 1e3);
    Ok(())
}

fn copies<T: Pod>(device: &Device) -> Result<()> {
    let (matrix, host) =
        (Matrix::<T>::zeros(device, SHAPE)?, HostMatrix::<T>::zeros(device, SHAPE)?);
    let plan = PackPlan::new(device, &[SHAPE; 2], Align::NONE)?;
    time("gather", || matrix.gather_rows(&[1, 0]))?;
    time("fetch", || host.gather_rows(&[1, 0]))?;
    time("transpose", || matrix.t().to_matrix())?;
    time("concat", || cumat::concat_cols(&[&matrix; 2]))?;
    let mut table = matrix.to_matrix()?;
    time("scatter", || table.scatter_rows(&[1, 0], &matrix.rows(..2)?).map(|()| table))?;
    time("pack", || plan.pack(&[&matrix; 2]))
}

fn sums<T: Summable>(device: &Device) -> Result<()> {
    let matrix = Matrix::<T>::zeros(device, SHAPE)?;
    let (bags, mut table) = (Bags::from_slice(device, &[0, 2])?, matrix.to_matrix()?);
    time("pooled gather", || matrix.gather_rows_pooled(&[1, 0], &bags, Pool::sum()))?;
    time("scatter-add", || {
        table.scatter_add_rows(&[1, 0], &matrix.rows(..2)?, Zeroable::zeroed()).map(|()| table)
    })?;
    time("scan along rows", || matrix.prefix_sum(Scan::along_rows()))?;
    time("scan of a long row", || {
        matrix.reshape((1, matrix.len()))?.prefix_sum(Scan::along_rows())
    })?;
    time("scan down columns", || matrix.prefix_sum(Scan::down_cols()))
}

fn orders<T: Sortable + MaskElement>(device: &Device) -> Result<()> {
    let matrix = Matrix::<T>::zeros(device, SHAPE)?;
    let row = matrix.reshape((1, matrix.len()))?;
    time("sort of short rows", || matrix.sort(Descending))?;
    time("unique", || Ok(row.unique::<i64>()?.values))?;
    time("sort of a long row", || row.sort(Descending))?;
    time("top 8 of short rows", || Ok(matrix.top_k::<i64>(8, Descending)?.0))?;
    time("top 50 of a long row", || Ok(row.top_k::<i64>(50, Descending)?.0))?;
    time("argmax", || matrix.argmax::<i64>())?;
    time("nonzero", || row.nonzero::<i64>())
}

fn statistics<T: Real + Scannable<op::Max>>(device: &Device) -> Result<()> {
    let matrix = Matrix::<T>::zeros(device, SHAPE)?;
    time("sum of all", || matrix.reduce(Axis::All, op::Sum))?;
    time("variance of columns", || Ok(matrix.reduce(Axis::Cols, op::MeanVar)?.variance))?;
    time("softmax of rows", || matrix.softmax(Axis::Rows))?;
    time("softmax of columns", || matrix.softmax(Axis::Cols))?;
    time("running maximum", || matrix.scan(Axis::All, op::Max))?;
    time("recurrence", || matrix.recurrence(Axis::Cols, &matrix))?;
    time("cast", || matrix.cast::<i32>())
}

fn main() -> Result<()> {
    let device = &Device::cuda_or_cpu()?;
    println!("device: {device}");
    time("zeros", || Matrix::<u8>::zeros(device, SHAPE))?;
    orders::<bf16>(device)?;
    orders::<f32>(device)?;
    orders::<u64>(device)?;
    let keys = Matrix::<i64>::zeros(device, SHAPE)?;
    time("bincount", || keys.bincount::<i64>(10))?;
    time("group-by", || Ok(keys.group_by::<i64>(10)?.order))?;
    statistics::<bf16>(device)?;
    statistics::<f64>(device)?;
    copies::<u8>(device)?;
    copies::<f32>(device)?;
    sums::<f16>(device)?;
    sums::<bf16>(device)?;
    sums::<f32>(device)?;
    sums::<f64>(device)?;
    sums::<u32>(device)?;
    sums::<u64>(device)
}
