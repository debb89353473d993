//! Checks and declares the operands of a draw, and describes them to both kinds of device.

use bytemuck::Zeroable;
use cumat_kernels::divisor::Divisor;
use cumat_kernels::draw::rules::{Filters, Setting, Settings, is_share, is_temperature};
use cumat_kernels::draw::server::rules::is_repetition;
use cumat_kernels::draw::server::score::Scores;
use cumat_kernels::draw::server::{Edits, Lists, Requests};
use cumat_kernels::draw::{Batch, GROUP};
use cumat_kernels::integers::Integers;
use cumat_kernels::lines::Lines;

use super::options::{List, Options};
use super::per_row::{Value, column, constant, invalid};
use crate::base::limits::{MAX_DRAFTS, MAX_DRAWN_COLUMNS, MAX_LISTED_TOKENS};
use crate::base::number::ElementType;
use crate::base::{Error, Region, Result, Shape, check_limit};
use crate::ops::sampling::random::{self, Source};
use crate::runtime::{Call, Input};

/// The penalties that change nothing.
const NO_PENALTIES: [f32; 3] = [1.0, 0.0, 0.0];

/// A draw, or the scoring of given tokens.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub element: ElementType,
    pub logits: Region,
    /// With no scratch memory yet.
    pub requests: Requests,
    /// Whether a mask, a bias or a penalty may change a logit.
    pub is_edited: bool,
    /// Whether a bias or a penalty may.
    pub is_patched: bool,
    /// The drafts' probabilities.
    pub proposals: Option<Region>,
    /// The caller's tokens, if they are to be read rather than written.
    pub given: Option<Region>,
    pub scores: Option<Scores>,
    /// Whether those are of the logits as they are stored.
    pub are_scores_raw: bool,
}

impl Job {
    /// Declares the logits and the options. It has no random numbers, tokens or scores yet.
    pub(super) fn new<'a>(
        call: &mut Call<'a>,
        (element, logits): (ElementType, Input<'a>),
        options: &Options<'a>,
    ) -> Result<Self> {
        let logits = call.read(logits)?;
        let (logit_rows, cols) = logits.shape();
        check_limit(call.operation, "logits in a row", MAX_DRAWN_COLUMNS, cols)?;
        let rows = options
            .rows
            .map(|it| call.read(it.into_row(call.operation, "the rows")?))
            .transpose()?;
        let drafts = options.drafts.map(|it| call.read(it)).transpose()?;
        let shape @ (count, positions) = result_shape(call, logit_rows, rows, drafts)?;
        let proposals = options.draft_probs.map(|it| call.read(it)).transpose()?;
        if let Some(proposals) = proposals {
            needs(call, "draft_probs", "drafts", drafts.is_some())?;
            call.check_shape(
                "the drafts' probabilities",
                (count * (positions - 1), cols),
                proposals,
            )?;
        }
        let batch = Batch {
            logits: logits.as_lines(),
            rows: (count * positions) as u64,
            cols: cols as u32,
            settings: settings(call, options, count)?,
            ..Zeroable::zeroed()
        };
        let is_on = |(it, off): (&Option<_>, _)| {
            it.is_some_and(|it| !matches!(it, Value::One(it) if it == off))
        };
        let is_penalised = options.penalties.iter().zip(NO_PENALTIES).any(is_on);
        let has_tokens =
            options.prompt.tokens.or(options.history.tokens).or(options.drafts).is_some();
        needs(call, "a penalty", "history", has_tokens || !is_penalised)?;
        let mut edits = edits(call, options, shape, cols)?;
        if !is_penalised {
            (edits.prompt, edits.history) = Zeroable::zeroed();
        }
        let is_patched = is_penalised || edits.biased.room > 0;
        let requests = Requests {
            batch,
            positions: Divisor::new(positions as u64),
            logit_rows: if cols == 0 { 0 } else { logits.rows },
            rows: integers(rows.map(Region::t)),
            drafts: integers(drafts),
            edits,
            patches: Zeroable::zeroed(),
        };
        Ok(Self {
            element,
            logits,
            requests,
            is_edited: is_patched || options.masks.is_some(),
            is_patched,
            proposals: proposals.filter(|it| !it.is_empty()),
            given: None,
            scores: None,
            are_scores_raw: false,
        })
    }

    /// That of the tokens: a row for each request.
    pub fn shape(&self) -> Shape {
        let positions = self.requests.positions.get();
        ((self.requests.batch.rows / positions) as usize, positions as usize)
    }

    pub(super) fn draw_by<'a>(&mut self, call: &mut Call<'a>, random: Source<'a>) -> Result<()> {
        let (shape, batch) = (self.shape(), &mut self.requests.batch);
        match random {
            Source::Philox(state) => batch.states = random::declare(call, state, shape.0)?,
            Source::Uniforms(uniforms) => {
                let uniforms = call.read(uniforms)?;
                let name = if shape.1 == 1 {
                    "the column of uniform numbers"
                } else {
                    "the uniform numbers"
                };
                let Region { address, row_stride, col_stride, item_bytes, .. } =
                    shaped(call, name, uniforms, shape)?;
                batch.uniforms = Setting { value: address, stride: row_stride, item_bytes };
                batch.uniform_stride = col_stride;
            }
        }
        Ok(())
    }

    /// Takes the tokens, and returns them with a row for each request.
    pub(super) fn set_tokens(&mut self, call: &Call, tokens: Region) -> Result<Region> {
        let name = if self.shape().1 == 1 { "the column of tokens" } else { "the tokens" };
        let tokens = shaped(call, name, tokens, self.shape())?;
        (self.requests.batch.tokens, self.requests.batch.token_bytes) =
            (tokens.as_lines(), tokens.item_bytes);
        Ok(tokens)
    }

    /// Whether it is a draw from each of some logits' rows, with only a temperature and filters.
    pub fn is_plain(&self) -> bool {
        let Requests { rows, positions, .. } = self.requests;
        let has_own_rows = rows.width == 0 && positions.get() == 1;
        has_own_rows && !self.is_edited && self.scores.is_none() && !self.logits.is_empty()
    }

    /// Whether some request's filters may drop a token.
    pub fn may_filter(&self) -> bool {
        let Batch { settings, cols, .. } = self.requests.batch;
        let Settings { temperature, top_k, top_p, min_p } = settings;
        let has_column = [temperature, top_k, top_p, min_p].iter().any(|it| it.item_bytes != 0);
        has_column || !Filters::new(&settings, cols, |it| it.value).is_some_and(|it| it.keep_all())
    }
}

/// The same requests with no edit, temperature or filter.
pub(super) fn raw(requests: Requests) -> Requests {
    let (one, zero) = (constant(1f32.to_bits().into()), constant(0));
    let settings = Settings { temperature: one, top_k: zero, top_p: one, min_p: zero };
    let edits = Edits { penalties: [one, zero, zero], ..Zeroable::zeroed() };
    Requests {
        batch: Batch { settings, ..requests.batch },
        edits,
        patches: Zeroable::zeroed(),
        ..requests
    }
}

/// A matrix of this shape. If that is a column, a row will do too.
pub(super) fn shaped(call: &Call, name: &str, found: Region, shape: Shape) -> Result<Region> {
    let found = found.t_if(shape.1 == 1 && found.shape() == (1, shape.0));
    call.check_shape(name, shape, found).map(|()| found)
}

pub(super) fn integers(region: Option<Region>) -> Integers {
    Integers { lines: Region::lines_if_any(region), width: region.map_or(0, |it| it.item_bytes) }
}

/// The requests, and the tokens of each.
fn result_shape(
    call: &Call,
    logit_rows: usize,
    rows: Option<Region>,
    drafts: Option<Region>,
) -> Result<Shape> {
    let Some(drafts) = drafts else { return Ok((rows.map_or(logit_rows, |it| it.shape().1), 1)) };
    let (count, most) = drafts.shape();
    check_limit(call.operation, "drafts of a request", MAX_DRAFTS, most)?;
    match rows {
        Some(rows) => call.check_shape("the drafts", (rows.shape().1, most), drafts)?,
        None if count.checked_mul(most + 1) == Some(logit_rows) => {}
        None => {
            let reason = format_args!(
                "the logits have {logit_rows} rows, but {count} requests with {most} drafts need {} each; \
                 give that many, or name each request's first with `rows`",
                most + 1
            );
            return Err(Error::layout(call.operation, reason));
        }
    }
    Ok((count, most + 1))
}

fn settings<'a>(call: &mut Call<'a>, options: &Options<'a>, rows: usize) -> Result<Settings> {
    let finite = "use a finite one from 0 up, where 0 gives the largest logit";
    Ok(Settings {
        temperature: options.temperature.declare(
            call,
            ("the temperature", rows),
            (is_temperature, finite),
        )?,
        top_p: options.top_p.declare(
            call,
            ("top-p", rows),
            (is_share, "use 0 to 1, where 1 is no filter"),
        )?,
        min_p: options.min_p.declare(
            call,
            ("min-p", rows),
            (is_share, "use 0 to 1, where 0 is no filter"),
        )?,
        top_k: match options.top_k {
            Value::One(k) => constant(k.max(0) as u64),
            Value::Column(values) => column(call, "top-k", values, rows)?,
        },
    })
}

fn edits<'a>(
    call: &mut Call<'a>,
    options: &Options<'a>,
    shape: Shape,
    cols: usize,
) -> Result<Edits> {
    let rows = shape.0;
    let mut penalty = |which: usize, name, rule| {
        let value = options.penalties[which].unwrap_or(Value::One(NO_PENALTIES[which]));
        value.declare(call, (name, rows), rule)
    };
    let finite = (f32::is_finite as fn(_) -> _, "use a finite one, where 0 is none");
    let penalties = [
        penalty(
            0,
            "the repetition penalty",
            (is_repetition, "use a finite one above 0, where 1 is none"),
        )?,
        penalty(1, "the frequency penalty", finite)?,
        penalty(2, "the presence penalty", finite)?,
    ];
    let mut edits = Edits {
        biased: lists(call, ("bias", "the biased tokens"), options.biased, rows)?,
        prompt: lists(call, ("prompt", "the prompt"), options.prompt, rows)?,
        history: lists(call, ("history", "the history"), options.history, rows)?,
        penalties,
        ..Zeroable::zeroed()
    };
    if let Some((biases, tokens)) = options.biases.zip(options.biased.tokens) {
        let biases = call.read(biases)?;
        call.check_shape("the biases", tokens.shape(), biases)?;
        edits.biases = shared_or_each(call, "the biases", biases, rows)?;
    }
    needs(call, "mask_of", "mask", options.masks.is_some() || options.mask_of.is_none())?;
    if let Some(masks) = options.masks {
        let (masks, words) = (call.read(masks)?, cols.div_ceil(GROUP));
        if masks.shape().1 < words {
            let reason = format_args!(
                "a mask has {} words, but {cols} logits need {words}; widen the masks, or draw from only the \
                 columns that they cover",
                masks.cols
            );
            return Err(Error::layout(call.operation, reason));
        }
        (edits.masks, edits.mask_count) = (masks.as_lines(), masks.rows);
        match options.mask_of {
            Some(mask_of) => {
                let mask_of = call.read(mask_of)?;
                edits.mask_of = integers(Some(shaped(call, "the masks' numbers", mask_of, shape)?));
            }
            None => {
                edits.masks = shared_or_each(call, "the masks", masks, rows * shape.1)?;
                edits.mask_count = (rows * shape.1) as u64;
            }
        }
    }
    Ok(edits)
}

fn lists<'a>(
    call: &mut Call<'a>,
    (option, name): (&str, &str),
    list: List<'a>,
    rows: usize,
) -> Result<Lists> {
    needs(call, "a length", option, list.tokens.is_some() || list.len.is_none())?;
    let Some(tokens) = list.tokens else { return Ok(Lists::zeroed()) };
    let (room, tokens) = (tokens.region.cols, call.read(tokens)?);
    check_limit(call.operation, "tokens in a list", MAX_LISTED_TOKENS, room as usize)?;
    let tokens =
        Integers { lines: shared_or_each(call, name, tokens, rows)?, width: tokens.item_bytes };
    match list.len.unwrap_or(Value::One(room.into())) {
        Value::One(len) if (0..=room.into()).contains(&len) => {
            Ok(Lists { tokens, room: len as u64, lens: constant(len as u64) })
        }
        Value::One(len) => {
            Err(invalid(call, format_args!("the length of {name} is {len}; use 0 to {room}")))
        }
        Value::Column(lens) => {
            Ok(Lists { tokens, room, lens: column(call, "the lengths", lens, rows)? })
        }
    }
}

/// A line for each of `rows`, from a matrix that has so many, or one for all.
fn shared_or_each(call: &Call, name: &str, found: Region, rows: usize) -> Result<Lines> {
    if found.rows == 1 {
        return Ok(Lines { line_stride: 0, ..found.as_lines() });
    }
    call.check_shape(name, (rows, found.shape().1), found).map(|()| found.as_lines())
}

/// An option that would do nothing without another is a mistake.
fn needs(call: &Call, option: &str, other: &str, is_met: bool) -> Result<()> {
    if is_met {
        Ok(())
    } else {
        Err(invalid(call, format_args!("{option} does nothing alone; set `{other}` too")))
    }
}
