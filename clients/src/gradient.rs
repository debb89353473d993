//! The gradient of a pooled gather, and pooling into `f32`, by name.

use anyhow::{Result, bail};
use cumat::{Bags, Gradient, Indices, Pool, Summable};

use crate::handle::Handle;

/// The operands are rows of `T`, indices, bags, a destination of `f32`s, and any weights. `name` is the
/// work and then the pool, as in `training_backward_mean`.
pub fn call<T>(name: &str, operands: &mut [&mut Handle], scale: f32) -> Result<Handle>
where
    T: Summable<Accumulator = f32> + Summable<f32>,
{
    let ([rows, indices, bags, dst, weights @ ..], Some((work, mode))) =
        (operands, name.rsplit_once('_'))
    else {
        bail!("{name} needs four operands");
    };
    let (rows, mut dst) = (rows.view::<T>()?, dst.view_mut::<f32>()?);
    let (indices, bags) = (indices.get::<Indices>()?, bags.get::<Bags>()?);
    let pool = if mode == "mean" { Pool::mean() } else { Pool::sum() };
    let pool = match weights.first() {
        Some(weights) => pool.weighted(weights.view()?),
        None => pool,
    };
    let gradient = Gradient::of_pooled(rows, bags, pool);
    match work {
        "training_forward" => rows.gather_rows_pooled_as_into(indices, bags, pool, &mut dst)?,
        "training_backward" => dst.add_gradient(indices, gradient, scale)?,
        "training_totals" => {
            let totals = gradient.sum_by_key::<i64, f32>(indices, dst.nrows())?;
            dst.scatter_rows(&Indices::from_matrix(&totals.keys)?, &totals.sums)?;
        }
        _ => bail!("there is no {name}"),
    }
    Ok(Handle::new(()))
}
