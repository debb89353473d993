//! What a launch may pass for each of a kernel's parameters, and the bytes that this becomes.

use bytemuck::{Pod, bytes_of, cast_slice_mut};
use cumat_device::block::SHARED_BYTES;
use cumat_device::{Shared, View, ViewMut};

use super::LAUNCH;
use crate::base::{Error, Region, Result};
use crate::matrix::MatrixBase;
use crate::matrix::storage::{Storage, StorageMut};
use crate::runtime::Input;

/// The types of a kernel's parameters: a tuple of 1 to 12.
pub trait Signature: sealed::Sizes {}

/// A tuple with an [`Argument`] for each parameter of the signature `S`.
#[diagnostic::on_unimplemented(
    message = "these arguments do not fit a kernel whose parameters are `{S}`",
    note = "pass a tuple with one argument for each parameter, such as `(&src, &mut dst, 1.0)` or `(&mut dst,)`"
)]
pub trait Arguments<S>: sealed::Tuple<S> {}

/// What a launch may pass for a parameter of type `P`. It cannot be implemented outside cumat.
///
/// | Parameter | Argument |
/// |---|---|
/// | `cumat_device::View<T>` | `&` any matrix or view of `T`. |
/// | `cumat_device::ViewMut<T>` | `&mut` any that can be written. |
/// | `*const T`, `*mut T` | The same two, if they are contiguous and row-major. An empty one is null. |
/// | `cumat_device::Shared<T>` | A [`SharedLen`]. |
/// | A number, or any other [`Pod`] | Its value. |
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be passed for a kernel's `{P}`",
    note = "pass `&matrix` for a `View`, `&mut matrix` for a `ViewMut`, a `SharedLen` for a `Shared`, and a \
            number of the parameter's own type"
)]
pub trait Argument<P>: sealed::One<P> {}

/// The number of items in a kernel's `Shared` parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedLen(pub usize);

mod sealed {
    use super::{Packed, Result};

    pub trait Sizes {
        const SIZES: &[usize];
    }

    pub trait Tuple<S> {
        fn pack<'a>(self) -> Result<Packed<'a>>
        where
            Self: 'a;
    }

    pub trait One<P> {
        fn pack_into<'a>(self, packed: &mut Packed<'a>) -> Result<()>
        where
            Self: 'a;
    }
}

/// A launch's arguments, with no types left.
pub struct Packed<'a> {
    /// Each argument takes whole words.
    pub(super) words: Vec<u64>,
    pub(super) starts: Vec<usize>,
    /// With whether each may be written.
    pub(super) matrices: Vec<(Input<'a>, bool)>,
    pub(super) shared_bytes: usize,
    pub(super) has_shared: bool,
}

impl<'a> Packed<'a> {
    /// It has room for a note too.
    fn new(arguments: usize) -> Self {
        Self {
            words: Vec::with_capacity(1 + arguments * size_of::<View<u8>>() / size_of::<u64>()),
            starts: Vec::with_capacity(1 + arguments),
            matrices: Vec::with_capacity(arguments),
            shared_bytes: SHARED_BYTES as usize,
            has_shared: false,
        }
    }

    fn value(&mut self, bytes: &[u8]) {
        let start = self.words.len();
        self.starts.push(start);
        self.words.resize(start + bytes.len().div_ceil(size_of::<u64>()), 0);
        cast_slice_mut(&mut self.words[start..])[..bytes.len()].copy_from_slice(bytes);
    }

    /// In the layout that `View` documents.
    fn view(&mut self, matrix: Input<'a>, write: bool) {
        let Region { address, rows, cols, row_stride, col_stride, item_bytes, .. } = matrix.region;
        let [row_stride, col_stride] = [row_stride, col_stride].map(|it| it / item_bytes.max(1));
        self.value(bytes_of(&[address, rows, cols, row_stride, col_stride]));
        self.matrices.push((matrix, write));
    }

    fn pointer(&mut self, matrix: Input<'a>, write: bool) -> Result<()> {
        let region = matrix.region;
        if !region.is_empty() && !region.is_dense() {
            let reason = format_args!(
                "argument {} becomes a pointer, so it must be contiguous and row-major; \
                 pass a copy, or `t()` of a column-major matrix",
                self.starts.len()
            );
            return Err(Error::layout(LAUNCH, reason));
        }
        self.value(bytes_of(&region.span().start));
        self.matrices.push((matrix, write));
        Ok(())
    }

    /// A `Shared` is its offset and its length. A launch with more bytes than those count is refused.
    fn shared(&mut self, len: usize, item_bytes: usize) {
        let offset = self.shared_bytes.checked_next_multiple_of(item_bytes).unwrap_or(usize::MAX);
        self.value(bytes_of(&[offset as u32, len as u32]));
        (self.shared_bytes, self.has_shared) =
            (offset.saturating_add(len.saturating_mul(item_bytes)), true);
    }
}

macro_rules! arguments {
    ($([$($generics:tt)+] $argument:ty => $parameter:ty: |$it:pat_param, $packed:ident| $pack:expr;)+) => {$(
        impl<$($generics)+> Argument<$parameter> for $argument {}

        impl<$($generics)+> sealed::One<$parameter> for $argument {
            fn pack_into<'a>(self, $packed: &mut Packed<'a>) -> Result<()>
            where
                Self: 'a,
            {
                let $it = self;
                $pack;
                Ok(())
            }
        }
    )+};
}

arguments! {
    [P: Pod] P => P: |value, packed| packed.value(bytes_of(&value));
    [T: Pod] SharedLen => Shared<T>: |SharedLen(len), packed| packed.shared(len, size_of::<T>());
    [T: Pod, S: Storage] &MatrixBase<T, S> => View<T>: |it, packed| packed.view(it.input(), false);
    [T: Pod, S: Storage] &MatrixBase<T, S> => *const T: |it, packed| packed.pointer(it.input(), false)?;
    [T: Pod, S: StorageMut] &mut MatrixBase<T, S> => ViewMut<T>: |it, packed| packed.view(*it.output(), true);
    [T: Pod, S: StorageMut] &mut MatrixBase<T, S> => *mut T: |it, packed| packed.pointer(*it.output(), true)?;
}

/// Implements the traits for a tuple, and for each shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $first_parameter:ident $($rest:ident)*) => {
        tuples!(@one $first $first_parameter $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($A:ident $P:ident)+) => {
        impl<$($P),+> Signature for ($($P,)+) {}

        impl<$($P),+> sealed::Sizes for ($($P,)+) {
            const SIZES: &[usize] = &[$(size_of::<$P>()),+];
        }

        impl<$($P, $A: Argument<$P>),+> Arguments<($($P,)+)> for ($($A,)+) {}

        impl<$($P, $A: Argument<$P>),+> sealed::Tuple<($($P,)+)> for ($($A,)+) {
            #[allow(non_snake_case)]
            fn pack<'a>(self) -> Result<Packed<'a>>
            where
                Self: 'a,
            {
                let ($($A,)+) = self;
                let mut packed = Packed::new(<($($P,)+) as sealed::Sizes>::SIZES.len());
                $($A.pack_into(&mut packed)?;)+
                Ok(packed)
            }
        }
    };
}

tuples!(A1 P1 A2 P2 A3 P3 A4 P4 A5 P5 A6 P6 A7 P7 A8 P8 A9 P9 A10 P10 A11 P11 A12 P12);
