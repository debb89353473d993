//! Makes a crate of one module of the user's, since the rest of theirs needs `std`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::CudaBuilderError;
use crate::ptx::store;

/// Writes that crate in `folder`. It depends on the very copy of `cumat-device` that the user's crate does.
pub(crate) fn wrap(file: &Path, folder: &Path) -> Result<(), CudaBuilderError> {
    let [Ok(device), Ok(macros)] =
        ["DEP_CUMAT_DEVICE_FOLDER", "DEP_CUMAT_DEVICE_MACROS"].map(env::var)
    else {
        return Err(CudaBuilderError::NoDeviceCrate);
    };
    let manifest = format!(
        "[package]\nname = \"device-code\"\nedition = \"2024\"\n\n[lib]\npath = \"lib.rs\"\n\n[workspace]\n\n\
         [dependencies]\nbytemuck = \"1\"\ncumat-device = {{ path = {device:?} }}\n\
         half = {{ version = \"2\", default-features = false }}\n\n\
         [patch.crates-io]\ncumat-macros = {{ path = {macros:?} }}\n"
    );
    let file = std::path::absolute(file)
        .and_then(|it| fs::metadata(&it).map(|_| it))
        .map_err(CudaBuilderError::io("find", file))?;
    let unnamed = || {
        CudaBuilderError::io("name a module after", &file)(io::ErrorKind::InvalidFilename.into())
    };
    fs::create_dir_all(folder).map_err(CudaBuilderError::io("create", folder))?;
    store(&folder.join("Cargo.toml"), &manifest)?;
    store(&folder.join("lib.rs"), &root(&file).ok_or_else(unnamed)?)?;

    // The GPU then gets the versions that the host has, which need no download.
    let lock = lock_files().next();
    lock.map_or(Ok(()), |lock| {
        println!("cargo::rerun-if-changed={}", lock.display());
        let text = fs::read_to_string(&lock).map_err(CudaBuilderError::io("read", &lock))?;
        store(&folder.join("Cargo.lock"), &text)
    })
}

/// That of the program that is being built, which is above its target folder, and then that of this package.
fn lock_files() -> impl Iterator<Item = PathBuf> {
    let starts =
        ["OUT_DIR", "CARGO_MANIFEST_DIR"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let above = |start: PathBuf| Vec::from_iter(start.ancestors().map(|it| it.join("Cargo.lock")));
    let has_device =
        |path: &PathBuf| fs::read_to_string(path).is_ok_and(|it| it.contains("\"cumat-device\""));
    starts.flat_map(above).filter(has_device)
}

/// The crate's `lib.rs`. The module keeps its name, and its own modules their files.
fn root(file: &Path) -> Option<String> {
    let module = if file.ends_with("mod.rs") { file.parent()? } else { file };
    let (parent, name) = (module.parent()?.to_str()?, module.file_stem()?.to_str()?);
    // The host's build gives the warnings.
    Some(format!(
        "#![no_std]\n#![allow(warnings)]\n\nextern crate cumat_device;\n\n\
         #[path = {parent:?}]\nmod user {{\n    pub mod r#{name};\n}}\nuse user::r#{name};\n"
    ))
}

#[test]
fn a_module_is_found_by_either_kind_of_file() {
    for file in ["/a b/src/gpu.rs", "/a b/src/gpu/mod.rs"] {
        let root = root(Path::new(file)).unwrap();
        assert!(root.contains("#[path = \"/a b/src\"]\nmod user {\n    pub mod r#gpu;"), "{root}");
    }
}
