//! Methods that are written once, for matrices and for cached tables.

use bytemuck::Pod;

use super::gather::Table;
use super::hot_rows::TableMut;
use crate::base::Result;
use crate::matrix::MatrixBase;
use crate::matrix::storage::{Storage, StorageMut};

/// Takes an `impl` for [`MatrixBase`], and gives its methods to [`CachedTable`](crate::CachedTable) too.
/// A trait would do the same, but programs would have to import it.
///
/// The methods reach their rows by `as_table` or `change_table`, which both types have. In them,
/// `operation!("name")` is the name for errors, which for a cached table begins with its type.
macro_rules! table_methods {
    (impl<T: $bound:ident, S: $storage:ident> MatrixBase<T, S> $methods:tt) => {
        const _: () = {
            macro_rules! operation {
                ($name:literal) => {
                    $name
                };
            }
            impl<T: $bound, S: $storage> MatrixBase<T, S> $methods
        };
        const _: () = {
            macro_rules! operation {
                ($name:literal) => {
                    concat!("CachedTable::", $name)
                };
            }
            impl<T: $bound> $crate::ops::rows::cached::CachedTable<T> $methods
        };
    };
}

pub(crate) use table_methods;

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// What a gather reads.
    pub(crate) fn as_table(&self) -> Table<'_> {
        Table::of(self)
    }
}

impl<T: Pod, S: StorageMut> MatrixBase<T, S> {
    /// Runs an operation that changes rows by index.
    pub(crate) fn change_table(
        &mut self,
        operation: &'static str,
        run: impl FnOnce(&'static str, TableMut) -> Result<()>,
    ) -> Result<()> {
        run(operation, TableMut::plain(self.output()))
    }
}
