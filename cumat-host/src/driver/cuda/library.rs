//! Loading the driver's shared library at run time.

use std::error::Error;
use std::ffi::c_void;
use std::sync::OnceLock;

use libloading::Library;

use super::{OLD_DRIVER_REMEDY, Unavailable};

const NAME: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// It is never unloaded, because the driver keeps threads of its own.
static LIBRARY: OnceLock<Library> = OnceLock::new();

/// The address of one of the driver's functions.
pub(super) fn symbol(name: &str) -> Result<*const c_void, Unavailable> {
    let library = match LIBRARY.get() {
        Some(library) => library,
        None => open().map(|library| LIBRARY.get_or_init(|| library))?,
    };
    // SAFETY: the symbol is only read as an address.
    let symbol = unsafe { library.get::<*const c_void>(name.as_bytes()) };
    symbol.map(|address| *address).map_err(|_| {
        Unavailable::Unusable(format!("{NAME} has no function {name}; {OLD_DRIVER_REMEDY}"))
    })
}

fn open() -> Result<Library, Unavailable> {
    // SAFETY: the driver's initialisers have no preconditions.
    unsafe { Library::new(NAME) }.map_err(|error| {
        let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        match is_absent(&cause) {
            true => Unavailable::NoGpu(format!("{NAME} was not found; install the NVIDIA driver")),
            false => Unavailable::Unusable(format!(
                "{NAME} does not load ({cause}); reinstall the NVIDIA driver"
            )),
        }
    })
}

/// Whether the loader's complaint means that there is no driver, rather than a broken one.
fn is_absent(cause: &str) -> bool {
    if cfg!(windows) {
        // `ERROR_MOD_NOT_FOUND`.
        return cause.contains("os error 126");
    }
    // The loader gives the path of a library that it found, and the name of one that it did not.
    let is_not_found = cause.contains(NAME) && !cause.contains(&format!("/{NAME}"));
    // A static executable can load nothing, and other systems have no CUDA.
    is_not_found || cfg!(any(target_feature = "crt-static", not(target_os = "linux")))
}
