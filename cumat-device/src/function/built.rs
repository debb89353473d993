//! Ties a function to the PTX that was built from it.
//!
//! Each function's PTX has a *stamp* of three numbers, which the compiler computes twice: for the GPU and for the
//! host. The PTX is used only if they agree.
//!
//! | Number | Stands for | If it differs |
//! |---|---|---|
//! | Source | The text of the function's file, and its place there | A compile error |
//! | [`layout`] | The size of every type that is read or written | A compile error |
//! | [`LIBRARY`] | The text of this crate, whose algorithms the host's plans must match | An error on a GPU |

use super::arguments::{MAX_PARAMETERS, Parameters};
use super::body::Body;

/// A hash of this crate's sources.
pub const LIBRARY: u128 = match u128::from_str_radix(env!("CUMAT_DEVICE_HASH"), 10) {
    Ok(hash) => hash,
    Err(_) => panic!("build.rs writes a number"),
};

/// What `cumat-builder` lists: each function's name, its stamp, and the name and the PTX of each of its stages.
pub type Index = &'static [(&'static str, [u128; 3], &'static [(&'static str, &'static str)])];

/// A byte for each type. `cfg` could make one of them larger on a GPU than on the host.
pub const fn layout<B: Body>() -> u128 {
    const fn with(layout: u128, bytes: usize, is_matrix: bool) -> u128 {
        assert!(
            bytes <= 32,
            "a function's parameters, total and result have at most 32 bytes each"
        );
        layout << 8 | 1 << 7 | (is_matrix as u128) << 6 | bytes as u128
    }
    let (mut sizes, mut layout) = (B::Parameters::SIZES, B::MAPS as u128);
    assert!(sizes.len() <= MAX_PARAMETERS);
    while let [(bytes, is_matrix), rest @ ..] = sizes {
        assert!(*bytes > 0 || !*is_matrix, "a function's elements have at least one byte");
        (layout, sizes) = (with(layout, *bytes, *is_matrix), rest);
    }
    assert!(size_of::<B::Output>() > 0, "a function's result has at least one byte");
    with(with(layout, size_of::<B::Total>(), false), size_of::<B::Output>(), true)
}

/// Fails to compile unless a function's types suit the algorithms.
///
/// # Safety
/// Only an attribute's expansion may stamp a function, which ends with this call.
pub const unsafe fn check_sizes<B: Body>() {
    layout::<B>();
}

/// The stages of one function, as they were built.
#[derive(Clone, Copy)]
pub struct Built {
    stages: &'static [(&'static str, &'static str)],
    is_current: bool,
}

/// The module of one kernel. Each is a static, by whose address a driver knows it.
#[derive(Debug)]
pub struct Ptx {
    text: &'static str,
    is_current: bool,
}

impl Ptx {
    /// Its text, unless it was built with another version of this crate.
    pub fn text(&self) -> Option<&'static str> {
        self.is_current.then_some(self.text)
    }
}

const fn are_equal(mut left: &[u8], mut right: &[u8]) -> bool {
    while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right)
        && *a == *b
    {
        (left, right) = (left_rest, right_rest);
    }
    left.is_empty() && right.is_empty()
}

impl Built {
    /// For the GPU's build, which makes the PTX and so must not need it.
    pub const NOTHING: Self = Self { stages: &[], is_current: false };

    /// Finds the function `name`, which is `B`.
    ///
    /// # Panics
    /// With one of the messages, if the index lacks it or has another source. If it has other types.
    ///
    /// # Safety
    /// `cumat-builder` has written the index.
    pub const unsafe fn find<B: Body>(
        mut index: Index,
        (name, source): (&str, u128),
        [missing, stale]: [&str; 2],
    ) -> Self {
        while let [(found, stamp, stages), rest @ ..] = index {
            if are_equal(found.as_bytes(), name.as_bytes()) {
                assert!(stamp[0] == source, "{}", stale);
                assert!(
                    stamp[1] == layout::<B>(),
                    "the PTX of this function has types of other sizes: build it again, and choose none by `cfg`"
                );
                return Self { stages, is_current: stamp[2] == LIBRARY };
            }
            index = rest;
        }
        panic!("{}", missing)
    }

    /// The module of a stage. Only another version of this crate can have left it out.
    pub const fn stage(mut self, name: &str) -> Ptx {
        while let [(found, text), rest @ ..] = self.stages {
            if are_equal(found.as_bytes(), name.as_bytes()) {
                return Ptx { text, is_current: self.is_current };
            }
            self.stages = rest;
        }
        Ptx { text: "", is_current: false }
    }
}
