//! The kinds of matrix that own cumat's memory or borrow it, and the traits of all kinds.

use crate::runtime::{Buffer, Stream};

/// Any kind of matrix. It cannot be implemented outside cumat.
pub trait Storage: sealed::Parts {
    /// The storage of a shared view that is made through a borrow for `'s`. For a shared view this
    /// is its own, so that a view of a view lives as long as the owner.
    type Shared<'s>: Storage
    where
        Self: 's;

    #[doc(hidden)]
    fn share(&self) -> Self::Shared<'_>;
}

/// A kind of matrix whose elements can be written.
pub trait StorageMut: Storage {}

/// A kind of matrix that can be written, and does not borrow from another.
pub trait Owner: StorageMut + sealed::Home {}

/// Lets a wrapper that is generic over the kind derive `Debug`.
macro_rules! opaque_debug {
    ($($name:ident $(<$life:lifetime>)?),+) => {$(
        impl std::fmt::Debug for $name $(<$life>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}
pub(crate) use opaque_debug;

opaque_debug!(Owned, PageLocked, Mapped, Shared<'_>, Exclusive<'_>);

pub(crate) mod sealed {
    use super::{Buffer, Stream};

    pub trait Parts {
        fn parts(&self) -> (&Buffer, &Stream);

        fn is_lenient(&self) -> bool {
            false
        }
    }

    pub trait Home {
        fn set_home(&mut self, stream: Stream);
    }
}

/// Declares a kind that holds its buffer.
macro_rules! holder {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name {
            pub(super) buffer: Buffer,
            pub(super) stream: Stream,
        }

        impl sealed::Parts for $name {
            #[inline]
            fn parts(&self) -> (&Buffer, &Stream) {
                (&self.buffer, &self.stream)
            }
        }

        impl Storage for $name {
            type Shared<'s> = Shared<'s>;

            fn share(&self) -> Shared<'_> {
                Shared::of(self)
            }
        }
    };
}

holder! {
    /// The storage of a [`Matrix`](crate::Matrix).
    Owned
}

holder! {
    /// The storage of a [`HostMatrix`](crate::HostMatrix).
    PageLocked
}

holder! {
    /// The storage of a [`SharedHostMatrix`](crate::SharedHostMatrix).
    Mapped
}

macro_rules! owners {
    ($($name:ident),+) => {$(
        impl sealed::Home for $name {
            fn set_home(&mut self, stream: Stream) {
                self.stream = stream;
            }
        }

        impl StorageMut for $name {}
        impl Owner for $name {}
    )+};
}

owners!(Owned, PageLocked);

/// The storage of a [`View`](crate::View).
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub(super) buffer: &'a Buffer,
    pub(super) stream: &'a Stream,
    pub(super) is_lenient: bool,
}

impl<'a> Shared<'a> {
    pub(crate) fn of(storage: &'a impl sealed::Parts) -> Self {
        let (buffer, stream) = storage.parts();
        Self { buffer, stream, is_lenient: storage.is_lenient() }
    }
}

impl sealed::Parts for Shared<'_> {
    #[inline]
    fn parts(&self) -> (&Buffer, &Stream) {
        (self.buffer, self.stream)
    }

    #[inline]
    fn is_lenient(&self) -> bool {
        self.is_lenient
    }
}

impl<'a> Storage for Shared<'a> {
    type Shared<'s>
        = Shared<'a>
    where
        Self: 's;

    fn share(&self) -> Shared<'a> {
        *self
    }
}

/// The storage of a [`ViewMut`](crate::ViewMut).
pub struct Exclusive<'a>(pub(super) Shared<'a>);

impl sealed::Parts for Exclusive<'_> {
    #[inline]
    fn parts(&self) -> (&Buffer, &Stream) {
        self.0.parts()
    }

    #[inline]
    fn is_lenient(&self) -> bool {
        self.0.is_lenient
    }
}

impl Storage for Exclusive<'_> {
    type Shared<'s>
        = Shared<'s>
    where
        Self: 's;

    fn share(&self) -> Shared<'_> {
        self.0
    }
}

impl StorageMut for Exclusive<'_> {}
