//! Generates the committed PTX, or checks that it is current.

use anyhow::{Context, Result};
use cumat_builder::{CudaBuilder, CudaBuilderError};
use xshell::Shell;

use crate::embed;

/// Each kernel crate, and the folder for its PTX. The first is cumat's own.
pub const CRATES: [(&str, &str); 3] = [
    ("kernels-gpu", "kernels-gpu/ptx"),
    ("cumat-host/test-kernels", "cumat-host/src/tests/launch/ptx"),
    ("examples/kernels", "examples/kernels/ptx"),
];

pub const COMMAND: &str = "cargo xtask ptx";

pub fn run(shell: &Shell, check: bool) -> Result<()> {
    let root = shell.current_dir();
    for (source, name) in CRATES {
        let (builder, folder) = (CudaBuilder::new(root.join(source)), root.join(name));
        let built = builder.locked(true).deny_warnings(true).generated_by(COMMAND).build();
        if let (Err(CudaBuilderError::Rejected { kernel, ptx, .. }), false) = (&built, check) {
            // The rejected module goes to disk, to be read.
            shell.write_file(folder.join(format!("{kernel}.ptx")), ptx)?;
        }
        let ptx = built?;
        match check {
            _ if (source, name) == CRATES[0] => embed::update(&ptx, &folder, check)?,
            true => ptx.check_stored(folder).with_context(|| format!("run `{COMMAND}`"))?,
            false => ptx.write_to(folder)?,
        }
        let bytes: usize = ptx.modules().map(|(_, text)| text.len()).sum();
        println!("{name} is current: {} modules, {} KiB", ptx.modules().len(), bytes >> 10);
    }
    Ok(())
}
