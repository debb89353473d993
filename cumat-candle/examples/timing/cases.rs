//! The rows of the table.

use candle_core::{Device, Result, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use cumat_candle::{CumatOps, Direction, HostTable, Pool, Sampler, Scan};

use crate::{Bench, host};

pub const ALL: [fn(&mut Bench) -> Result<()>; 7] =
    [scans, sorts, sets, bags, additions, draws, fetches];

const VOCABULARY: usize = 128_256;
const ON_THE_HOST: &str = "A loop on the host";

fn shape(tensor: &Tensor) -> String {
    Vec::from_iter(tensor.dims().iter().map(usize::to_string)).join(" x ")
}

fn scans(bench: &mut Bench) -> Result<()> {
    let (rows, slices) = (bench.shrunk(8192), bench.shrunk(16));
    let cases: [(&[usize], _); 4] =
        [(&[1, 256], 1), (&[rows, 4096], 1), (&[4096, rows], 0), (&[slices, 2048, 1024], 1)];
    for (dims, dim) in cases {
        let terms = bench.floats(dims, 8)?;
        let case = format!("`prefix_sum` of {} along {dim}", shape(&terms));
        let ours = &mut || terms.prefix_sum(dim, Scan::inclusive());
        bench.row(&case, ours, "`cumsum`", &mut || terms.cumsum(dim));
    }
    // candle's `cumsum` would make a square matrix of this width.
    let terms = bench.floats(&[bench.shrunk(64), VOCABULARY], 8)?;
    let case = format!("`prefix_sum` of {} along 1", shape(&terms));
    let ours = &mut || terms.prefix_sum(1, Scan::inclusive());
    bench.row(&case, ours, ON_THE_HOST, &mut || host::prefix_sum(&terms));
    Ok(())
}

fn sorts(bench: &mut Bench) -> Result<()> {
    let (down, peer) = (Direction::Descending, "`sort_last_dim`");
    for (rows, cols, k) in [(65_536, 256, 8), (4096, 4096, 50)] {
        // candle's sort is not stable, so only the values can be compared.
        let keys = bench.floats(&[bench.shrunk(rows), cols], 1 << 24)?;
        let theirs = || Ok(keys.sort_last_dim(false)?.0);
        let case = format!("`sort` of {}", shape(&keys));
        bench.row(&case, &mut || Ok(keys.sort(1, down)?.0), peer, &mut || theirs());
        let case = format!("`top_k` {k} of {}", shape(&keys));
        bench.row(&case, &mut || Ok(keys.top_k(k, 1, down)?.0), peer, &mut || {
            theirs()?.narrow(1, 0, k)
        });
    }
    // candle cannot sort rows this long on a GPU.
    let keys = bench.floats(&[bench.shrunk(16), VOCABULARY], 1 << 24)?;
    let (case, theirs) =
        (format!("`sort` of {}", shape(&keys)), &mut || host::largest(&keys, VOCABULARY));
    bench.row(&case, &mut || Ok(keys.sort(1, down)?.1), ON_THE_HOST, theirs);
    let (case, theirs) =
        (format!("`top_k` 50 of {}", shape(&keys)), &mut || host::largest(&keys, 50));
    bench.row(&case, &mut || Ok(keys.top_k(50, 1, down)?.1), ON_THE_HOST, theirs);
    Ok(())
}

fn sets(bench: &mut Bench) -> Result<()> {
    let keys = bench.random(&[bench.shrunk(1 << 22)], 1 << 20)?;
    let case = format!("`unique` of {}", shape(&keys));
    bench.row(&case, &mut || Ok(keys.unique()?.values), ON_THE_HOST, &mut || host::unique(&keys));
    let mask = bench.floats(&[bench.shrunk(1 << 24)], 10)?.lt(1.0)?;
    let case = format!("`nonzero` of {} bytes, a tenth set", shape(&mask));
    bench.row(&case, &mut || mask.nonzero(), ON_THE_HOST, &mut || host::nonzero(&mask));
    Ok(())
}

/// The same indices on the device, which checks them, and on the host.
fn on_both_sides(indices: &Tensor) -> Result<[(Tensor, &'static str); 2]> {
    Ok([(indices.clone(), ""), (indices.to_device(&Device::Cpu)?, ", indices on the CPU")])
}

fn bags(bench: &mut Bench) -> Result<()> {
    let (rows, bags) = (bench.shrunk(1 << 20), bench.shrunk(16_384));
    let (table, indices) =
        (bench.floats(&[rows, 128], 8)?, bench.random(&[bags, 32], rows as u32)?);
    let theirs =
        &mut || table.index_select(&indices.flatten_all()?, 0)?.reshape((bags, 32, 128))?.sum(1);
    for (indices, side) in on_both_sides(&indices)? {
        let case = format!("`embedding_bag`, {bags} bags of 32 from {}{side}", shape(&table));
        let ours = &mut || table.embedding_bag(&indices, Pool::sum());
        bench.row(&case, ours, "`index_select`, `sum`", theirs);
    }
    Ok(())
}

fn additions(bench: &mut Bench) -> Result<()> {
    let (rows, count) = (bench.shrunk(50_257), bench.shrunk(8192));
    let (table, source) = (bench.floats(&[rows, 768], 8)?, bench.floats(&[count, 768], 8)?);
    let indices = bench.random(&[count], rows as u32)?;
    let theirs = &mut || table.index_add(&indices, &source, 0);
    for (indices, side) in on_both_sides(&indices)? {
        let case = format!("`add_at`, {count} rows into {}{side}", shape(&table));
        bench.row(&case, &mut || table.add_at(&indices, &source, 0), "`index_add`", theirs);
    }
    Ok(())
}

/// The samplers have different random numbers, so only temperature 0 can be compared here.
fn draws(bench: &mut Bench) -> Result<()> {
    let mut sampler = Sampler::new(0).temperature(0.0);
    let mut processor = LogitsProcessor::from_sampling(0, Sampling::ArgMax);
    for rows in [1, bench.shrunk(64)] {
        let logits = Tensor::randn(0f32, 3.0, (rows, VOCABULARY), &bench.device)?;
        let case = format!("`draw` at temperature 0 from {}", shape(&logits));
        bench.row(&case, &mut || logits.draw(1, &mut sampler), "`LogitsProcessor`", &mut || {
            let tokens = (0..rows).map(|row| processor.sample(&logits.get(row)?));
            Tensor::new(tokens.collect::<Result<Vec<_>>>()?, logits.device())
        });
    }
    Ok(())
}

fn fetches(bench: &mut Bench) -> Result<()> {
    let (rows, count, device) =
        (bench.shrunk(1 << 19), bench.shrunk(1 << 16), bench.device.clone());
    let on_cpu = bench.floats(&[rows, 128], 1 << 24)?.to_device(&Device::Cpu)?;
    let indices = bench.random(&[count], rows as u32)?.to_device(&Device::Cpu)?;
    let table = HostTable::new(&on_cpu, &device)?;
    let case = format!("`HostTable::fetch`, {count} rows of {}", shape(&on_cpu));
    let theirs = &mut || on_cpu.index_select(&indices, 0)?.to_device(&device);
    bench.row(&case, &mut || table.fetch(&indices), "`index_select`, `to_device`", theirs);
    Ok(())
}
