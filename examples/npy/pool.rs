//! The command that pools the rows of a table.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use cumat::{Bags, Device, Indices, Packed, Pod, Pool, Quantised, Summable};

use crate::axes::Fold;
use crate::common::array::Array;
use crate::types::{FLOAT32, by_type, converted, floating, to_indices, widened};
use crate::{Output, bags};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value = "sum")]
    op: Operator,
    /// TABLE is uint8, as PyTorch packs rows into this many bits. The result is float32.
    #[arg(long, value_name = "BITS")]
    packed: Option<Bits>,
    table: PathBuf,
    /// A list of integers.
    index: PathBuf,
    /// Where each bag begins in INDEX, and then its length.
    offsets: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Operator {
    Sum,
    Mean,
    Max,
}

impl Operator {
    fn pool<W: Pod>(self) -> Pool<'static, W> {
        match self {
            Self::Sum => Pool::sum(),
            Self::Mean => Pool::mean(),
            Self::Max => Pool::max(),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Bits {
    #[value(name = "8")]
    Eight,
    #[value(name = "4")]
    Four,
}

pub fn run(
    device: &Device,
    Arguments { op, packed, table, index, offsets, output }: &Arguments,
) -> Result<()> {
    let (table, index) = (Array::load(table)?, Array::load(index)?);
    let is_list = matches!(index.dims[..], [_] | [0 | 1, _] | [_, 0 | 1]);
    ensure!(is_list, "{index}, but must be 1-D, one row or one column");
    let bags = bags::load(device, offsets, &index, index.dims.iter().product())?;
    let indices = to_indices(device, index)?;
    if let Some(bits) = *packed {
        return pool_packed(device, (&table, bits), (&indices, &bags), *op)?.save(&output.path);
    }

    let fold = Fold::new(&table, 0)?;
    let element = match op {
        Operator::Sum => widened(table.element, 8),
        Operator::Mean => floating(table.element),
        Operator::Max => table.element,
    };
    let rows = converted(device, fold.apply(table)?, widened(element, 4))?;
    let pooled = by_type!(wide, rows.element, pool(device, &rows, (&indices, &bags), *op))?;
    Array { dims: fold.dims_with(&[bags.len()]), ..converted(device, pooled, element)? }
        .save(&output.path)
}

fn pool<T: Summable>(
    device: &Device,
    rows: &Array,
    (indices, bags): (&Indices, &Bags),
    op: Operator,
) -> Result<Array> {
    let pooled = rows.to_matrix::<T>(device)?.gather_rows_pooled(indices, bags, op.pool())?;
    Array::from_matrix(rows.element, vec![pooled.len()], &pooled)
}

fn pool_packed(
    device: &Device,
    (table, bits): (&Array, Bits),
    (indices, bags): (&Indices, &Bags),
    op: Operator,
) -> Result<Array> {
    ensure!(
        table.element.to_string() == "uint8",
        "{} holds {}, but a packed table holds uint8",
        table.path.display(),
        table.element
    );
    ensure!(table.dims.len() == 2, "{table}, but a packed table is 2-D");
    let packed = match bits {
        Bits::Eight => Packed::Bits8,
        Bits::Four => Packed::Bits4,
    };
    let table = Quantised::new(table.to_matrix::<u8>(device)?, packed)?;
    let pooled = table.gather_rows_pooled::<f32>(indices, bags, op.pool())?;
    Array::from_matrix(FLOAT32, vec![pooled.nrows(), pooled.ncols()], &pooled)
}
