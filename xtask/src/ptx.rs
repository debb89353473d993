//! Generates the committed PTX, or checks that it is current.

use anyhow::{Context, Result};
use cumat_builder::{CudaBuilder, CudaBuilderError};
use xshell::Shell;

pub const PTX_DIR: &str = "cumat-host/ptx";

const COMMAND: &str = "cargo xtask ptx";

pub fn run(shell: &Shell, check: bool) -> Result<()> {
    let (root, folder) = (shell.current_dir(), shell.current_dir().join(PTX_DIR));
    let builder = CudaBuilder::new(root.join("kernels-gpu"));
    let built = builder.locked(true).deny_warnings(true).generated_by(COMMAND).build();
    if let (Err(CudaBuilderError::Rejected { kernel, ptx, .. }), false) = (&built, check) {
        // The rejected module goes to disk, to be read.
        shell.write_file(folder.join(format!("{kernel}.ptx")), ptx)?;
    }
    let ptx = built?;
    match check {
        true => ptx.check_stored(folder).with_context(|| format!("run `{COMMAND}`"))?,
        false => ptx.write_to(folder)?,
    }
    let bytes: usize = ptx.modules().map(|(_, text)| text.len()).sum();
    println!("{PTX_DIR} is current: {} modules, {} KiB", ptx.modules().len(), bytes >> 10);
    Ok(())
}
