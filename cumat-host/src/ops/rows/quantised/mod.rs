//! Tables whose rows are stored in 8 or 4 bits, and are converted on their way in and out.
//!
//! Their pooled gathers, dispatches and combines are beside those of matrices.

mod codes;
mod decode;
pub(crate) mod encode;
pub(crate) mod encoding;
mod format;

use std::fmt;

use bytemuck::Pod;
use codes::sealed::Change;
pub use codes::{Codes, CodesMut};
use encoding::Encoding;
pub use format::{Code, Format, Packed, Per, Scales};

use super::gather::Table;
use super::hot_rows::TableMut;
use crate::base::{Order, Result, Shape};
use crate::matrix::Matrix;
use crate::runtime::Stream;

/// A table of floats that is stored in 8 or 4 bits for each. Rows are converted as they move, so there is never a
/// converted copy.
///
/// | Its codes, `C`, are of | Its format, `F` | Is |
/// |---|---|---|
/// | [`F8E4M3`](crate::F8E4M3) or `i8` | [`Scales`] | An `f32` for the matrix, each row or each group of columns |
/// | `u8` | [`Packed`] | PyTorch's tables of 8 or 4 bits, with a scale and a bias in each row |
///
/// [`quantise`](crate::MatrixBase::quantise) makes one on the device. [`new`](Self::new) takes codes that are
/// anywhere: in a matrix or a view, in a [`HostMatrix`](crate::HostMatrix), or in a
/// [`CachedTable`](crate::CachedTable). It is read into `f32`, `f16` or `bf16`, as the destination's type says, and
/// written from those. Values are computed in `f32`, and rounded once.
///
/// It is also a destination of [`dispatch_rows_into`](crate::MatrixBase::dispatch_rows_into), and one of the
/// [`Tables`](crate::Tables) of a loader, whose batches have `f32`s.
///
/// ```
/// use cumat::{Bags, Device, HostMatrix, Matrix, Packed, Pool, Quantised};
///
/// let device = Device::cuda_or_cpu()?;
/// let weights = Matrix::from_slice(&device, (2, 2), &[0.0f32, 255.0, -1.0, 509.0])?;
/// let bytes = HostMatrix::zeros(&device, (2, Packed::Bits8.row_bytes(2)?))?;
/// let mut table = Quantised::new(bytes, Packed::Bits8)?;
/// weights.quantise_into(&mut table)?;
///
/// assert_eq!(table.gather_rows::<f32>(&[1])?.to_vec()?, [-1.0, 509.0]);
/// let sums = table.gather_rows_pooled::<f32>(&[0, 1], &Bags::uniform(&device, 1, 2)?, Pool::sum())?;
/// assert_eq!(sums.to_vec()?, [-1.0, 764.0]);
/// # Ok::<(), cumat::Error>(())
/// ```
#[doc(alias("Quantized", "fp8", "int8", "int4"))]
pub struct Quantised<C, F> {
    codes: C,
    format: F,
}

impl<C: Codes, F: Format<C::Code>> Quantised<C, F> {
    /// A table with these codes. Nothing is read or copied.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, Per, Quantised, Scales};
    /// # let device = Device::cuda_or_cpu()?;
    /// let codes = Matrix::from_slice(&device, (1, 3), &[4i8, -6, 7])?;
    /// let scales = Matrix::from_slice(&device, (1, 2), &[0.5, 10.0])?;
    /// let table = Quantised::new(&codes, Scales::given(&scales, Per::Cols(2)))?;
    /// assert_eq!(table.dequantise::<f32>()?.to_vec()?, [2.0, -3.0, 70.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the scales have the wrong shape or are on another device, or packed rows are too short for a scale and a bias.
    pub fn new(codes: C, format: F) -> Result<Self> {
        let table = Self { codes, format };
        table.as_table("Quantised::new")?;
        Ok(table)
    }

    /// The rows, and the values in each.
    pub fn shape(&self) -> Shape {
        let (rows, bytes) = self.codes.rows().0.rows.shape();
        (rows, self.format.describe().0.ncols(bytes))
    }

    /// Its codes.
    pub fn codes(&self) -> &C {
        &self.codes
    }

    /// Its codes, to choose a cache's hot rows, or to move rows as they are. Move any scales of those rows too, through
    /// [`format_mut`](Self::format_mut).
    pub fn codes_mut(&mut self) -> &mut C {
        &mut self.codes
    }

    /// Its format, which has any scales.
    pub fn format(&self) -> &F {
        &self.format
    }

    /// Its format, to change any scales.
    pub fn format_mut(&mut self) -> &mut F {
        &mut self.format
    }

    /// Gives both back.
    pub fn into_parts(self) -> (C, F) {
        (self.codes, self.format)
    }

    /// What a gather reads. Each call checks it anew, since the codes can be replaced.
    pub(crate) fn as_table(&self, operation: &'static str) -> Result<(Table<'_>, Encoding<'_>)> {
        let table = self.codes.rows().0;
        Ok((table, self.format.describe().0.checked(operation, table.rows)?))
    }
}

impl<C: CodesMut, F: Format<C::Code>> Quantised<C, F> {
    /// Runs an operation that writes rows.
    pub(crate) fn change_table(
        &mut self,
        operation: &'static str,
        run: &mut dyn FnMut(TableMut, Encoding) -> Result<()>,
    ) -> Result<()> {
        let encoding = self.format.describe().0;
        let change = &mut |table: TableMut| run(table, encoding.checked(operation, *table.rows)?);
        self.codes.change(operation, Change(change))
    }
}

impl<C: Codes, F: Format<C::Code>> fmt::Debug for Quantised<C, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Encoding { format, scales } = self.format.describe().0;
        f.debug_struct("Quantised")
            .field("shape", &self.shape())
            .field("format", &format)
            .field("scales", &scales.map(|it| it.per))
            .finish()
    }
}

/// The codes or the scales of a new table of `values`. With no values, nothing would write them, so they are zeros.
///
/// # Safety
/// All rows of the table must be written before the matrix reaches the user.
unsafe fn unwritten<T: Pod>(
    operation: &'static str,
    home: &Stream,
    shape: Shape,
    values: Shape,
) -> Result<Matrix<T>> {
    match values.0 == 0 || values.1 == 0 {
        true => Matrix::zeros(home, shape).map_err(|error| error.within(operation)),
        // SAFETY: the caller writes it.
        false => unsafe { Matrix::unwritten(operation, home, Order::RowMajor, shape) },
    }
}
