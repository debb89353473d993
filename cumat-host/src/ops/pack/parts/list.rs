//! A caller's slice of matrices, without its types.
//!
//! Only these few loops are compiled for each type of part. The checks and plans are compiled once.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use bytemuck::Pod;

use crate::base::Layout;
use crate::matrix::{AsView, input};
use crate::runtime::gpu::Access;
use crate::runtime::{Input, Stream};

/// What a table knows of a part: its buffer's address, and its place in that buffer.
pub(crate) type Identity = (u64, Layout);

/// How parts compare with those of an earlier call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Likeness {
    Different,
    /// They are other buffers at the same addresses, as when a framework's tensors are imported anew.
    SamePlaces,
    SameAccesses,
}

pub(crate) trait PartList {
    fn len(&self) -> usize;
    fn input(&self, part: usize) -> Input<'_>;
    fn identity(&self, part: usize) -> Identity;
    /// Parts on another device than `home` are different. With thousands of small parts this pass
    /// takes as long as the kernel, so it makes no dynamic call for each.
    fn compare(&self, known: &[Identity], accesses: &[Option<Access>], home: &Stream) -> Likeness;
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
    (input(part).buffer.address(), part.as_view().layout())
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

    fn compare(&self, known: &[Identity], accesses: &[Option<Access>], home: &Stream) -> Likeness {
        if self.0.len() != known.len() {
            return Likeness::Different;
        }
        let mut likeness = Likeness::SameAccesses;
        for ((part, known), access) in self.0.iter().zip(known).zip(accesses) {
            let Input { buffer, stream, .. } = input(part);
            if identify(part) != *known || !Arc::ptr_eq(stream.context(), home.context()) {
                return Likeness::Different;
            }
            if access.as_ref().is_some_and(|access| !buffer.is_target_of(access)) {
                likeness = Likeness::SamePlaces;
            }
        }
        likeness
    }
}
