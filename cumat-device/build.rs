//! Gives this crate a hash of its sources, by which it knows stale PTX. Tells the build scripts of its users where
//! it is, so that `cumat-builder` compiles this very copy for a GPU.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=CUMAT_DEVICE_HASH={}", hash(Path::new("src"))?);
    for (key, variable) in [("folder", "CARGO_MANIFEST_DIR"), ("macros", "DEP_CUMAT_MACROS_FOLDER")]
    {
        println!("cargo::metadata={key}={}", env::var(variable).map_err(io::Error::other)?);
    }
    Ok(())
}

/// The sum of the FNV-1a hashes of the Rust files, so that neither their order nor their line endings count.
fn hash(path: &Path) -> io::Result<u64> {
    if path.is_dir() {
        return fs::read_dir(path)?
            .try_fold(0, |sum, entry| Ok(hash(&entry?.path())?.wrapping_add(sum)));
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Ok(0);
    }
    let bytes = fs::read(path)?.into_iter().filter(|&byte| byte != b'\r');
    Ok(bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    }))
}
