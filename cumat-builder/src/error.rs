//! Why a build fails, and the remedy.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::check::{MAX_MODULE_BYTES, MAX_TOTAL_BYTES};
use crate::toolchain::{LIBRARY, TESTED};

/// A failure to build, check or store PTX.
#[non_exhaustive]
pub enum CudaBuilderError {
    /// A file or a program could not be used.
    #[non_exhaustive]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file or the program.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The compiler is not the one that the builder was tested with.
    #[non_exhaustive]
    UntestedCompiler {
        /// What it gives as its version.
        version: String,
    },
    /// The toolchain lacks the source of `core`, which is compiled for the GPU.
    #[non_exhaustive]
    NoRustSrc {
        /// The toolchain's folder.
        sysroot: PathBuf,
    },
    /// The compiler does not know the GPU that was asked for, or cumat does not support it.
    #[non_exhaustive]
    UnknownArch {
        /// Its name.
        arch: String,
        /// The names that will do.
        known: String,
    },
    /// The build uses vendored crates, which lack the dependencies of the standard library.
    #[non_exhaustive]
    NotVendored {
        /// The toolchain's folder.
        sysroot: PathBuf,
    },
    /// A kernel has a `%` of floats in a form that the builder cannot make exact.
    #[non_exhaustive]
    InexactRemainder {
        /// The kernel's name.
        kernel: String,
        /// The `file:line`s of your code that cause it, as far as they are known.
        lines: Vec<String>,
    },
    /// The crate did not compile.
    #[non_exhaustive]
    BuildFailed {
        /// Its folder.
        path: PathBuf,
    },
    /// A function was not inlined, and so belongs to no kernel's module.
    #[non_exhaustive]
    NotInlined {
        /// The line of PTX that declares it.
        line: String,
        /// The `file:line`s of your code that cause it, as far as they are known.
        lines: Vec<String>,
    },
    /// [`CudaBuilder::module`](crate::CudaBuilder::module) was not called by the `build.rs` of a crate that depends on
    /// `cumat-device`.
    NoDeviceCrate,
    /// The crate does not link `cumat-device`, whose probe kernel tests the compiler.
    NoProbe,
    /// The compiler copies barriers or shuffles, so any kernel could hang.
    #[non_exhaustive]
    DuplicatedBarrier {
        /// The instruction that the probe kernel has once.
        instruction: &'static str,
        /// How often its PTX has it.
        count: usize,
    },
    /// A kernel's module is unfit to ship.
    #[non_exhaustive]
    Rejected {
        /// The kernel's name.
        kernel: String,
        /// What is wrong.
        flaw: Flaw,
        /// The module, to be read.
        ptx: String,
        /// The `file:line`s of your code that cause it, as far as they are known.
        lines: Vec<String>,
    },
    /// The modules are too large for the one file of [`copy_to`](crate::CudaBuilder::copy_to).
    #[non_exhaustive]
    TooLarge {
        /// Their size.
        bytes: usize,
    },
    /// A stored file differs from the build's, is missing, or is left over.
    #[non_exhaustive]
    Stale {
        /// The file.
        path: PathBuf,
    },
}

/// What makes a module unfit to ship.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flaw {
    /// Some value is in slow local memory rather than in registers.
    LocalMemory,
    /// It has a `bar.sync`, which hangs if the compiler duplicates it.
    AlignedBarrier,
    /// It can trap, which ruins the GPU's context for the whole process.
    CanPanic,
    /// The driver would be slow to compile it.
    #[non_exhaustive]
    TooLarge {
        /// Its size.
        bytes: usize,
    },
    /// It is a function, such as a `#[map]`, that does what only a whole kernel may.
    Cooperates,
}

impl CudaBuilderError {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

impl fmt::Display for CudaBuilderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io { action, path, source } => {
                write!(f, "cannot {action} {}: {source}", path.display())
            }
            Self::UntestedCompiler { version } => write!(
                f,
                "kernels have been built only with Rust {TESTED}, and this is {version}: set \
                 `channel = \"{TESTED}\"` in rust-toolchain.toml, or try it with `allow_untested_compiler`"
            ),
            Self::NoRustSrc { sysroot } => write!(
                f,
                "{} lacks the source of `core`: run `rustup component add rust-src`",
                sysroot.display()
            ),
            Self::UnknownArch { arch, known } => {
                write!(f, "cannot build for `{arch}`: give `arch` one of {known}")
            }
            Self::NotVendored { sysroot } => write!(
                f,
                "the vendored crates lack the dependencies of the standard library, whose `core` is \
                 compiled for the GPU: run `RUSTC_BOOTSTRAP=1 cargo vendor --sync \"{}\"`",
                sysroot.join(LIBRARY).join("Cargo.toml").display()
            ),
            Self::InexactRemainder { kernel, lines } => write!(
                f,
                "{kernel} has a float `%` that a GPU would compute inexactly: pass its operands as \
                 parameters rather than constants{}",
                arrows(lines)
            ),
            Self::BuildFailed { path } => {
                write!(
                    f,
                    "{} did not compile for the GPU: see the compiler's messages",
                    path.display()
                )
            }
            Self::NotInlined { line, lines } => {
                write!(
                    f,
                    "a function was not inlined, so mark it `#[inline(always)]`: {line}{}",
                    arrows(lines)
                )
            }
            Self::NoDeviceCrate => write!(
                f,
                "a module is built by its crate's build.rs: call this there, and add `cumat-device` to `[dependencies]`"
            ),
            Self::NoProbe => write!(
                f,
                "the probe kernel is missing: declare kernels with `#[cumat_device::kernel]`"
            ),
            Self::DuplicatedBarrier { instruction, count } => write!(
                f,
                "the compiler turned one `{instruction}` into {count}, which can hang: use Rust {TESTED}"
            ),
            Self::Rejected { kernel, flaw, lines, .. } => {
                write!(f, "{kernel} {flaw}{}", arrows(lines))
            }
            Self::TooLarge { bytes } => write!(
                f,
                "the PTX has {bytes} bytes, and must stay under {MAX_TOTAL_BYTES}: \
                 declare fewer kernels, or use `Ptx::write_to` in place of `copy_to`"
            ),
            Self::Stale { path } => write!(f, "{} is stale: generate it again", path.display()),
        }
    }
}

/// Points at source lines as the compiler does.
fn arrows(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  --> {line}")).collect()
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LocalMemory => {
                write!(
                    f,
                    "uses local memory: index arrays only in loops with constant bounds, and do not iterate over one by value"
                )
            }
            Self::AlignedBarrier => {
                write!(f, "has a barrier that hangs if it is duplicated: use `sync_threads`")
            }
            Self::Cooperates => write!(
                f,
                "uses `thread`, `warp` or `block`, which only a `#[kernel]` may: take a `Position`, or use `combine!`"
            ),
            Self::CanPanic => write!(
                f,
                "can panic: look for indexing, `unwrap`, assertions, and division by a variable, for which there is `checked_div`, or `wrapping_div` after a test for zero"
            ),
            Self::TooLarge { bytes } => write!(
                f,
                "has {bytes} bytes of PTX, and must stay under {MAX_MODULE_BYTES}: unroll less"
            ),
        }
    }
}

/// The message, because that is what a `main` which returns this error should print.
impl fmt::Debug for CudaBuilderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for CudaBuilderError {}
