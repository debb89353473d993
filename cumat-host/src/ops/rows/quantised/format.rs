//! What gives codes their values: scales in a matrix of their own, or at the end of each row.

use cumat_kernels::quantised::Format as Kind;
use float8::F8E4M3;

use super::encoding::{Encoding, ScaleMatrix};
use crate::base::{Error, Result, Shape};
use crate::matrix::{AsView, AsViewMut, Matrix, input};
use crate::runtime::Stream;

/// Which elements share a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    /// All of them. The scales are 1 x 1.
    Matrix,
    /// Those of a row. The scales are a column or a row, with one for each.
    Row,
    /// This many adjacent ones of a row, or the rest of it. The scales have a row for each row, and a column for
    /// each such group. A thread takes up to 16 columns of one group, so narrower groups take that much longer.
    Cols(usize),
}

impl Per {
    /// The shape of the scales of a matrix.
    pub(super) fn shape(self, operation: &'static str, (rows, cols): Shape) -> Result<Shape> {
        match self {
            Self::Matrix => Ok((1, 1)),
            Self::Row => Ok((rows, 1)),
            Self::Cols(0) => {
                let reason =
                    "a group of 0 columns has no scale; use `Per::Row` for whole rows".into();
                Err(Error::InvalidOption { operation, reason })
            }
            Self::Cols(len) => Ok((rows, cols.div_ceil(len))),
        }
    }
}

/// The `f32` scales of [`F8E4M3`] or `i8` codes. An element's value is its code times its scale.
///
/// A value is written as the code that is nearest to `value / scale`, with ties to even. One that is out of range
/// saturates, at 448 for `F8E4M3`. That type names 448 `INFINITY`, so test its codes with `is_nan`, not `is_finite`.
#[derive(Clone, Copy, Debug)]
pub struct Scales<M> {
    matrix: M,
    per: Per,
    /// Invariant: if so, the matrix can be written.
    are_found: bool,
}

impl<M: AsView<f32>> Scales<M> {
    /// Scales that are only ever read, also when rows are written.
    ///
    /// A NaN or an infinity is written to `F8E4M3` as a NaN. To `i8`, it is a [late error](Error#late-errors), unless
    /// the source is [lenient](crate::View::lenient). An infinity then saturates, and a NaN becomes 0.
    pub fn given(matrix: M, per: Per) -> Self {
        Self { matrix, per, are_found: false }
    }

    /// Scales that are written with their rows. Each is the largest magnitude that shares it, divided by 448 for
    /// `F8E4M3` or by 127 for `i8`, and at least [`f32::MIN_POSITIVE`].
    ///
    /// A NaN or an infinity makes its scale a NaN, and so all values that share it.
    pub fn found(matrix: M, per: Per) -> Self
    where
        M: AsViewMut<f32>,
    {
        Self { matrix, per, are_found: true }
    }

    /// The scales.
    pub fn matrix(&self) -> &M {
        &self.matrix
    }

    /// The scales, to change them or to move them along with their rows.
    pub fn matrix_mut(&mut self) -> &mut M {
        &mut self.matrix
    }

    /// Which elements share one.
    pub fn per(&self) -> Per {
        self.per
    }

    /// Gives them back.
    pub fn into_matrix(self) -> M {
        self.matrix
    }
}

/// PyTorch's packed embedding tables, whose elements are `u8`s. Each row has its codes, then a scale and a bias, and
/// an element's value is `code * scale + bias`.
///
/// Rows are written with the same bytes as PyTorch writes. Only the sign of a bias of zero may differ. As there, a row with a
/// NaN, an infinity or a range beyond `f32`'s has no finite value afterwards, and 8 bits do not resolve a range under 1e-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packed {
    /// A byte for each column, and two `f32`s, as from `embedding_bag_byte_prepack`.
    Bits8,
    /// A byte for each two columns, and two `f16`s, as from `embedding_bag_4bit_prepack`. The columns are an even
    /// number. A row whose scale or bias is too large for an `f16` has no finite value.
    Bits4,
}

impl Packed {
    /// The bytes in a row of `cols` values.
    ///
    /// # Errors
    /// If an odd number is to have four bits each.
    pub fn row_bytes(self, cols: usize) -> Result<usize> {
        row_bytes("Packed::row_bytes", self.kind(), cols)
    }

    fn kind(self) -> Kind {
        match self {
            Self::Bits8 => Kind::Packed8,
            Self::Bits4 => Kind::Packed4,
        }
    }
}

pub(super) fn row_bytes(operation: &'static str, kind: Kind, cols: usize) -> Result<usize> {
    if kind == Kind::Packed4 && !cols.is_multiple_of(2) {
        let reason = format_args!(
            "rows of 4 bits need an even number of columns, but got {cols}; add a column, or use 8 bits"
        );
        return Err(Error::layout(operation, reason));
    }
    Ok((kind.bytes_of(cols as u64) as usize).saturating_add(kind.tail_bytes() as usize))
}

/// What gives codes of type `Q` their values: [`Scales`] for [`F8E4M3`] and `i8`, and [`Packed`] for `u8`. It cannot
/// be implemented outside cumat.
pub trait Format<Q>: sealed::Format<Q> {}

impl<Q, F: sealed::Format<Q>> Format<Q> for F {}

/// The elements of quantised rows: [`F8E4M3`], `i8`, or `u8` for [`Packed`] rows. It cannot be implemented outside cumat.
pub trait Code: bytemuck::Pod + sealed::Sealed {
    /// What [`quantise`](crate::MatrixBase::quantise) is told: a [`Per`], or for `u8` a [`Packed`].
    type Scheme: Copy + 'static;
    /// The format of its result.
    type Format: Format<Self> + 'static;

    /// The format of a new table of this shape, whose scales are still to be written.
    #[doc(hidden)]
    unsafe fn unwritten(
        operation: &'static str,
        scheme: Self::Scheme,
        home: &Stream,
        shape: Shape,
    ) -> Result<Self::Format>;
}

pub(super) mod sealed {
    pub struct Described<'a>(pub(crate) super::Encoding<'a>);

    pub trait Format<Q> {
        fn describe(&self) -> Described<'_>;
    }

    pub trait Sealed {}
}

macro_rules! scaled_codes {
    ($($code:ty: $kind:ident),+) => {$(
        impl<M: AsView<f32>> sealed::Format<$code> for Scales<M> {
            fn describe(&self) -> sealed::Described<'_> {
                let scales = ScaleMatrix { values: input(&self.matrix), per: self.per, are_found: self.are_found };
                sealed::Described(Encoding { format: Kind::$kind, scales: Some(scales) })
            }
        }

        impl sealed::Sealed for $code {}

        impl Code for $code {
            type Scheme = Per;
            type Format = Scales<Matrix<f32>>;

            unsafe fn unwritten(operation: &'static str, per: Per, home: &Stream, shape: Shape) -> Result<Self::Format> {
                // SAFETY: the caller writes the rows, and with them their scales.
                let matrix = unsafe { super::unwritten(operation, home, per.shape(operation, shape)?, shape) }?;
                Ok(Scales::found(matrix, per))
            }
        }
    )+};
}

scaled_codes!(F8E4M3: Fp8, i8: I8);

impl sealed::Format<u8> for Packed {
    fn describe(&self) -> sealed::Described<'_> {
        sealed::Described(Encoding { format: self.kind(), scales: None })
    }
}

impl sealed::Sealed for u8 {}

impl Code for u8 {
    type Scheme = Packed;
    type Format = Packed;

    unsafe fn unwritten(_: &'static str, packed: Packed, _: &Stream, _: Shape) -> Result<Packed> {
        Ok(packed)
    }
}
