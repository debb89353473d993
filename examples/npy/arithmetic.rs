//! The commands that compute: reductions, scans, softmax and casts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Subcommand, ValueEnum};
use cumat::{Device, Error, Matrix, Numeric, Over, Real, Scan, Scannable, op};
use npyz::TypeChar::Float;

use crate::axes::{at_least_1d, broadcast, common_dims, in_c_order};
use crate::bags::{AlongOrWithin, Lines};
use crate::common::array::{Array, Element};
use crate::types::{self, BOOL, Overflow, by_type, converted, floating, widened};
use crate::{Files, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Reduce along an axis, which the result lacks: numpy.sum and its like. Bags give a result each, and empty
    /// ones 0.
    Reduce {
        #[arg(long)]
        op: Reduction,
        #[command(flatten)]
        along: AlongOrWithin,
        #[command(flatten)]
        files: Files,
    },
    /// Take running sums, products, minima or maxima: numpy.cumsum and its like.
    Scan {
        /// The default is a sum in which 32-bit integers keep their type.
        #[arg(long)]
        op: Option<Running>,
        /// Leave each element out of its own result.
        #[arg(long)]
        exclusive: bool,
        #[command(flatten)]
        course: Course,
        #[command(flatten)]
        files: Files,
    },
    /// Compute h = a * h + b along an axis, from zero.
    Recur {
        #[command(flatten)]
        course: Course,
        a: PathBuf,
        b: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Take the softmax along an axis.
    Softmax {
        /// Take its logarithm.
        #[arg(long)]
        log: bool,
        #[command(flatten)]
        along: AlongOrWithin,
        #[command(flatten)]
        files: Files,
    },
    /// Convert to another type: astype, but a value that an integer type cannot hold is an error.
    Cast {
        /// NumPy's name for it, such as int32.
        #[arg(long, value_name = "DTYPE", value_parser = types::parse)]
        to: Element,
        /// Give such a value the nearest integer of the type instead, and a NaN 0.
        #[arg(long)]
        saturate: bool,
        #[command(flatten)]
        files: Files,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
    /// It divides by the count.
    Var,
    Logsumexp,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Running {
    Sum,
    Prod,
    Min,
    Max,
}

#[derive(clap::Args)]
pub struct Course {
    #[command(flatten)]
    along: AlongOrWithin,
    /// Start from the far end.
    #[arg(long)]
    reverse: bool,
}

pub fn run(device: &Device, command: &Command) -> Result<()> {
    match command {
        Command::Reduce { op, along, files: Files { input, output } } => {
            let input = at_least_1d(Array::load(input)?);
            let (lines, element) = (&Lines::new(device, &input, along)?, input.element);
            if *op == Reduction::Logsumexp {
                let input = converted(device, input, floating(element))?;
                return by_type!(
                    floats,
                    input.element,
                    log_sum_exp(device, lines, input, &output.path)
                );
            }
            by_type!(all, element, reduce(device, lines, input, *op, &output.path))
        }
        Command::Scan { op, exclusive, course, files: Files { input, output } } => {
            let input = at_least_1d(Array::load(input)?);
            let (lines, element) = (Lines::new(device, &input, &course.along)?, input.element);
            let (terms, over) = (&lines.fold.apply(input)?, lines.scan(*exclusive, course.reverse));
            let totals = match op {
                None if element.bytes == 4 => {
                    by_type!(wide, element, prefix_sum(device, terms, over))
                }
                _ => by_type!(all, element, scan(device, terms, over, op.unwrap_or(Running::Sum))),
            }?;
            lines.fold.undo(totals)?.save(&output.path)
        }
        Command::Recur { course, a, b, output } => {
            let (a, b) = (Array::load(a)?, Array::load(b)?);
            let Some(dims) = common_dims(&a.dims, &b.dims) else {
                bail!("{a}, but {b}; they must have one shape, or broadcast to one")
            };
            let element = common_float(a.element, b.element);
            let [a, b] =
                [a, b].map(|it| broadcast(converted(device, it, element)?, &dims).map(at_least_1d));
            let (a, b) = (a?, b?);
            let lines = Lines::new(device, &b, &course.along)?;
            let (fold, over) = (&lines.fold, lines.scan(false, course.reverse));
            let states =
                by_type!(floats, element, recur(device, &fold.apply(a)?, &fold.apply(b)?, over))?;
            Array { dims, ..fold.undo(states)? }.save(&output.path)
        }
        Command::Softmax { log, along, files: Files { input, output } } => {
            let input = Array::load(input)?;
            let (dims, element) = (input.dims.clone(), floating(input.element));
            let input = at_least_1d(converted(device, input, element)?);
            let lines = Lines::new(device, &input, along)?;
            let shares = by_type!(
                floats,
                element,
                softmax(device, &lines.fold.apply(input)?, lines.over(), *log)
            )?;
            Array { dims, ..lines.fold.undo(shares)? }.save(&output.path)
        }
        Command::Cast { to, saturate, files: Files { input, output } } => {
            let overflow = if *saturate { Overflow::Saturate } else { Overflow::Fail };
            let cast = types::cast(device, Array::load(input)?, *to, overflow);
            let cast = cast.map_err(|error| match error.downcast_ref() {
                Some(Error::Unrepresentable { value, position, .. }) => anyhow::anyhow!(
                    "{to} cannot hold {value}, at position {position}; choose a type that can, or pass --saturate"
                ),
                _ => error,
            });
            in_c_order(cast.with_context(|| format!("cannot cast {}", input.display()))?)?
                .save(&output.path)
        }
    }
}

/// NumPy's type for a product of the two if either is a float, and otherwise `float64`.
fn common_float(first: Element, second: Element) -> Element {
    let bytes = |it: Element| if it.kind == Float { it.bytes } else { (2 * it.bytes).min(8) };
    match first.kind == Float || second.kind == Float {
        true => Element { kind: Float, bytes: bytes(first).max(bytes(second)) },
        false => types::FLOAT64,
    }
}

fn reduce<T: Numeric>(
    device: &Device,
    lines: &Lines,
    input: Array,
    op: Reduction,
    path: &Path,
) -> Result<()> {
    let (element, fold, over, dims) =
        (input.element, &lines.fold, lines.over(), &lines.reduced_dims());
    let x = fold.upload::<T>(device, input)?;
    match op {
        Reduction::Sum => fold.save(path, widened(element, 8), dims, &x.reduce(over, op::Sum)?),
        Reduction::Min => fold.save(path, element, dims, &x.reduce(over, op::Min)?),
        Reduction::Max => fold.save(path, element, dims, &x.reduce(over, op::Max)?),
        Reduction::Mean => fold.save(path, floating(element), dims, &x.reduce(over, op::Mean)?),
        _ => fold.save(path, floating(element), dims, &x.reduce(over, op::MeanVar)?.variance),
    }
}

fn log_sum_exp<T: Real>(device: &Device, lines: &Lines, input: Array, path: &Path) -> Result<()> {
    let (element, x) = (input.element, lines.fold.upload::<T>(device, input)?);
    lines.fold.save(path, element, &lines.reduced_dims(), &x.reduce(lines.over(), op::LogSumExp)?)
}

fn prefix_sum<T: Scannable<op::Sum>>(
    device: &Device,
    lines: &Array,
    over: Over<Scan>,
) -> Result<Array> {
    lines.with_values(&lines.to_matrix::<T>(device)?.scan(over, op::Sum)?)
}

fn scan<T>(device: &Device, lines: &Array, over: Over<Scan>, op: Running) -> Result<Array>
where
    T: Numeric + Scannable<op::Min> + Scannable<op::Max>,
    T: Scannable<op::Sum, T::Sum> + Scannable<op::Product, T::Sum>,
{
    let x = lines.to_matrix::<T>(device)?;
    let mut totals = match op {
        // An exclusive minimum of booleans starts from 255.
        Running::Min if lines.element == BOOL => {
            let bytes = lines.with_values(&x.scan(over, op::Min)?)?;
            return Ok(Array { bytes: bytes.bytes.iter().map(|&it| it.min(1)).collect(), ..bytes });
        }
        Running::Min => return lines.with_values(&x.scan(over, op::Min)?),
        Running::Max => return lines.with_values(&x.scan(over, op::Max)?),
        Running::Sum | Running::Prod => Matrix::<T::Sum>::zeros(device, x.shape())?,
    };
    match op {
        Running::Sum => x.scan_into(over, op::Sum, &mut totals)?,
        _ => x.scan_into(over, op::Product, &mut totals)?,
    }
    Array::from_matrix(widened(lines.element, 8), lines.dims.clone(), &totals)
}

fn recur<T: Real>(device: &Device, a: &Array, b: &Array, over: Over<Scan>) -> Result<Array> {
    b.with_values(&b.to_matrix::<T>(device)?.recurrence(over, &a.to_matrix::<T>(device)?)?)
}

fn softmax<T: Real>(device: &Device, lines: &Array, over: Over, is_log: bool) -> Result<Array> {
    let x = lines.to_matrix::<T>(device)?;
    lines.with_values(&if is_log { x.log_softmax(over) } else { x.softmax(over) }?)
}
