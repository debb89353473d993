//! NumPy's element types as Rust's, and conversions among them.

use anyhow::{Result, bail};
use cumat::{Device, Indices, Numeric, View};
use npyz::TypeChar::{Bool, Float, Int, Uint};

use crate::axes::as_row;
use crate::common::array::{Array, Element};

pub const BOOL: Element = Element { kind: Bool, bytes: 1 };
/// The type of positions and counts.
pub const INT64: Element = Element { kind: Int, bytes: 8 };
pub const FLOAT32: Element = Element { kind: Float, bytes: 4 };
pub const FLOAT64: Element = Element { kind: Float, bytes: 8 };

/// Calls a generic function with a type of the element's size: copies need no more.
macro_rules! by_size {
    ($element:expr, $function:ident $arguments:tt) => {
        match $element.bytes {
            1 => $function::<u8> $arguments,
            2 => $function::<u16> $arguments,
            4 => $function::<u32> $arguments,
            8 => $function::<u64> $arguments,
            _ => $function::<u128> $arguments,
        }
    };
}

/// Calls a generic function with the element's own type, and then any that are given. The first word says
/// which types it is compiled for. Among `all`, booleans are `u8`s.
macro_rules! by_type {
    (all, $($rest:tt)+) => {
        by_type!([
            (Int, 1) => i8, (Uint | Bool, 1) => u8, (Int, 2) => i16, (Uint, 2) => u16,
            (Int, 4) => i32, (Uint, 4) => u32, (Int, 8) => i64, (Uint, 8) => u64,
        ] $($rest)+)
    };
    (wide, $($rest:tt)+) => {
        by_type!([(Int, 4) => i32, (Uint, 4) => u32, (Int, 8) => i64, (Uint, 8) => u64,] $($rest)+)
    };
    (floats, $($rest:tt)+) => { by_type!([] $($rest)+) };
    ([$($element:pat => $type:ty,)*] $of:expr, $function:ident $arguments:tt) => {
        by_type!(@match [$($element => $type,)*] $of, $function [] $arguments)
    };
    ([$($element:pat => $type:ty,)*] $of:expr, $function:ident::<$second:ty> $arguments:tt) => {
        by_type!(@match [$($element => $type,)*] $of, $function [$second] $arguments)
    };
    (@match [$($element:pat => $type:ty,)*] $of:expr, $function:ident $second:tt $arguments:tt) => {{
        #[allow(unused_imports)]
        use npyz::TypeChar::{Bool, Float, Int, Uint};
        match ($of.kind, $of.bytes) {
            $($element => by_type!(@call $function $type, $second $arguments),)*
            (Float, 2) => by_type!(@call $function cumat::f16, $second $arguments),
            (Float, 4) => by_type!(@call $function f32, $second $arguments),
            (Float, 8) => by_type!(@call $function f64, $second $arguments),
            _ => anyhow::bail!("cumat cannot compute with {}; use .astype(numpy.float64)", $of),
        }
    }};
    (@call $function:ident $type:ty, [$($second:ty)?] $arguments:tt) => {
        $function::<$type $(, $second)?> $arguments
    };
}

pub(crate) use {by_size, by_type};

/// The type that has this name in NumPy.
pub fn parse(name: &str) -> Result<Element, String> {
    let sized = |kind| [1, 2, 4, 8].map(|bytes| Element { kind, bytes });
    let all = [&[BOOL][..], &sized(Int), &sized(Uint), &sized(Float)[1..]].concat();
    let names = Vec::from_iter(all.iter().map(Element::to_string));
    let number = names.iter().position(|it| it == name);
    number.map(|it| all[it]).ok_or_else(|| format!("it must be one of {}", names.join(", ")))
}

/// Integers and booleans as integers of at least this size. Floats stay as they are.
pub fn widened(element: Element, bytes: usize) -> Element {
    match element.kind {
        Float => element,
        Uint => Element { kind: Uint, bytes: element.bytes.max(bytes) },
        _ => Element { kind: Int, bytes: element.bytes.max(bytes) },
    }
}

/// Floats stay as they are, and all else is `float64`.
pub fn floating(element: Element) -> Element {
    if element.kind == Float { element } else { FLOAT64 }
}

/// What becomes of a value that an integer type cannot hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Overflow {
    Fail,
    Saturate,
}

/// `astype`, by cumat's `cast`.
pub fn cast(device: &Device, array: Array, to: Element, overflow: Overflow) -> Result<Array> {
    fn from<T: Numeric>(
        device: &Device,
        row: &Array,
        to: Element,
        overflow: Overflow,
    ) -> Result<Array> {
        let matrix = row.to_matrix::<T>(device)?;
        let src =
            if overflow == Overflow::Saturate { matrix.view().lenient() } else { matrix.view() };
        by_type!(all, to, into::<T>(src, to))
    }
    fn into<U: Numeric, T: Numeric>(src: View<T>, to: Element) -> Result<Array> {
        Array::from_matrix(to, vec![src.len()], &src.cast::<U>()?)
    }
    if array.element == to {
        return Ok(array);
    }
    let (path, dims) = (array.path.clone(), array.dims.clone());
    let row = as_row(array)?;
    let bytes = match to.kind {
        Bool => by_type!(all, row.element, truths(&row)),
        _ => by_type!(all, row.element, from(device, &row, to, overflow))?.bytes,
    };
    Ok(Array { path, element: to, dims, is_fortran: false, bytes })
}

fn truths<T: Numeric + PartialEq>(array: &Array) -> Vec<u8> {
    array.values::<T>().into_iter().map(|value| u8::from(value != T::zeroed())).collect()
}

/// The same values, in a type that holds them.
pub fn converted(device: &Device, array: Array, to: Element) -> Result<Array> {
    cast(device, array, to, Overflow::Fail)
}

/// The elements in C order.
pub fn to_indices(device: &Device, array: Array) -> Result<Indices> {
    let (path, element) = (array.path.display().to_string(), array.element);
    match element.kind {
        Int | Uint => {}
        Bool => bail!("{path} is a mask, but must hold integers; use numpy.flatnonzero"),
        _ => bail!("{path} holds {element}, but must hold integers"),
    }
    let list = as_row(converted(&Device::cpu(), array, widened(element, 4))?)?;
    Ok(match (element.kind, list.element.bytes) {
        (Int, 4) => Indices::from_slice(device, &list.values::<i32>()),
        (Int, _) => Indices::from_slice(device, &list.values::<i64>()),
        (_, 4) => Indices::from_slice(device, &list.values::<u32>()),
        _ => Indices::from_slice(device, &list.values::<u64>()),
    }?)
}
