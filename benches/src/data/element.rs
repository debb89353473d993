//! Element types, as values and as types.

use std::fmt;

use cumat::{Pod, bf16};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// The type of a matrix's elements. It prints as in Rust.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the type of that name")]
pub enum Element {
    U8,
    Bf16,
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
}

impl Element {
    /// The size of one.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::Bf16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Evaluates the body with `T` as the element's type, which must be among those listed.
macro_rules! with_one_of {
    ([$($name:ident = $kind:ty),+], $element:expr, |$T:ident| $body:expr) => {
        match $element {
            $($crate::Element::$name => {
                type $T = $kind;
                $body
            })+
            other => anyhow::bail!("this is not timed with {other}"),
        }
    };
}

/// One type of each size, for operations that only move elements.
macro_rules! with_any {
    ($($rest:tt)+) => {
        $crate::data::with_one_of!([U8 = u8, Bf16 = cumat::bf16, F32 = f32, F64 = f64], $($rest)+)
    };
}

macro_rules! with_number {
    ($($rest:tt)+) => {
        $crate::data::with_one_of!(
            [Bf16 = cumat::bf16, F32 = f32, F64 = f64, I32 = i32, I64 = i64], $($rest)+
        )
    };
}

macro_rules! with_castable {
    ($($rest:tt)+) => {
        $crate::data::with_one_of!(
            [U8 = u8, Bf16 = cumat::bf16, F32 = f32, F64 = f64, I32 = i32, I64 = i64], $($rest)+
        )
    };
}

pub(crate) use {with_any, with_castable, with_number, with_one_of};

pub trait Scalar: Pod + PartialOrd + Send + Sync {
    /// Any integer, or a float in `[0, 1)`.
    fn uniform(rng: &mut Rng) -> Self;
    fn near(value: f64) -> Self;
    fn widen(self) -> f64;
}

macro_rules! primitives {
    ($($kind:ident($($range:tt)?)),+) => {$(
        impl Scalar for $kind {
            fn uniform(rng: &mut Rng) -> Self {
                rng.$kind($($range)?)
            }

            fn near(value: f64) -> Self {
                value as Self
            }

            fn widen(self) -> f64 {
                self as f64
            }
        }
    )+};
}

primitives!(u8(..), i32(..), i64(..), u32(..), u64(..), f32(), f64());

impl Scalar for bf16 {
    fn uniform(rng: &mut Rng) -> Self {
        // The largest would otherwise round up to 1.
        Self::from_f32(rng.f32() * 0.99)
    }

    fn near(value: f64) -> Self {
        Self::from_f32(value as f32)
    }

    fn widen(self) -> f64 {
        self.into()
    }
}
