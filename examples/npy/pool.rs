//! The command that pools the rows of a table.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use cumat::{Bags, Device, Indices, Pool, Summable};

use crate::axes::Fold;
use crate::common::array::Array;
use crate::types::{by_type, converted, floating, to_indices, widened};
use crate::{Output, bags};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, default_value = "sum")]
    op: Operator,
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

pub fn run(
    device: &Device,
    Arguments { op, table, index, offsets, output }: &Arguments,
) -> Result<()> {
    let (table, index) = (Array::load(table)?, Array::load(index)?);
    let is_list = matches!(index.dims[..], [_] | [0 | 1, _] | [_, 0 | 1]);
    ensure!(is_list, "{index}, but must be 1-D, one row or one column");
    let bags = bags::load(device, offsets, &index, index.dims.iter().product())?;
    let (fold, indices) = (Fold::new(&table, 0)?, to_indices(device, index)?);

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
    let pool = match op {
        Operator::Sum => Pool::sum(),
        Operator::Mean => Pool::mean(),
        Operator::Max => Pool::max(),
    };
    let pooled = rows.to_matrix::<T>(device)?.gather_rows_pooled(indices, bags, pool)?;
    Array::from_matrix(rows.element, vec![pooled.len()], &pooled)
}
