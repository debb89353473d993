//! Each kernel's PTX, as a program carries it.
//!
//! A kernel finds its module while this crate is compiled, and then refers to no other. So the linker
//! drops the PTX of every kernel that a program cannot launch.

use core::cmp::Ordering;
use core::marker::PhantomData;

use cumat_device::function::raw::{Launch, Ptx, Stage};

use crate::Entry;

/// One of cumat's kernels, whose parameter struct is `P`.
pub struct Kernel<P> {
    /// Its name, and its code for the emulator.
    pub entry: Entry,
    /// Its code for a GPU.
    pub module: Module,
    params: PhantomData<fn(P)>,
}

impl<P> Kernel<P> {
    /// Only for the value of a static: at run time, the search would keep all of [`MODULES`].
    pub(crate) const fn new(kernel: cumat_device::Kernel<P>) -> Self {
        Self { entry: kernel.entry, module: Module::named(kernel.entry.name), params: PhantomData }
    }
}

impl<S> Kernel<Launch<S>> {
    /// A kernel of a user's function, which plans launch like cumat's own.
    pub fn of_function(&Stage { ref kernel, ptx, .. }: &Stage<S>) -> Self {
        let module = Module { name: kernel.entry.name, embedded: None, of_function: Some(ptx) };
        Self { entry: kernel.entry, module, params: PhantomData }
    }
}

/// The PTX module of one kernel.
#[derive(Clone, Copy)]
pub struct Module {
    /// The name of its entry point.
    pub name: &'static str,
    /// Its place in [`MODULES`], and its text. A new kernel has neither until `cargo xtask ptx` has run,
    /// but can already be emulated.
    pub embedded: Option<(usize, &'static Compressed)>,
    /// Its text instead, if a user's crate has built it.
    pub of_function: Option<&'static Ptx>,
}

/// PTX in the LZMA format. Each is a static, since a constant's bytes could be copied to each of its uses.
pub struct Compressed(pub &'static [u8]);

/// What the generated list calls, with the kernels' names in order.
macro_rules! modules {
    ($($name:ident)*) => {{
        $(
            #[allow(non_upper_case_globals)]
            static $name: Compressed = Compressed(include_bytes!(
                concat!("compressed/", stringify!($name), ".lzma")
            ));
        )*
        &[$((stringify!($name), &$name)),*]
    }};
}

#[cfg(not(target_arch = "nvptx64"))]
const LIST: &[(&str, &Compressed)] = include!("../ptx/modules.rs");

// The GPU's build makes the PTX, so it must not need it.
#[cfg(target_arch = "nvptx64")]
const LIST: &[(&str, &Compressed)] = modules!();

/// The length of [`MODULES`], for code that must not refer to them.
pub const MODULE_COUNT: usize = LIST.len();

/// Every module, in the order of the names. A program that reads this carries them all.
pub static MODULES: [Module; MODULE_COUNT] = {
    let mut modules = [Module { name: "", embedded: None, of_function: None }; MODULE_COUNT];
    let mut number = 0;
    while number < modules.len() {
        modules[number] = Module::at(number);
        number += 1;
    }
    modules
};

impl Module {
    const fn at(number: usize) -> Self {
        let (name, ptx) = LIST[number];
        Self { name, embedded: Some((number, ptx)), of_function: None }
    }

    const fn named(name: &'static str) -> Self {
        let (mut start, mut end) = (0, MODULE_COUNT);
        while start < end {
            let middle = start.midpoint(end);
            match compare(LIST[middle].0.as_bytes(), name.as_bytes()) {
                Ordering::Less => start = middle + 1,
                Ordering::Equal => return Self::at(middle),
                Ordering::Greater => end = middle,
            }
        }
        Self { name, embedded: None, of_function: None }
    }
}

/// [`Ord::cmp`], which is not `const`.
const fn compare(mut left: &[u8], mut right: &[u8]) -> Ordering {
    loop {
        match (left, right) {
            ([a, left_rest @ ..], [b, right_rest @ ..]) if *a == *b => {
                (left, right) = (left_rest, right_rest);
            }
            ([a, ..], [b, ..]) if *a < *b => return Ordering::Less,
            ([], []) => return Ordering::Equal,
            ([], _) => return Ordering::Less,
            _ => return Ordering::Greater,
        }
    }
}
