//! Padding bags to one width, and the way back.

use bytemuck::{Pod, bytes_of};

use super::{Mapping, RaggedCopy, Width, end_of};
use crate::base::{Error, Result, Rule, counted};
use crate::indices::Bags;
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Destination, Input};

impl<T: Pod, S: Storage> MatrixBase<T, S> {
    /// A row-major matrix with `width` rows for each bag: the bag's own, and then rows of `fill`. It
    /// does not wait. If this matrix is [lenient](crate::View::lenient), a longer bag is cut.
    ///
    /// `bags` cut up the *rows* of this matrix, so single values are one column: if they are stored as
    /// a row, call this on its [`t`](Self::t). [`reshape`](Self::reshape) then gives each bag one row,
    /// at no cost.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let tokens = Matrix::from_slice(&device, (3, 1), &[5, 6, 7])?;
    /// let padded = tokens.pad_bags(&Bags::from_slice(&device, &[0, 1, 1, 3])?, 2, -1)?;
    /// assert_eq!(padded.to_vec()?, [5, -1, -1, -1, 6, 7]);
    /// assert_eq!(padded.reshape((3, 2))?.row(2)?.to_vec()?, [6, 7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the bags [do not suit](Bags#checks) the rows, devices differ, or the result does not fit in memory.
    /// If a bag is longer than `width` and this matrix is not lenient, which can be a
    /// [late error](crate::Error#late-errors).
    #[doc(alias("pad_sequence", "to_padded_tensor", "jagged_to_padded_dense"))]
    pub fn pad_bags(&self, bags: &Bags, width: usize, fill: T) -> Result<Matrix<T>> {
        const OPERATION: &str = "pad_bags";
        let shape = (padded_rows(OPERATION, bags, width)?, self.ncols());
        let write =
            &mut |dst: Destination| pad(OPERATION, self.input(), bags, bytes_of(&fill), dst);
        // SAFETY: padding writes every element.
        unsafe { Matrix::build_late(OPERATION, self.stream(), shape, write) }
    }

    /// Like [`pad_bags`](Self::pad_bags), into `dst`, whose rows are shared equally among the bags.
    /// A longer bag is also cut if `dst` is lenient.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let tokens = Matrix::from_slice(&device, (3, 1), &[5, 6, 7])?;
    /// let (bags, mut batch) = (Bags::from_slice(&device, &[0, 1, 3])?, Matrix::zeros(&device, (2, 3))?);
    /// tokens.pad_bags_into(&bags, -1, &mut batch.reshape_mut((6, 1))?)?;
    /// assert_eq!(batch.to_vec()?, [5, -1, -1, 6, 7, -1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rows of `dst` are not a multiple of the bags, it has other columns than this matrix, or
    /// as for `pad_bags`.
    pub fn pad_bags_into(&self, bags: &Bags, fill: T, dst: &mut impl AsViewMut<T>) -> Result<()> {
        pad("pad_bags_into", self.input(), bags, bytes_of(&fill), output(dst).into())
    }

    /// The reverse of [`pad_bags`](Self::pad_bags): this matrix has equally many rows for each bag, and
    /// the result has each bag's first rows at its offset. If this matrix is
    /// [lenient](crate::View::lenient), a bag may be longer, and the rest of it gets `fill`.
    ///
    /// The result ends at the last offset. It waits to learn that, unless [the host knows it](Bags#checks).
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let batch = Matrix::from_slice(&device, (3, 2), &[5, 0, 0, 0, 6, 7])?;
    /// let bags = Bags::from_slice(&device, &[0, 1, 1, 3])?;
    /// assert_eq!(batch.reshape((6, 1))?.unpad_bags(&bags, -1)?.to_vec()?, [5, 6, 7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the rows of this matrix are not a multiple of the bags, devices differ, or the result does
    /// not fit in memory. If a bag is too long, as for `pad_bags`.
    #[doc(alias("unpad_sequence", "unpad_input", "dense_to_jagged"))]
    pub fn unpad_bags(&self, bags: &Bags, fill: T) -> Result<Matrix<T>> {
        const OPERATION: &str = "unpad_bags";
        let shape = (end_of(OPERATION, bags)?, self.ncols());
        let write = &mut |dst: Destination| {
            unpad(OPERATION, self.input(), bags, bytes_of(&fill), dst.lenient())
        };
        // SAFETY: unpadding writes every element.
        unsafe { Matrix::build_late(OPERATION, self.stream(), shape, write) }
    }

    /// Like [`unpad_bags`](Self::unpad_bags), with no wait, into as many rows as `dst` has. Those that
    /// are in no bag get `fill`.
    ///
    /// ```
    /// # use cumat::{Bags, Device, Matrix};
    /// # let device = Device::cuda_or_cpu()?;
    /// let padded = Matrix::from_slice(&device, (4, 1), &[5, 0, 6, 7])?;
    /// let (bags, mut tokens) = (Bags::from_slice(&device, &[0, 1, 3])?, Matrix::zeros(&device, (4, 1))?);
    /// padded.unpad_bags_into(&bags, -1, &mut tokens)?;
    /// assert_eq!(tokens.to_vec()?, [5, 6, 7, -1]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `dst` has other columns than this matrix, or as for `unpad_bags`. If the bags end past
    /// `dst`, unless it or they are [lenient](crate::ViewMut::lenient); that can be a late error too.
    pub fn unpad_bags_into(&self, bags: &Bags, fill: T, dst: &mut impl AsViewMut<T>) -> Result<()> {
        unpad("unpad_bags_into", self.input(), bags, bytes_of(&fill), output(dst).into())
    }
}

fn padded_rows(operation: &'static str, bags: &Bags, width: usize) -> Result<usize> {
    let count = bags.len();
    count.checked_mul(width).ok_or_else(|| {
        let reason = format_args!("{count} bags of {width} rows are too many; use a smaller width");
        Error::layout(operation, reason)
    })
}

/// The rows that each bag has in a padded matrix. A bag may be longer only if the call `is_lenient`.
fn width_of(call: &Call, bags: &Bags, rows: usize, is_lenient: bool) -> Result<Width> {
    let (operation, count) = (call.operation, bags.len());
    if !rows.is_multiple_of(count) {
        let reason = format_args!(
            "the padded matrix has {rows} rows, but needs equally many for each of {count} bags; \
             reshape it to a row for each value"
        );
        return Err(Error::layout(operation, reason));
    }
    let (len, known) = ((rows / count.max(1)) as u64, bags.known_during(call));
    match known.map(|known| known.longest).filter(|_| !is_lenient) {
        Some(longest) if longest > len => Err(Rule::too_long(operation, "a bag", longest, len)),
        _ => Ok(Width { len, is_checked: !is_lenient && known.is_none() }),
    }
}

fn pad(
    operation: &'static str,
    src: Input,
    bags: &Bags,
    fill: &[u8],
    dst: Destination,
) -> Result<()> {
    let is_lenient = src.is_lenient || dst.is_lenient;
    let mut call = Call::on(operation, dst.stream);
    let src = call.read(src)?;
    let source = bags.read_over(&mut call, counted::BAG_ROWS, src.shape().0)?;
    let mapping = Mapping::Pad { source, width: width_of(&call, bags, dst.shape.0, is_lenient)? };
    let dst = call.write(dst.open()?)?;
    // SAFETY: all of these are from the call, and each row of `dst` is that of a bag.
    unsafe { RaggedCopy { mapping, src, dst }.run(call, fill) }
}

fn unpad(
    operation: &'static str,
    src: Input,
    bags: &Bags,
    fill: &[u8],
    dst: Destination,
) -> Result<()> {
    let mut call = Call::on(operation, dst.stream);
    let width = width_of(&call, bags, src.nrows(), src.is_lenient)?;
    let src = call.read(src)?;
    dst.stream.check_same_device(operation, bags.offsets().stream())?;
    let rows = dst.open()?;
    let (dst, result) = (call.write(rows)?, bags.read_into(&mut call, &rows, rows.nrows())?);
    // SAFETY: all of these are from the call.
    unsafe { RaggedCopy { mapping: Mapping::Unpad { result, width }, src, dst }.run(call, fill) }
}
