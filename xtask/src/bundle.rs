//! Collects stripped binaries in a folder that needs only a GPU driver.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

const BUNDLE_DIR: &str = "bundle";

pub fn run(shell: &Shell) -> Result<()> {
    shell.remove_path(BUNDLE_DIR)?;
    programs(shell, "-p cumat-benches --examples --bench *")?;
    // The GPU tests need cust. xtask adds no test, but with it the shared dependencies get the same
    // features as above, so the kernels are not compiled again.
    build(shell, "test --no-run --lib -p cumat -p xtask --all-features")
        .context("building the tests, which needs a toolkit or CUDA_LIBRARY_PATH")?;

    shell.copy_file("xtask/run-tests", BUNDLE_DIR)?;
    shell.copy_file("xtask/sanitize", BUNDLE_DIR)?;
    shell.copy_file("examples/npy/check_numpy.py", folder(shell, "examples")?)?;
    copy_scripts(shell, "benches/peers")?;
    let commit = cmd!(shell, "git describe --always --dirty").read()?;
    shell.write_file(format!("{BUNDLE_DIR}/commit"), commit)?;
    println!("Copy {BUNDLE_DIR}/ to the GPU machine, and start with {BUNDLE_DIR}/run-tests");
    Ok(())
}

/// Only the programs that use cumat beside cuBLAS, NCCL and PyTorch.
pub fn clients(shell: &Shell) -> Result<()> {
    shell.remove_path(folder(shell, "clients")?)?;
    programs(shell, "")?;
    println!("On the GPU machine, {BUNDLE_DIR}/clients/run checks the clients");
    Ok(())
}

/// The clients and these other packages and targets, all on one default build of cumat.
fn programs(shell: &Shell, targets: &str) -> Result<()> {
    let packages = "-p cumat-examples -p cumat-clients --features cumat-clients/cudarc";
    build(shell, &format!("build {packages} --lib --bins {targets}"))?;
    shell.copy_file("clients/run", folder(shell, "clients")?)?;
    copy_scripts(shell, "clients/python")
}

/// Runs cargo, and files each program and shared library that it makes by its kind.
fn build(shell: &Shell, arguments: &str) -> Result<()> {
    let arguments = arguments.split_whitespace();
    let cargo = cmd!(
        shell,
        "cargo {arguments...} --profile bundle --message-format json-render-diagnostics"
    );
    for line in cargo.read()?.lines() {
        let message: Value = serde_json::from_str(line)?;
        let (target, files) = (&message["target"], &message["filenames"]);
        if let (Some(file), Some(name)) = (message["executable"].as_str(), target["name"].as_str())
        {
            let kind = match target["kind"][0].as_str() {
                Some("example") => "examples",
                Some("bench") => "benches",
                Some("bin") => "clients",
                _ => "tests",
            };
            shell.copy_file(file, folder(shell, kind)?.join(name))?;
        }
        let mut files = files.as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(library) = files.find(|file| file.ends_with("/libcumat_clients.so")) {
            shell.copy_file(library, folder(shell, "clients")?)?;
        }
    }
    Ok(())
}

/// The bundle has them at the same path.
fn copy_scripts(shell: &Shell, path: &str) -> Result<()> {
    for script in shell.read_dir(path)?.into_iter().filter(|path| path.is_file()) {
        shell.copy_file(script, folder(shell, path)?)?;
    }
    Ok(())
}

fn folder(shell: &Shell, path: &str) -> Result<PathBuf> {
    Ok(shell.create_dir(Path::new(BUNDLE_DIR).join(path))?)
}
