//! A caller's slice of matrices, without its types.
//!
//! Only these few loops are compiled for each type of part. The checks and plans are compiled once.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Pod;

use crate::base::Layout;
use crate::matrix::{AsView, input};
use crate::runtime::{Input, Stream};

/// What a cached launch knows of a part: its buffer's address and record, and its place in that buffer.
pub(crate) type Identity = (u64, Option<usize>, Layout);

pub(crate) trait PartList {
    fn len(&self) -> usize;
    fn input(&self, part: usize) -> Input<'_>;
    fn identity(&self, part: usize) -> Identity;
    /// Whether the parts are these, and on the device of `home`. With thousands of small parts this
    /// takes as long as the kernel, so it makes no dynamic call for each.
    fn are(&self, known: &[Identity], home: &Stream) -> bool;
}

impl dyn PartList + '_ {
    pub fn inputs(&self) -> impl Iterator<Item = Input<'_>> + Clone {
        (0..self.len()).map(|part| self.input(part))
    }
}

/// The [`PartList`] of a shared or a mutable slice, whose matrices hold `T`s.
pub(crate) struct Typed<T, M, L>(L, PhantomData<(T, M)>);

impl<T: Pod, M: AsView<T>, L: Deref<Target = [M]>> Typed<T, M, L> {
    pub fn new(parts: L) -> Self {
        Self(parts, PhantomData)
    }
}

fn identify<T: Pod>(part: &impl AsView<T>) -> Identity {
    let buffer = input(part).buffer;
    (buffer.address(), buffer.slot(), part.as_view().layout())
}

impl<T: Pod, M: AsView<T>, L: Deref<Target = [M]>> PartList for Typed<T, M, L> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn input(&self, part: usize) -> Input<'_> {
        input(&self.0[part])
    }

    fn identity(&self, part: usize) -> Identity {
        identify(&self.0[part])
    }

    fn are(&self, known: &[Identity], home: &Stream) -> bool {
        let is_same = |(part, known): (&M, &Identity)| {
            identify(part) == *known && Arc::ptr_eq(input(part).stream.context(), home.context())
        };
        self.0.len() == known.len() && self.0.iter().zip(known).all(is_same)
    }
}
