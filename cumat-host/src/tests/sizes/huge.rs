//! Offsets beyond 32 bits. These need about 27 GiB of GPU memory, and 5 GiB of page-locked memory.
//!
//! The tests that run on every device have only a few rows on the others, which checks the tests.

use std::sync::{Mutex, MutexGuard};

use crate::tests::support::*;
use crate::{
    Align, Bags, CachedTable, Device, HostMatrix, Indices, Matrix, PackPlan, Pool, Result, Scan,
    Side, View, ViewMut, f16,
};

conformance!(moves_whole_tables, picks_far_rows, searches_and_samples, reaches_into_a_host_table);

pub fn one_at_a_time() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
fn scatters_and_gathers_a_row_past_2_to_the_31_elements() -> Result<()> {
    let (_turn, device) = (one_at_a_time(), Device::cuda(0)?);
    let mut table = Matrix::zeros(&device, (262_144, 8_960))?;
    let row: Vec<_> = (1..=8_960u16).map(f32::from).collect();
    let indices = Indices::from_slice(&device, &[239_674])?;
    table.scatter_rows(&indices, &Matrix::from_slice(&device, (1, 8_960), &row)?)?;
    assert_eq!(table.row(239_674)?.to_vec()?, row);
    assert_eq!(table.gather_rows(&indices)?.to_vec()?, row);
    assert_eq!(table.cols(1..)?.gather_rows(&indices)?.to_vec()?, row[1..]);
    assert_eq!(table.t().to_matrix()?.t().gather_rows(&indices)?.to_vec()?, row);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
fn scans_more_than_2_to_the_32_elements() -> Result<()> {
    const COLS: usize = 150_000_000;
    let (_turn, device) = (one_at_a_time(), Device::cuda(0)?);
    let mut matrix = Matrix::zeros(&device, (29, COLS))?;
    matrix.fill(1)?;
    matrix.prefix_sum_in_place(Scan::along_rows())?;
    let mut values = vec![0; COLS];
    for row in 0..29 {
        matrix.row(row)?.copy_to_slice(&mut values)?;
        assert!(values.iter().zip(1..).all(|(&sum, count)| sum == count), "row {row}");
    }
    matrix.prefix_sum_in_place(Scan::down_cols())?;
    matrix.row(28)?.copy_to_slice(&mut values)?;
    assert!(values.iter().zip(1i32..).all(|(&sum, count)| sum == count.wrapping_mul(29)));
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU and the cuda feature")]
fn joins_more_than_2_to_the_31_bytes() -> Result<()> {
    let (_turn, device) = (one_at_a_time(), Device::cuda(0)?);
    let part = |value: u8| {
        let mut part = Matrix::zeros(&device, (32_769, 32_768))?;
        part.fill(value).map(|()| part)
    };
    let joined = crate::concat_cols(&[part(1)?, part(2)?])?.to_vec()?;
    let expected = [[1; 32_768], [2; 32_768]].concat();
    assert_eq!(joined.chunks(65_536).filter(|row| *row == expected).count(), 32_769);
    Ok(())
}

const COLS: usize = 8_960;

/// A table of zeros in which three rows are marked.
struct Marks {
    rows: usize,
    /// On a GPU, the first spans byte 2^32, and the others lie wholly past it.
    marked: [usize; 3],
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Marks {
    fn new(device: &Target, gpu_rows: usize) -> Self {
        let (rows, first) = if device.is_cuda() { (gpu_rows, 239_674) } else { (8, 2) };
        Self {
            rows,
            marked: [first, rows - 3, rows - 1],
            _turn: device.is_cuda().then(one_at_a_time),
        }
    }

    /// More than 2^32 elements.
    fn on_device(device: &Target) -> Self {
        Self::new(device, 1 << 19)
    }

    /// It ascends, and has `20 + number` zeros. Sums of all three are exact.
    fn mark(number: usize) -> Vec<f16> {
        (0..COLS).map(|col| f16::from_f32((col / (20 + number)) as f32)).collect()
    }

    fn all() -> Vec<f16> {
        (0..3).flat_map(Self::mark).collect()
    }

    fn table(&self, device: &Target) -> Result<Matrix<f16>> {
        let mut table = Matrix::zeros(device, (self.rows, COLS))?;
        for (number, row) in self.marked.into_iter().enumerate() {
            table.row_mut(row)?.copy_from_slice(&Self::mark(number))?;
        }
        Ok(table)
    }

    /// The sums of the columns show a write to any other row, and any row that was skipped.
    fn check(&self, table: View<f16>, name: &str) -> Result<()> {
        let mut sums = vec![f16::ZERO; COLS];
        for (number, row) in self.marked.into_iter().enumerate() {
            assert_same(&table.row(row)?.to_vec()?, &Self::mark(number), (name, row));
            sums.iter_mut().zip(Self::mark(number)).for_each(|(sum, term)| *sum += term);
        }
        let (all, bag) = (in_order(table), Bags::from_slice(table.stream(), &[0, self.rows])?);
        assert_same(&table.gather_rows_pooled(&all, &bag, Pool::sum())?.to_vec()?, &sums, name);
        Ok(())
    }
}

fn in_order(table: View<f16>) -> Vec<usize> {
    (0..table.nrows()).collect()
}

/// The second begins past element 2^32.
fn two_parts(table: View<'_, f16>) -> Result<[View<'_, f16>; 2]> {
    Ok([table.rows(..table.nrows() - 2)?, table.rows(table.nrows() - 2..)?])
}

fn two_parts_mut(table: ViewMut<'_, f16>) -> Result<[ViewMut<'_, f16>; 2]> {
    let first = table.nrows() - 2;
    table.split_at_row_mut(first).map(Into::into)
}

fn plan(table: View<f16>) -> Result<PackPlan<f16>> {
    PackPlan::new(table.stream(), &two_parts(table)?.map(|part| part.shape()), Align::NONE)
}

type TableCopy = fn(View<f16>, ViewMut<f16>) -> Result<()>;

const COPIES: [(&str, TableCopy); 13] = [
    ("scaled", |src, mut dst| src.scaled_into(1.0, &mut dst)),
    ("gather", |src, mut dst| src.gather_rows_into(&in_order(src), &mut dst)),
    ("gather_scaled", |src, mut dst| src.gather_rows_scaled_into(&in_order(src), 1.0, &mut dst)),
    ("scatter", |src, mut dst| dst.scatter_rows(&in_order(src), &src)),
    ("copy_rows", |src, mut dst| dst.copy_rows(&in_order(src), &src, &in_order(src))),
    ("scatter_add", |src, mut dst| {
        dst.fill(f16::ZERO)?;
        dst.scatter_add_rows(&in_order(src), &src, 1.0)
    }),
    ("pooled", |src, mut dst| {
        let bags = Bags::from_slice(src.stream(), &Vec::from_iter(0..=src.nrows()))?;
        src.gather_rows_pooled_into(&in_order(src), &bags, Pool::sum(), &mut dst)
    }),
    ("concat", |src, mut dst| crate::concat_rows_into(&two_parts(src)?, &mut dst)),
    ("split", |src, dst| src.split_cols_into(&mut <[_; 2]>::from(dst.split_at_col_mut(8)?))),
    ("pack", |src, dst| {
        plan(src)?.pack_into(&two_parts(src)?, &mut dst.reshape_mut((1, src.len()))?)
    }),
    ("pack_scaled", |src, dst| {
        plan(src)?.pack_scaled_into(&two_parts(src)?, 1.0, &mut dst.reshape_mut((1, src.len()))?)
    }),
    ("unpack", |src, dst| {
        plan(src)?.unpack_into(&src.reshape((1, src.len()))?, &mut two_parts_mut(dst)?)
    }),
    ("unpack_scaled", |src, dst| {
        plan(src)?.unpack_scaled_into(&src.reshape((1, src.len()))?, 1.0, &mut two_parts_mut(dst)?)
    }),
];

fn moves_whole_tables(device: &Target) -> Result<()> {
    let marks = Marks::on_device(device);
    let (src, mut dst) = (marks.table(device)?, Matrix::zeros(device, (marks.rows, COLS))?);
    for (name, copy) in COPIES {
        dst.fill(f16::NAN)?;
        copy(src.view(), dst.view_mut())?;
        marks.check(dst.view(), name)?;
    }
    Ok(())
}

fn picks_far_rows(device: &Target) -> Result<()> {
    let marks = Marks::on_device(device);
    let mut table = Matrix::zeros(device, (marks.rows, COLS))?;
    let rows = Matrix::from_slice(device, (3, COLS), &Marks::all())?;
    table.t_mut().scatter_cols(&marks.marked, &rows.t().to_matrix()?)?;
    marks.check(table.view(), "scatter_cols")?;
    assert_same(&table.t().gather_cols(&marks.marked)?.t().to_vec()?, &Marks::all(), "gather_cols");

    // As one column, it has row numbers past 2^32, which are sorted in five passes.
    let (last, two) = (table.len() - 1, f16::from_f32(2.0));
    let mut column = table.reshape_mut((last + 1, 1))?;
    let src = Matrix::from_slice(device, (3, 1), &[two, two, f16::ONE])?;
    let indices = [last, last % (1 << 32) / 2, last];
    column.scatter_rows(&indices, &src)?;
    column.scatter_add_rows(&indices, &src, 1.0)?;
    assert_eq!(column.row(last)?.to_vec()?, [two + two]);
    assert_eq!(column.gather_rows(&indices)?.to_vec()?, [two + two; 3]);
    Ok(())
}

fn searches_and_samples(device: &Target) -> Result<()> {
    let marks = Marks::on_device(device);
    let mut table = marks.table(device)?;
    let first_positive = |rows: usize, otherwise: i64| {
        let mark = |row| marks.marked.iter().position(|&marked| marked == row);
        Vec::from_iter((0..rows).map(|row| mark(row).map_or(otherwise, |mark| 20 + mark as i64)))
    };
    let positions = table.search_sorted(&Matrix::zeros(device, (marks.rows, 1))?, Side::Right)?;
    assert_same(&positions.to_vec()?, &first_positive(marks.rows, COLS as i64), "search");

    // The running sums of these rows take 8 GiB, and the positions of their elements twice that.
    let top = table.rows(..=marks.marked[0])?;
    let draws = top.sample(&Matrix::zeros(device, (top.nrows(), 1))?)?;
    assert_same(&draws.to_vec()?, &first_positive(top.nrows(), -1), "sample");
    device.release_unused_memory()?;
    let edge = Matrix::from_slice(device, (1, 1), &[f16::ONE])?;
    let is_positive = edge.search_sorted(&top, Side::Right)?.row(marks.marked[0])?.to_vec()?;
    assert_same(&is_positive, &Vec::from_iter((0..COLS).map(|col| (col >= 20).into())), "queries");

    let len = table.len();
    table.rows_mut(..marks.rows - 1)?.fill(f16::ZERO)?;
    let position = table.reshape((1, len))?.search_sorted(&edge, Side::Left)?;
    assert_eq!(position.to_vec()?, [(len - COLS + 22) as i64]);
    Ok(())
}

fn reaches_into_a_host_table(device: &Target) -> Result<()> {
    let marks = Marks::new(device, 1 << 18);
    let (marked, all) = (&marks.marked, &Marks::all());
    let mut table = HostMatrix::zeros(device, (marks.rows, COLS))?;
    let mut rows = Matrix::from_slice(device, (3, COLS), all)?;
    table.scatter_rows(marked, &rows)?;
    for (number, row) in marked.iter().enumerate() {
        assert_same(&table.as_slice()?[row * COLS..][..COLS], &Marks::mark(number), "scatter");
    }
    assert_same(&table.gather_rows(marked)?.to_vec()?, all, "fetch");
    assert_same(&table.gather_rows_scaled(marked, 1.0)?.to_vec()?, all, "scaled");

    // Single elements are fetched in address order, and rows of 70 KiB by the copy engine.
    let elements = Vec::from_iter(marked.iter().flat_map(|row| row * COLS..(row + 1) * COLS));
    assert_same(&table.reshape((table.len(), 1))?.gather_rows(&elements)?.to_vec()?, all, "sorted");
    let last = table.reshape((marks.rows / 4, 4 * COLS))?.gather_rows(&[marks.rows / 4 - 1])?;
    assert_same(&last.to_vec()?[3 * COLS..], &Marks::mark(2), "engine");

    rows.fill(f16::NAN)?;
    rows.gather_rows_from_slice(table.as_slice()?, marked)?;
    assert_same(&rows.to_vec()?, all, "slice");

    rows.exchange_rows(&mut table, &[(0, marks.rows - 2)], &[(marked[2], 1)])?;
    assert_same(&table.row(marks.rows - 2)?.to_vec()?, &Marks::mark(0), "swapped out");
    assert_same(&rows.row(1)?.to_vec()?, &Marks::mark(2), "swapped in");

    let mut cache = CachedTable::new(table);
    cache.set_hot_rows(&marked[1..2])?;
    assert_same(&cache.gather_rows(marked)?.to_vec()?, all, "cached");
    Ok(())
}
