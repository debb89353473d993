//! Packing many matrices into one flat buffer.

pub(crate) mod cpu;
mod offsets;
pub(crate) mod plan;
mod run;
mod scaled;

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
pub use offsets::Align;
use run::Cached;

use super::cast::Cast;
use super::parts::Parts;
use crate::base::{Order, Result, Shape, check_len, check_range, check_shape, try_vec};
use crate::matrix::{AsView, AsViewMut, Matrix, View, ViewMut, input, output};
use crate::runtime::{Input, Output, Stream};

/// Where each of many matrices lies in one flat buffer, such as a bucket of gradients.
///
/// Each part is stored row after row. It begins at the end of the one before, rounded up to the
/// alignment. Gaps are zeroed, and the tail is not padded. This rule will never change, so packed
/// buffers can be stored.
///
/// Up to 2^22 parts take one launch. Keep the plan: for a long list of parts it holds a table
/// on the device, which it uploads again only when a part or the buffer has moved.
///
/// ```
/// use cumat::{Align, Device, Matrix, PackPlan};
///
/// let device = Device::preferred()?;
/// let bias = Matrix::from_slice(&device, (1, 3), &[1, 2, 3])?;
/// let weights = Matrix::from_slice(&device, (2, 2), &[4, 5, 6, 7])?;
///
/// let plan = PackPlan::new(&device, &[bias.shape(), weights.shape()], Align::bytes(16))?;
/// let bucket = plan.pack(&[&bias, &weights])?;
/// assert_eq!(bucket.to_vec()?, [1, 2, 3, 0, 4, 5, 6, 7]);
/// assert_eq!(plan.part(&bucket, 1)?.row(1)?.to_vec()?, [6, 7]);
/// # Ok::<(), cumat::Error>(())
/// ```
pub struct PackPlan<T> {
    home: Stream,
    ranges: Vec<Range<usize>>,
    /// `None` if a part may have any shape of the right size.
    shapes: Option<Vec<Shape>>,
    /// The last launch that had a device table, for packing and for unpacking.
    cached: [Mutex<Option<Arc<Cached>>>; 2],
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> PackPlan<T> {
    /// A plan for parts of these shapes. `home` is a device or one of its streams, and becomes the
    /// home of what [`pack`](Self::pack) and [`unpack`](Self::unpack) return.
    ///
    /// # Errors
    /// If the alignment is not valid, there are too many parts, or the total size overflows.
    pub fn new(home: &impl AsRef<Stream>, shapes: &[Shape], align: Align) -> Result<Self> {
        let ranges = offsets::aligned_ranges("PackPlan::new", shapes, align, size_of::<T>())?;
        Ok(Self::with(home.as_ref(), ranges, Some(shapes.to_vec())))
    }

    /// A plan for parts at these ranges of elements. A part may have any shape of the right size,
    /// and is viewed and unpacked as one row.
    ///
    /// ```
    /// # use cumat::{Device, Matrix, PackPlan};
    /// # let device = Device::preferred()?;
    /// let plan = PackPlan::from_ranges(&device, &[1..2, 3..4])?;
    /// let part = Matrix::from_slice(&device, (1, 1), &[7])?;
    /// assert_eq!(plan.pack(&[&part, &part])?.to_vec()?, [0, 7, 0, 7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the ranges overlap, do not ascend, or are too many.
    pub fn from_ranges(home: &impl AsRef<Stream>, ranges: &[Range<usize>]) -> Result<Self> {
        offsets::check_ascending("PackPlan::from_ranges", ranges)?;
        Ok(Self::with(home.as_ref(), ranges.to_vec(), None))
    }

    fn with(home: &Stream, ranges: Vec<Range<usize>>, shapes: Option<Vec<Shape>>) -> Self {
        Self {
            home: home.clone(),
            ranges,
            shapes,
            cached: Default::default(),
            element: PhantomData,
        }
    }

    /// The elements that each part occupies.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The elements in a packed buffer.
    pub fn packed_len(&self) -> usize {
        self.ranges.last().map_or(0, |last| last.end)
    }

    /// Packs `parts` into a new 1 x [`packed_len`](Self::packed_len) matrix.
    ///
    /// # Errors
    /// If the parts or their devices differ from the plan's, or the result does not fit in memory.
    pub fn pack(&self, parts: &[impl AsView<T>]) -> Result<Matrix<T>> {
        self.new_packed("pack", None, parts)
    }

    /// Like [`pack`](Self::pack), into a row or a column.
    ///
    /// # Errors
    /// If the parts, the length of `packed` or a device differ from the plan's.
    pub fn pack_into(
        &self,
        parts: &[impl AsView<T>],
        packed: &mut impl AsViewMut<T>,
    ) -> Result<()> {
        self.run("pack_into", None, Parts::join(parts, output(packed)))
    }

    /// Copies each part out of `packed`, into a new row-major matrix.
    ///
    /// ```
    /// # use cumat::{Align, Device, Matrix, PackPlan};
    /// # let device = Device::preferred()?;
    /// let plan = PackPlan::new(&device, &[(1, 1), (2, 1)], Align::NONE)?;
    /// let parts = plan.unpack(&Matrix::from_slice(&device, (1, 3), &[1, 2, 3])?)?;
    /// assert_eq!((parts[1].shape(), parts[1].to_vec()?), ((2, 1), vec![2, 3]));
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the length or device of `packed` differs from the plan's, or the parts do not fit in memory.
    pub fn unpack(&self, packed: &impl AsView<T>) -> Result<Vec<Matrix<T>>> {
        self.new_parts("unpack", None, packed)
    }

    /// Like [`unpack`](Self::unpack), into `parts`, on the home stream of the first.
    ///
    /// # Errors
    /// If the parts, the length of `packed` or a device differ from the plan's.
    pub fn unpack_into(
        &self,
        packed: &impl AsView<T>,
        parts: &mut [impl AsViewMut<T>],
    ) -> Result<()> {
        self.run("unpack_into", None, Parts::split(input(packed), parts))
    }

    /// A view of one part inside `packed`, with no copy.
    ///
    /// # Errors
    /// If there is no such part, or `packed` differs from the plan or is not contiguous.
    pub fn part<'a>(&self, packed: impl Into<View<'a, T>>, part: usize) -> Result<View<'a, T>> {
        const OPERATION: &str = "part";
        let packed = packed.into();
        self.check_contiguous(OPERATION, packed)?;
        check_range(OPERATION, "parts", part..=part, self.ranges.len())?;
        let flat = packed.reshape((1, self.packed_len()))?;
        flat.cols(self.ranges[part].clone())?.reshape(self.shape(part))
    }

    /// Mutable views of all parts inside `packed`, with no copy.
    ///
    /// ```
    /// # use cumat::{Align, Device, Matrix, PackPlan};
    /// # let device = Device::preferred()?;
    /// let plan = PackPlan::new(&device, &[(1, 1), (2, 1)], Align::NONE)?;
    /// let mut bucket = Matrix::zeros(&device, (1, 3))?;
    /// plan.parts_mut(&mut bucket)?[1].fill(7)?;
    /// assert_eq!(bucket.to_vec()?, [0, 7, 7]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `packed` differs from the plan, or is not contiguous.
    pub fn parts_mut<'a>(&self, packed: impl Into<ViewMut<'a, T>>) -> Result<Vec<ViewMut<'a, T>>> {
        let packed = packed.into();
        self.check_contiguous("parts_mut", packed.view())?;
        let mut rest = packed.reshape_mut((1, self.packed_len()))?;
        let mut parts = Vec::with_capacity(self.ranges.len());
        for (number, range) in self.ranges.iter().enumerate() {
            let taken = self.packed_len() - rest.len();
            let with_gap;
            (with_gap, rest) = rest.split_at_col_mut(range.end - taken)?;
            parts.push(with_gap.cols_mut(range.start - taken..)?.reshape_mut(self.shape(number))?);
        }
        Ok(parts)
    }

    /// `cast` is from `P` to `T`, and with none, they are the same.
    fn new_packed<P: Pod>(
        &self,
        operation: &'static str,
        cast: Option<Cast>,
        parts: &[impl AsView<P>],
    ) -> Result<Matrix<T>> {
        self.check_parts(operation, parts)?;
        let write = |packed: Output| self.run(operation, cast, Parts::join(parts, packed));
        // SAFETY: parts and gaps cover every element.
        unsafe { Matrix::build(operation, &self.home, (1, self.packed_len()), write) }
    }

    /// `cast` is from `T` to `P`, and with none, they are the same.
    fn new_parts<P: Pod>(
        &self,
        operation: &'static str,
        cast: Option<Cast>,
        packed: &impl AsView<T>,
    ) -> Result<Vec<Matrix<P>>> {
        let packed = self.check_packed(operation, input(packed))?;
        let mut parts = try_vec(operation, self.ranges.len())?;
        for shape in (0..self.ranges.len()).map(|part| self.shape(part)) {
            // SAFETY: the parts are returned only if every element has been copied to them.
            parts
                .push(unsafe { Matrix::unwritten(operation, &self.home, Order::RowMajor, shape) }?);
        }
        self.run(operation, cast, Parts::split(packed, &mut parts)).map(|()| parts)
    }

    fn shape(&self, part: usize) -> Shape {
        self.shapes.as_ref().map_or((1, self.ranges[part].len()), |shapes| shapes[part])
    }

    fn check_parts<P: Pod>(&self, operation: &'static str, parts: &[impl AsView<P>]) -> Result<()> {
        check_len(operation, "parts", self.ranges.len(), parts.len())?;
        for (number, part) in parts.iter().map(AsView::as_view).enumerate() {
            self.home.check_same_device(operation, part.stream())?;
            if let Some(shapes) = &self.shapes {
                check_shape(
                    operation,
                    format_args!("part {number}"),
                    shapes[number],
                    part.shape(),
                )?;
            } else {
                let what = format_args!("elements in part {number}");
                check_len(operation, what, self.ranges[number].len(), part.len())?;
            }
        }
        Ok(())
    }

    /// Returns the buffer as a row.
    fn check_packed<'a>(&self, operation: &'static str, packed: Input<'a>) -> Result<Input<'a>> {
        self.home.check_same_device(operation, packed.stream)?;
        let row = packed.into_row(operation, "the packed buffer")?;
        let len = row.region.cols as usize;
        check_len(operation, "elements in the packed buffer", self.packed_len(), len)?;
        Ok(row)
    }

    fn check_contiguous(&self, operation: &'static str, packed: View<T>) -> Result<()> {
        self.check_packed(operation, packed.input())?;
        packed.layout().reshape(operation, (1, packed.len())).map(drop)
    }
}

impl<T> fmt::Debug for PackPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PackPlan")
            .field("home", &self.home)
            .field("ranges", &self.ranges)
            .finish_non_exhaustive()
    }
}
