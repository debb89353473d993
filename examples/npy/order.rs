//! The commands that order, select and count. They work along the last axis.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use cumat::Direction::{self, Ascending, Descending};
use cumat::{Device, Indices, IntegerIndex, MaskElement, Matrix, Pod, Sortable, f16};
use npyz::TypeChar::{Bool, Float, Int, Uint};

use crate::common::array::{Array, Element, save};
use crate::{Output, by_integer, by_size, by_type, to_indices, widen};

/// The type of positions and counts.
pub const INT64: Element = Element { kind: Int, bytes: 8 };

#[derive(Subcommand)]
pub enum Command {
    /// Sort along the last axis: numpy.sort, stable both ways.
    Sort {
        /// Put NaNs first, and then the largest.
        #[arg(long)]
        descending: bool,
        #[command(flatten)]
        ranking: Ranking,
    },
    /// Keep the first K of that sort: the largest, in order.
    Topk {
        /// At most the length of the last axis.
        #[arg(short)]
        k: usize,
        /// Keep the smallest instead.
        #[arg(long)]
        smallest: bool,
        #[command(flatten)]
        ranking: Ranking,
    },
    /// Pick along the last axis: numpy.take_along_axis, without negative indices.
    Take {
        #[arg(value_name = "IN")]
        input: PathBuf,
        /// Integers, with as many dimensions as IN.
        index: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Find the distinct values of a 1-D array, in order: numpy.unique.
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
    /// Find the positions in a 1-D array that are not zero: numpy.flatnonzero.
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
pub struct Files {
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Ranking {
    /// Write where the values came from instead.
    #[arg(long)]
    positions: bool,
    #[command(flatten)]
    files: Files,
}

pub fn run(device: &Device, command: &Command) -> Result<()> {
    match command {
        Command::Sort { descending, ranking } => {
            let input = &Array::load(&ranking.files.input)?;
            let direction = if *descending { Descending } else { Ascending };
            by_type!(input, rank(device, input, direction, None, ranking))
        }
        Command::Topk { k, smallest, ranking } => {
            let input = &Array::load(&ranking.files.input)?;
            let direction = if *smallest { Ascending } else { Descending };
            by_type!(input, rank(device, input, direction, Some(*k), ranking))
        }
        Command::Take { input, index, output } => {
            let arrays = [Array::load(input)?, Array::load(index)?];
            crate::check_same_dimensions(&arrays)?;
            let [input, index] = &arrays;
            let indices = &by_integer!(index, to_indices(device, index))?;
            by_size!(input.element, take(device, input, index, indices, output))
        }
        Command::Unique { inverse, counts, files } => {
            let input = &load_1d(&files.input)?;
            by_type!(input, unique(device, input, *inverse, *counts, &files.output))
        }
        Command::Nonzero(Files { input, output }) => {
            let input = &load_1d(input)?;
            match input.element {
                Element { bytes: 1, .. } => nonzero::<u8>(device, input, output),
                Element { kind: Int | Uint, bytes: 2 } => {
                    let widened =
                        Matrix::from_slice(device, input.shape, &widen::<u16, u32>(input)?)?;
                    save(&output.path, INT64, true, &widened.nonzero::<i64>()?)
                }
                _ => by_type!(input, nonzero(device, input, output)),
            }
        }
        Command::Bincount { bins, files } => {
            let input = &load_1d(&files.input)?;
            by_integer!(input, bincount(device, input, *bins, &files.output))
        }
    }
}

fn load_1d(path: &Path) -> Result<Array> {
    let array = Array::load(path)?;
    let (rows, cols) = array.shape;
    ensure!(array.is_1d, "{} is {rows} x {cols}, but must be 1-D; use numpy.ravel", path.display());
    Ok(array)
}

/// A matrix whose rows run along the last axis.
pub fn to_rows<T: Pod>(device: &Device, array: &Array) -> Result<Matrix<T>> {
    let matrix = array.to_matrix(device)?;
    Ok(if array.is_1d { matrix.into_transposed() } else { matrix })
}

fn rank<T: Sortable>(
    device: &Device,
    input: &Array,
    direction: Direction,
    k: Option<usize>,
    Ranking { positions: wants_positions, files }: &Ranking,
) -> Result<()> {
    let (keys, path) = (to_rows::<T>(device, input)?, &files.output.path);
    let (values, positions) = match k {
        None if !wants_positions => {
            return save(path, input.element, input.is_1d, &keys.sort(direction)?);
        }
        None => keys.argsort::<i64>(direction)?,
        Some(k) => keys.top_k(k, direction)?,
    };
    match wants_positions {
        true => save(path, INT64, input.is_1d, &positions),
        false => save(path, input.element, input.is_1d, &values),
    }
}

/// As in NumPy, a single row on either side serves all rows of the other.
fn take<T: Pod>(
    device: &Device,
    input: &Array,
    index: &Array,
    indices: &Indices,
    output: &Output,
) -> Result<()> {
    let matrix = to_rows::<T>(device, input)?;
    let taken = match (matrix.nrows(), index.shape) {
        _ if input.is_1d => matrix.take_along_rows(indices)?,
        (rows, shape) if rows == shape.0 => {
            let mut taken = Matrix::zeros(device, shape)?;
            matrix.take_along_rows_into(indices, &mut taken).map(|()| taken)?
        }
        (1, shape) => matrix.take_along_rows(indices)?.reshape(shape)?.to_matrix()?,
        (_, (1, _)) => matrix.gather_cols(indices)?,
        (rows, (index_rows, _)) => bail!(
            "{} has {rows} rows, but {} has {index_rows}; they must have equally many, or one",
            input.path.display(),
            index.path.display()
        ),
    };
    save(&output.path, input.element, input.is_1d, &taken)
}

fn unique<T: Sortable>(
    device: &Device,
    input: &Array,
    inverse: bool,
    counts: bool,
    output: &Output,
) -> Result<()> {
    let found = input.to_matrix::<T>(device)?.unique::<i64>()?;
    match (inverse, counts) {
        (true, _) => save(&output.path, INT64, true, &found.inverse),
        (_, true) => save(&output.path, INT64, true, &found.counts),
        _ => save(&output.path, input.element, true, &found.values),
    }
}

fn nonzero<T: MaskElement>(device: &Device, input: &Array, output: &Output) -> Result<()> {
    save(&output.path, INT64, true, &input.to_matrix::<T>(device)?.nonzero::<i64>()?)
}

fn bincount<N: Pod, I: IntegerIndex + From<N> + Into<i128>>(
    device: &Device,
    input: &Array,
    bins: usize,
    output: &Output,
) -> Result<()> {
    // cumat would take -1 as padding.
    let keys = widen::<N, I>(input)?;
    if let Some(at) = keys.iter().position(|&key| !(0..bins as i128).contains(&key.into())) {
        let (path, key) = (input.path.display(), keys[at].into());
        bail!("{path} has {key} at position {at}, but --bins {bins} needs values in 0..{bins}");
    }
    let counts = Matrix::from_slice(device, input.shape, &keys)?.bincount::<i64>(bins)?;
    save(&output.path, INT64, true, &counts)
}
