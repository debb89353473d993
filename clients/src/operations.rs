//! cumat's operations, by name.

use anyhow::{Result, bail};
use cumat::{
    Align, Bags, Castable, Device, HostMatrix, Indices, Lenient, PackPlan, Pool, Scan, Shape, Side,
    bf16, f16,
};

use crate::handle::{Handle, Held, first_fit, is_named};
use crate::{gradient, order, quantised};

/// Also in `python/operations.py`.
const PACK_ALIGN: Align = Align::bytes(256);

/// The arguments that are not handles. Most operations ignore them.
pub struct Options<'a> {
    /// A factor, or the width that bags are padded to.
    pub scale: f32,
    /// The name of the element type that a cast gives.
    pub element: &'a str,
}

/// Operands come in the order of the method's parameters, `self` first.
pub fn call(
    device: &Device,
    name: &str,
    operands: &mut [&mut Handle],
    options: &Options,
) -> Result<Handle> {
    if let Some(result) = order::on_integers(name, operands)? {
        return Ok(result);
    }
    if name.starts_with("quantised_") {
        return quantised::call(name, operands);
    }
    if let Some(first) = operands.first().filter(|_| name.starts_with("training_")) {
        return Ok(first_fit!(T in [f32, f16, bf16], first.holds::<T>() => {
            gradient::call::<T>(name, operands, options.scale)?
        }));
    }
    Ok(match (name, operands) {
        ("keep_busy", []) => crate::keep_busy(device.stream()).map(Handle::new)?,
        ("synchronize", []) => device.synchronize().map(Handle::new)?,
        ("release_unused_memory", []) => device.release_unused_memory().map(Handle::new)?,
        ("list", [values]) => Handle::new(values.view::<i64>()?.to_vec()?),
        ("indices", [values]) => Handle::new(Indices::from_matrix(&values.view::<i64>()?)?),
        ("bags", [offsets]) => Handle::new(Bags::from_matrix(&offsets.view::<i64>()?)?),
        (_, [first, rest @ ..]) => first_fit!(T in [f32, f16, bf16], first.holds::<T>() => {
            match order::on_floats::<T>(name, first, rest, options.scale as usize)? {
                Some(result) => result,
                None => on_floats::<T>(name, first, rest, options)?,
            }
        }),
        _ => bail!("{name} needs operands"),
    })
}

fn on_floats<T>(
    name: &str,
    first: &mut Handle,
    rest: &mut [&mut Handle],
    &Options { scale, element }: &Options,
) -> Result<Handle>
where
    T: Castable + cumat::Summable<Accumulator = f32> + cumat::Searchable + cumat::Weight,
{
    let mut matrix = first.view_mut::<T>()?;
    let pooled = |indices: &Handle, bags: &Handle, pool: Pool<f32>| -> Result<Handle> {
        Ok(Handle::owned(matrix.gather_rows_pooled(
            indices.get::<Indices>()?,
            bags.get()?,
            pool,
        )?))
    };
    Ok(match (name, rest) {
        ("to_matrix", []) => Handle::owned(matrix.to_matrix()?),
        ("to_col_major", []) => Handle::owned(matrix.t().to_matrix()?.into_transposed()),
        ("to_vec", []) => Handle::new(matrix.to_vec()?),
        ("to_host", []) => {
            let mut host = HostMatrix::zeros(matrix.stream(), matrix.shape())?;
            host.copy_from(&matrix)?;
            Handle::new(Held::Host(host))
        }
        ("gather_by_list_into", [at, dst]) => {
            matrix.gather_rows_into(at.get::<Vec<i64>>()?, &mut dst.view_mut()?).map(Handle::new)?
        }
        ("scatter_by_list", [at, src]) => {
            matrix.scatter_rows(at.get::<Vec<i64>>()?, &src.view()?).map(Handle::new)?
        }
        ("exchange_rows", [other, outgoing, incoming]) => {
            let (outgoing, incoming) = (pairs(outgoing)?, pairs(incoming)?);
            matrix.exchange_rows(&mut other.view_mut()?, &outgoing, &incoming).map(Handle::new)?
        }
        ("lenient_gather_into", [at, dst]) => {
            matrix.gather_rows_into(&lenient(at)?, &mut dst.view_mut()?).map(Handle::new)?
        }
        ("lenient_scatter", [at, src]) => {
            matrix.scatter_rows(&lenient(at)?, &src.view()?).map(Handle::new)?
        }
        ("lenient_scatter_add", [at, src]) => {
            matrix.scatter_add_rows(&lenient(at)?, &src.view()?, scale).map(Handle::new)?
        }
        ("prefix_sum_into", [dst]) => matrix
            .prefix_sum_into(Scan::along_rows(), &mut dst.view_mut::<T>()?)
            .map(Handle::new)?,
        ("sample_into", [uniforms, dst]) => {
            matrix.sample_into(&uniforms.view()?, &mut dst.view_mut()?).map(Handle::new)?
        }
        ("gather_rows", [at]) => Handle::owned(matrix.gather_rows(at.get::<Indices>()?)?),
        ("gather_cols", [at]) => Handle::owned(matrix.gather_cols(at.get::<Indices>()?)?),
        ("scatter_rows", [at, src]) => {
            matrix.scatter_rows(at.get::<Indices>()?, &src.view()?).map(Handle::new)?
        }
        ("scatter_cols", [at, src]) => {
            matrix.scatter_cols(at.get::<Indices>()?, &src.view()?).map(Handle::new)?
        }
        ("scatter_add_rows", [at, src]) => {
            matrix.scatter_add_rows(at.get::<Indices>()?, &src.view()?, scale).map(Handle::new)?
        }
        ("pool_sum", [at, bags]) => pooled(at, bags, Pool::sum())?,
        ("pool_mean", [at, bags]) => pooled(at, bags, Pool::mean())?,
        ("pool_sum", [at, bags, weights]) => {
            pooled(at, bags, Pool::sum().weighted(weights.view()?))?
        }
        ("combine_rows", [positions, weights]) => {
            Handle::owned(matrix.combine_rows(&positions.view::<i64>()?, &weights.view::<f32>()?)?)
        }
        ("search_left", [values]) => {
            Handle::owned(matrix.search_sorted(&values.view()?, Side::Left)?)
        }
        ("search_right", [values]) => {
            Handle::owned(matrix.search_sorted(&values.view()?, Side::Right)?)
        }
        ("sample", [uniforms]) => Handle::owned(matrix.sample(&uniforms.view()?)?),
        ("gather_rows_scaled", [at]) => {
            first_fit!(U in [f32, f16, bf16], is_named::<U>(element) => {
                Handle::owned(matrix.gather_rows_scaled::<U>(at.get::<Indices>()?, scale)?)
            })
        }
        // The bucket comes first for both.
        ("pack_scaled_into" | "unpack_scaled_into", parts @ [_, ..]) => {
            first_fit!(P in [f32, f16, bf16], parts[0].holds::<P>() => {
                let parts = parts.iter_mut().map(|part| part.view_mut::<P>());
                let mut parts = parts.collect::<Result<Vec<_>>>()?;
                let shapes: Vec<Shape> = parts.iter().map(|part| part.shape()).collect();
                let plan = PackPlan::<T>::new(&matrix.device(), &shapes, PACK_ALIGN)?;
                match name {
                    "pack_scaled_into" => plan.pack_scaled_into(&parts, scale, &mut matrix)?,
                    _ => plan.unpack_scaled_into(&matrix, scale, &mut parts)?,
                }
                Handle::new(())
            })
        }
        (_, rest) => bail!("there is no {name} of {} operands", rest.len() + 1),
    })
}

fn lenient(values: &Handle) -> Result<Lenient<'_>> {
    Ok(Lenient::new(values.view::<i64>()?)?)
}

/// Reads a list as `from, to, from, to, ...`.
fn pairs(list: &Handle) -> Result<Vec<(usize, usize)>> {
    let (pairs, _) = list.get::<Vec<i64>>()?.as_chunks();
    pairs.iter().map(|&[from, to]| Ok((from.try_into()?, to.try_into()?))).collect()
}
