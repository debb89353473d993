//! Entry points: PTX kernels on the GPU, [`Kernel`] handles on the host.

use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;

use bytemuck::Pod;

/// What the host has of a [`kernel`](crate::kernel): its name, the tuple `P` of its parameters' types, and
/// its code for the emulator.
pub struct Kernel<P> {
    #[doc(hidden)]
    pub entry: Entry,
    #[doc(hidden)]
    pub params: PhantomData<fn(P)>,
}

impl<P> Kernel<P> {
    /// The name of the function, and of its entry point in the PTX.
    pub const fn name(&self) -> &'static str {
        self.entry.name
    }
}

impl<P> fmt::Debug for Kernel<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}

/// What a device needs to find and run a kernel.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The name of the entry point, and of its PTX module.
    pub name: &'static str,
    /// Runs the current emulated thread, given the bytes of the parameter struct, or [`PackedArguments`].
    #[cfg(feature = "emulator")]
    #[doc(hidden)]
    pub emulate: unsafe fn(&[u8]),
}

/// The arguments of an emulated launch. Each starts at a multiple of eight bytes.
pub struct PackedArguments<'a>(pub &'a [u8]);

impl PackedArguments<'_> {
    /// # Safety
    /// The next argument is a `T`.
    pub unsafe fn take<T>(&mut self) -> T {
        let (bytes, rest) = self.0.split_at(size_of::<T>().next_multiple_of(8));
        self.0 = rest;
        // SAFETY: the bytes are enough, and are those of a `T`.
        unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }
    }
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
    /// The struct's place in parameter space, for [`load_param`](crate::raw::intrinsics::load_param).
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
#[doc(hidden)]
#[macro_export]
macro_rules! kernels {
    ($params:ty, registers = $registers:literal: $($name:ident = $body:expr,)+) => {$(
        #[doc = concat!("Entry point for `", stringify!($body), "`.")]
        #[allow(non_upper_case_globals)]
        #[cfg_attr(target_arch = "nvptx64", allow(dead_code))]
        pub static $name: $crate::Kernel<$params> =
            $crate::raw_kernel!(::core::stringify!($name), $params, $registers, $body);
    )+};
}

/// Declares one entry point as [`kernels!`] does, and evaluates to its [`Kernel`]. For macros that
/// generate kernels: the name may come from `concat!`, and the register cap may be any constant.
#[doc(hidden)]
#[macro_export]
macro_rules! raw_kernel {
    ($name:expr, $params:ty, $registers:expr, $body:expr) => {{
        // Type-checks the body in builds that never call it.
        const _: unsafe fn($crate::Params<$params>) = $body;
        $crate::entry_point! {
            $name, $params, $registers,
            gpu: (value: $params) {
                let address: u64;
                // SAFETY: this takes the address of this kernel's own parameter. Whoever launches a kernel
                // upholds its body's conditions.
                unsafe {
                    ::core::arch::asm!(::core::concat!("mov.u64 {}, ", $name, "_param_0;"),
                        out(reg64) address, options(pure, nomem, nostack));
                    $body($crate::Params::new(&value, address))
                }
            },
            // SAFETY: whoever launches a kernel upholds its body's conditions.
            emulator: |bytes| unsafe { $body($crate::Params::from_bytes(bytes)) }
        }
    }};
}

/// What [`kernel`](crate::kernel) expands to, with the attribute's arguments in brackets.
#[doc(hidden)]
#[macro_export]
macro_rules! function_kernel {
    ([] $($function:tt)+) => {
        $crate::function_kernel! { [registers = 128] $($function)+ }
    };
    (
        [registers = $registers:expr]
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident($($($binding:ident)+: $type:ty),+ $(,)?) $body:block
    ) => {
        #[doc = concat!("The parameters of the kernel `", stringify!($name), "`.")]
        #[allow(dead_code, non_camel_case_types)]
        $visibility type $name = ($($type,)+);

        $(#[$attribute])*
        #[allow(non_upper_case_globals)]
        #[cfg_attr(target_arch = "nvptx64", allow(dead_code))]
        $visibility static $name: $crate::Kernel<$name> = {
            #[cfg(not(target_arch = "nvptx64"))]
            #[allow(clippy::too_many_arguments, unstable_name_collisions)]
            fn on_host($($($binding)+: $type),+) $body
            // It is used only by the emulator, but is checked in every build.
            #[cfg(not(target_arch = "nvptx64"))]
            let _ = on_host;

            $crate::entry_point! {
                ::core::stringify!($name), $name, $registers,
                gpu: ($($($binding)+: $type,)+ note: $crate::raw::note::Note) {
                    let body = $crate::only_once(#[inline(always)] || $body);
                    // SAFETY: this starts the entry point, and a launch passes a live note.
                    unsafe { $crate::report_outside(note, body) }
                },
                emulator: |bytes| {
                    let mut arguments = $crate::PackedArguments(bytes);
                    // SAFETY: a launch packs arguments of the types that the `Kernel` names.
                    on_host($(unsafe { arguments.take::<$type>() }),+)
                }
            }
        };
    };
    ($($other:tt)*) => {
        ::core::compile_error!(
            "write `#[kernel]` or `#[kernel(registers = N)]` on a safe function that has named \
             parameters and no result"
        );
    };
}

/// Declares an entry point for a GPU, and evaluates to its [`Kernel`].
#[doc(hidden)]
#[macro_export]
macro_rules! entry_point {
    (
        $name:expr, $params:ty, $registers:expr,
        gpu: ($($parameters:tt)+) $body:block,
        emulator: $emulate:expr
    ) => {{
        const _: () = assert!($registers * $crate::MAX_THREADS <= 1 << 16, "at most 128 registers");

        #[cfg(target_arch = "nvptx64")]
        #[unsafe(export_name = $name)]
        extern "ptx-kernel" fn entry_point($($parameters)+) {
            // SAFETY: this is a comment, which the builder turns into a `.maxnreg` directive.
            unsafe { ::core::arch::asm!("// maxnreg {}", const $registers, options(nomem, nostack)) };
            $body
        }

        $crate::Kernel::<$params> {
            entry: $crate::host_entry!($name, $emulate),
            params: ::core::marker::PhantomData,
        }
    }};
}

// A `cfg` inside `entry_point!` would test the features of the crate that calls it.
#[cfg(feature = "emulator")]
#[doc(hidden)]
#[macro_export]
macro_rules! host_entry {
    ($name:expr, $emulate:expr) => {
        $crate::Entry { name: $name, emulate: $emulate }
    };
}

#[cfg(not(feature = "emulator"))]
#[doc(hidden)]
#[macro_export]
macro_rules! host_entry {
    ($name:expr, $emulate:expr) => {
        $crate::Entry { name: $name }
    };
}
