//! What a build needs when a `build.rs` makes it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::compile::TARGET;
use crate::{CudaBuilderError, Ptx, functions};

pub(crate) struct BuildScript {
    /// The cargo that runs the script holds the lock on its own target folder.
    pub target_dir: PathBuf,
}

/// Whether this is a script that the builder's own run of cargo has started.
pub(crate) fn is_for_gpu() -> bool {
    env::var_os("TARGET").is_some_and(|target| target == TARGET)
}

impl BuildScript {
    pub fn current() -> Option<Self> {
        // `cargo run` sets the second variable too, but not the first.
        let out_dir = env::var_os("CARGO_CFG_TARGET_ARCH").and(env::var_os("OUT_DIR"))?;
        Some(Self { target_dir: Path::new(&out_dir).join("cumat-builder") })
    }

    /// Stores the PTX of any functions, and tells their attributes where it is.
    pub fn give_functions(&self, ptx: &Ptx) -> Result<(), CudaBuilderError> {
        let folder = self.target_dir.join("functions");
        if ptx.functions.index(&ptx.modules).is_some() {
            ptx.write_to(&folder)?;
            println!(
                "cargo::rustc-env=CUMAT_FUNCTIONS={}",
                folder.join(functions::INDEX).display()
            );
        }
        Ok(())
    }

    /// Has the script run again when the manifest or the lock file changes, or any source of what was built
    /// in `artifacts`.
    pub fn watch(&self, manifest: &Path, artifacts: &Path) -> Result<(), CudaBuilderError> {
        // What the build itself writes would look changed every time.
        let watch = |path: &Path| {
            if !path.starts_with(&self.target_dir) {
                println!("cargo::rerun-if-changed={}", path.display());
            }
        };
        watch(manifest);
        // Only it tells of a new version of a dependency. Without it, `cargo update` would change the
        // host's copy of the kernels, and leave the PTX as it was.
        let manifest = match manifest.starts_with(&self.target_dir) {
            true => manifest.to_owned(),
            false => fs::canonicalize(manifest).map_err(CudaBuilderError::io("find", manifest))?,
        };
        let locks = manifest.ancestors().map(|folder| folder.join("Cargo.lock"));
        locks.filter(|lock| lock.is_file()).for_each(|lock| watch(&lock));
        for entry in fs::read_dir(artifacts).map_err(CudaBuilderError::io("list", artifacts))? {
            let path = entry.map_err(CudaBuilderError::io("list", artifacts))?.path();
            if path.extension().is_some_and(|extension| extension == "d") {
                let rule =
                    fs::read_to_string(&path).map_err(CudaBuilderError::io("read", &path))?;
                sources(&rule).iter().for_each(|source| watch(source));
            }
        }
        Ok(())
    }
}

/// The prerequisites in one of cargo's dep-info files, which is a Makefile's rule.
fn sources(rule: &str) -> Vec<PathBuf> {
    let list = rule.trim_end().split_once(": ").map_or("", |(_, list)| list).replace("\\ ", "\0");
    list.split(' ').map(|path| path.replace('\0', " ").into()).collect()
}

#[test]
fn paths_may_have_spaces_and_drives() {
    let found = sources("C:\\out\\lib.a: C:\\my\\ crate\\lib.rs /src/b.rs\n");
    assert_eq!(found, ["C:\\my crate\\lib.rs", "/src/b.rs"].map(PathBuf::from));
}
