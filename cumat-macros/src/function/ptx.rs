//! Finds the PTX that `cumat-builder` has made of a function's crate.

use std::path::{self, PathBuf};
use std::{env, fs};

use proc_macro2::TokenStream;
use quote::quote;

/// The index of the functions that a build has found. A build script names it by this variable.
const VARIABLE: &str = "CUMAT_FUNCTIONS";

/// Where it is if it has been committed: beside the function's file, or in a folder above that.
const STORED: &str = "ptx/functions.rs";

fn source_file() -> Option<PathBuf> {
    path::absolute(proc_macro::Span::call_site().local_file()?).ok()
}

/// An expression for the index.
pub(super) fn index() -> TokenStream {
    let start = source_file().or_else(|| env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from));
    let stored = || start?.ancestors().map(|folder| folder.join(STORED)).find(|it| it.is_file());
    match env::var(VARIABLE).ok().or_else(|| Some(stored()?.to_str()?.to_owned())) {
        Some(path) => quote!(::core::include!(#path)),
        None => quote!(::core::compile_error!(
            "this function has no PTX: add `cumat-builder` to `[build-dependencies]`, and call \
             `cumat_builder::CudaBuilder::module(\"src/THIS_FILE.rs\").build()` in build.rs"
        )),
    }
}

/// Stands for the text of the function's file, by its FNV-1a hash, and for the function's line there.
pub(super) fn source_stamp() -> u128 {
    let text = source_file().and_then(|path| fs::read(path).ok()).unwrap_or_default();
    let bytes = text.into_iter().filter(|&byte| byte != b'\r');
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    (proc_macro::Span::call_site().line() as u128) << 64 | u128::from(hash)
}
