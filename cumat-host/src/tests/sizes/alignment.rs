//! Every pair of source and destination offsets within a vector, between guards.

use fastrand::Rng;

use crate::tests::support::*;
use crate::{CachedTable, HostMatrix, Layout, Matrix, Order, Result, View, ViewMut};

conformance!(rows_move_at_every_offset, cached_rows_move_at_every_offset);

const BUFFER: usize = 1024;

/// It reverses the order of three rows.
type Reversal = fn(View<u8>, &mut ViewMut<u8>) -> Result<()>;

/// The first two have kernels of their own for host memory.
const REVERSALS: [(&str, Reversal); 3] = [
    ("gather", |src, dst| src.gather_rows_into(&[2, 1, 0], dst)),
    ("scatter", |src, dst| dst.scatter_rows(&[2, 1, 0], &src)),
    ("concat", |src, dst| crate::concat_rows_into(&[src.row(2)?, src.row(1)?, src.row(0)?], dst)),
];

/// Sometimes with no gaps, which lets a kernel read past the end of a row.
fn three_rows(rng: &mut Rng, offset: usize, cols: usize) -> Result<Layout> {
    let gap = [0, 16, rng.usize(1..5)][rng.usize(..3)];
    Layout::new(Order::RowMajor, 16 + offset, (3, cols), cols + gap)
}

/// Shorter than a vector, than a packet of PCIe, or than neither.
fn random_cols(rng: &mut Rng) -> usize {
    [rng.usize(1..16), rng.usize(16..128), rng.usize(128..300), 16 * rng.usize(1..9)]
        [rng.usize(..4)]
}

fn rows_move_at_every_offset(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let [values, guards] = [(); 2].map(|()| random_values::<u8>(rng, BUFFER));
    let near = Matrix::from_slice(device, (1, BUFFER), &values)?;
    let mut far = HostMatrix::zeros(device, (1, BUFFER))?;
    far.copy_from_slice(&values)?;
    let mut near_dst = Matrix::zeros(device, (1, BUFFER))?;
    let mut far_dst = HostMatrix::zeros(device, (1, BUFFER))?;

    for (from, to) in (0..16).flat_map(|from| (0..16).map(move |to| (from, to))) {
        for (src, to_host, reversals) in
            [(near.view(), false, 3), (far.view(), false, 2), (near.view(), true, 2)]
        {
            let mut dst = if to_host { far_dst.view_mut() } else { near_dst.view_mut() };
            for (name, reverse) in &REVERSALS[..reversals] {
                let cols = random_cols(rng);
                let (from, to) = (three_rows(rng, from, cols)?, three_rows(rng, to, cols)?);
                dst.copy_from_slice(&guards)?;
                reverse(src.with_layout(from)?, &mut dst.view_mut().with_layout_mut(to)?)?;

                let mut expected = guards.clone();
                for row in 0..3 {
                    let row_values = &values[from.offset() + (2 - row) * from.leading_dim()..];
                    expected[to.offset() + row * to.leading_dim()..][..cols]
                        .copy_from_slice(&row_values[..cols]);
                }
                assert_same(&dst.to_vec()?, &expected, (name, from, to, to_host));
            }
        }
    }
    Ok(())
}

/// With an odd length, sixteen rows in a row start at every offset, in the table and in the cache.
fn cached_rows_move_at_every_offset(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for cols in [3, 21, 133] {
        let values = random_values::<u8>(rng, 32 * cols);
        let mut cache = CachedTable::new(HostMatrix::from_vec(device, (32, cols), values.clone())?);
        cache.set_hot_rows(&Vec::from_iter(16..32))?;
        for offset in 0..16 {
            let stride = cols.next_multiple_of(16);
            let layout = Layout::new(Order::RowMajor, 16 + offset, (32, cols), stride)?;
            let mut dst =
                Placed::over(device, layout, random_values(rng, layout.end() + 16), false)?;
            cache.gather_rows_into(&Vec::from_iter(0..32), &mut dst.view_mut())?;
            dst.assert_holds(&values, offset);
        }
    }
    Ok(())
}
