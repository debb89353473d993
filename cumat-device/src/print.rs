//! Printing from a kernel, wherever there is a standard error to print to.

/// Prints a line to standard error on the emulator, after the numbers of the block and the thread. It takes what
/// `println!` takes.
///
/// ```
/// use cumat_device::prelude::*;
///
/// #[kernel]
/// pub fn show(values: View<f32>) {
///     if let Some(value) = values.get(0, thread::index_1d()) {
///         debug_println!("read {value:.1}"); // block 0, thread 3: read 1.5
///     }
/// }
/// ```
///
/// On the CPU it prints the line alone. For a GPU its arguments are checked but never evaluated, and it leaves no code.
#[doc(alias("println", "printf", "dbg"))]
#[macro_export]
macro_rules! debug_println {
    ($($format:tt)+) => {
        if !::core::cfg!(target_arch = "nvptx64") {
            $crate::print_line(::core::format_args!($($format)+))
        }
    };
}

/// What [`debug_println!`] calls.
#[inline]
#[cfg_attr(target_arch = "nvptx64", allow(unused_variables))]
pub fn print_line(line: core::fmt::Arguments) {
    #[cfg(feature = "emulator")]
    if let Some(position) = crate::emulator::machine::running() {
        return std::eprintln!("block {}, thread {}: {line}", position.block, position.thread);
    }
    #[cfg(not(target_arch = "nvptx64"))]
    std::eprintln!("{line}");
}
