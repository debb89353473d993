//! A cached table that is trained.

use fastrand::Rng;

use crate::tests::support::*;
use crate::{Bags, CachedTable, Gradient, HostMatrix, Lenient, Loader, LoaderOptions, Matrix, Order, Pool, Result};

conformance!(a_loader_reads_hot_and_cold_rows, changes_reach_the_table_and_its_copies, copies_keep_the_bits_of_the_table, bad_input_changes_nothing);
graph_tests!(changes_are_refused_during_a_capture);

fn cached(device: &Target, order: Order, (rows, cols): (usize, usize)) -> Result<CachedTable<f32>> {
    let mut table = CachedTable::new(match order {
        Order::RowMajor => HostMatrix::zeros(device, (rows, cols))?,
        Order::ColMajor => HostMatrix::zeros(device, (cols, rows))?.into_transposed(),
    });
    // Row 0 is named twice.
    table.set_hot_rows(&Vec::from_iter((0..rows).step_by(3).chain([0]))).map(|()| table)
}

fn changes_reach_the_table_and_its_copies(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for (order, cols) in [(Order::RowMajor, 8), (Order::RowMajor, 5), (Order::ColMajor, 4)] {
        let (rows, longest) = (60, if device.is_cuda() { 40_000 } else { 400 });
        let (mut table, mut model) = (cached(device, order, (rows, cols))?, vec![0.0; rows * cols]);
        for step in 0..9 {
            let len = 2 * random_len(rng, longest);
            let indices = Vec::from_iter((0..len).map(|_| rng.i64(-1..=rows as i64)));
            let values = Vec::from_iter((0..len * cols).map(|_| f32::from(rng.i8(-3..4))));
            let (list, src) = (Matrix::from_slice(device, (1, len), &indices)?, Matrix::from_slice(device, (len, cols), &values)?);
            let (list, pairs) = (Lenient::new(&list)?, Bags::uniform(device, len / 2, 2)?);
            match step % 3 {
                0 => table.scatter_rows(&list, &src)?,
                1 => table.scatter_add_rows(&list, &src, 1.0)?,
                _ => table.add_gradient(&list, Gradient::of_pooled(src.rows(..len / 2)?, &pairs, Pool::sum()), 1.0)?,
            }
            for (position, &row) in indices.iter().enumerate() {
                let terms = &values[if step % 3 == 2 { position / 2 } else { position } * cols..];
                let row = model.chunks_mut(cols).nth(row as usize).unwrap_or_default();
                row.iter_mut().zip(terms).for_each(|(it, term)| *it = term + if step % 3 == 0 { 0.0 } else { *it });
            }

            assert_eq!(table.table().to_vec()?, model, "step {step}");
            assert_eq!(table.gather_rows(&Vec::from_iter(0..rows))?.to_vec()?, model, "step {step}");
            let item = |position: usize, col| model.chunks(cols).nth(indices[position] as usize).map_or(0.0, |row| row[col]);
            let sums = (0..len / 2 * cols).map(|i| item(i / cols * 2, i % cols) + item(i / cols * 2 + 1, i % cols));
            assert_eq!(table.gather_rows_pooled(&list, &pairs, Pool::sum())?.to_vec()?, Vec::from_iter(sums));
        }
    }
    Ok(())
}

/// The sums are not exact, so adding them to both would give two results.
fn copies_keep_the_bits_of_the_table(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(2), 3000);
    let mut table = cached(device, Order::RowMajor, (10, 4))?;
    let src = Matrix::from_slice(device, (len, 4), &Vec::from_iter((0..4 * len).map(|_| rng.f32())))?;
    table.scatter_add_rows(&Vec::from_iter((0..len).map(|_| rng.u32(..10))), &src, 0.1)?;
    assert_same(&table.gather_rows(&Vec::from_iter(0..10))?.to_vec()?, &table.table().to_vec()?, "rows");
    Ok(())
}

fn a_loader_reads_hot_and_cold_rows(device: &Target) -> Result<()> {
    let (mut table, all) = (cached(device, Order::RowMajor, (20, 1))?, Vec::from_iter(0..20));
    let numbers = Vec::from_iter(all.iter().map(|&row| row as f32));
    table.scatter_rows(&all, &Matrix::from_slice(device, (20, 1), &numbers)?)?;
    let mut seen = 0;
    for batch in Loader::new(device, table, LoaderOptions::new(5))? {
        let batch = batch?;
        assert_eq!(batch.matrices().to_vec()?, Vec::from_iter(batch.indices().iter().map(|&row| row as f32)));
        seen += batch.indices().len();
    }
    assert_eq!(seen, 20);
    Ok(())
}

fn bad_input_changes_nothing(device: &Target) -> Result<()> {
    let (mut table, src) = (cached(device, Order::RowMajor, (2, 1))?, Matrix::from_slice(device, (2, 1), &[1.0, 2.0])?);
    assert_error(table.scatter_rows(&[0, 2], &src), &["CachedTable::scatter_rows", "index 2"]);
    assert_error(table.scatter_add_rows(&[0], &src, 1.0), &["CachedTable::scatter_add_rows", "2 x 1"]);
    assert_eq!(table.gather_rows(&[0, 1])?.to_vec()?, [0.0; 2]);
    Ok(())
}

fn changes_are_refused_during_a_capture(device: &Target) -> Result<()> {
    let (mut table, src) = (cached(device, Order::RowMajor, (2, 1))?, Matrix::from_slice(device, (1, 1), &[1.0])?);
    let list = Matrix::<i32>::zeros(device, (1, 1))?;
    let (graph, result) = OwnersGraph::capture(device, device.stream(), || Ok(table.scatter_rows(&Lenient::new(&list)?, &src)))?;
    assert_error(result, &["CachedTable::scatter_rows", "graph"]);
    graph.replay();
    assert_eq!(table.gather_rows(&[0])?.to_vec()?, [0.0]);
    Ok(())
}

#[test]
fn a_refused_launch_leaves_no_stale_copy() -> Result<()> {
    use crate::tests::support::spy::{Call, Failure, Spread, Spy};

    let spy = Spy::emulated(crate::Emulation::new());
    let device = &spy.open().unwrap();
    let src = Matrix::from_slice(device, (2, 1), &[1.0, 2.0])?;
    for number in 0.. {
        let mut table = cached(device, Order::RowMajor, (2, 1))?;
        spy.arm(Some(Failure { call: Call::Launch, number, spread: Spread::None, is_shortage: false }));
        let result = table.scatter_rows(&[0, 1], &src);
        spy.arm(None);
        assert_eq!(table.gather_rows(&[0, 1])?.to_vec()?, table.table().to_vec()?, "launch {number}");
        if result.is_ok() {
            assert!(number > 1, "the table and its copies take launches of their own");
            break;
        }
    }
    Ok(())
}
