//! From a case's name to its workload, its clock and its limit.

use anyhow::{Context, Result, bail, ensure};
use cumat::Shape;

use super::{Case, Limit};
use crate::clock::{Clock, Timing};
use crate::data::Element::{self, Bf16, F32, F64, I32, I64, U8, U32, U64};
use crate::data::{Arrangement, Lengths, Lookup, Operand, Picks, Placement, Spread, Values};
use crate::twist::Twist;
use crate::workloads::copy::{Cast, CopyMatrix, Fill};
use crate::workloads::count::{Bincount, Nonzero};
use crate::workloads::draw::Draw;
use crate::workloads::experts::{Combine, Dispatch, DispatchBlocks, Layer};
use crate::workloads::fetch::{Fetch, FetchBack, Source};
use crate::workloads::gather::{Gather, ScatterAlong, TakeAlong};
use crate::workloads::order::{Sort, Unique};
use crate::workloads::own::{OwnFilter, OwnMap, OwnNorm, OwnScan};
use crate::workloads::parts::{Concat, Pack, PackScaled, Parts};
use crate::workloads::pooled_max::PooledMax;
use crate::workloads::quantised::{Dequantise, Quantise, Reading, Stored};
use crate::workloads::reduce::{Reduce, Softmax, Statistic};
use crate::workloads::running::{Recurrence, Running, RunningOperator};
use crate::workloads::scan::Scan;
use crate::workloads::scatter::{HalfUpdate, Scatter, ScatterAdd, ScatterMax};
use crate::workloads::search::{Sample, Search};
use crate::workloads::segmented::{BagWork, OverBags};
use crate::workloads::select::TopK;
use crate::workloads::serve::{LogProb, Serve, Verify};
use crate::workloads::sort_bags::{SortBags, Wanted};
use crate::workloads::tables::{Pass, Tables};
use crate::workloads::train::PooledGather;
use crate::workloads::transfer::{Download, Host, Snapshot, Upload};
use crate::{Workload, operations};

const TABLE_BYTES: usize = 2 << 30;
const OUTPUT_BYTES: usize = 512 << 20;
const FETCHED_BYTES: usize = 64 << 20;
/// A copy or a scan of less than this takes turns with other data, so that no cache holds it.
const UNCACHED_BYTES: usize = 256 << 20;

const NORMAL: Values = Values::Normal { deviation: 1.0 };

const BY_EVENTS: Timing = Timing::new(Clock::Device, 10);
const IN_A_ROW: Timing = Timing::new(Clock::Host, 50);
const FETCHES: Timing = Timing::new(Clock::Host, 5);
const TRANSFERS: Timing = Timing::new(Clock::Host, 20);
const LAUNCHES: Timing = Timing::new(Clock::Host, 2000);

#[derive(Clone, Copy)]
pub struct Sizes {
    pub scale: f64,
}

impl Sizes {
    pub fn case(self, name: &str) -> Result<Case> {
        if let Some(workload) = operations::named(name, self.scale) {
            return Ok(self.beside_a_copy(workload, IN_A_ROW));
        }
        macro_rules! case {
            ($timing:expr, $workload:expr) => {
                self.beside_a_copy(Box::new($workload), $timing)
            };
        }
        Ok(match name.split('-').collect::<Vec<_>>()[..] {
            ["copy"] => {
                case!(BY_EVENTS, self.copy(Operand::f32((1, self.scaled(OUTPUT_BYTES / 4)))))
            }
            ["quantise", name, ref kinds @ .., size] => {
                let src = Operand::new(Bf16, self.shape(size)?).of(NORMAL);
                let src = kinds.iter().try_fold(src, |src, kind| varied(src, kind))?;
                case!(IN_A_ROW, Quantise { src, stored: stored(name)? })
            }
            ["gather", name, result, size] if stored(name).is_ok() => {
                case!(
                    IN_A_ROW,
                    self.dequantise(name, element(result)?, self.shape(size)?, Reading::Gather)?
                )
            }
            ["pool", name, size] if stored(name).is_ok() => {
                let ((bags, bag), cols) = self.shape_and_count(size)?;
                case!(IN_A_ROW, self.dequantise(name, F32, (bags * bag, cols), Reading::Pool(bag))?)
            }
            ["fetch", name, size] if stored(name).is_ok() => {
                let fetch = self.dequantise(name, F32, self.shape(size)?, Reading::Fetch)?;
                let src = Operand::f32((1, fetch.bytes().div_ceil(4)));
                let limit = Some(once(Upload { src, host: Host::PageLocked }));
                Case { workload: Box::new(fetch), timing: FETCHES, limit }
            }
            ["gather", "small"] => {
                let gather = Gather::new(Operand::f32((81_920, 429)), 256, Lookup::Prepared);
                let launch = Limit { is_empty_launch: true, ..once(Fill { len: 1, waits: false }) };
                Case { limit: Some(launch), ..case!(LAUNCHES, gather) }
            }
            ["gather", row] => {
                let table = self.table(row)?;
                case!(BY_EVENTS, Gather::new(table, self.output_rows(table), Lookup::Prepared))
            }
            ["scatter", "add", size, ref kind @ ..] => {
                let src @ Operand { shape: (len, cols), .. } = Operand::f32(self.shape(size)?);
                // Lengths that are typical of such widths.
                let limit = self.at_most(match cols {
                    ..16 => 1 << 16,
                    16..64 => 1 << 17,
                    64..768 => 1 << 20,
                    _ => 50_257,
                });
                let picks = picks(len, limit, kind.first().unwrap_or(&"uniform"))?;
                case!(IN_A_ROW, ScatterAdd { src, picks, lookup: Lookup::Lenient })
            }
            ["update", "bf16", size, ref kind @ ..] if matches!(kind, [] | ["stochastic"]) => {
                let src @ Operand { shape: (len, _), .. } =
                    Operand::new(Element::Bf16, self.shape(size)?);
                let (picks, is_stochastic) = (Picks::uniform(len, len), !kind.is_empty());
                case!(IN_A_ROW, HalfUpdate { src, picks, is_stochastic })
            }
            ["scatter", "max", name, size, ref kind @ ..] => {
                let src @ Operand { shape: (len, _), .. } =
                    Operand::new(element(name)?, self.shape(size)?);
                // As in a graph whose nodes have 16 edges.
                let picks = picks(len, len.div_ceil(16), kind.first().unwrap_or(&"uniform"))?;
                case!(IN_A_ROW, ScatterMax { src, picks })
            }
            ["scatter", size, ref kind @ ..] if size.contains('x') => {
                let src @ Operand { shape: (len, _), .. } = Operand::f32(self.shape(size)?);
                let picks = picks(len, 4 * len, kind.first().unwrap_or(&"distinct"))?;
                case!(IN_A_ROW, Scatter { src, picks, lookup: Lookup::Lenient })
            }
            ["scatter", row] => {
                let table = self.table(row)?;
                let picks = picks(self.output_rows(table), table.shape.0, "distinct")?;
                let src = table.shaped((picks.len, table.shape.1));
                case!(IN_A_ROW, Scatter { src, picks, lookup: Lookup::Prepared })
            }
            ["fetch", ref kind @ .., row] => self.fetch(kind, self.table(row)?)?,
            ["upload", len] => {
                let src = Operand::f32((1, self.count(len)?));
                let limit = Some(once(Upload { src, host: Host::PageLocked }));
                Case { limit, ..case!(TRANSFERS, Upload { src, host: Host::New }) }
            }
            ["download", len] => {
                let src = Operand::f32((1, self.count(len)?));
                let limit = Some(once(Download { src, host: Host::PageLocked }));
                Case { limit, ..case!(TRANSFERS, Download { src, host: Host::New }) }
            }
            ["indices", len] => {
                let limit = Some(once(Fill { len: 1, waits: true }));
                Case { limit, ..case!(TRANSFERS, Snapshot { len: self.count(len)? }) }
            }
            ["scan", name @ ("max" | "product"), ref kinds @ .., size] => {
                let (src, is_down) = self.lines(kinds, size)?;
                let operator =
                    if name == "max" { RunningOperator::Max } else { RunningOperator::Product };
                case!(IN_A_ROW, Running { src, operator, is_down, turns: self.turns(src) })
            }
            ["own", "map", "swiglu", "bf16", size] => {
                case!(IN_A_ROW, OwnMap { src: self.lines(&["bf16"], size)?.0 })
            }
            ["own", lines @ ("rows" | "cols"), "rmsnorm", "bf16", size] => {
                case!(
                    IN_A_ROW,
                    OwnNorm { src: self.lines(&["bf16"], size)?.0, is_down: lines == "cols" }
                )
            }
            ["own", "scan", "affine", ref kinds @ .., size] => {
                let is_down = kinds == ["down"];
                ensure!(is_down || kinds.is_empty(), "the name ends in [-down]-ROWSxCOLS");
                case!(IN_A_ROW, OwnScan { shape: self.shape(size)?, is_down })
            }
            ["own", "filter", len] => {
                case!(IN_A_ROW, OwnFilter { src: Operand::f32((1, self.count(len)?)) })
            }
            ["recurrence", ref kinds @ .., size] => {
                let (b, is_down) = self.lines(kinds, size)?;
                case!(IN_A_ROW, Recurrence { turns: self.turns(b), ..Recurrence::new(b, is_down) })
            }
            ["scan", ref kinds @ .., size] => {
                let (element, timing) = match kinds.strip_prefix(&["down"]).unwrap_or(kinds) {
                    [] => (F32, BY_EVENTS),
                    [name] => (element(name)?, IN_A_ROW),
                    _ => bail!("a scan is scan[-down][-TYPE]-ROWSxCOLS"),
                };
                let src = Operand::new(element, self.shape(size)?);
                let scan = Scan::new(src, kinds.contains(&"down"));
                case!(timing, Scan { turns: self.turns(src), ..scan })
            }
            ["cast", from, to, size, ref kinds @ ..] => {
                let src = Operand::new(element(from)?, self.shape(size)?);
                let src = kinds.iter().try_fold(src, |src, kind| varied(src, kind))?;
                case!(IN_A_ROW, Cast::new(src, element(to)?))
            }
            ["reduce", name, ref kinds @ .., size] => {
                let (src, is_down) = self.lines(kinds, size)?;
                case!(IN_A_ROW, Reduce::new(src, Statistic::named(name)?, is_down))
            }
            [name @ ("softmax" | "logsoftmax"), ref kinds @ .., size] => {
                let (src, is_down) = self.lines(kinds, size)?;
                case!(IN_A_ROW, Softmax { src, is_log: name != "softmax", is_down })
            }
            ["bags", work, ref rest @ ..] if work != "sort" => {
                let shape = rest.iter().position(|it| it.contains('x')).unwrap_or(0);
                let (kinds, [size, bags, mix @ ..]) = rest.split_at(shape) else {
                    bail!("the name is bags-OP[-TYPE]-ROWSxCOLS-BAGS[-LENGTHS]")
                };
                let (src, bags) = (self.lines(kinds, size)?.0, self.count(bags)?);
                let lengths = Lengths::named(mix.first().unwrap_or(&"skewed"))?;
                case!(IN_A_ROW, OverBags { src, bags, lengths, work: BagWork::named(work)? })
            }
            ["pool", ref kinds @ .., name, size] => {
                let ((bags, bag), cols) = self.shape_and_count(size)?;
                let rows = self.scaled((TABLE_BYTES / 4 / cols).min(1 << 24));
                let (table, picks) =
                    (Operand::new(element(name)?, (rows, cols)), Picks::uniform(bags * bag, rows));
                match kinds {
                    [] => {
                        case!(IN_A_ROW, PooledGather { table, picks, bag, lookup: Lookup::Lenient })
                    }
                    ["max"] | ["max", "back"] => {
                        case!(
                            IN_A_ROW,
                            PooledMax { table, picks, bag, is_backward: kinds.len() == 2 }
                        )
                    }
                    _ => bail!("the name is pool[-max[-back]]-TYPE-BAGSxLENGTHxCOLS"),
                }
            }
            ["transpose", name, size] => {
                let (rows, cols) = self.shape(size)?;
                let src = Operand::new(element(name)?, (cols, rows)).placed(Placement::COLUMNS);
                case!(IN_A_ROW, self.copy(src))
            }
            ["search", size] => {
                let (shape, queries) = self.shape_and_count(size)?;
                let search = Search { items: Operand::f32(shape), queries: self.scaled(queries) };
                // It waits for scattered loads, so no copy is its limit.
                Case { limit: None, ..case!(BY_EVENTS, search) }
            }
            ["draw", size, ref kinds @ ..] => case!(IN_A_ROW, draw(self.shape(size)?, kinds)?),
            ["serve", size, ref kinds @ ..] => {
                let (history, kinds) = match kinds {
                    [first, rest @ ..] if first.starts_with('h') => (number(&first[1..])?, rest),
                    _ => (1024, kinds),
                };
                let draw = draw(self.shape(size)?, &[&["k50", "p0.9"], kinds].concat())?;
                case!(IN_A_ROW, Serve::new(draw, history))
            }
            ["logprob", size] => {
                case!(IN_A_ROW, LogProb { logits: draw(self.shape(size)?, &[])?.logits })
            }
            ["verify", size] => {
                let [count, drafts, cols] = size.split('x').collect::<Vec<_>>()[..] else {
                    bail!("the size is BxKxC")
                };
                let drafts = number(drafts)?;
                let Draw { logits, temperature, .. } =
                    draw((self.count(count)? * (drafts + 1), number(cols)?), &[])?;
                case!(IN_A_ROW, Verify { logits, drafts, temperature, noise: 0.3 })
            }
            ["sample", size] => {
                case!(BY_EVENTS, Sample { weights: Operand::f32(self.shape(size)?) })
            }
            [kind @ ("sort" | "argsort"), name, size, ref kinds @ ..] => {
                let keys = Operand::new(element(name)?, self.shape(size)?);
                let keys = if matches!(keys.element, U32 | U64) { keys } else { keys.of(NORMAL) };
                let keys = kinds.iter().try_fold(keys, |keys, kind| varied(keys, kind))?;
                let positions = (kind == "argsort").then_some(U32);
                case!(IN_A_ROW, Sort { keys, positions, is_descending: false })
            }
            ["bags", "sort", len, bags, ref kinds @ ..] => {
                let keys = Operand::f32((1, self.count(len)?)).of(NORMAL);
                let sort = SortBags::new(keys, self.count(bags)?, Wanted::Values);
                case!(IN_A_ROW, kinds.iter().try_fold(sort, |sort, kind| varied_sort(sort, kind))?)
            }
            ["topk", size, ref kinds @ ..] => {
                let (shape, k) = self.shape_and_count(size)?;
                let keys = Operand::f32(shape).of(NORMAL);
                let keys = kinds.iter().try_fold(keys, |keys, kind| varied(keys, kind))?;
                case!(IN_A_ROW, TopK { keys, k: k.min(shape.1) })
            }
            ["moe", kind @ ("dispatch" | "blocks" | "combine"), size, routes] => {
                let (choices, experts) = routes.split_once("of").context("the experts are KofE")?;
                let tokens = Operand::new(Bf16, self.shape(size)?).of(NORMAL);
                let layer = Layer { tokens, choices: number(choices)?, experts: number(experts)? };
                match kind {
                    "dispatch" => case!(IN_A_ROW, Dispatch { layer }),
                    "blocks" => case!(IN_A_ROW, DispatchBlocks { layer, block: 16 }),
                    _ => case!(IN_A_ROW, Combine { layer }),
                }
            }
            ["put", size, taken] => case!(
                IN_A_ROW,
                ScatterAlong { dst: Operand::f32(self.shape(size)?), written: number(taken)? }
            ),
            ["unique", len, limit] => {
                case!(
                    IN_A_ROW,
                    Unique { keys: Picks::uniform(self.count(len)?, self.count(limit)?) }
                )
            }
            ["nonzero", len, ref period @ ..] => {
                let period = number(period.first().unwrap_or(&"2"))?;
                case!(IN_A_ROW, Nonzero::new(U8, self.count(len)?, period))
            }
            ["bincount", len, bins, ref kind @ ..] => {
                let keys =
                    picks(self.count(len)?, number(bins)?, kind.first().unwrap_or(&"uniform"))?;
                case!(IN_A_ROW, Bincount { keys })
            }
            ["take", size] => {
                let (shape, taken) = self.shape_and_count(size)?;
                case!(BY_EVENTS, TakeAlong { src: Operand::f32(shape), taken })
            }
            ["pack", "gpt2"] => case!(BY_EVENTS, Pack { parts: self.gpt2() }),
            ["pack", "8x16M"] => {
                case!(BY_EVENTS, Pack { parts: parts([(1, self.scaled(1 << 24)); 8]) })
            }
            ["pack", "10k", "odd"] => {
                // A multiplicative hash.
                let len =
                    |part: usize| ((part as u32).wrapping_mul(2_654_435_761) >> 19 | 1) as usize;
                let parts = parts((0..self.scaled(10_000)).map(|part| (1, len(part))));
                case!(BY_EVENTS, Pack { parts })
            }
            ["concat", "cols"] => {
                let parts = parts([13, 39, 64, 3].map(|width| (self.scaled(1 << 20), width)));
                case!(BY_EVENTS, Concat { parts, is_side_by_side: true })
            }
            ["train", "scatter", "add", kind, ref row @ ..] => {
                let table = self.table(row.first().unwrap_or(&"512B"))?;
                let len = self.scaled(OUTPUT_BYTES / table.row_bytes());
                let (src, picks) =
                    (table.shaped((len, table.shape.1)), picks(len, table.shape.0, kind)?);
                case!(BY_EVENTS, ScatterAdd { src, picks, lookup: Lookup::Fresh })
            }
            ["train", "pooled", "gather", ref row @ ..] => {
                let (table, bag) = (self.table(row.first().unwrap_or(&"512B"))?, 32);
                let bags = self.scaled(OUTPUT_BYTES / 16 / table.row_bytes());
                let picks = Picks::uniform(bags * bag, table.shape.0);
                case!(BY_EVENTS, PooledGather { table, picks, bag, lookup: Lookup::Prepared })
            }
            ["train", "pack", "gpt2", "bf16"] => {
                case!(BY_EVENTS, PackScaled { parts: self.gpt2(), scale: 0.125 })
            }
            ["tables", pass, kind] => case!(IN_A_ROW, self.tables(pass, kind)?),
            _ => bail!(
                "there is no such case; `cargo bench --bench operations -- --list` has examples"
            ),
        })
    }

    fn beside_a_copy(self, workload: Box<dyn Workload>, timing: Timing) -> Case {
        // A copy as long as the outputs is long enough for its time to be in proportion.
        let len = (workload.bytes() / 2).min(self.longest_copy()) / size_of::<f32>();
        let copy = self.copy(Operand::f32((1, len.max(1))));
        let limit = Limit { calls: workload.bytes() as f64 / copy.bytes() as f64, ..once(copy) };
        Case { workload, timing, limit: Some(limit) }
    }

    fn fetch(self, kind: &[&str], table: Operand) -> Result<Case> {
        let src = table.shaped((self.scaled(FETCHED_BYTES / table.row_bytes()), table.shape.1));
        let picks = |spread| Picks { len: src.shape.0, limit: table.shape.0, spread };
        let (source, spread) = match kind {
            [] => (Source::PageLocked, Spread::Uniform),
            ["pageable"] => (Source::Pageable, Spread::Uniform),
            ["cached"] => (Source::Cached, Spread::Hot { period: 10 }),
            ["back"] => {
                let workload = Box::new(FetchBack { src, picks: picks(Spread::Distinct) });
                let limit = Some(once(Download { src, host: Host::PageLocked }));
                return Ok(Case { workload, timing: FETCHES, limit });
            }
            _ => bail!("a fetch can be pageable, cached or back"),
        };
        let workload = Box::new(Fetch { table, picks: picks(spread), source });
        let limit = Some(once(Upload { src, host: Host::PageLocked }));
        Ok(Case { workload, timing: FETCHES, limit })
    }

    /// Reads this many rows of a table of 2^24, or of as many values if its rows are longer than 128.
    fn dequantise(
        self,
        name: &str,
        result: Element,
        (len, cols): Shape,
        reading: Reading,
    ) -> Result<Dequantise> {
        let rows = self.at_most((1 << 31) / cols.max(128));
        let table = Operand::new(result, (rows, cols)).of(NORMAL);
        Ok(Dequantise { table, stored: stored(name)?, picks: Picks::uniform(len, rows), reading })
    }

    fn tables(self, pass: &str, kind: &str) -> Result<Tables> {
        let pass = match pass {
            "forward" => Pass::Forward,
            "step" => Pass::Step,
            "sums" => Pass::Sums,
            "adagrad" => Pass::Adagrad,
            _ => bail!("the work is forward, step, sums or adagrad"),
        };
        let (count, bag, table) = (26, 8, Operand::f32((self.at_most(1 << 20), 128)));
        let picks = picks(count * self.scaled(8192) * bag, table.shape.0, kind)?;
        Ok(Tables { pass, count, table, picks, bag, learning_rate: 0.01, epsilon: 1e-8 })
    }

    /// The 148 parameter tensors of GPT-2 small.
    fn gpt2(self) -> Parts {
        const WIDTH: usize = 768;
        let norm = [(1, WIDTH); 2];
        let linear = |inputs: usize, outputs: usize| {
            [(inputs * WIDTH, outputs * WIDTH), (1, outputs * WIDTH)]
        };
        let layer = [norm, linear(1, 3), linear(1, 1), norm, linear(1, 4), linear(4, 1)].concat();
        let all = [(50_257, WIDTH), (1024, WIDTH)].into_iter().chain(layer.repeat(12)).chain(norm);
        parts(all.map(|(rows, cols)| (rows, self.scaled(cols))))
    }

    fn copy(self, src: Operand) -> CopyMatrix {
        CopyMatrix { src, dst: Placement::DENSE, turns: self.turns(src) }
    }

    /// The operand of `[-down][-TYPE]-ROWSxCOLS`, and whether its lines are columns.
    fn lines(self, kinds: &[&str], size: &str) -> Result<(Operand, bool)> {
        let element = match kinds.strip_prefix(&["down"]).unwrap_or(kinds) {
            [] => F32,
            [name] => element(name)?,
            _ => bail!("the name ends in [-down][-TYPE]-ROWSxCOLS"),
        };
        let src = Operand::new(element, self.shape(size)?);
        Ok((
            if matches!(element, Bf16 | F32 | F64) { src.of(NORMAL) } else { src },
            kinds.contains(&"down"),
        ))
    }

    fn turns(self, operand: Operand) -> usize {
        operand.turns_in(UNCACHED_BYTES.min(self.longest_copy()))
    }

    fn longest_copy(self) -> usize {
        self.scaled(OUTPUT_BYTES) + (1 << 20)
    }

    fn scaled(self, count: usize) -> usize {
        ((count as f64 * self.scale) as usize).max(1)
    }

    /// For a table that shrinks with its case, but does not grow.
    fn at_most(self, rows: usize) -> usize {
        self.scaled(rows).min(rows)
    }

    fn count(self, text: &str) -> Result<usize> {
        Ok(self.scaled(number(text)?))
    }

    fn shape(self, text: &str) -> Result<Shape> {
        let (rows, cols) = text.split_once('x').context("a shape is ROWSxCOLS")?;
        let (rows, cols) = (number(rows)?, number(cols)?);
        Ok(if rows < 64 { (rows, self.scaled(cols)) } else { (self.scaled(rows), cols) })
    }

    fn shape_and_count(self, text: &str) -> Result<(Shape, usize)> {
        let (shape, count) = text.rsplit_once('x').context("a size is ROWSxCOLSxCOUNT")?;
        Ok((self.shape(shape)?, number(count)?))
    }

    /// From the size of a row, such as `512B`.
    fn table(self, row: &str) -> Result<Operand> {
        let bytes = number(row.strip_suffix('B').context("a row's size ends in B")?)?;
        ensure!(bytes.is_multiple_of(4), "a row is a multiple of 4 bytes");
        Ok(Operand::f32((self.scaled(TABLE_BYTES / bytes), bytes / 4)))
    }

    fn output_rows(self, table: Operand) -> usize {
        self.scaled((OUTPUT_BYTES / table.row_bytes()).min(1 << 25))
    }
}

fn once(workload: impl Workload + 'static) -> Limit {
    Limit { workload: Box::new(workload), calls: 1.0, is_empty_launch: false }
}

fn number(text: &str) -> Result<usize> {
    text.parse()
        .ok()
        .filter(|&it| it > 0)
        .with_context(|| format!("{text} is not a positive number"))
}

fn element(name: &str) -> Result<Element> {
    let found =
        [U8, Bf16, F32, F64, I32, I64, U32, U64].into_iter().find(|it| it.to_string() == name);
    found.with_context(|| format!("{name} is not an element type, nor another word of this case"))
}

fn stored(name: &str) -> Result<Stored> {
    Ok(match name {
        "fp8" => Stored::Fp8,
        "i8" => Stored::I8,
        "packed8" => Stored::Packed8,
        "packed4" => Stored::Packed4,
        _ => bail!("rows are stored as fp8, i8, packed8 or packed4"),
    })
}

fn parts(shapes: impl IntoIterator<Item = Shape>) -> Parts {
    Parts { element: F32, shapes: Vec::from_iter(shapes) }
}

fn picks(len: usize, limit: usize, kind: &str) -> Result<Picks> {
    let spread = match kind {
        "uniform" => Spread::Uniform,
        "distinct" if len <= limit => Spread::Distinct,
        "zipf" => Spread::Zipf { exponent: 1.1 },
        "equal" => Spread::Equal,
        "sorted" => Spread::Sorted,
        _ => bail!("indices are uniform, zipf, equal, sorted or, if there are enough, distinct"),
    };
    Ok(Picks { len, limit, spread })
}

/// Makes rows hostile, column-major, or of another element type.
fn varied(rows: Operand, kind: &str) -> Result<Operand> {
    Ok(match kind {
        "ascending" => rows.arranged(Arrangement::Ascending),
        "descending" => rows.arranged(Arrangement::Descending),
        "equal" => rows.of(Values::Equal),
        "flat" => Twist::Flat.operand(rows),
        "ids" => Twist::Ids.operand(rows),
        "times" => Twist::Times.operand(rows),
        "ties" => rows.of(Values::Under { limit: 50 }),
        "colmajor" => rows.placed(Placement::COLUMNS),
        name => Operand { element: element(name)?, ..rows },
    })
}

/// Changes the lengths of the bags, asks for `positions` or a top-k (`k8`), or varies the keys.
fn varied_sort(sort: SortBags, kind: &str) -> Result<SortBags> {
    if let Ok(lengths) = Lengths::named(kind) {
        return Ok(SortBags { lengths, ..sort });
    }
    Ok(match (kind, kind.strip_prefix('k')) {
        ("positions", _) => SortBags { wanted: Wanted::Positions, ..sort },
        (_, Some(k)) => SortBags { wanted: Wanted::First(number(k)?), ..sort },
        _ => SortBags { keys: varied(sort.keys, kind)?, ..sort },
    })
}

/// `kinds` can add a top-k (`k50`) and a top-p (`p0.9`), or vary the rows.
fn draw(shape: Shape, kinds: &[&str]) -> Result<Draw> {
    let logits = Operand::new(Bf16, shape).of(Values::Normal { deviation: 3.0 });
    let mut draw = Draw { logits, temperature: 0.8, top_k: None, top_p: 1.0 };
    for &kind in kinds {
        match kind.split_at_checked(1) {
            Some(("k", k)) => draw.top_k = Some(number(k)?),
            Some(("p", p)) => draw.top_p = p.parse()?,
            _ => draw.logits = varied(draw.logits, kind)?,
        }
    }
    Ok(draw)
}
