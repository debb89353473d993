//! Tensors of indices, offsets and tokens, whose type is known only at run time.

use candle_core::{DType, Tensor};
use cumat::{AsIndices, Bags, ForeignView, View};

use super::lend::Request;
use super::lend::sealed::{Lendable, Places};
use super::{Lent, Output, Queue, for_dtype, lines};
use crate::error::Result;

/// One of the three, for `u32`, `i32` and `i64`.
#[derive(Clone)]
pub(crate) enum OfIntegers<A, B, C> {
    U32(A),
    I32(B),
    I64(C),
}

pub(crate) type LentIntegers = OfIntegers<Lent<u32>, Lent<i32>, Lent<i64>>;
pub(crate) type Integers<'v> = OfIntegers<View<'v, u32>, View<'v, i32>, View<'v, i64>>;

/// Evaluates `$body` with `$view` as whichever view some [`Integers`] are.
macro_rules! with_integers {
    ($integers:expr, |$view:ident| $body:expr) => {
        match $integers {
            $crate::bridge::Integers::U32($view) => $body,
            $crate::bridge::Integers::I32($view) => $body,
            $crate::bridge::Integers::I64($view) => $body,
        }
    };
}

pub(crate) use with_integers;

impl LentIntegers {
    /// As for [`Lent::along`].
    pub fn along(tensor: &Tensor, dim: usize) -> Result<Self> {
        let tensor = &widened(tensor)?;
        Ok(match tensor.dtype() {
            DType::U32 => Self::U32(Lent::along(tensor, dim)),
            DType::I32 => Self::I32(Lent::along(tensor, dim)),
            DType::I64 => Self::I64(Lent::along(tensor, dim)),
            other => Err(super::unsupported_dtype(other, &[DType::U32, DType::I32, DType::I64]))?,
        })
    }

    pub fn rows(tensor: &Tensor) -> Result<Self> {
        Self::along(tensor, tensor.rank().saturating_sub(1))
    }

    pub fn column(tensor: &Tensor) -> Result<Self> {
        Self::along(tensor, tensor.rank())
    }
}

/// candle also indexes by bytes, which cumat does not.
pub(crate) fn widened(tensor: &Tensor) -> Result<Tensor> {
    if tensor.dtype() == DType::U8 {
        lines::converted(tensor, DType::U32)
    } else {
        Ok(tensor.clone())
    }
}

impl Lendable for LentIntegers {
    type Imported = OfIntegers<ForeignView<u32>, ForeignView<i32>, ForeignView<i64>>;
    type Views<'v> = Integers<'v>;

    fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()> {
        match self {
            Self::U32(lent) => lent.request(requests),
            Self::I32(lent) => lent.request(requests),
            Self::I64(lent) => lent.request(requests),
        }
    }

    fn import(&self, places: &mut Places) -> Result<Self::Imported> {
        match self {
            Self::U32(_) => places.view().map(OfIntegers::U32),
            Self::I32(_) => places.view().map(OfIntegers::I32),
            Self::I64(_) => places.view().map(OfIntegers::I64),
        }
    }

    fn views(imported: &mut Self::Imported) -> Integers<'_> {
        match imported {
            OfIntegers::U32(it) => Integers::U32(it.view()),
            OfIntegers::I32(it) => Integers::I32(it.view()),
            OfIntegers::I64(it) => Integers::I64(it.view()),
        }
    }
}

/// All elements of a tensor, in row-major order, as indices.
#[derive(Clone)]
pub(crate) enum Indices {
    /// On the call's own device, which checks them where they lie unless they are lenient.
    Lent { list: Tensor, is_lenient: bool },
    /// From the CPU to a GPU. The host checks them.
    Uploaded(cumat::Indices),
}

impl Indices {
    pub fn new(queue: &Queue, tensor: &Tensor) -> Result<Self> {
        let list = widened(tensor)?;
        if !list.device().is_cpu() || queue.device.is_cpu() {
            return Ok(Self::Lent { list, is_lenient: false });
        }
        for_dtype!(I = list.dtype(), [u32, i32, i64], {
            let list = lines::flat(&list)?.to_vec1::<I>()?;
            Ok(Self::Uploaded(cumat::Indices::from_slice(&queue.stream, &list)?))
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Lent { list, .. } => list.elem_count(),
            Self::Uploaded(indices) => indices.len(),
        }
    }

    /// For a backward pass: a copy that cannot change in the meantime, and is not checked again.
    pub fn kept(&self, queue: &Queue) -> Result<Self> {
        let Self::Lent { list, .. } = self else { return Ok(self.clone()) };
        let list = for_dtype!(I = list.dtype(), [u32, i32, i64], queue.copy::<I>(list))?;
        Ok(Self::Lent { list, is_lenient: true })
    }

    pub fn lent(&self) -> Result<LentIndices> {
        Ok(match self {
            Self::Lent { list, is_lenient } => {
                LentIndices::Lent(LentIntegers::column(list)?, *is_lenient)
            }
            Self::Uploaded(indices) => LentIndices::Uploaded(indices.clone()),
        })
    }
}

pub(crate) enum LentIndices<L = LentIntegers> {
    Lent(L, bool),
    Uploaded(cumat::Indices),
}

impl Lendable for LentIndices {
    type Imported = LentIndices<<LentIntegers as Lendable>::Imported>;
    type Views<'v> = Box<dyn AsIndices + 'v>;

    fn request<'a>(&'a self, requests: &mut Vec<Request<'a>>) -> Result<()> {
        match self {
            Self::Lent(list, _) => list.request(requests),
            Self::Uploaded(_) => Ok(()),
        }
    }

    fn import(&self, places: &mut Places) -> Result<Self::Imported> {
        Ok(match self {
            Self::Lent(list, is_lenient) => LentIndices::Lent(list.import(places)?, *is_lenient),
            Self::Uploaded(indices) => LentIndices::Uploaded(indices.clone()),
        })
    }

    fn views(imported: &mut Self::Imported) -> Self::Views<'_> {
        match imported {
            LentIndices::Lent(list, is_lenient) => {
                with_integers!(LentIntegers::views(list), |list| {
                    Box::new(if *is_lenient { list.lenient() } else { list })
                })
            }
            LentIndices::Uploaded(indices) => Box::new(&*indices),
        }
    }
}

impl Queue {
    /// The host checks them, and so waits for those on a GPU. Only it can see that they leave indices out.
    pub fn bags(&self, offsets: &Tensor) -> Result<Bags> {
        let offsets = widened(offsets)?;
        if !offsets.device().is_cpu() {
            let lent = LentIntegers::column(&offsets)?;
            return self.lend(lent, |it| with_integers!(it, |it| Bags::from_matrix(&it)));
        }
        for_dtype!(I = offsets.dtype(), [u32, i32, i64], {
            Ok(Bags::from_slice(&self.stream, &offsets.to_vec1::<I>()?)?)
        })
    }

    /// All elements in a new column. candle's `copy` would take the whole storage.
    pub fn copy<T: super::Native>(&self, tensor: &Tensor) -> Result<Tensor> {
        let mut copy = Output::<T>::new(self, &[tensor.elem_count()])?;
        self.lend((Lent::<T>::column(tensor), copy.along(1)), |(src, mut dst)| {
            dst.copy_from(&src)
        })?;
        Ok(copy.finish().constant())
    }
}
