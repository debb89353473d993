//! Showing a matrix.

use std::fmt::{self, Debug, Display, Formatter};
use std::ops::Range;

use bytemuck::Pod;

use crate::base::Result;
use crate::matrix::MatrixBase;
use crate::matrix::storage::Storage;

/// The most rows or columns that are all shown. Of more, half as many are shown at each end.
const SHOWN: usize = 8;

const GAP: &str = "...";

/// Shows the elements in aligned rows, each with the format's precision. Of a large matrix it shows
/// only the corners. It waits for them, and shows the error if that fails.
///
/// ```
/// # use cumat::{Device, Matrix};
/// let matrix = Matrix::from_slice(&Device::cuda_or_cpu()?, (2, 2), &[1.0, -2.5, 30.0, 4.0])?;
/// assert_eq!(format!("{matrix:.1}"), "[[ 1.0, -2.5],\n [30.0,  4.0]]");
/// # Ok::<(), cumat::Error>(())
/// ```
impl<T: Pod + Display, S: Storage> Display for MatrixBase<T, S> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let precision = f.precision();
        let show =
            |it: &T| precision.map_or_else(|| it.to_string(), |digits| format!("{it:.digits$}"));
        f.write_str(&self.table(show, ",\n ", true))
    }
}

/// Shows the shape, the storage order, the device and, as [`Display`] does, the elements.
impl<T: Pod + Debug, S: Storage> Debug for MatrixBase<T, S> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let elements = self.table(|it| format!("{it:?}"), ", ", false);
        f.debug_struct("Matrix")
            .field("shape", &format_args!("{:?}", self.shape()))
            .field("order", &self.order())
            .field("device", &format_args!("{}", self.device()))
            .field("elements", &format_args!("{elements}"))
            .finish()
    }
}

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    fn table(&self, show: impl Fn(&T) -> String, between_rows: &str, aligned: bool) -> String {
        let rows = match self.cells(show) {
            Ok(rows) => rows,
            Err(error) => return format!("<{error}>"),
        };
        let widths = rows.iter().flatten().flatten().map(|cell| cell.chars().count());
        let width = widths.max().filter(|_| aligned).unwrap_or(0);
        let line = |cells: &Vec<String>| {
            // A format's width cannot exceed 65,535, and a cell can.
            let pad = |cell: &String| " ".repeat(width.saturating_sub(cell.chars().count())) + cell;
            let cells = Vec::from_iter(cells.iter().map(pad));
            format!("[{}]", cells.join(", "))
        };
        let lines = Vec::from_iter(rows.iter().map(|row| row.as_ref().map_or(GAP.into(), line)));
        format!("[{}]", lines.join(between_rows))
    }

    /// The text of each row that is shown, and `None` for those left out.
    fn cells(&self, show: impl Fn(&T) -> String) -> Result<Vec<Option<Vec<String>>>> {
        let row = |row: usize| -> Result<_> {
            let stretch =
                |cols| Ok(self.block(row..=row, cols)?.to_vec()?.iter().map(&show).collect());
            let stretches = ends(self.ncols()).map(stretch).collect::<Result<Vec<Vec<_>>>>()?;
            Ok(Some(stretches.join(&GAP.to_owned())))
        };
        let stretches = ends(self.nrows()).map(|rows| rows.map(row).collect::<Result<Vec<_>>>());
        Ok(stretches.collect::<Result<Vec<_>>>()?.join(&None))
    }
}

/// All of `0..len`, or its two ends.
fn ends(len: usize) -> impl Iterator<Item = Range<usize>> {
    let last = (len > SHOWN).then(|| len - SHOWN / 2..len);
    std::iter::once(0..if last.is_some() { SHOWN / 2 } else { len }).chain(last)
}
