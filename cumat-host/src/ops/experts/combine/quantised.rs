//! A combine of quantised rows.

use super::{CombineWeights, Terms};
use crate::base::Result;
use crate::indices::IntegerIndex;
use crate::matrix::{AsView, AsViewMut, Matrix, input, output};
use crate::ops::copy::scaled::Castable;
use crate::ops::rows::quantised::{Codes, Format, Quantised};
use crate::runtime::Input;

impl<C: Codes, F: Format<C::Code>> Quantised<C, F> {
    /// As [`combine_rows`](crate::MatrixBase::combine_rows) of a matrix with the table's values. Weights are `f32`s, or
    /// of the result's type.
    ///
    /// # Errors
    /// As for a matrix.
    pub fn combine_rows<U: Castable, I: IntegerIndex>(
        &self,
        positions: &impl AsView<I>,
        weights: &impl CombineWeights<U>,
    ) -> Result<Matrix<U>> {
        self.terms::<U, I>("Quantised::combine_rows", input(positions), weights.elements().0)?
            .combine_new()
    }

    /// Like [`combine_rows`](Self::combine_rows), into `dst`.
    ///
    /// # Errors
    /// If `dst` has the wrong shape, or as for `combine_rows`.
    pub fn combine_rows_into<U: Castable, I: IntegerIndex>(
        &self,
        positions: &impl AsView<I>,
        weights: &impl CombineWeights<U>,
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()> {
        self.terms::<U, I>("Quantised::combine_rows_into", input(positions), weights.elements().0)?
            .combine(output(dst).into())
    }

    fn terms<'a, U: Castable, I: IntegerIndex>(
        &'a self,
        operation: &'static str,
        positions: Input<'a>,
        weights: Input<'a>,
    ) -> Result<Terms<'a>> {
        let (table, encoding) = self.as_table(operation)?;
        let terms = Terms::new::<U, I>(operation, table.rows, positions, weights)?;
        Ok(Terms { encoding: Some(encoding), ..terms })
    }
}
