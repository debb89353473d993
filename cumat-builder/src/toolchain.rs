//! Checks the compiler first, since its own errors would not name the remedy.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::compile::TARGET;
use crate::{CudaBuilderError, OLDEST_ARCH};

/// The version whose traps the flags and the checks were chosen for.
pub(crate) const TESTED: &str = env!("CARGO_PKG_RUST_VERSION");

/// Where a sysroot has the source of the standard library.
pub(crate) const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub(crate) fn check(allow_untested: bool) -> Result<(), CudaBuilderError> {
    if !allow_untested {
        check_version(&ask_rustc(&["--version"])?)?;
    }
    check_sources(&sysroot()?)
}

/// The compiler would only warn of a GPU that it does not know.
pub(crate) fn check_arch(arch: &str) -> Result<(), CudaBuilderError> {
    if arch == OLDEST_ARCH {
        return Ok(());
    }
    let list = ask_rustc(&["--print=target-cpus", "--target", TARGET])?;
    let names = list.lines().filter_map(|line| line.split_whitespace().next());
    let known = Vec::from_iter(names.filter(|name| generation(name) >= generation(OLDEST_ARCH)));
    match known.contains(&arch) {
        true => Ok(()),
        false => Err(CudaBuilderError::UnknownArch { arch: arch.into(), known: known.join(", ") }),
    }
}

/// The number in a name such as `sm_90a`.
pub(crate) fn generation(arch: &str) -> Option<u32> {
    arch.strip_prefix("sm_")?.trim_end_matches(char::is_alphabetic).parse().ok()
}

pub(crate) fn sysroot() -> Result<PathBuf, CudaBuilderError> {
    ask_rustc(&["--print=sysroot"]).map(PathBuf::from)
}

fn ask_rustc(question: &[&str]) -> Result<String, CudaBuilderError> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let output = Command::new(&rustc).args(question).output();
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
    match sysroot.join(LIBRARY).join("core").is_dir() {
        true => Ok(()),
        false => Err(CudaBuilderError::NoRustSrc { sysroot: sysroot.into() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_gpu_is_refused_with_the_known_ones() {
        ["sm_75", "sm_80", "sm_90a", "sm_120"].into_iter().try_for_each(check_arch).unwrap();
        for arch in ["sm_99", "sm_70", "80", ""] {
            let error = check_arch(arch).unwrap_err().to_string();
            assert!(error.contains(&format!("`{arch}`")) && error.contains("sm_86"), "{error}");
        }
    }

    #[test]
    fn a_toolchain_that_will_not_do_gets_its_remedy() {
        check_version(&format!("rustc {TESTED}.1 (0000000 2026-01-01)")).unwrap();
        let error = check_version("rustc 1.950.0").unwrap_err().to_string();
        assert!(error.contains("1.950.0") && error.contains("rust-toolchain.toml"), "{error}");
        let error = check_sources(tempfile::tempdir().unwrap().path()).unwrap_err().to_string();
        assert!(error.contains("rustup component add rust-src"), "{error}");
    }
}
