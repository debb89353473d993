//! Build tasks: `cargo xtask --help`.

mod bundle;
mod embed;
mod ptx;
mod ptxas;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Build tasks for cumat.
#[derive(Parser)]
enum Task {
    /// Compile the kernel crates to their committed PTX (needs the rust-src component).
    Ptx {
        /// Write nothing, and fail if the committed PTX is stale.
        #[arg(long)]
        check: bool,
    },
    /// Assemble the committed PTX, print its register use, and fail on local memory (needs ptxas).
    Ptxas,
    /// Collect the tests, examples and benchmarks in bundle/, to run on a GPU machine without Rust.
    Bundle,
    /// Rebuild only bundle/clients/: the checks beside cuBLAS, NCCL and PyTorch.
    BundleClients,
}

fn main() -> Result<()> {
    let shell = Shell::new()?;
    // Read at run time: one target directory may serve several checkouts.
    shell.change_dir(Path::new(&shell.var("CARGO_MANIFEST_DIR")?).join(".."));
    match Task::parse() {
        Task::Ptx { check } => ptx::run(&shell, check),
        Task::Ptxas => ptxas::run(&shell),
        Task::Bundle => bundle::run(&shell),
        Task::BundleClients => bundle::clients(&shell),
    }
}
