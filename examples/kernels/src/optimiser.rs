//! Row-wise Adagrad, the usual optimiser for embedding tables.

use cumat_device::prelude::*;

/// The `f32`s in one access.
const VECTOR: usize = 4;

const EPSILON: f32 = 1e-8;

/// Updates the rows of `table` that a column of distinct `keys` names, by their total gradients in `sums`.
/// `history` is a column with each row's running sum of its mean squared gradient.
///
/// It takes a warp for each key. A key outside the table is padding.
#[kernel(registers = 48)]
pub fn adagrad(
    keys: View<i64>,
    sums: View<f32>,
    table: ViewMut<f32>,
    history: ViewMut<f32>,
    learning_rate: f32,
) {
    let (place, lane) = (thread::index_1d() / warp::WARP_SIZE, warp::lane_id() as usize);
    let Some(row) = keys.get(place, 0).map(|key| key as usize) else { return };
    let Some(earlier) = history.get(row, 0) else { return };
    let own_cols = || (lane * VECTOR..table.ncols()).step_by(warp::WARP_SIZE * VECTOR);

    let mut squares = 0.0;
    for col in own_cols() {
        squares += sums.load_vector::<VECTOR>(place, col).map(|sum| sum * sum).iter().sum::<f32>();
    }
    let total = earlier + warp::reduce(squares, Add) / table.ncols() as f32;
    // Every lane has read the history before one of them writes it.
    warp::sync_warp();
    if lane == 0 {
        history.store(row, 0, total);
    }

    let step = learning_rate / (total.sqrt() + EPSILON);
    for col in own_cols() {
        let (weights, sums) =
            (table.load_vector::<VECTOR>(row, col), sums.load_vector::<VECTOR>(place, col));
        table.store_vector::<VECTOR>(
            row,
            col,
            core::array::from_fn(|i| weights[i] - step * sums[i]),
        );
    }
}
