//! Tells `cumat-device` where this crate is, for `cumat-builder`.

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=folder={}", std::env::var("CARGO_MANIFEST_DIR")?);
    Ok(())
}
