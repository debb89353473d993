//! Runs cargo for the GPU target.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::script::BuildScript;
use crate::{CudaBuilder, CudaBuilderError, toolchain};

const RUSTFLAGS: &[&str] = &[
    "-Zunstable-options",
    "-Cpanic=immediate-abort",
    // Jump threading copies barriers into the arms of branches. The probe kernel guards this.
    "-Zmir-enable-passes=-JumpThreading",
    // An array stays in registers only if every loop over it is unrolled.
    "-Cllvm-args=-unroll-threshold=4000",
    "-Cllvm-args=-unroll-runtime=false",
    // Strength reduction gives each address in a loop its own registers. ptxas does it better.
    "-Cllvm-args=-disable-lsr",
];

/// Settings of the `ptx` profile, so that the kernel crate need not declare it.
const PROFILE: &[&str] = &[
    "inherits='release'",
    "opt-level=3",
    "lto='fat'",
    "codegen-units=1",
    "panic='abort'",
    // A workspace may turn these on for its releases.
    "debug=false",
    "incremental=false",
    "debug-assertions=false",
    "overflow-checks=false",
];

/// A function that is not inlined belongs to no kernel's module.
const INLINE: &str = "-Cllvm-args=-inline-all-viable-calls";

/// The unstable features that an entry point expands to.
const FEATURES: &str = "-Zcrate-attr=feature(abi_ptx,asm_experimental_arch)";

pub(crate) const TARGET: &str = "nvptx64-nvidia-cuda";

/// The whole crate.
#[derive(Debug)]
pub(crate) struct Compiled {
    pub ptx: String,
    /// The optimised LLVM IR that the PTX was made from.
    pub ir: String,
}

pub(crate) fn compile(builder: &CudaBuilder) -> Result<Compiled, CudaBuilderError> {
    let manifest = builder.path_to_crate.join("Cargo.toml");
    fs::metadata(&manifest).map_err(CudaBuilderError::io("find", &manifest))?;

    // A fresh output path also makes cargo run rustc even if it believes nothing has changed.
    let folder = TempFolder::new()?;
    let [ptx, ir] = ["kernels.ptx", "kernels.ll"].map(|name| folder.0.join(name));
    let program = env::var_os("CARGO").unwrap_or("cargo".into());
    let (mut cargo, script) = (Command::new(&program), BuildScript::current());
    if let Some(BuildScript { target_dir }) = &script {
        cargo.env("CARGO_TARGET_DIR", target_dir).env("CARGO_BUILD_BUILD_DIR", target_dir);
    }
    let output = cargo
        .args(["rustc", "--quiet", "--lib", "--profile=ptx", "--crate-type=staticlib"])
        .args(["--target", TARGET, "-Zbuild-std=core", "--manifest-path"])
        .arg(&manifest)
        .args(PROFILE.iter().map(|setting| format!("--config=profile.ptx.{setting}")))
        .args(builder.locked.then_some("--locked"))
        .args(["--", INLINE, FEATURES, &format!("--emit=asm={}", ptx.display())])
        .arg(format!("--emit=llvm-ir={}", ir.display()))
        .args(builder.deny_warnings.then_some("-Dwarnings"))
        .args(builder.line_tables.then_some(crate::locate::LINE_TABLES))
        // Under `cargo clippy` it would be clippy.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", rustflags(&builder.arch).join("\x1f"))
        .output()
        .map_err(CudaBuilderError::io("run", Path::new(&program)))?;
    let messages = String::from_utf8_lossy(&output.stderr);
    if !builder.line_tables {
        eprint!("{messages}");
    }
    if !output.status.success() {
        return Err(failure(builder, &messages)?);
    }
    if let Some(script) = script {
        script.watch(&manifest, &script.target_dir.join(TARGET).join("ptx"))?;
    }
    let read = |path| fs::read_to_string(path).map_err(CudaBuilderError::io("read", path));
    Ok(Compiled { ptx: read(&ptx)?, ir: read(&ir)? })
}

fn rustflags(arch: &str) -> Vec<String> {
    // Otherwise PTX has the first version that knows the GPU, and lacks instructions that came later.
    let version = match toolchain::generation(arch) {
        Some(..90) => Some("-Ctarget-feature=+ptx78"),
        Some(90) => Some("-Ctarget-feature=+ptx80"),
        _ => None,
    };
    let others = version.iter().chain(RUSTFLAGS).map(|&flag| flag.into());
    [format!("-Ctarget-cpu={arch}")].into_iter().chain(others).collect()
}

/// The error for a build that failed with these messages.
fn failure(builder: &CudaBuilder, messages: &str) -> Result<CudaBuilderError, CudaBuilderError> {
    // Building `core` resolves the dependencies of the whole standard library.
    let is_vendored = messages.contains("directory source") && messages.contains("rustlib");
    Ok(match is_vendored {
        true => CudaBuilderError::NotVendored { sysroot: toolchain::sysroot()? },
        false => CudaBuilderError::BuildFailed { path: builder.path_to_crate.clone() },
    })
}

/// A new folder with a random name, which is removed when this is dropped.
struct TempFolder(PathBuf);

impl TempFolder {
    fn new() -> Result<Self, CudaBuilderError> {
        let random = RandomState::new().hash_one(std::process::id());
        let path = env::temp_dir().join(format!("cumat-builder-{random:016x}"));
        fs::create_dir(&path).map_err(CudaBuilderError::io("create", &path))?;
        Ok(Self(path))
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        // A leftover temporary file is no reason to fail a build.
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_with_no_crate_is_named() {
        let error = compile(&CudaBuilder::new("no-such-crate")).unwrap_err();
        assert!(error.to_string().starts_with("cannot find no-such-crate"), "{error}");
    }
}
