//! Copying rows both ways between two pools.

use std::mem::replace;

use bytemuck::Pod;

use super::row_copy::{self, IndexedRows, RowCopy};
use super::scatter::{DESTINATION_ROWS, SOURCE_ROWS, check_pools};
use crate::base::{Result, try_vec};
use crate::indices::IndexSource;
use crate::matrix::storage::StorageMut;
use crate::matrix::{AsViewMut, MatrixBase, output};
use crate::runtime::transfer::zeroed_vec;
use crate::runtime::{Call, Output, Steps};

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Copies rows both ways between two pools, such as a KV cache and its host backing. Each pair is
    /// `(from, to)`: a source row, and the destination row that it overwrites.
    ///
    /// The result is that of copying `outgoing` into `other`, and then `incoming` from it. If no row
    /// is both read and written, or written twice, both directions use PCIe at once.
    ///
    /// ```
    /// # use cumat::{Device, HostMatrix, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let mut cache = Matrix::from_slice(&device, (2, 1), &[1, 2])?;
    /// let mut backing = HostMatrix::from_vec(&device, (2, 1), vec![8, 9])?;
    /// cache.exchange_rows(&mut backing, &[(0, 1)], &[(0, 1)])?;
    /// assert_eq!((cache.to_vec()?, backing.to_vec()?), (vec![1, 8], vec![8, 1]));
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a row is out of range, or the columns or the devices differ.
    pub fn exchange_rows(
        &mut self,
        other: &mut impl AsViewMut<T>,
        outgoing: &[(usize, usize)],
        incoming: &[(usize, usize)],
    ) -> Result<()> {
        exchange(self.output(), output(other), outgoing, incoming)
    }
}

const OPERATION: &str = "exchange_rows";

fn exchange(
    ours: Output,
    theirs: Output,
    outgoing: &[(usize, usize)],
    incoming: &[(usize, usize)],
) -> Result<()> {
    check_pools(OPERATION, *ours, *theirs)?;
    let ([out_from, out_to], [in_from, in_to]) = (unzip(outgoing)?, unzip(incoming)?);
    let has_both = !outgoing.is_empty() && !incoming.is_empty();
    let at_once = has_both
        && is_independent(&out_from, &in_to, ours.nrows())?
        && is_independent(&in_from, &out_to, theirs.nrows())?;

    // A copy one way runs on the stream of its destination.
    let mut call =
        Call::on(OPERATION, if incoming.is_empty() { theirs.stream } else { ours.stream });
    let check =
        |list, pool: Output, what| IndexSource::of(list).selecting(what).check(&call, pool.nrows());
    let lists = [
        [check(&out_from, ours, SOURCE_ROWS)?, check(&out_to, theirs, DESTINATION_ROWS)?],
        [check(&in_from, theirs, SOURCE_ROWS)?, check(&in_to, ours, DESTINATION_ROWS)?],
    ];
    let ours = if incoming.is_empty() { call.read(*ours)? } else { call.write(ours)? };
    let theirs = if outgoing.is_empty() { call.read(*theirs)? } else { call.write(theirs)? };
    let mut one_way = |way: usize, src, dst, len: usize| -> Result<_> {
        let (from, to) = (lists[way][0].read_in(&mut call)?, lists[way][1].read_in(&mut call)?);
        Ok(RowCopy::new(IndexedRows::new(src, from), IndexedRows::new(dst, to), len as u64))
    };
    let copies =
        [one_way(0, ours, theirs, outgoing.len())?, one_way(1, theirs, ours, incoming.len())?];
    let plan = |steps: &mut Steps| match at_once {
        true => row_copy::plan::copy_both_ways(steps, &copies),
        false => copies.iter().for_each(|copy| row_copy::plan::copy(steps, copy)),
    };
    // SAFETY: the columns agree, every row has been checked, and a pool that is only read is the
    // destination of no row.
    unsafe { call.run(plan, || copies.iter().for_each(|copy| row_copy::cpu::copy(copy))) }
}

fn unzip(pairs: &[(usize, usize)]) -> Result<[Vec<usize>; 2]> {
    let mut lists = (try_vec(OPERATION, pairs.len())?, try_vec(OPERATION, pairs.len())?);
    lists.extend(pairs.iter().copied());
    Ok(lists.into())
}

/// Whether each of the rows `written` is there once, and is not among those `read`. If any is not among a
/// pool's `rows`, the answer does not matter.
fn is_independent(read: &[usize], written: &[usize], rows: usize) -> Result<bool> {
    // A mark for each row is many times quicker than a sort, unless few of the pool's rows move.
    if rows / 64 <= written.len() {
        let mut marks = zeroed_vec::<u8>(OPERATION, rows)?;
        let mut is_first = |&row: &usize| marks.get_mut(row).is_some_and(|it| replace(it, 1) == 0);
        return Ok(
            written.iter().all(&mut is_first) && read.iter().all(|&row| marks.get(row) == Some(&0))
        );
    }
    let mut sorted = try_vec(OPERATION, written.len())?;
    sorted.extend_from_slice(written);
    sorted.sort_unstable();
    Ok(sorted.is_sorted_by(|a, b| a < b)
        && read.iter().all(|row| sorted.binary_search(row).is_err()))
}
