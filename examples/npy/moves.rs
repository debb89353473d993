//! The commands that pick, place and join elements.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use cumat::{Align, Axis, Device, Indices, PackPlan, Pod, Summable};
use npyz::TypeChar::Bool;

use crate::Output;
use crate::axes::{Fold, at_least_1d, reshaped};
use crate::common::array::{Array, Element};
use crate::types::{by_size, by_type, converted, to_indices, widened};

#[derive(Subcommand)]
pub enum Command {
    /// Gather on the device: numpy.take, without negative indices.
    Gather {
        /// 0 picks rows, and -1 picks along the last axis.
        #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
        axis: isize,
        #[command(flatten)]
        lookup: Lookup,
    },
    /// Gather rows from a table that stays in host memory.
    Fetch(Lookup),
    /// Join arrays of one type: numpy.concatenate.
    Concat {
        /// 0 joins rows, and -1 joins along the last axis.
        #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
        axis: isize,
        #[command(flatten)]
        parts: Parts,
    },
    /// Pack arrays of one type into a 1-D array, each in row-major order.
    Pack {
        /// Start each part at a multiple of this power of two. The default leaves no gaps.
        #[arg(long, value_name = "BYTES")]
        align: Option<usize>,
        #[command(flatten)]
        parts: Parts,
    },
    /// Write the rows of SRC over those of DST that INDEX names. Among duplicates the last wins.
    Scatter {
        /// Add them instead: numpy.add.at.
        #[arg(long)]
        add: bool,
        dst: PathBuf,
        /// Integers. One row or one column counts as 1-D.
        index: PathBuf,
        src: PathBuf,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub struct Lookup {
    table: PathBuf,
    /// Integers. One row or one column counts as 1-D.
    index: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Parts {
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn run(device: &Device, command: &Command) -> Result<()> {
    match command {
        Command::Gather { axis, lookup } => {
            let table = at_least_1d(Array::load(&lookup.table)?);
            by_size!(table.element, gather(device, table, *axis, lookup))
        }
        Command::Fetch(lookup) => {
            let table = at_least_1d(Array::load(&lookup.table)?);
            by_size!(table.element, fetch(device, table, lookup))
        }
        Command::Concat { axis, parts } => {
            let inputs = load_parts(&parts.inputs)?;
            by_size!(inputs[0].element, concat(device, inputs, *axis, &parts.output))
        }
        Command::Pack { align, parts } => {
            let (inputs, align) =
                (load_parts(&parts.inputs)?, align.map_or(Align::NONE, Align::bytes));
            by_size!(inputs[0].element, pack(device, inputs, align, &parts.output))
        }
        Command::Scatter { add, dst, index, src, output } => {
            let [dst, src] = [Array::load(dst)?, Array::load(src)?];
            check_one_type(&dst, &src)?;
            scatter(device, *add, dst, index, src)?.save(&output.path)
        }
    }
}

/// The indices, and the dimensions that they give a result.
fn load_indices(device: &Device, path: &Path) -> Result<(Indices, Vec<usize>)> {
    let array = Array::load(path)?;
    let dims = match array.dims[..] {
        [rows, cols] if rows.min(cols) <= 1 => vec![rows * cols],
        ref dims => dims.to_vec(),
    };
    Ok((to_indices(device, array)?, dims))
}

fn gather<T: Pod>(device: &Device, table: Array, axis: isize, lookup: &Lookup) -> Result<()> {
    let (fold, element) = (Fold::new(&table, axis)?, table.element);
    let (indices, dims) = load_indices(device, &lookup.index)?;
    let matrix = fold.upload::<T>(device, table)?;
    let picked = match fold.along {
        Axis::Cols => matrix.gather_rows(&indices)?,
        _ => matrix.gather_cols(&indices)?,
    };
    fold.save(&lookup.output.path, element, &dims, &picked)
}

fn fetch<T: Pod>(device: &Device, table: Array, lookup: &Lookup) -> Result<()> {
    let fold = Fold::new(&table, 0)?;
    let (table, (indices, dims)) = (fold.apply(table)?, load_indices(device, &lookup.index)?);
    let rows = table.to_host_matrix::<T>(device, table.values())?.gather_rows(&indices)?;
    fold.save(&lookup.output.path, table.element, &dims, &rows)
}

fn concat<T: Pod>(device: &Device, inputs: Vec<Array>, axis: isize, output: &Output) -> Result<()> {
    let (first, element) = (&inputs[0], inputs[0].element);
    let fold = Fold::new(first, axis)?;
    for other in &inputs {
        let len = other.dims.get(fold.axis()).copied().unwrap_or(0);
        ensure!(
            other.dims == fold.dims_with(&[len]),
            "{first}, but {other}; they may differ only in the length of axis {axis}"
        );
    }
    let parts = inputs.into_iter().map(|input| fold.upload::<T>(device, input));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let (len, joined) = match fold.along {
        Axis::Cols => cumat::concat_rows(&parts).map(|it| (it.nrows(), it))?,
        _ => cumat::concat_cols(&parts).map(|it| (it.ncols(), it))?,
    };
    fold.save(&output.path, element, &[len], &joined)
}

fn pack<T: Pod>(device: &Device, inputs: Vec<Array>, align: Align, output: &Output) -> Result<()> {
    let element = inputs[0].element;
    let parts =
        inputs.into_iter().map(at_least_1d).map(|it| Fold::new(&it, 0)?.upload::<T>(device, it));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let shapes = Vec::from_iter(parts.iter().map(|part| part.shape()));
    let packed = PackPlan::new(device, &shapes, align)?.pack(&parts)?;
    Array::from_matrix(element, vec![packed.len()], &packed)?.save(&output.path)
}

fn scatter(device: &Device, adds: bool, dst: Array, index: &Path, src: Array) -> Result<Array> {
    let (fold, dims, element) = (Fold::new(&dst, 0)?, dst.dims.clone(), dst.element);
    let (indices, index_dims) = load_indices(device, index)?;
    let needed = fold.dims_with(&index_dims);
    ensure!(src.dims == needed, "{src}, but must have {needed:?}: a row of DST for each index");
    let (dst, src) = (fold.apply(dst)?, reshaped(src, vec![indices.len(), fold.shape().1])?);
    let rows = match adds {
        true => {
            let wide = widened(element, 4);
            let (dst, src) = (converted(device, dst, wide)?, converted(device, src, wide)?);
            wrapped(device, by_type!(wide, wide, add_rows(device, &dst, &indices, &src))?, element)?
        }
        false => by_size!(element, write_rows(device, &dst, &indices, &src))?,
    };
    reshaped(rows, dims)
}

fn write_rows<T: Pod>(
    device: &Device,
    dst: &Array,
    indices: &Indices,
    src: &Array,
) -> Result<Array> {
    let mut matrix = dst.to_matrix::<T>(device)?;
    matrix.scatter_rows(indices, &src.to_matrix(device)?)?;
    dst.with_values(&matrix)
}

fn add_rows<T: Summable<Accumulator: From<u8>>>(
    device: &Device,
    dst: &Array,
    indices: &Indices,
    src: &Array,
) -> Result<Array> {
    let mut matrix = dst.to_matrix::<T>(device)?;
    matrix.scatter_add_rows(indices, &src.to_matrix(device)?, 1.into())?;
    dst.with_values(&matrix)
}

/// Sums in the type of their terms. As in NumPy, integers wrap, and booleans are true if any term was.
fn wrapped(device: &Device, sums: Array, element: Element) -> Result<Array> {
    if element.kind == Bool || element == sums.element {
        return converted(device, sums, element);
    }
    let words = sums.values::<u32>().into_iter();
    let bytes = match element.bytes {
        1 => words.map(|word| word as u8).collect(),
        _ => words.flat_map(|word| (word as u16).to_ne_bytes()).collect(),
    };
    Ok(Array { element, bytes, ..sums })
}

fn load_parts(paths: &[PathBuf]) -> Result<Vec<Array>> {
    let parts = paths.iter().map(|path| Array::load(path)).collect::<Result<Vec<_>>>()?;
    parts.iter().try_for_each(|part| check_one_type(&parts[0], part))?;
    Ok(parts)
}

fn check_one_type(first: &Array, other: &Array) -> Result<()> {
    if first.element != other.element {
        let [first, other] =
            [first, other].map(|it| format!("{} holds {}", it.path.display(), it.element));
        bail!("{first}, but {other}; all inputs must have one type");
    }
    Ok(())
}
