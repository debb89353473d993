//! Past a limit comes a quick error, and sizes that stand for no bytes cost no time.

use bytemuck::allocation::zeroed_vec;

use crate::tests::support::*;
use crate::{
    Align, Bags, CachedTable, Error, HostMatrix, Indices, Loader, LoaderOptions, Matrix, PackPlan,
    PageableTable, Pod, Pool, Result, Scan, Shape, Side, Stream, concat_cols, concat_rows, f16,
};

conformance!(
    too_many_parts_are_refused,
    a_batch_that_the_host_cannot_list_is_refused,
    copies_of_no_bytes_return_at_once,
    sums_of_no_elements_return_at_once,
    an_element_may_be_larger_than_the_stack,
);

const HUGE: usize = 1 << 62;

#[track_caller]
fn assert_too_many<T>(result: Result<T>, words: &[&str]) {
    assert!(matches!(assert_error(result.map(drop), words), Error::TooMany { .. }));
}

fn too_many_parts_are_refused(device: &Target) -> Result<()> {
    let (count, words) = ((1 << 22) + 1, &["4194305 parts", "at most 4194304"]);
    let mut empty = Matrix::<u8>::zeros(device, (0, 0))?;
    assert_too_many(PackPlan::<u8>::new(device, &vec![(0, 0); count], Align::NONE), words);
    assert_too_many(PackPlan::<u8>::from_ranges(device, &vec![0..0; count]), words);
    assert_too_many(empty.split_rows(&vec![0; count]), words);
    let part = empty.to_matrix()?;
    let parts = vec![&part; count];
    assert_too_many(concat_cols(&parts), words);
    assert_too_many(crate::concat_rows_into(&parts, &mut empty), words);
    assert_eq!(concat_rows(&parts[1..])?.shape(), (0, 0));
    Ok(())
}

fn a_batch_that_the_host_cannot_list_is_refused(device: &Target) -> Result<()> {
    let load = |rows, batch_size| {
        let table = PageableTable::<f32>::new((rows, 0), [])?;
        Loader::new(device, table, LoaderOptions::new(batch_size))
    };
    for batch_size in [(1 << 28) + 1, usize::MAX] {
        assert_too_many(load(HUGE, batch_size), &["rows in a batch", "at most 268435456"]);
    }
    for (rows, batch_size) in [(3, usize::MAX), (usize::MAX, 3)] {
        assert_eq!(load(rows, batch_size)?.next().unwrap()?.matrices().shape(), (3, 0));
    }
    Ok(())
}

fn copies_of_no_bytes_return_at_once(device: &Target) -> Result<()> {
    fn check<T: Pod>(device: &Target, shape @ (rows, cols): Shape) -> Result<()> {
        let picks = if rows == 0 { vec![] } else { vec![rows - 1, 0] };
        let (mut table, mut host) =
            (Matrix::<T>::zeros(device, shape)?, HostMatrix::<T>::zeros(device, shape)?);
        table.fill(T::zeroed())?;
        host.copy_from(&table)?;
        table.copy_from_slice(host.as_slice()?)?;
        assert_eq!(table.t().to_matrix()?.to_vec()?.len(), rows * cols);

        let mut picked = host.gather_rows(&picks)?;
        assert_eq!(table.t().gather_cols(&picks)?.shape(), (cols, picks.len()));
        picked.gather_rows_from_slice(host.as_slice()?, &picks)?;
        table.scatter_rows(&picks, &picked)?;
        host.copy_rows(&picks, &table, &picks)?;
        let pairs = Vec::from_iter(picks.iter().map(|&row| (row, row)));
        table.exchange_rows(&mut host, &pairs, &pairs)?;

        assert_eq!(concat_rows(&table.split_rows(&[0, rows])?)?.shape(), shape);
        assert_eq!(concat_cols(&table.split_cols(&[cols, 0])?)?.shape(), shape);
        let plan = PackPlan::new(device, &[shape], Align::NONE)?;
        assert_eq!(plan.unpack(&plan.pack(&[&table])?)?[0].shape(), shape);

        let mut cache = CachedTable::new(host);
        cache.set_hot_rows(&picks)?;
        assert_eq!(cache.gather_rows(&picks)?.shape(), picked.shape());
        Ok(())
    }
    check::<u64>(device, (usize::MAX, 0))?;
    check::<u64>(device, (0, usize::MAX))?;
    check::<()>(device, (HUGE, 2))?;
    check::<()>(device, (2, HUGE))
}

fn sums_of_no_elements_return_at_once(device: &Target) -> Result<()> {
    let (none, bags) = ([0u32; 0], Bags::from_slice(device, &[0])?);
    for shape in [(usize::MAX, 0), (0, usize::MAX)] {
        let mut table = Matrix::<f32>::zeros(device, shape)?;
        for scan in [Scan::along_rows(), Scan::down_cols().reverse()] {
            assert_eq!(table.prefix_sum(scan)?.shape(), shape);
        }
        assert_eq!(table.scaled::<f16>(2.0)?.shape(), shape);
        assert_eq!(table.search_sorted(&table, Side::Left)?.shape(), shape);
        assert_eq!(table.sample(&table)?.shape(), shape);
        assert!(Indices::from_floats(&table)?.is_empty());
        let pooled = table.gather_rows_pooled(&none, &bags, Pool::mean())?;
        assert_eq!(table.gather_rows_scaled::<f16>(&none, 2.0)?.shape(), pooled.shape());
        table.scatter_add_rows(&none, &pooled, 1.0)?;
    }
    Ok(())
}

/// It is larger than a staging buffer too.
fn an_element_may_be_larger_than_the_stack(device: &Target) -> Result<()> {
    const BYTES: usize = (4 << 20) + 16;
    let mut values = zeroed_vec::<[u8; BYTES]>(2);
    values[1][BYTES - 1] = 7;
    let mut matrix = Matrix::zeros(device, (2, 1))?;
    matrix.gather_rows_from_slice(&values, &[1, 0])?;
    let swapped = matrix.to_vec()?;
    assert!(swapped[0] == values[1] && swapped[1] == values[0]);
    Ok(())
}

#[test]
fn a_gpu_has_a_limit_on_open_streams() -> Result<()> {
    let device = Target::small_tiles(0);
    let mut streams = (1..4096).map(|_| Stream::new(&device)).collect::<Result<Vec<_>>>()?;
    assert_too_many(Stream::new(&device), &["4097 open streams", "at most 4096"]);
    streams.pop();
    assert_eq!(Matrix::<u8>::zeros(&Stream::new(&device)?, (1, 1))?.to_vec()?, [0]);
    Ok(())
}
