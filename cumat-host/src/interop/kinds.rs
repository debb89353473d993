//! The kinds of matrix whose memory belongs to another library.

use super::lease::Lease;
use crate::matrix::storage::{Owner, Shared, Storage, StorageMut, opaque_debug, sealed};
use crate::runtime::{Buffer, Stream};

macro_rules! foreign {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name {
            home: Stream,
            lease: Lease,
        }

        impl $name {
            pub(super) fn new(lease: Lease) -> Self {
                Self { home: lease.owner().clone(), lease }
            }
        }

        impl sealed::Parts for $name {
            #[inline]
            fn parts(&self) -> (&Buffer, &Stream) {
                (self.lease.buffer(), &self.home)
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

foreign! {
    /// The storage of a [`ForeignView`](crate::ForeignView).
    Foreign
}

foreign! {
    /// The storage of a [`ForeignViewMut`](crate::ForeignViewMut).
    ForeignMut
}

opaque_debug!(Foreign, ForeignMut);

impl sealed::Home for ForeignMut {
    fn set_home(&mut self, stream: Stream) {
        self.home = stream;
    }
}

impl StorageMut for ForeignMut {}
impl Owner for ForeignMut {}
