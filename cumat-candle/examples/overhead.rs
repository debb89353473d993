//! What each method costs beyond cumat's own call.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use clap::Parser;
use cumat::{Bags, Draw, HostMatrix, LogProbs, Matrix, Random, op};
use cumat_candle::{
    CumatOps, Direction, Element, HostTable, Pool, Reduce, Running, Sampler, Scan, lend,
};

/// Times each method on tensors, and the same operation on cumat's own matrices, for a small input and a large one.
#[derive(Parser)]
struct Cli {
    /// The rows of the large input, which have 1,024 elements.
    #[arg(long, default_value = "8192")]
    rows: NonZeroUsize,
    /// How long each of a call's samples takes.
    #[arg(long, default_value_t = 4)]
    milliseconds: u64,
}

const SMALL_ROWS: usize = 8;
const COLS: usize = 1024;
const SAMPLES: usize = 7;

type Call<'a> = &'a mut dyn FnMut() -> Result<()>;

struct Bench {
    device: Device,
    own: cumat::Device,
    sample: Duration,
    /// Each call's name, and the microseconds of the method and of cumat's own call.
    times: Vec<(&'static str, [f64; 2])>,
}

impl Bench {
    /// The same values, as a tensor and as a matrix.
    fn both<T: Element>(&self, tensor: Tensor) -> Result<(Tensor, Matrix<T>)> {
        let tensor = tensor.to_device(&self.device)?;
        let (shape, values) = lend(tensor.lent::<T>(), |it| Ok((it.shape(), it.to_vec()?)))?;
        Ok((tensor, Matrix::from_slice(&self.own, shape, &values)?))
    }

    fn below(&self, limit: usize, dims: &[usize]) -> Result<(Tensor, Matrix<u32>)> {
        let values = (0..dims.iter().product()).map(|_: usize| fastrand::u32(..limit as u32));
        self.both(Tensor::from_iter(values, &Device::Cpu)?.reshape(dims)?)
    }

    fn floats(&self, dims: &[usize]) -> Result<(Tensor, Matrix<f32>)> {
        self.both(Tensor::rand(0.5f32, 1.0, dims, &Device::Cpu)?)
    }

    /// The mean time of calls that are queued back to back, and then waited for.
    fn mean(&self, calls: u32, call: Call) -> Result<Duration> {
        // A wait can give candle's free memory back, which this call takes again.
        call()?;
        let start = Instant::now();
        (0..calls).try_for_each(|_| call())?;
        self.device.synchronize()?;
        self.own.synchronize()?;
        Ok(start.elapsed() / calls)
    }

    /// The two take turns, and the median of each counts.
    fn time(&mut self, name: &'static str, method: Call, own: Call) -> Result<()> {
        self.mean(1, method).and(self.mean(1, own))?;
        let calls = self.sample.div_duration_f64(self.mean(1, own)?) as u32;
        let calls = if self.device.is_cpu() { calls + 1 } else { calls.max(200) };
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..SAMPLES {
            samples[0].push(self.mean(calls, method)?);
            samples[1].push(self.mean(calls, own)?);
        }
        samples.iter_mut().for_each(|it| it.sort());
        self.times.push((name, samples.map(|it| it[SAMPLES / 2].as_secs_f64() * 1e6)));
        Ok(())
    }
}

macro_rules! time {
    ($bench:ident, $name:literal, $method:expr, $own:expr) => {
        $bench.time($name, &mut || Ok($method.map(drop)?), &mut || Ok($own.map(drop)?))?
    };
}

fn along_rows(bench: &mut Bench, rows: usize) -> Result<()> {
    let ((x, m), down) = (bench.floats(&[rows, COLS])?, Direction::Descending);
    let (scan, along) = (Scan::inclusive(), cumat::Scan::along_rows());
    time!(bench, "`prefix_sum`", x.prefix_sum(1, scan), m.prefix_sum(along));
    time!(bench, "`scan`", x.scan(1, scan, Running::Max), m.scan(along, op::Max));
    time!(bench, "`recurrence`", x.recurrence(&x, 1, scan), m.recurrence(along, &m));
    time!(bench, "`sort`", x.sort(1, down), m.argsort::<u32>(down));
    time!(bench, "`top_k`", x.top_k(8, 1, down), m.top_k::<u32>(8, down));
    let (keys, own_keys) = bench.below(rows, &[rows * 64])?;
    time!(bench, "`unique`", keys.unique(), own_keys.unique::<u32>());
    time!(bench, "`nonzero`", keys.nonzero(), own_keys.nonzero::<u32>());
    Ok(())
}

fn by_indices(bench: &mut Bench, rows: usize) -> Result<()> {
    let ((x, m), (at, own_at)) = (bench.floats(&[rows, COLS])?, bench.below(rows, &[rows])?);
    let (bags, scan) = (&Bags::uniform(&bench.own, rows.div_ceil(8), 8)?, Scan::inclusive());
    time!(bench, "`reduce_bags`", x.reduce_bags(bags, Reduce::Max), m.reduce(bags, op::Max));
    time!(bench, "`softmax_bags`", x.softmax_bags(bags), m.softmax(bags));
    time!(bench, "`log_softmax_bags`", x.log_softmax_bags(bags), m.log_softmax(bags));
    time!(bench, "`scan_bags`", x.scan_bags(bags, scan, Running::Sum), m.scan(bags, op::Sum));
    let pooled = || m.gather_rows_pooled(&own_at, bags, cumat::Pool::sum());
    time!(bench, "`embedding_bag`", x.embedding_bag(&at, Pool::sum().bags(bags)), pooled());
    let added = || m.to_matrix().and_then(|mut sums| sums.scatter_add_rows(&own_at, &m, 1.0));
    time!(bench, "`add_at`", x.add_at(&at, &x, 0), added());

    let ((experts, own_experts), (weights, own_weights)) =
        (bench.below(8, &[rows, 2])?, bench.floats(&[rows, 2])?);
    let mut shares = Bags::uniform(&bench.own, 8, 0)?;
    time!(bench, "`dispatch`", x.dispatch(&experts, &mut shares), m.dispatch_rows(&own_experts, 8));
    let (sent, (own_rows, grouped)) =
        (x.dispatch(&experts, &mut shares)?, m.dispatch_rows(&own_experts, 8)?);
    let combined = || own_rows.combine_rows(&grouped.inverse, &own_weights);
    time!(bench, "`combine`", sent.rows.combine(&sent.positions, &weights), combined());

    let (table, own_table) = (
        HostTable::new(&x, &bench.device)?,
        HostMatrix::from_vec(&bench.own, m.shape(), m.to_vec()?)?,
    );
    let (few, own_few) = bench.below(rows, &[rows.div_ceil(8)])?;
    time!(bench, "`HostTable::fetch`", table.fetch(&few), own_table.gather_rows(&own_few));

    let (cache, mut own_cache) = bench.floats(&[rows, COLS])?;
    let operands = || (cache.lent_mut::<f32>(), at.lent::<u32>(), x.lent::<f32>());
    let written = || lend(operands(), |(mut cache, at, x)| cache.scatter_rows(&at, &x));
    time!(bench, "`lend`, for a KV write", written(), own_cache.scatter_rows(&own_at, &m));
    Ok(())
}

/// The logits are about as many as the other inputs have elements.
fn draws(bench: &mut Bench, rows: usize) -> Result<()> {
    let (requests, vocabulary) =
        if rows > SMALL_ROWS { (rows.div_ceil(128), 128_256) } else { (rows, COLS) };
    let (logits, own_logits) =
        bench.both::<f32>(Tensor::randn(0f32, 3.0, (requests, vocabulary), &Device::Cpu)?)?;
    let (mut sampler, mut state) =
        (Sampler::new(0).top_k(50).lenient(true), Matrix::zeros(&bench.own, (1, 2))?);
    let mut drawn = || own_logits.draw::<u32>(Draw::new().top_k(50), Random::philox(&mut state));
    time!(bench, "`draw`, lenient", logits.draw(1, &mut sampler), drawn());
    let mut sampler = sampler.lenient(false);
    time!(
        bench,
        "`draw`, which waits",
        logits.draw(1, &mut sampler),
        drawn().and_then(|it| it.to_vec())
    );

    let each = || bench.floats(&[requests]);
    let ((temperature, own_temperature), (p, own_p), (penalty, own_penalty)) =
        (each()?, each()?, each()?);
    let ((history, own_history), (lens, own_lens)) =
        (bench.below(vocabulary, &[requests, 256])?, bench.below(256, &[requests])?);
    let ((tokens, mut own_tokens), (values, mut own_values)) =
        (bench.below(1, &[requests])?, each()?);
    let (states, mut own_states) =
        bench.both::<u64>(Tensor::zeros((requests, 2), DType::I64, &Device::Cpu)?)?;
    let (mask, own_mask) =
        bench.both::<i32>(Tensor::new(vec![0x5555_5555; vocabulary / 32], &Device::Cpu)?)?;
    let sampler = Sampler::new(0)
        .lenient(true)
        .temperature(&temperature)
        .top_k(50)
        .top_p(&p)
        .states(&states)
        .mask(&mask);
    let mut sampler =
        sampler.history(&history).history_len(&lens).presence_penalty(&penalty).log_probs(&values);
    let options = Draw::new().temperature(&own_temperature).top_k(50).top_p(&own_p).mask(&own_mask);
    let options =
        options.history(&own_history).history_len(&own_lens).presence_penalty(&own_penalty);
    let mut served = || {
        let options = options.log_probs(LogProbs::new(&mut own_values));
        own_logits.draw_into(options, Random::philox(&mut own_states), &mut own_tokens)
    };
    time!(
        bench,
        "`draw_into`, with ten tensors",
        logits.draw_into(1, &mut sampler, &tokens),
        served()
    );
    Ok(())
}

fn main() -> Result<()> {
    let (cli, device) = (Cli::parse(), Device::cuda_if_available(0)?);
    let (own, sample) =
        (cumat_candle::cumat_device(&device)?, Duration::from_millis(cli.milliseconds));
    println!("device: {own}\n");
    let bench = &mut Bench { device, own, sample, times: Vec::new() };
    for rows in [SMALL_ROWS, cli.rows.get().next_multiple_of(8)] {
        [along_rows, by_indices, draws].iter().try_for_each(|cases| cases(bench, rows))?;
    }
    println!(
        "| Call | Small, us | More than cumat's | Large, us | More than cumat's |\n|---|--:|--:|--:|--:|"
    );
    let (small, large) = bench.times.split_at(bench.times.len() / 2);
    for ((name, small), (_, large)) in small.iter().zip(large) {
        let [small, large] =
            [small, large].map(|[method, own]| format!("{method:.1} | {:.1}", method - own));
        println!("| {name} | {small} | {large} |");
    }
    Ok(())
}
