//! What differs between a GPU and the emulator.

/// Picks an intrinsic's body. A build for neither target only type-checks its kernels.
macro_rules! per_target {
    (gpu: $gpu:expr, emulator: $emulator:expr $(,)?) => {
        cfg_select! {
            target_arch = "nvptx64" => { $gpu }
            feature = "emulator" => {{
                #[allow(unused_imports)]
                use crate::emulator::machine;
                $emulator
            }}
            _ => { unreachable!("kernels run only on a GPU or on the emulator") }
        }
    };
}

/// Picks the body of a function that only computes, and so also serves the CPU device.
macro_rules! gpu_or_host {
    (gpu: $gpu:expr, host: $host:expr $(,)?) => {
        cfg_select! {
            target_arch = "nvptx64" => { $gpu }
            _ => { $host }
        }
    };
}

/// Tells the emulator which of a user's calls is running, for its messages. The function that uses this has
/// `#[track_caller]` there.
macro_rules! called {
    ($function:literal) => {
        #[cfg(feature = "emulator")]
        let _call = crate::emulator::machine::Call::enter($function);
    };
}

/// A closure that is always inlined, as a kernel's calls must be.
macro_rules! inlined {
    ($closure:expr) => {
        core::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

/// The result of a PTX instruction that has one operand, in the same class of register.
#[cfg(target_arch = "nvptx64")]
macro_rules! instruction {
    ($name:expr, $class:ident, $operand:expr) => {{
        let result;
        // SAFETY: the instruction touches only registers.
        unsafe {
            core::arch::asm!(concat!($name, " {}, {};"),
                out($class) result, in($class) $operand, options(pure, nomem, nostack));
        }
        result
    }};
}
