//! The tables that can hold codes.

use super::Code;
use crate::base::Result;
use crate::matrix::MatrixBase;
use crate::matrix::storage::{Storage, StorageMut};
use crate::ops::rows::cached::CachedTable;
use crate::ops::rows::gather::Table;
use crate::ops::rows::hot_rows::TableMut;

/// Any kind of matrix of a [`Code`], a [`CachedTable`] of one, or a reference to either. It cannot be implemented
/// outside cumat.
pub trait Codes: sealed::Readable {
    /// Its elements.
    type Code: Code;
}

/// [`Codes`] that can be written.
pub trait CodesMut: Codes + sealed::Writable {}

impl<C: Codes + sealed::Writable> CodesMut for C {}

pub(super) mod sealed {
    use super::{Result, Table, TableMut};

    pub struct Rows<'a>(pub(crate) Table<'a>);
    pub struct Change<'a>(pub(crate) &'a mut dyn FnMut(TableMut) -> Result<()>);

    pub trait Readable {
        fn rows(&self) -> Rows<'_>;
    }

    pub trait Writable {
        fn change(&mut self, operation: &'static str, change: Change) -> Result<()>;
    }
}

use sealed::{Change, Readable, Rows, Writable};

impl<Q: Code, S: Storage> Codes for MatrixBase<Q, S> {
    type Code = Q;
}

impl<Q: Code, S: Storage> Readable for MatrixBase<Q, S> {
    fn rows(&self) -> Rows<'_> {
        Rows(self.as_table())
    }
}

impl<Q: Code, S: StorageMut> Writable for MatrixBase<Q, S> {
    fn change(&mut self, operation: &'static str, change: Change) -> Result<()> {
        self.change_table(operation, |_, table| change.0(table))
    }
}

impl<Q: Code> Codes for CachedTable<Q> {
    type Code = Q;
}

impl<Q: Code> Readable for CachedTable<Q> {
    fn rows(&self) -> Rows<'_> {
        Rows(self.as_table())
    }
}

impl<Q: Code> Writable for CachedTable<Q> {
    fn change(&mut self, operation: &'static str, change: Change) -> Result<()> {
        self.change_table(operation, |_, table| change.0(table))
    }
}

macro_rules! references {
    ($($reference:ty),+) => {$(
        impl<C: Codes> Codes for $reference {
            type Code = C::Code;
        }

        impl<C: Readable> Readable for $reference {
            fn rows(&self) -> Rows<'_> {
                C::rows(self)
            }
        }
    )+};
}

references!(&C, &mut C);

impl<C: Writable> Writable for &mut C {
    fn change(&mut self, operation: &'static str, change: Change) -> Result<()> {
        C::change(self, operation, change)
    }
}
