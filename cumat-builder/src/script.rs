//! What a build needs when a `build.rs` makes it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::CudaBuilderError;

pub(crate) struct BuildScript {
    /// The cargo that runs the script holds the lock on its own target folder.
    pub target_dir: PathBuf,
}

impl BuildScript {
    pub fn current() -> Option<Self> {
        // `cargo run` sets the second variable too, but not the first.
        let out_dir = env::var_os("CARGO_CFG_TARGET_ARCH").and(env::var_os("OUT_DIR"))?;
        Some(Self { target_dir: Path::new(&out_dir).join("cumat-builder") })
    }

    /// Has the script run again when the manifest or the lock file changes, or any source of what was built
    /// in `artifacts`.
    pub fn watch(&self, manifest: &Path, artifacts: &Path) -> Result<(), CudaBuilderError> {
        println!("cargo::rerun-if-changed={}", manifest.display());
        // Only it tells of a new version of a dependency. Without it, `cargo update` would change the
        // host's copy of the kernels, and leave the PTX as it was.
        let manifest =
            fs::canonicalize(manifest).map_err(CudaBuilderError::io("find", manifest))?;
        let locks = manifest.ancestors().map(|folder| folder.join("Cargo.lock"));
        for lock in locks.filter(|lock| lock.is_file()) {
            println!("cargo::rerun-if-changed={}", lock.display());
        }
        for entry in fs::read_dir(artifacts).map_err(CudaBuilderError::io("list", artifacts))? {
            let path = entry.map_err(CudaBuilderError::io("list", artifacts))?.path();
            if path.extension().is_some_and(|extension| extension == "d") {
                let rule =
                    fs::read_to_string(&path).map_err(CudaBuilderError::io("read", &path))?;
                // What the build itself writes would look changed every time.
                for source in sources(&rule).iter().filter(|it| !it.starts_with(&self.target_dir)) {
                    println!("cargo::rerun-if-changed={}", source.display());
                }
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
