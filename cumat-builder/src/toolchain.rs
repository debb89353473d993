//! Checks the compiler first, since its own errors would not name the remedy.

use std::env;
use std::path::Path;
use std::process::Command;

use crate::CudaBuilderError;

/// The version whose traps the flags and the checks were chosen for.
pub(crate) const TESTED: &str = env!("CARGO_PKG_RUST_VERSION");

pub(crate) fn check(allow_untested: bool) -> Result<(), CudaBuilderError> {
    if !allow_untested {
        check_version(&ask_rustc("--version")?)?;
    }
    check_sources(Path::new(&ask_rustc("--print=sysroot")?))
}

fn ask_rustc(question: &str) -> Result<String, CudaBuilderError> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let output = Command::new(&rustc).arg(question).output();
    let output = output.map_err(CudaBuilderError::io("run", Path::new(&rustc)))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

fn check_version(found: &str) -> Result<(), CudaBuilderError> {
    match found.starts_with(&format!("rustc {TESTED}.")) {
        true => Ok(()),
        false => Err(CudaBuilderError::UntestedCompiler { version: found.into() }),
    }
}

fn check_sources(sysroot: &Path) -> Result<(), CudaBuilderError> {
    match sysroot.join("lib/rustlib/src/rust/library/core").is_dir() {
        true => Ok(()),
        false => Err(CudaBuilderError::NoRustSrc { sysroot: sysroot.into() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toolchain_that_will_not_do_gets_its_remedy() {
        check_version(&format!("rustc {TESTED}.1 (0000000 2026-01-01)")).unwrap();
        let error = check_version("rustc 1.950.0").unwrap_err().to_string();
        assert!(error.contains("1.950.0") && error.contains("rust-toolchain.toml"), "{error}");
        let error = check_sources(tempfile::tempdir().unwrap().path()).unwrap_err().to_string();
        assert!(error.contains("rustup component add rust-src"), "{error}");
    }
}
