//! What Python holds, and how its element type is found again.

use std::any::{Any, type_name};

use anyhow::{Context, Result};
use cumat::{ForeignViewMut, HostMatrix, Matrix, Pod, View, ViewMut};

/// A [`Held`] matrix, indices, a list on the host, bags, or nothing.
pub struct Handle(Box<dyn Any>);

pub enum Held<T> {
    Imported(ForeignViewMut<T>),
    Owned(Matrix<T>),
    Host(HostMatrix<T>),
}

/// Evaluates `$body` with `$alias` as the first of the types for which `$fits` holds.
macro_rules! first_fit {
    ($alias:ident in [$($element:ty),+], $fits:expr => $body:expr) => {
        $(if { type $alias = $element; $fits } { type $alias = $element; $body } else)+ {
            anyhow::bail!("the elements must be one of {}", stringify!($($element),+))
        }
    };
}
pub(crate) use first_fit;

/// Whether `name`, such as `bf16`, is that of `T`.
pub fn is_named<T>(name: &str) -> bool {
    type_name::<T>().rsplit("::").next() == Some(name)
}

impl Handle {
    pub fn new(value: impl Any) -> Self {
        Self(Box::new(value))
    }

    pub fn owned<T: Pod>(matrix: Matrix<T>) -> Self {
        Self::new(Held::Owned(matrix))
    }

    pub fn holds<T: Pod>(&self) -> bool {
        self.0.is::<Held<T>>()
    }

    pub fn get<V: Any>(&self) -> Result<&V> {
        self.0.downcast_ref().with_context(not_a::<V>)
    }

    pub fn get_mut<V: Any>(&mut self) -> Result<&mut V> {
        self.0.downcast_mut().with_context(not_a::<V>)
    }

    pub fn view<T: Pod>(&self) -> Result<View<'_, T>> {
        Ok(match self.get::<Held<T>>()? {
            Held::Imported(view) => view.view(),
            Held::Owned(matrix) => matrix.view(),
            Held::Host(matrix) => matrix.view(),
        })
    }

    pub fn view_mut<T: Pod>(&mut self) -> Result<ViewMut<'_, T>> {
        Ok(match self.get_mut::<Held<T>>()? {
            Held::Imported(view) => view.view_mut(),
            Held::Owned(matrix) => matrix.view_mut(),
            Held::Host(matrix) => matrix.view_mut(),
        })
    }

    pub fn into_matrix<T: Pod>(self) -> Result<Matrix<T>> {
        match self.0.downcast().map(|held| *held) {
            Ok(Held::Owned(matrix)) => Ok(matrix),
            _ => anyhow::bail!(not_a::<Matrix<T>>()),
        }
    }
}

fn not_a<V>() -> String {
    format!("an operand is not a {}", type_name::<V>())
}
