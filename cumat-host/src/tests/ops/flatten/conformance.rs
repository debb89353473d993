use fastrand::Rng;

use crate::tests::support::*;
use crate::{Bags, Lenient, Matrix, Pool, Result};

conformance!(every_layout_acts_as_its_list);

fn every_layout_acts_as_its_list(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let table = Matrix::from_slice(device, (9, 2), &random_values::<i32>(rng, 18))?;
    let mut shapes = vec![(0, 0), (0, 3), (3, 0), (1, 5), (5, 1)];
    shapes.extend((0..8).map(|_| (rng.usize(2..12), rng.usize(2..12))));
    for shape @ (rows, cols) in shapes {
        let picks = Vec::from_iter((0..rows * cols).map(|_| rng.i32(-1..10)));
        let bags = Bags::from_slice(device, &Vec::from_iter((0..=rows).map(|row| row * cols)))?;
        let results = |indices: Lenient| {
            let gathered = table.gather_rows(&indices)?;
            let pooled = table.gather_rows_pooled(&indices, &bags, Pool::sum())?;
            let mut changed = Matrix::zeros(device, table.shape())?;
            changed.copy_rows(&indices, &table, &indices)?;
            changed.scatter_add_rows(&indices, &gathered, 1)?;
            Result::<_>::Ok([gathered.to_vec()?, pooled.to_vec()?, changed.to_vec()?])
        };
        let (order, list) = (random_order(rng), Matrix::from_slice(device, (1, picks.len()), &picks)?);
        let matrix = Placed::with_values(device, rng, order, shape, Some(&picks))?;
        let found = results(Lenient::flattened(matrix.view()))?;
        assert_eq!(found, results(Lenient::new(&list)?)?, "{:?}", matrix.layout);
    }
    Ok(())
}

#[test]
fn a_dense_matrix_is_not_copied() -> Result<()> {
    let spy = spy::Spy::emulated(crate::Emulation::new());
    let device = spy.open().unwrap();
    let indices = Matrix::<i64>::zeros(&device, (3, 2))?;
    let (table, mut dst) = (Matrix::<f32>::zeros(&device, (1, 4))?, Matrix::zeros(&device, (6, 4))?);
    for (view, launches) in [(indices.view(), 1), (indices.t(), 2)] {
        spy.arm(None);
        table.gather_rows_into(&Lenient::flattened(view), &mut dst)?;
        assert_eq!(spy.books().calls[&spy::Call::Launch], launches);
    }
    Ok(())
}
