//! The commands that order, select and count.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use cumat::Direction::{self, Ascending, Descending};
use cumat::{Device, MaskElement, Matrix, Pod, Sortable};
use npyz::TypeChar::{Float, Uint};

use crate::axes::{Fold, as_row, broadcast, common_dims};
use crate::common::array::Array;
use crate::types::{INT64, by_size, by_type, converted, to_indices};
use crate::{Along, Files, Output, bags};

#[derive(Subcommand)]
pub enum Command {
    /// Sort along an axis: numpy.sort, stable both ways.
    Sort {
        /// Put NaNs first, and then the largest.
        #[arg(long)]
        descending: bool,
        /// Sort each bag of a 1-D array. The file holds their offsets, from 0 to its length. Positions count
        /// from the start of IN.
        #[arg(long, value_name = "OFFSETS")]
        bags: Option<PathBuf>,
        #[command(flatten)]
        ranking: Ranking,
    },
    /// Keep the first K of that sort: the largest, in order.
    Topk {
        /// At most the length of the axis.
        #[arg(short)]
        k: usize,
        /// Keep the smallest instead.
        #[arg(long)]
        smallest: bool,
        #[command(flatten)]
        ranking: Ranking,
    },
    /// Pick along an axis: numpy.take_along_axis, without negative indices.
    Take {
        #[command(flatten)]
        along: Along,
        #[arg(value_name = "IN")]
        input: PathBuf,
        /// Integers, with as many dimensions as IN.
        index: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Find the distinct values among all elements, in order: numpy.unique.
    Unique {
        /// Write each element's position among them instead.
        #[arg(long)]
        inverse: bool,
        /// Write how often each occurs instead.
        #[arg(long, conflicts_with = "inverse")]
        counts: bool,
        #[command(flatten)]
        files: Files,
    },
    /// Find the positions of the elements that are not zero: numpy.flatnonzero.
    Nonzero(Files),
    /// Count each value of a 1-D array of integers: numpy.bincount.
    Bincount {
        /// Every value must be in 0..N.
        #[arg(long, value_name = "N")]
        bins: usize,
        #[command(flatten)]
        files: Files,
    },
}

#[derive(clap::Args)]
pub struct Ranking {
    #[command(flatten)]
    along: Along,
    /// Write where the values came from instead.
    #[arg(long)]
    positions: bool,
    #[command(flatten)]
    files: Files,
}

pub fn run(device: &Device, command: &Command) -> Result<()> {
    match command {
        Command::Sort { descending, bags, ranking } => {
            let input = Array::load(&ranking.files.input)?;
            let direction = if *descending { Descending } else { Ascending };
            match bags {
                Some(path) => {
                    by_type!(all, input.element, sort_bags(device, input, path, direction, ranking))
                }
                None => by_type!(all, input.element, rank(device, input, direction, None, ranking)),
            }
        }
        Command::Topk { k, smallest, ranking } => {
            let input = Array::load(&ranking.files.input)?;
            let direction = if *smallest { Ascending } else { Descending };
            by_type!(all, input.element, rank(device, input, direction, Some(*k), ranking))
        }
        Command::Take { along, input, index, output } => {
            let (input, index) = (Array::load(input)?, Array::load(index)?);
            by_size!(input.element, take(device, input, index, along.axis, output))
        }
        Command::Unique { inverse, counts, files } => {
            let input = Array::load(&files.input)?;
            by_type!(all, input.element, unique(device, input, *inverse, *counts))?
                .save(&files.output.path)
        }
        Command::Nonzero(Files { input, output }) => {
            let input = as_row(Array::load(input)?)?;
            list(&by_type!(all, input.element, nonzero(device, &input))?)?.save(&output.path)
        }
        Command::Bincount { bins, files } => {
            list(&bincount(device, Array::load(&files.input)?, *bins)?)?.save(&files.output.path)
        }
    }
}

fn list(integers: &Matrix<i64>) -> Result<Array> {
    Array::from_matrix(INT64, vec![integers.len()], integers)
}

fn rank<T: Sortable>(
    device: &Device,
    input: Array,
    direction: Direction,
    k: Option<usize>,
    Ranking { along, positions: wants_positions, files }: &Ranking,
) -> Result<()> {
    let (fold, element, path) =
        (Fold::rows(&input, along.axis)?, input.element, &files.output.path);
    let keys = fold.upload::<T>(device, input)?;
    let (values, positions) = match k {
        None if !wants_positions => return fold.save_whole(path, element, &keys.sort(direction)?),
        None => keys.argsort::<i64>(direction)?,
        Some(k) => keys.top_k(k, direction)?,
    };
    match wants_positions {
        true => fold.save(path, INT64, &[positions.ncols()], &positions),
        false => fold.save(path, element, &[values.ncols()], &values),
    }
}

fn sort_bags<T: Sortable>(
    device: &Device,
    input: Array,
    offsets: &Path,
    direction: Direction,
    ranking: &Ranking,
) -> Result<()> {
    ensure!(input.dims.len() == 1, "{input}, but must be 1-D to sort its bags");
    // Its one axis is the only one that `--axis` may name.
    Fold::rows(&input, ranking.along.axis)?;
    let (bags, keys) =
        (bags::load(device, offsets, &input, input.dims[0])?, input.to_matrix::<T>(device)?);
    let result = match ranking.positions {
        true => list(&keys.argsort_bags(&bags, direction)?.positions),
        false => input.with_values(&keys.sort_bags(&bags, direction)?),
    };
    result?.save(&ranking.files.output.path)
}

/// As in NumPy, the other axes are broadcast.
fn take<T: Pod>(
    device: &Device,
    input: Array,
    index: Array,
    axis: isize,
    output: &Output,
) -> Result<()> {
    ensure!(
        input.dims.len() == index.dims.len(),
        "{input}, but {index}; they need equally many dimensions"
    );
    let (own, element) = (Fold::rows(&input, axis)?, input.element);
    let Some(dims) = common_dims(&own.dims_with(&[1]), &index.dims) else {
        bail!("{input}, but {index}; each other axis must have one length in both, or the length 1")
    };
    let index = broadcast(index, &dims)?;
    let fold = Fold::rows(&index, axis)?;
    let (indices, (lines, len)) = (to_indices(device, fold.apply(index)?)?, own.shape());
    // A single line serves all indices with no copies of it.
    let (matrix, shape) = match lines {
        1 => (own.upload::<T>(device, input)?, (1, indices.len())),
        _ => (fold.upload(device, broadcast(input, &fold.dims_with(&[len]))?)?, fold.shape()),
    };
    let mut taken = Matrix::zeros(device, shape)?;
    matrix.take_along_rows_into(&indices, &mut taken)?;
    fold.save_whole(&output.path, element, &taken)
}

fn unique<T: Sortable>(
    device: &Device,
    input: Array,
    inverse: bool,
    counts: bool,
) -> Result<Array> {
    let (element, dims) = (input.element, input.dims.clone());
    let found = as_row(input)?.to_matrix::<T>(device)?.unique::<i64>()?;
    match (inverse, counts) {
        (true, _) => Array::from_matrix(INT64, dims, &found.inverse),
        (_, true) => list(&found.counts),
        _ => Array::from_matrix(element, vec![found.values.len()], &found.values),
    }
}

fn nonzero<T: MaskElement>(device: &Device, row: &Array) -> Result<Matrix<i64>> {
    Ok(row.to_matrix::<T>(device)?.nonzero()?)
}

fn bincount(device: &Device, input: Array, bins: usize) -> Result<Matrix<i64>> {
    let (path, element) = (input.path.display().to_string(), input.element);
    ensure!(input.dims.len() == 1, "{input}, but must be 1-D; use numpy.ravel");
    ensure!(element.kind != Float, "{path} holds {element}, but must hold integers");
    let keys = match (element.kind, element.bytes) {
        (Uint, 8) => input.values::<i64>(),
        _ => converted(device, input, INT64)?.values(),
    };
    // cumat would take -1 as padding.
    if let Some(at) = keys.iter().position(|&key| key as u64 >= bins as u64) {
        let key = if element.kind == Uint { i128::from(keys[at] as u64) } else { keys[at].into() };
        bail!("{path} has {key} at position {at}, but --bins {bins} needs values in 0..{bins}");
    }
    Ok(Matrix::from_slice(device, (1, keys.len()), &keys)?.bincount(bins)?)
}
