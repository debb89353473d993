//! Entry points: PTX kernels on the GPU, [`Kernel`] handles on the host.

use core::marker::PhantomData;
use core::ops::Deref;

use bytemuck::Pod;

/// A kernel whose one parameter is a `P`.
pub struct Kernel<P> {
    /// The kernel without its parameter type.
    pub entry: Entry,
    #[doc(hidden)]
    pub params: PhantomData<fn(P)>,
}

/// What a device needs to find and run a kernel.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The name of the entry point, and of its PTX module.
    pub name: &'static str,
    /// Runs the current emulated thread, given the bytes of the parameter struct.
    #[cfg(feature = "emulator")]
    #[doc(hidden)]
    pub emulate: unsafe fn(&[u8]),
}

/// A kernel's view of its parameter struct.
pub struct Params<'a, P> {
    value: &'a P,
    address: u64,
}

impl<'a, P: Pod> Params<'a, P> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn new(value: &'a P, address: u64) -> Self {
        Self { value, address }
    }

    #[doc(hidden)]
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        Self::new(bytemuck::from_bytes(bytes), 0)
    }
}

impl<P> Params<'_, P> {
    /// The struct's place in parameter space, for [`load_param`](crate::intrinsics::load_param).
    #[inline(always)]
    pub fn param_address(&self) -> u64 {
        self.address
    }
}

impl<P> Deref for Params<'_, P> {
    type Target = P;

    #[inline(always)]
    fn deref(&self) -> &P {
        self.value
    }
}

/// Declares entry points that share a parameter type, as `name = body`.
///
/// A body is an `unsafe fn(Params<P>)`, and `P` is `#[repr(C)]` and `Pod`. Whoever launches the
/// kernel upholds the body's safety conditions.
///
/// `registers` caps what a thread may use. Left alone, ptxas trades resident threads for scheduling
/// freedom, and kernels that wait on memory need the threads.
#[macro_export]
macro_rules! kernels {
    ($params:ty, registers = $registers:literal: $($name:ident = $body:expr,)+) => {$(
        #[doc = concat!("Entry point for `", stringify!($body), "`.")]
        #[allow(non_upper_case_globals)]
        #[cfg_attr(target_arch = "nvptx64", allow(dead_code))]
        pub static $name: $crate::Kernel<$params> =
            $crate::kernel!(stringify!($name), $params, $registers, $body);
    )+};
}

/// Declares one entry point as [`kernels!`] does, and evaluates to its [`Kernel`]. For macros that
/// generate kernels: the name may come from `concat!`, and the register cap may be any constant.
#[macro_export]
macro_rules! kernel {
    ($name:expr, $params:ty, $registers:expr, $body:expr) => {{
        // Type-checks the body in builds that never call it.
        const _: unsafe fn($crate::Params<$params>) = $body;
        const REGISTERS: u32 = $registers;
        const _: () = assert!(REGISTERS * $crate::MAX_THREADS <= 1 << 16, "a block must fit");

        #[cfg(target_arch = "nvptx64")]
        #[unsafe(export_name = $name)]
        unsafe extern "ptx-kernel" fn entry_point(value: $params) {
            let address: u64;
            // SAFETY: these are a comment, which the builder turns into a `.maxnreg` directive, and
            // the address of this kernel's own parameter.
            unsafe {
                ::core::arch::asm!("// maxnreg {}", const REGISTERS, options(nomem, nostack));
                ::core::arch::asm!(concat!("mov.u64 {}, ", $name, "_param_0;"),
                    out(reg64) address, options(pure, nomem, nostack));
            }
            // SAFETY: whoever launches a kernel upholds its body's conditions.
            unsafe { $body($crate::Params::new(&value, address)) }
        }

        $crate::Kernel::<$params> {
            entry: $crate::host_entry!($name, $body),
            params: ::core::marker::PhantomData,
        }
    }};
}

// A `cfg` inside `kernel!` would test the features of the crate that calls it.
#[cfg(feature = "emulator")]
#[doc(hidden)]
#[macro_export]
macro_rules! host_entry {
    ($name:expr, $body:expr) => {
        $crate::Entry {
            name: $name,
            // SAFETY: whoever launches a kernel upholds its body's conditions.
            emulate: |bytes| unsafe { $body($crate::Params::from_bytes(bytes)) },
        }
    };
}

#[cfg(not(feature = "emulator"))]
#[doc(hidden)]
#[macro_export]
macro_rules! host_entry {
    ($name:expr, $body:expr) => {
        $crate::Entry { name: $name }
    };
}
