use fastrand::Rng;
use ndarray::{Array2, s};

use crate::tests::support::*;
use crate::{Matrix, Order, Result};

conformance!(arrays_with_any_strides_are_copied, any_view_becomes_an_array);

fn arrays_with_any_strides_are_copied(device: &Target) -> Result<()> {
    let values: Vec<[u8; 3]> = random_values(&mut Rng::with_seed(1), 90 * 70);
    let array = Array2::from_shape_vec((90, 70), values).unwrap();
    let first_row = array.row(0);
    for (view, order) in [
        (array.view(), Order::RowMajor),
        (array.t(), Order::ColMajor),
        (array.slice(s![3..80, 5..66]), Order::RowMajor),
        (array.slice(s![..;-1, ..;-1]), Order::RowMajor),
        (array.slice(s![..;2, ..;-3]).reversed_axes(), Order::RowMajor),
        (array.slice(s![..0, ..;2]), Order::RowMajor),
        (first_row.broadcast((40, 70)).unwrap(), Order::RowMajor),
    ] {
        let matrix = Matrix::from_ndarray(device, view)?;
        assert_eq!((matrix.shape(), matrix.order()), (view.dim(), order));
        assert_same(&matrix.to_vec()?, &Vec::from_iter(view.iter().copied()), view.strides());
    }
    assert_eq!(Matrix::from_ndarray(device, &array)?.to_ndarray()?, array);
    Ok(())
}

fn any_view_becomes_an_array(device: &Target) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for _ in 0..20 {
        let shape = random_shape(&mut rng, 500);
        let placed = Placed::<u32>::random(device, &mut rng, shape)?;
        let array = placed.view().to_ndarray()?;
        assert_eq!((array.dim(), array.as_slice()), (shape, Some(&placed.initial()[..])));
    }
    assert_eq!(Matrix::<u8>::zeros(device, (0, 3))?.to_ndarray()?.dim(), (0, 3));
    let endless = Matrix::<u8>::zeros(device, (usize::MAX, 0))?;
    assert_error(endless.to_ndarray(), &["to_ndarray", "too large"]);
    Ok(())
}
