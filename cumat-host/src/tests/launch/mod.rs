//! Kernels of the user's own.

/// Loads one of [`kernels`], or a kernel of another module, with its committed PTX.
macro_rules! load {
    ($device:expr, $kernel:ident) => {{
        use super::kernels;
        load!($device, kernels::$kernel)
    }};
    ($device:expr, $module:ident::$kernel:ident) => {{
        let ptx = include_str!(concat!("ptx/", stringify!($kernel), ".ptx"));
        crate::Function::load($device, &$module::$kernel, ptx)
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

mod arithmetic;
mod arithmetic_kernels;
mod device_api;
mod filter;
mod filter_kernels;
mod foreign;
pub mod functions;
mod handover;
mod handover_kernels;
mod kernels;
mod maths;
mod maths_kernels;
mod mistakes;
mod ordering;
mod outside;
mod poll_kernels;
mod polls;
mod reduce_kernels;
mod reductions;
mod runs;
mod runs_kernels;
mod scan_kernels;
mod scans;
