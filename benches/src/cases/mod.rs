//! The named cases of the comparison, which `docs/performance.md` describes.

mod names;

use anyhow::{Context, Result};

use crate::Workload;
use crate::clock::Timing;
use names::Sizes;

/// Copies and scans, for the first table and the chart.
pub const BULK: &[&str] = &[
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
    "train-scatter-add-uniform",
    "train-scatter-add-zipf",
    "train-pooled-gather",
    "train-pack-gpt2-bf16",
];

/// The other operations of a step, for the second table.
pub const STEPS: &[&str] = &[
    "reduce-sum-32768x4096",
    "reduce-sum-8388608x16",
    "reduce-sum-1x134217728",
    "reduce-sum-down-1048576x128",
    "reduce-var-down-262144x429",
    "reduce-logsumexp-bf16-1x128256",
    "reduce-logsumexp-bf16-256x128256",
    "softmax-bf16-16384x4096",
    "scan-max-1x134217728",
    "recurrence-8192x4096",
    "recurrence-down-2048x16384",
    "bags-max-2097152x64-131072",
    "bags-max-67108864x1-1048576",
    "bags-scan-67108864x1-1048576",
    "bags-softmax-16777216x8-1048576",
    "own-map-swiglu-bf16-16384x4096",
    "own-rows-rmsnorm-bf16-16384x4096",
    "own-scan-affine-1x67108864",
    "own-filter-134217728",
    "scatter-64x512",
    "scatter-4096x512",
    "scatter-1048576x128",
    "scatter-262144x429",
    "scatter-add-256x768",
    "scatter-add-8192x768",
    "scatter-add-65536x64",
    "scatter-add-2097152x16",
    "scatter-add-4194304x1",
    "scatter-max-f32-8192x64",
    "scatter-max-f32-1048576x128",
    "scatter-max-bf16-1048576x128",
    "scatter-max-f32-4194304x1",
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
    "draw-64x128256-p0.9-flat",
    "draw-130561x257-k50-p0.9",
    "serve-1x128256",
    "serve-64x128256",
    "serve-256x128256",
    "logprob-4096x128256",
    "verify-64x4x128256",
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
    "quantise-fp8-16384x7168",
    "gather-i8-bf16-2097152x128",
    "pool-packed8-65536x32x128",
    "pool-packed4-65536x32x128",
    "fetch-packed8-131072x128",
    "upload-262144",
    "download-262144",
    "download-2097152",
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
    "bags-sort-67108864-1048576",
    "unique-32768-4194304",
    "unique-1048576-4194304",
    "unique-16777216-134217728",
];

/// A workload, and how it is timed.
pub struct Case {
    /// What is timed.
    pub workload: Box<dyn Workload>,
    /// By which clock, and how often.
    pub timing: Timing,
    /// What it is held against, if anything.
    pub limit: Option<Limit>,
}

/// The plainest work that moves a case's bytes.
pub struct Limit {
    /// It is timed as the case is.
    pub workload: Box<dyn Workload>,
    /// How many calls of it stand for one of the case.
    pub calls: f64,
    /// Whether it stands for a launch that does nothing, which cumat cannot make.
    pub is_empty_launch: bool,
}

impl Case {
    /// The case of this name. The numbers in a name are free, as in `gather-520B` or `scan-7x999`.
    /// `scale` multiplies the rows or parts or, where there are few, their length.
    pub fn named(name: &str, scale: f64) -> Result<Self> {
        Sizes { scale }.case(name).with_context(|| format!("in the name {name}"))
    }
}
