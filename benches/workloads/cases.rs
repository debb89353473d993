//! The named cases of the comparison. `docs/performance.md` describes them.

use anyhow::{Context, Result, bail};
use cumat::{Device, Matrix, Scan, Shape, bf16};

use super::experts::{self, Layer};
use super::fetch::{self, Source};
use super::{
    Arena, Clock, Placement, Timing, count, order, scatter, search, select, tables, train, transfer,
};

pub const STANDARD: &[&str] = &[
    "gather-4B",
    "gather-16B",
    "gather-64B",
    "gather-128B",
    "gather-400B",
    "gather-512B",
    "gather-1536B",
    "gather-1716B",
    "gather-4096B",
    "gather-65536B",
    "gather-small",
    "scan-8388608x16",
    "scan-1048576x128",
    "scan-312861x429",
    "scan-32768x4096",
    "scan-1024x128256",
    "scan-64x128256",
    "scan-8x16777216",
    "scan-1x134217728",
    "scan-down-1048576x128",
    "scan-down-32768x4096",
    "scan-down-f32-16384x4097",
    "scan-bf16-4096x50257",
    "transpose-u8-16384x16384",
    "transpose-bf16-8191x8193",
    "scatter-64x512",
    "scatter-4096x512",
    "scatter-1048576x128",
    "scatter-262144x429",
    "scatter-add-256x768",
    "scatter-add-8192x768",
    "scatter-add-65536x64",
    "scatter-add-2097152x16",
    "scatter-add-4194304x1",
    "search-256x128256x1",
    "search-1x1048576x4194304",
    "sample-1x128256",
    "sample-256x128256",
    "draw-1x128256",
    "draw-64x128256",
    "draw-256x128256",
    "draw-1x128256-k50-p0.9",
    "draw-64x128256-k50-p0.9",
    "draw-256x128256-k50-p0.9",
    "draw-1x128256-p0.9",
    "draw-64x128256-p0.9",
    "draw-256x128256-p0.9",
    "nonzero-67108864",
    "bincount-67108864-256",
    "bincount-67108864-1048576",
    "topk-1x128256x50",
    "topk-64x128256x50",
    "topk-1024x128256x50",
    "topk-1024x128256x1",
    "topk-16384x256x8",
    "topk-256x1048576x1024",
    "moe-dispatch-64x7168-8of256",
    "moe-dispatch-16384x4096-2of8",
    "moe-dispatch-16384x7168-8of256",
    "moe-combine-64x7168-8of256",
    "moe-combine-16384x4096-2of8",
    "moe-combine-16384x7168-8of256",
    "pack-gpt2",
    "pack-8x16M",
    "pack-10k-odd",
    "concat-cols",
    "fetch-64B",
    "fetch-400B",
    "fetch-512B",
    "fetch-1716B",
    "fetch-4096B",
    "fetch-65536B",
    "fetch-pageable-1716B",
    "fetch-cached-512B",
    "fetch-back-65536B",
    "upload-262144",
    "download-262144",
    "download-2097152",
    "train-scatter-add-uniform",
    "train-scatter-add-zipf",
    "train-pooled-gather",
    "train-pack-gpt2-bf16",
    "tables-forward-uniform",
    "tables-step-uniform",
    "tables-step-zipf",
    "tables-adagrad-uniform",
    "sort-u32-1x67108864",
    "argsort-u32-1x67108864",
    "argsort-u64-1x16777216",
    "argsort-u32-1x1048576",
    "argsort-f32-1x16384",
    "argsort-f32-65536x256",
    "argsort-f32-4096x4096",
    "argsort-f32-64x128256",
    "unique-32768-4194304",
    "unique-1048576-4194304",
    "unique-16777216-134217728",
];

const TABLE_BYTES: usize = 2 << 30;
const OUTPUT_BYTES: usize = 512 << 20;
const FETCHED_BYTES: usize = 64 << 20;
const DENSE: [Placement; 2] = [Placement::DENSE; 2];

/// Room for these cases, `scale` times as large.
pub fn arena(device: &Device, cases: &[impl AsRef<str>], scale: f64) -> Result<Arena<f32>> {
    let scaled = |bytes: usize| (bytes as f64 * scale) as usize + (1 << 20);
    let is_lookup = |case: &str| case.contains("gather") || case.starts_with("fetch");
    let has_table = cases.iter().any(|case| is_lookup(case.as_ref()));
    Arena::new(
        device,
        scaled(if has_table { TABLE_BYTES } else { OUTPUT_BYTES }),
        scaled(OUTPUT_BYTES),
    )
}

/// Times a case and its limit. The numbers in a name are free, as in `gather-520B` or `scan-7x999`.
/// `scale` multiplies the rows or parts or, where there are few, their length.
pub fn measure(arena: &mut Arena<f32>, name: &str, scale: f64, checks: bool) -> Result<Clock> {
    let timing = match name {
        "gather-small" => Timing { wall: true, calls: 2000, samples: 7 },
        _ if name.starts_with("fetch") => Timing { wall: true, calls: 5, samples: 7 },
        _ if is_transfer(name) => Timing { wall: true, calls: 20, samples: 7 },
        _ if counts_calls(name) || name.starts_with("moe") || name.starts_with("draw") => {
            Timing { wall: true, calls: 50, samples: 7 }
        }
        _ => Timing { wall: false, calls: 10, samples: 7 },
    };
    let mut clock = Clock::new(&arena.device, timing, checks);
    run(arena, &mut clock, name, scale).with_context(|| format!("in case {name}"))?;
    // A search waits for scattered loads, so no copy is its limit.
    if clock.limit_seconds.is_none() && !name.starts_with("search") {
        let mut limit = Clock::new(&arena.device, timing, false);
        // A copy that fills the arena is long enough for its time to be in proportion.
        let len = (clock.bytes / 2 / size_of::<f32>()).min(arena.dst.len());
        super::copy(arena, &mut limit, (1, len), DENSE)?;
        clock.limit_seconds = Some(limit.seconds * clock.bytes as f64 / limit.bytes as f64);
    }
    Ok(clock)
}

fn is_transfer(name: &str) -> bool {
    ["upload", "download", "indices"].iter().any(|kind| name.starts_with(kind))
}

/// Whether the cost of a call counts.
fn counts_calls(name: &str) -> bool {
    let kinds = [
        "sort",
        "argsort",
        "topk",
        "unique",
        "nonzero",
        "bincount",
        "scatter",
        "tables",
        "transpose",
    ];
    let is_typed_scan = name.starts_with("scan") && (name.contains("f32") || name.contains("bf16"));
    is_typed_scan || name.split('-').next().is_some_and(|kind| kinds.contains(&kind))
}

/// Gives a case to a clock.
fn run(arena: &mut Arena<f32>, clock: &mut Clock, name: &str, scale: f64) -> Result<()> {
    let scaled = |count: usize| ((count as f64 * scale) as usize).max(1);
    let table = |row_bytes: &str| -> Result<(Shape, usize)> {
        let bytes: usize =
            row_bytes.strip_suffix('B').context("a row's size ends in B")?.parse()?;
        anyhow::ensure!(bytes > 0 && bytes.is_multiple_of(4), "a row is a multiple of 4 bytes");
        Ok(((scaled(TABLE_BYTES / bytes), bytes / 4), bytes))
    };
    let shape = |shape: &str| -> Result<Shape> {
        let (rows, cols) = shape.split_once('x').context("a shape is ROWSxCOLS")?;
        let (rows, cols) = (rows.parse()?, cols.parse()?);
        Ok(if rows < 64 { (rows, scaled(cols)) } else { (scaled(rows), cols) })
    };
    match name.split('-').collect::<Vec<_>>()[..] {
        ["copy"] => super::copy(arena, clock, (1, scaled(OUTPUT_BYTES / 4)), DENSE),
        ["gather", "small"] => gather_small(arena, clock),
        ["gather", row_bytes] => {
            let (table, bytes) = table(row_bytes)?;
            super::gather(arena, clock, table, scaled((OUTPUT_BYTES / bytes).min(1 << 25)), DENSE)
        }
        ["scatter", "add", size, ref kind @ ..] => {
            scatter::add(arena, clock, shape(size)?, kind.first().unwrap_or(&"uniform"))
        }
        ["scatter", size, ref kind @ ..] if size.contains('x') => {
            scatter::write(arena, clock, shape(size)?, kind.first().unwrap_or(&"distinct"))
        }
        ["scatter", row_bytes] => {
            let (table, bytes) = table(row_bytes)?;
            super::scatter(arena, clock, table, scaled((OUTPUT_BYTES / bytes).min(1 << 25)))
        }
        ["fetch", ref kind @ .., row_bytes] => {
            let (table, bytes) = table(row_bytes)?;
            let rows = scaled(FETCHED_BYTES / bytes);
            match kind {
                [] => fetch::fetch(arena, clock, table, rows, Source::PageLocked),
                ["pageable"] => fetch::fetch(arena, clock, table, rows, Source::Pageable),
                ["cached"] => fetch::fetch(arena, clock, table, rows, Source::Cached),
                ["back"] => fetch::fetch_back(arena, clock, table, rows),
                _ => bail!("there is no such kind of fetch"),
            }
        }
        ["upload", len] => transfer::upload(&arena.device, clock, scaled(len.parse()?)),
        ["download", len] => transfer::download(&arena.device, clock, scaled(len.parse()?)),
        ["indices", len] => transfer::indices(&arena.device, clock, scaled(len.parse()?)),
        ["scan", ref kinds @ .., size] => {
            let (scan, element) = match kinds {
                ["down", element @ ..] => (Scan::down_cols(), element),
                element => (Scan::along_rows(), element),
            };
            match (element, shape(size)?) {
                ([] | ["f32"], shape) => super::scan(arena, clock, shape, scan, DENSE),
                (["bf16"], shape) => {
                    let arena = &mut Arena::<bf16>::for_shape(&arena.device, shape)?;
                    super::scan(arena, clock, shape, scan, DENSE)
                }
                _ => bail!("a scan is of f32 or bf16"),
            }
        }
        ["transpose", element, size] => {
            let (device, shape) = (&arena.device, shape(size)?);
            match element {
                "u8" => super::transpose(&mut Arena::<u8>::for_shape(device, shape)?, clock, shape),
                "bf16" => {
                    super::transpose(&mut Arena::<bf16>::for_shape(device, shape)?, clock, shape)
                }
                "f32" => super::transpose(arena, clock, shape),
                _ => bail!("a transpose is of u8, bf16 or f32"),
            }
        }
        ["search", size] => {
            let (size, queries) = size.rsplit_once('x').context("a size is ROWSxCOLSxQUERIES")?;
            search::search(arena, clock, shape(size)?, scaled(queries.parse()?))
        }
        ["draw", size, ref kinds @ ..] => {
            super::draw::draw(&arena.device, clock, shape(size)?, kinds)
        }
        ["sample", size] => search::sample(arena, clock, shape(size)?),
        [kind @ ("sort" | "argsort"), key, size, ref arrangement @ ..] => {
            order::sort(&arena.device, clock, (key, arrangement), shape(size)?, kind == "argsort")
        }
        ["topk", size, ref kinds @ ..] => {
            let (size, k) = size.rsplit_once('x').context("a size is ROWSxCOLSxK")?;
            let (rows, cols) = shape(size)?;
            select::top_k(&arena.device, clock, (rows, cols), cols.min(k.parse()?), kinds)
        }
        ["moe", kind @ ("dispatch" | "combine"), size, routes] => {
            let (choices, of) = routes.split_once("of").context("the experts are KofE")?;
            let layer =
                Layer { tokens: shape(size)?, choices: choices.parse()?, experts: of.parse()? };
            let work = if kind == "dispatch" { experts::dispatch } else { experts::combine };
            work(&arena.device, clock, layer)
        }
        ["unique", len, limit] => {
            order::unique(&arena.device, clock, scaled(len.parse()?), scaled(limit.parse()?))
        }
        ["nonzero", len, ref period @ ..] => {
            let period = period.first().map_or(Ok(2), |period| period.parse())?;
            count::nonzero(&arena.device, clock, scaled(len.parse()?), period)
        }
        ["bincount", len, bins, ref kind @ ..] => {
            let size = (scaled(len.parse()?), bins.parse()?);
            count::bincount(arena, clock, size, kind.first().unwrap_or(&"uniform"))
        }
        ["take", size] => {
            let (size, taken) = size.rsplit_once('x').context("a size is ROWSxCOLSxTAKEN")?;
            count::take_along(arena, clock, shape(size)?, taken.parse()?)
        }
        ["pack", "gpt2"] => {
            let shapes: Vec<_> = gpt2().map(|(rows, cols)| (rows, scaled(cols))).collect();
            super::pack(arena, clock, &shapes)
        }
        ["pack", "8x16M"] => super::pack(arena, clock, &[(1, scaled(1 << 24)); 8]),
        ["pack", "10k", "odd"] => {
            // A multiplicative hash, which the peers' script repeats.
            let len = |part: usize| ((part as u32).wrapping_mul(2_654_435_761) >> 19 | 1) as usize;
            super::pack(
                arena,
                clock,
                &(0..scaled(10_000)).map(|part| (1, len(part))).collect::<Vec<_>>(),
            )
        }
        ["concat", "cols"] => super::concat_cols(arena, clock, scaled(1 << 20), &[13, 39, 64, 3]),
        ["train", "scatter", "add", kind @ ("uniform" | "zipf"), ref row_bytes @ ..] => {
            let (table, bytes) = table(row_bytes.first().unwrap_or(&"512B"))?;
            let picks = match (kind, scaled(OUTPUT_BYTES / bytes)) {
                ("zipf", len) => train::zipf_indices(len, table.0),
                (_, len) => arena.random_indices(len, table.0),
            };
            train::scatter_add(arena, clock, table, &picks)
        }
        ["train", "pooled", "gather", ref row_bytes @ ..] => {
            let (table, bytes) = table(row_bytes.first().unwrap_or(&"512B"))?;
            train::pooled_gather(arena, clock, table, (scaled(OUTPUT_BYTES / 16 / bytes), 32))
        }
        ["tables", work, kind] => tables::run(arena, clock, work, kind, scaled(8192)),
        ["train", "pack", "gpt2", "bf16"] => {
            let shapes: Vec<_> = gpt2().map(|(rows, cols)| (rows, scaled(cols))).collect();
            train::pack_bf16(arena, clock, &shapes)
        }
        _ => bail!("there is no such case; the standard ones are {}", STANDARD.join(", ")),
    }
}

/// Its limit is the emptiest launch that the API can make: a fill of one element.
fn gather_small(arena: &mut Arena<f32>, clock: &mut Clock) -> Result<()> {
    let mut element = Matrix::zeros(&arena.device, (1, 1))?;
    clock.time_limit(|| element.fill(1.0f32))?;
    super::gather(arena, clock, (81_920, 429), 256, DENSE)
}

/// The 148 parameter tensors of GPT-2 small.
fn gpt2() -> impl Iterator<Item = Shape> {
    const WIDTH: usize = 768;
    let norm = [(1, WIDTH); 2];
    let linear =
        |inputs: usize, outputs: usize| [(inputs * WIDTH, outputs * WIDTH), (1, outputs * WIDTH)];
    let layer = [norm, linear(1, 3), linear(1, 1), norm, linear(1, 4), linear(4, 1)].concat();
    [(50_257, WIDTH), (1024, WIDTH)].into_iter().chain(layer.repeat(12)).chain(norm)
}
