//! Runs one cumat operation on .npy files, so that anyone can check it against NumPy.

#[path = "../common/mod.rs"]
mod common;
mod draw;
mod order;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{Args, Parser, Subcommand, value_parser};
use cumat::{Align, Device, Indices, IntegerIndex, Matrix, PackPlan, Pod, Scan, Summable, f16};
use npyz::TypeChar::{Bool, Float, Int, Uint};

use common::array::{Array, save};
use common::{DeviceKind, open_device};

/// Runs one cumat operation on 1-D or 2-D arrays saved by NumPy.
#[derive(Parser)]
#[command(name = "npy")]
struct Cli {
    /// The default is the GPU if the machine has one, and otherwise the CPU.
    #[arg(long, global = true)]
    device: Option<DeviceKind>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Gather on the device: numpy.take, without negative indices.
    Gather {
        /// 0 picks rows, and 1 columns.
        #[arg(long, default_value_t = 0, value_parser = value_parser!(u8).range(0..=1))]
        axis: u8,
        #[command(flatten)]
        lookup: Lookup,
    },
    /// Gather rows from a table that stays in host memory.
    Fetch(Lookup),
    /// Take prefix sums: numpy.cumsum, in the input's type.
    Scan {
        /// The default is the last axis.
        #[arg(long, value_parser = value_parser!(u8).range(0..=1))]
        axis: Option<u8>,
        /// Leave each element out of its own sum.
        #[arg(long)]
        exclusive: bool,
        /// Sum from the far end.
        #[arg(long)]
        reverse: bool,
        #[arg(value_name = "IN")]
        input: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Join arrays of one type: numpy.concatenate.
    Concat {
        /// 0 joins rows, and 1 columns.
        #[arg(long, default_value_t = 0, value_parser = value_parser!(u8).range(0..=1))]
        axis: u8,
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
        /// Integers: 1-D, one row or one column.
        index: PathBuf,
        src: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    #[command(flatten)]
    Order(order::Command),
    /// Draw a column from each row of logits, by their softmax. A row that has none to draw gives -1.
    Draw(draw::Arguments),
}

#[derive(Args)]
struct Output {
    /// The file to write.
    #[arg(short = 'o', long = "output", value_name = "OUT.npy")]
    path: PathBuf,
}

#[derive(Args)]
struct Lookup {
    table: PathBuf,
    /// Integers: 1-D, one row or one column.
    index: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Parts {
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// Calls a generic function with a type of the element's size: copies need no more.
macro_rules! by_size {
    ($element:expr, $function:ident $arguments:tt) => {
        match $element.bytes {
            1 => $function::<u8> $arguments,
            2 => $function::<u16> $arguments,
            4 => $function::<u32> $arguments,
            8 => $function::<u64> $arguments,
            _ => $function::<u128> $arguments,
        }
    };
}

/// Calls a generic function with the type of an array that is to be summed or compared.
macro_rules! by_type {
    ($array:expr, $function:ident $arguments:tt) => {
        match ($array.element.kind, $array.element.bytes) {
            (Float, 2) => $function::<f16> $arguments,
            (Float, 4) => $function::<f32> $arguments,
            (Float, 8) => $function::<f64> $arguments,
            (Int, 4) => $function::<i32> $arguments,
            (Int, 8) => $function::<i64> $arguments,
            (Uint, 4) => $function::<u32> $arguments,
            (Uint, 8) => $function::<u64> $arguments,
            _ => bail!(
                "{} holds {}; this takes float16, float32, float64, and 32- or 64-bit integers",
                $array.path.display(),
                $array.element
            ),
        }
    };
}

/// Calls a generic function with an array's integer type, and an index type that holds it.
macro_rules! by_integer {
    ($array:expr, $function:ident $arguments:tt) => {{
        let (path, element) = ($array.path.display(), $array.element);
        match (element.kind, element.bytes) {
            (Int, 1) => $function::<i8, i32> $arguments,
            (Int, 2) => $function::<i16, i32> $arguments,
            (Int, 4) => $function::<i32, i32> $arguments,
            (Int, 8) => $function::<i64, i64> $arguments,
            (Uint, 1) => $function::<u8, u32> $arguments,
            (Uint, 2) => $function::<u16, u32> $arguments,
            (Uint, 4) => $function::<u32, u32> $arguments,
            (Uint, 8) => $function::<u64, u64> $arguments,
            (Bool, _) => bail!("{path} is a mask, but must hold integers; use numpy.flatnonzero"),
            _ => bail!("{path} holds {element}, but must hold integers"),
        }
    }};
}

use {by_integer, by_size, by_type};

fn main() -> ExitCode {
    let succeeded = match Cli::try_parse() {
        Ok(cli) => run(cli).inspect_err(|error| eprintln!("error: {error:#}")).is_ok(),
        Err(usage) => usage.print().is_ok() && !usage.use_stderr(),
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(cli: Cli) -> Result<()> {
    let device = &open_device(cli.device)?;
    match &cli.command {
        Command::Gather { axis, lookup } => {
            let table = &Array::load(&lookup.table)?;
            by_size!(table.element, gather(device, table, check_axis(table, *axis)?, lookup))
        }
        Command::Fetch(lookup) => {
            let table = &Array::load(&lookup.table)?;
            by_size!(table.element, fetch(device, table, lookup))
        }
        Command::Scan { axis, exclusive, reverse, input, output } => {
            let input = &Array::load(input)?;
            let axis = check_axis(input, axis.unwrap_or(u8::from(!input.is_1d)))?;
            let options = if axis == 0 { Scan::down_cols() } else { Scan::along_rows() };
            let options = if *exclusive { options.exclusive() } else { options };
            let options = if *reverse { options.reverse() } else { options };
            by_type!(input, scan(device, input, options, output))
        }
        Command::Concat { axis, parts } => {
            let inputs = &load_parts(&parts.inputs)?;
            let axis = check_axis(&inputs[0], *axis)?;
            by_size!(inputs[0].element, concat(device, inputs, axis, &parts.output))
        }
        Command::Pack { align, parts } => {
            let inputs = &load_parts(&parts.inputs)?;
            let align = align.map_or(Align::NONE, Align::bytes);
            by_size!(inputs[0].element, pack(device, inputs, align, &parts.output))
        }
        Command::Scatter { add, dst, index, src, output } => {
            let arrays = load_parts(&[dst.clone(), src.clone()])?;
            check_same_dimensions(&arrays)?;
            let (dst, indices, src) = (&arrays[0], &load_indices(device, index)?, &arrays[1]);
            match add {
                true => by_type!(dst, scatter_add(device, dst, indices, src, output)),
                false => by_size!(dst.element, scatter(device, dst, indices, src, output)),
            }
        }
        Command::Order(command) => order::run(device, command),
        Command::Draw(arguments) => draw::run(device, arguments),
    }
}

fn gather<T: Pod>(device: &Device, table: &Array, axis: u8, lookup: &Lookup) -> Result<()> {
    let (matrix, indices) = (table.to_matrix::<T>(device)?, load_indices(device, &lookup.index)?);
    let picked = match axis {
        0 => matrix.gather_rows(&indices)?,
        _ => matrix.gather_cols(&indices)?,
    };
    save(&lookup.output.path, table.element, table.is_1d, &picked)
}

fn fetch<T: Pod>(device: &Device, table: &Array, lookup: &Lookup) -> Result<()> {
    let matrix = table.to_host_matrix::<T>(device, table.values())?;
    let rows = matrix.gather_rows(&load_indices(device, &lookup.index)?)?;
    save(&lookup.output.path, table.element, table.is_1d, &rows)
}

fn scan<T: Summable>(device: &Device, input: &Array, options: Scan, output: &Output) -> Result<()> {
    let sums = input.to_matrix::<T>(device)?.prefix_sum(options)?;
    save(&output.path, input.element, input.is_1d, &sums)
}

fn concat<T: Pod>(device: &Device, inputs: &[Array], axis: u8, output: &Output) -> Result<()> {
    let first = &inputs[0];
    check_same_dimensions(inputs)?;
    let parts = upload::<T>(device, inputs)?;
    let joined = if axis == 0 { cumat::concat_rows(&parts) } else { cumat::concat_cols(&parts) };
    save(&output.path, first.element, first.is_1d, &joined?)
}

fn pack<T: Pod>(device: &Device, inputs: &[Array], align: Align, output: &Output) -> Result<()> {
    let shapes: Vec<_> = inputs.iter().map(|input| input.shape).collect();
    let packed = PackPlan::new(device, &shapes, align)?.pack(&upload::<T>(device, inputs)?)?;
    save(&output.path, inputs[0].element, true, &packed)
}

fn scatter<T: Pod>(
    device: &Device,
    dst: &Array,
    indices: &Indices,
    src: &Array,
    output: &Output,
) -> Result<()> {
    let mut matrix = dst.to_matrix::<T>(device)?;
    matrix.scatter_rows(indices, &src.to_matrix(device)?)?;
    save(&output.path, dst.element, dst.is_1d, &matrix)
}

fn scatter_add<T: Summable<Accumulator: From<u8>>>(
    device: &Device,
    dst: &Array,
    indices: &Indices,
    src: &Array,
    output: &Output,
) -> Result<()> {
    let mut matrix = dst.to_matrix::<T>(device)?;
    matrix.scatter_add_rows(indices, &src.to_matrix(device)?, 1.into())?;
    save(&output.path, dst.element, dst.is_1d, &matrix)
}

fn check_same_dimensions(inputs: &[Array]) -> Result<()> {
    let first = &inputs[0];
    if let Some(other) = inputs.iter().find(|input| input.is_1d != first.is_1d) {
        bail!("{} and {} must be both 1-D or both 2-D", first.path.display(), other.path.display());
    }
    Ok(())
}

fn upload<T: Pod>(device: &Device, inputs: &[Array]) -> Result<Vec<Matrix<T>>> {
    inputs.iter().map(|input| input.to_matrix(device)).collect()
}

fn check_axis(input: &Array, axis: u8) -> Result<u8> {
    ensure!(axis == 0 || !input.is_1d, "{} is 1-D, so --axis must be 0", input.path.display());
    Ok(axis)
}

fn load_parts(paths: &[PathBuf]) -> Result<Vec<Array>> {
    let parts = paths.iter().map(|path| Array::load(path)).collect::<Result<Vec<_>>>()?;
    if let Some(other) = parts.iter().find(|part| part.element != parts[0].element) {
        let [first, other] =
            [&parts[0], other].map(|it| format!("{} holds {}", it.path.display(), it.element));
        bail!("{first}, but {other}; all inputs must have one type");
    }
    Ok(parts)
}

fn load_indices(device: &Device, path: &Path) -> Result<Indices> {
    let array = &Array::load(path)?;
    let (rows, cols) = array.shape;
    ensure!(
        rows.min(cols) <= 1,
        "{} is {rows} x {cols}, but indices must be 1-D, one row or one column",
        path.display()
    );
    by_integer!(array, to_indices(device, array))
}

fn to_indices<N: Pod, I: IntegerIndex + From<N>>(
    device: &Device,
    array: &Array,
) -> Result<Indices> {
    Ok(Indices::from_slice(device, &widen::<N, I>(array)?)?)
}

/// The elements row after row, in a wider type.
fn widen<N: Pod, I: From<N>>(array: &Array) -> Result<Vec<I>> {
    Ok(array.to_matrix::<N>(&Device::cpu())?.to_vec()?.into_iter().map(I::from).collect())
}
