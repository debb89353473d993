//! Tensors that are to be lent, and collections of them.

use std::marker::PhantomData;

use candle_core::{DType, Tensor};
use cumat::{ForeignView, ForeignViewMut, View, ViewMut};

use super::sealed::{Lendable, Places};
use super::{Memory, Request};
use crate::bridge::{Element, lines};
use crate::error::{Result, refuse};

/// A tensor that [`lend`](crate::lend) makes a [`View`] of.
#[derive(Clone, Debug)]
pub struct Lent<T> {
    tensor: Tensor,
    /// Each row of the view runs along this dimension.
    dim: usize,
    dtype: DType,
    element: PhantomData<T>,
}

/// A tensor that [`lend`](crate::lend) makes a [`ViewMut`] of.
#[derive(Clone, Debug)]
pub struct LentMut<T>(Lent<T>);

impl<T: Element> Lent<T> {
    /// Its [lines](lines) along `dim`, which is not [in the middle](lines::is_in_the_middle).
    pub(crate) fn along(tensor: &Tensor, dim: usize) -> Self {
        Self { tensor: tensor.clone(), dim, dtype: T::STORED_AS, element: PhantomData }
    }

    /// Its lines along the last dimension.
    pub(crate) fn rows(tensor: &Tensor) -> Self {
        Self::along(tensor, tensor.rank().saturating_sub(1))
    }

    /// All of its elements, in one column.
    pub(crate) fn column(tensor: &Tensor) -> Self {
        Self::along(tensor, tensor.rank())
    }

    /// Also takes a tensor of `dtype`, which is as wide as `T`, as bits.
    pub(crate) fn or_bits_of(self, dtype: DType) -> Self {
        if self.tensor.dtype() == dtype { Self { dtype, ..self } } else { self }
    }

    pub(crate) fn written(self) -> LentMut<T> {
        LentMut(self)
    }

    /// The layout of its lines, if the strides allow one.
    fn fold(&self) -> Result<Option<cumat::Layout>> {
        let (found, expected) = (self.tensor.dtype(), self.dtype);
        if found != expected {
            refuse!(
                "a tensor is {found:?}, where {expected:?} is needed; convert it with `to_dtype`"
            );
        }
        Ok(lines::fold(self.tensor.layout(), self.dim))
    }
}

impl<T: Element> Lendable for Lent<T> {
    type Imported = ForeignView<T>;
    type Views<'v> = View<'v, T>;

    fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()> {
        let (tensor, layout) = match self.fold()? {
            Some(layout) => (self.tensor.clone(), layout),
            None => {
                let copy = lines::contiguous(&self.tensor.detach())?;
                let Some(layout) = lines::fold(copy.layout(), self.dim) else {
                    refuse!("a tensor of {:?} is too large to address", copy.dims());
                };
                (copy, layout)
            }
        };
        requests.push(Request { memory: Memory::Read(tensor), layout, dtype: self.dtype });
        Ok(())
    }

    fn import(&self, places: &mut Places) -> Result<Self::Imported> {
        places.view()
    }

    fn views(imported: &mut Self::Imported) -> View<'_, T> {
        imported.view()
    }
}

impl<T: Element> Lendable for LentMut<T> {
    type Imported = ForeignViewMut<T>;
    type Views<'v> = ViewMut<'v, T>;

    fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()> {
        let Lent { tensor, dtype, .. } = &self.0;
        let Some(layout) = self.0.fold()? else {
            refuse!(
                "a tensor of {:?} with strides {:?} cannot be written in place, as its rows are not evenly \
                 spaced or overlap; lend the tensor that it is a part of, or a contiguous one",
                tensor.dims(),
                tensor.stride()
            );
        };
        requests.push(Request { memory: Memory::Written(tensor), layout, dtype: *dtype });
        Ok(())
    }

    fn import(&self, places: &mut Places) -> Result<Self::Imported> {
        places.view_mut()
    }

    fn views(imported: &mut Self::Imported) -> ViewMut<'_, T> {
        imported.view_mut()
    }
}

impl<L: Lendable> Lendable for Option<L> {
    type Imported = Option<L::Imported>;
    type Views<'v> = Option<L::Views<'v>>;

    fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()> {
        self.iter().try_for_each(|it| it.request(requests))
    }

    fn import(&self, places: &mut Places) -> Result<Self::Imported> {
        self.as_ref().map(|it| it.import(places)).transpose()
    }

    fn views(imported: &mut Self::Imported) -> Self::Views<'_> {
        imported.as_mut().map(L::views)
    }
}

impl<L: Lendable> Lendable for Vec<L> {
    type Imported = Vec<L::Imported>;
    type Views<'v> = Vec<L::Views<'v>>;

    fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()> {
        self.iter().try_for_each(|it| it.request(requests))
    }

    fn import(&self, places: &mut Places) -> Result<Self::Imported> {
        self.iter().map(|it| it.import(places)).collect()
    }

    fn views(imported: &mut Self::Imported) -> Self::Views<'_> {
        imported.iter_mut().map(L::views).collect()
    }
}

macro_rules! tuples {
    ($(($($L:ident $place:tt),+))+) => {$(
        impl<$($L: Lendable),+> Lendable for ($($L,)+) {
            type Imported = ($($L::Imported,)+);
            type Views<'v> = ($($L::Views<'v>,)+);

            fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()> {
                $(self.$place.request(requests)?;)+
                Ok(())
            }

            fn import(&self, places: &mut Places) -> Result<Self::Imported> {
                Ok(($(self.$place.import(places)?,)+))
            }

            fn views(imported: &mut Self::Imported) -> Self::Views<'_> {
                ($($L::views(&mut imported.$place),)+)
            }
        }
    )+};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
