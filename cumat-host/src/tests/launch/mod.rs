//! Kernels of the user's own.

/// Loads one of [`kernels`] with its committed PTX.
macro_rules! load {
    ($device:expr, $kernel:ident) => {{
        let ptx = include_str!(concat!("ptx/", stringify!($kernel), ".ptx"));
        crate::Function::load($device, &super::kernels::$kernel, ptx)
    }};
}

/// Runs each function on the devices that run kernels.
macro_rules! kernel_tests {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            conformance!(@on $test: emulated, emulated_small_tiles_default_stream);
            conformance!(@gpu $test: cuda, cuda_adopted, cuda_default_stream);
        }
    )+};
}

mod device_api;
mod foreign;
mod kernels;
mod mistakes;
mod ordering;
mod outside;
