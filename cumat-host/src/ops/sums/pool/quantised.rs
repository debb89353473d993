//! Pooled gathers from a quantised table.

use super::{Pool, Pooling};
use crate::base::Result;
use crate::indices::{AsIndices, Bags, IndexSource};
use crate::matrix::{AsViewMut, Matrix, output};
use crate::ops::copy::scaled::Castable;
use crate::ops::rows::quantised::{Codes, Format, Quantised};

impl<C: Codes, F: Format<C::Code>> Quantised<C, F> {
    /// As [`gather_rows_pooled`](crate::MatrixBase::gather_rows_pooled) of a matrix with the table's values. They are
    /// pooled in `f32`, and rounded once. A weight multiplies its row's scale and bias, so if that overflows, the result
    /// is not finite.
    ///
    /// # Errors
    /// As for a matrix.
    #[doc(alias("embedding_bag_byte_rowwise_offsets", "embedding_bag_4bit_rowwise_offsets"))]
    pub fn gather_rows_pooled<U: Castable>(
        &self,
        indices: &(impl AsIndices + ?Sized),
        bags: &Bags,
        pool: Pool<'_, f32>,
    ) -> Result<Matrix<U>> {
        const OPERATION: &str = "Quantised::gather_rows_pooled";
        let (table, encoding) = self.as_table(OPERATION)?;
        let pooling = Pooling { encoding: Some(encoding), ..Pooling::new(bags, pool) };
        pooling.gather_new(OPERATION, U::TYPE, table, IndexSource::of(indices))
    }

    /// Like [`gather_rows_pooled`](Self::gather_rows_pooled), into `dst`.
    ///
    /// # Errors
    /// If `dst` has the wrong shape, or as for `gather_rows_pooled`.
    pub fn gather_rows_pooled_into<U: Castable>(
        &self,
        indices: &(impl AsIndices + ?Sized),
        bags: &Bags,
        pool: Pool<'_, f32>,
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()> {
        const OPERATION: &str = "Quantised::gather_rows_pooled_into";
        let (table, encoding) = self.as_table(OPERATION)?;
        let pooling = Pooling { encoding: Some(encoding), ..Pooling::new(bags, pool) };
        pooling.gather(OPERATION, U::TYPE, table, IndexSource::of(indices), output(dst).into())
    }
}
