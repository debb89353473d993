//! Quantised tables, by name.

use anyhow::{Result, bail};
use cumat::quantised::{Code, Format};
use cumat::{Bags, F8E4M3, Indices, Packed, Per, Pool, Quantised, Scales, ViewMut, bf16, f16};

use crate::handle::{Handle, first_fit};

/// Also in `python/formats.py`.
const GROUP: Per = Per::Cols(128);

/// `name` is `quantised_`, the work and the format, as in `quantised_sum_packed4`. The first operand is the codes.
pub fn call(name: &str, operands: &mut [&mut Handle]) -> Result<Handle> {
    let Some((work, format)) = name.strip_prefix("quantised_").and_then(|it| it.split_once('_'))
    else {
        bail!("there is no {name}");
    };
    match (format, operands) {
        ("fp8", [codes, scales, rest @ ..]) => scaled::<F8E4M3>(work, codes, scales, rest)?,
        ("i8", [codes, scales, rest @ ..]) => scaled::<i8>(work, codes, scales, rest)?,
        ("packed8" | "packed4", [codes, rest @ ..]) => {
            let packed = if format == "packed8" { Packed::Bits8 } else { Packed::Bits4 };
            on_table(work, Quantised::new(codes.view_mut::<u8>()?, packed)?, rest)?
        }
        _ => bail!("there is no {name}, or it needs other operands"),
    }
    Ok(Handle::new(()))
}

/// One scale for all is given, and those of groups are found.
fn scaled<Q: Code>(
    work: &str,
    codes: &mut Handle,
    scales: &mut Handle,
    rest: &mut [&mut Handle],
) -> Result<()>
where
    for<'a> Scales<ViewMut<'a, f32>>: Format<Q>,
{
    let scales = match scales.view_mut::<f32>()? {
        one if one.len() == 1 => Scales::given(one, Per::Matrix),
        many => Scales::found(many, GROUP),
    };
    on_table(work, Quantised::new(codes.view_mut::<Q>()?, scales)?, rest)
}

fn on_table<Q: Code>(
    work: &str,
    mut table: Quantised<ViewMut<Q>, impl Format<Q>>,
    operands: &mut [&mut Handle],
) -> Result<()> {
    match (work, operands) {
        ("write", [src]) => {
            first_fit!(T in [f32, f16, bf16], src.holds::<T>() => src.view::<T>()?.quantise_into(&mut table)?)
        }
        ("read", [dst]) => table.dequantise_into(&mut dst.view_mut::<f32>()?)?,
        ("sum", [indices, bags, dst, weights @ ..]) => {
            let pool = match weights.first() {
                Some(weights) => Pool::sum().weighted(weights.view()?),
                None => Pool::sum(),
            };
            let (indices, bags) = (indices.get::<Indices>()?, bags.get::<Bags>()?);
            table.gather_rows_pooled_into(indices, bags, pool, &mut dst.view_mut::<f32>()?)?;
        }
        _ => bail!("a quantised table has no {work}, or that needs other operands"),
    }
    Ok(())
}
