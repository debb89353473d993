//! Which elements a reduction, a scan or a softmax takes together.

use super::Bags;
use crate::base::Axis;

/// Whole lines, or the parts of them that are in each of some [`Bags`].
///
/// Programs need not name it. [`reduce`](crate::MatrixBase::reduce), [`softmax`](crate::MatrixBase::softmax) and
/// [`scan`](crate::MatrixBase::scan) take whatever converts to it:
///
/// | This | Takes together |
/// |---|---|
/// | An [`Axis`], or for a scan a [`Scan`](crate::Scan) | Each row, each column, or everything |
/// | `&Bags` | In each column, the rows of each bag. For bags of columns, use the [transpose](crate::MatrixBase::t). |
/// | [`Scan::within`](crate::Scan::within) | The same, for a scan that is exclusive or in reverse |
#[derive(Clone, Copy, Debug)]
pub struct Over<'a, A = Axis> {
    pub(crate) lines: A,
    /// They cut each of those.
    pub(crate) bags: Option<&'a Bags>,
}

impl<A: From<Axis>> From<Axis> for Over<'_, A> {
    fn from(axis: Axis) -> Self {
        Self { lines: axis.into(), bags: None }
    }
}

impl<'a, A: From<Axis>> From<&'a Bags> for Over<'a, A> {
    fn from(bags: &'a Bags) -> Self {
        Self { lines: Axis::Cols.into(), bags: Some(bags) }
    }
}
