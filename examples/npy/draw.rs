//! The commands that draw from logits, and that score tokens by them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use cumat::{Device, Draw, LogProbs, Logit, Matrix, Random, f16};
use npyz::TypeChar::{Float, Int, Uint};

use crate::Output;
use crate::axes::{Fold, as_row, at_least_1d, in_c_order};
use crate::common::array::Array;
use crate::types::{FLOAT32, FLOAT64, INT64, converted};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// Keep token v only if bit v % 32 of word v / 32 is set: a row of int32 words for each row of logits.
    #[arg(long, value_name = "M")]
    mask: Option<PathBuf>,
    /// A row of tokens for each row of logits, padded with -1, that only the repetition penalty sees.
    #[arg(long, value_name = "P")]
    prompt: Option<PathBuf>,
    /// The same, that all three penalties see.
    #[arg(long, value_name = "H")]
    history: Option<PathBuf>,
    /// Divide the positive logits of those tokens by this, and multiply the others.
    #[arg(long, value_name = "R", default_value_t = 1.0)]
    repetition: f32,
    /// Then take this from a token's logit for each time that it is in the history.
    #[arg(long, value_name = "F", default_value_t = 0.0)]
    frequency: f32,
    /// And this, if it is there at all.
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    presence: f32,
    /// Then divide the logits by this. Zero draws the largest.
    #[arg(long, value_name = "T", default_value_t = 1.0)]
    temperature: f32,
    /// Then keep the K largest. Zero or less keeps all.
    #[arg(long, value_name = "K", default_value_t = 0)]
    top_k: i64,
    /// Then keep the fewest whose share reaches P.
    #[arg(long, value_name = "P", default_value_t = 1.0)]
    top_p: f32,
    /// Then keep those with at least P times the largest probability.
    #[arg(long, value_name = "P", default_value_t = 0.0)]
    min_p: f32,
    /// For the generator. Each row gets a number of its own from it.
    #[arg(long, value_name = "S")]
    seed: u64,
    /// Rows run along the last axis. A 1-D array is one row.
    logits: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct ScoreArguments {
    /// Give the number of logits that are at least as large as the token's instead.
    #[arg(long)]
    rank: bool,
    /// Rows run along the last axis. A 1-D array is one row.
    logits: PathBuf,
    /// One for each row. A token of -1 gives 0.
    tokens: PathBuf,
    #[command(flatten)]
    output: Output,
}

/// Rows of `f16` or `f32`, and what takes their place in a result.
struct Logits {
    rows: Array,
    fold: Fold,
    line: &'static [usize],
}

impl Logits {
    /// Other types are narrowed, after a shift if the result `is_shiftable`.
    fn load(device: &Device, path: &Path, is_shiftable: bool) -> Result<Self> {
        let logits = Array::load(path)?;
        let (fold, line): (_, &[_]) =
            (Fold::rows(&logits, -1)?, if logits.dims.len() == 1 { &[1] } else { &[] });
        let rows = fold.apply(logits)?;
        let rows = match (rows.element.kind, rows.element.bytes) {
            (Float, 2 | 4) => rows,
            _ if is_shiftable => narrowed(device, rows)?,
            _ => converted(device, rows, FLOAT32)?,
        };
        Ok(Self { rows, fold, line })
    }
}

pub fn run(device: &Device, arguments: &Arguments) -> Result<()> {
    // The repetition penalty depends on how far from zero a logit is.
    let Logits { rows, fold, line } =
        Logits::load(device, &arguments.logits, arguments.repetition == 1.0)?;
    let draw = if rows.element == FLOAT32 { draw::<f32> } else { draw::<f16> };
    fold.save(&arguments.output.path, INT64, line, &draw(device, &rows, arguments)?)
}

pub fn score(device: &Device, arguments: &ScoreArguments) -> Result<()> {
    fn of<T: Logit>(rows: &Array, tokens: &Matrix<i64>, results: LogProbs) -> Result<()> {
        Ok(rows.to_matrix::<T>(&tokens.device())?.log_probs_into(Draw::new(), tokens, results)?)
    }
    let Logits { rows, fold, line } = Logits::load(device, &arguments.logits, true)?;
    let tokens = as_row(integers(device, &arguments.tokens)?)?.to_matrix(device)?;
    let (count, path) = (rows.dims[0], arguments.tokens.display());
    ensure!(
        tokens.len() == count,
        "{path} has {} tokens, but there are {count} rows of logits",
        tokens.len()
    );
    let (mut values, mut ranks) =
        (Matrix::zeros(device, (count, 1))?, Matrix::<i64>::zeros(device, (count, 1))?);
    let of = if rows.element == FLOAT32 { of::<f32> } else { of::<f16> };
    of(&rows, &tokens, LogProbs::new(&mut values).ranks(&mut ranks))?;
    match arguments.rank {
        true => fold.save(&arguments.output.path, INT64, line, &ranks),
        false => fold.save(&arguments.output.path, FLOAT32, line, &values),
    }
}

fn integers(device: &Device, path: &Path) -> Result<Array> {
    let array = at_least_1d(Array::load(path)?);
    // `numpy.array([])` holds floats.
    let is_valid = matches!(array.element.kind, Int | Uint) || array.bytes.is_empty();
    ensure!(is_valid, "{} holds {}, but must hold integers", path.display(), array.element);
    converted(device, array, INT64)
}

/// The lines along the last axis, whose items must all be `valid`. `what` says what those are.
fn lines(device: &Device, path: &Path, (valid, what): (Range<i64>, &str)) -> Result<Matrix<i32>> {
    let array = integers(device, path)?;
    let lines = in_c_order(Fold::rows(&array, -1)?.apply(array)?)?;
    let items = lines.values::<i64>();
    if let Some(item) = items.iter().find(|it| !valid.contains(it)) {
        bail!("{} has {item}, but must hold {what}", path.display());
    }
    let words = Vec::from_iter(items.into_iter().map(|it| it as i32));
    Ok(Matrix::from_slice(device, (lines.dims[0], lines.dims[1]), &words)?)
}

/// cumat draws in `f32`. A row's largest logit is subtracted first, which leaves the softmax as it is, so that
/// the likely tokens keep their differences however far from zero they are.
fn narrowed(device: &Device, rows: Array) -> Result<Array> {
    let rows = in_c_order(converted(device, rows, FLOAT64)?)?;
    let mut logits = rows.values::<f64>();
    for row in logits.chunks_mut(rows.dims[1].max(1)) {
        let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        if largest.is_finite() {
            row.iter_mut().for_each(|logit| *logit -= largest);
        }
    }
    converted(device, Array { bytes: bytemuck::cast_slice(&logits).to_vec(), ..rows }, FLOAT32)
}

fn draw<T: Logit>(device: &Device, rows: &Array, arguments: &Arguments) -> Result<Matrix<i64>> {
    let Arguments { temperature, top_k, top_p, min_p, seed, .. } = *arguments;
    let load = |path: &Option<PathBuf>, items| {
        path.as_ref().map(|it| lines(device, it, items)).transpose()
    };
    let tokens = format!("-1 or tokens under {}", rows.dims[1]);
    let [prompt, history] = [&arguments.prompt, &arguments.history]
        .map(|it| load(it, (-1..rows.dims[1] as i64, &tokens)));
    let (prompt, history, mask) =
        (prompt?, history?, load(&arguments.mask, (i32::MIN.into()..1 << 32, "words of 32 bits"))?);
    let mut options = Draw::new().temperature(temperature).top_k(top_k).top_p(top_p).min_p(min_p);
    options =
        options.repetition_penalty(arguments.repetition).frequency_penalty(arguments.frequency);
    options = options.presence_penalty(arguments.presence);
    options = prompt.iter().fold(options, Draw::prompt);
    options = history.iter().fold(options, Draw::history);
    options = mask.iter().fold(options, Draw::mask);
    let mut state = Matrix::from_slice(device, (1, 2), &[seed, 0])?;
    Ok(rows.to_matrix::<T>(device)?.draw(options, Random::philox(&mut state))?)
}
