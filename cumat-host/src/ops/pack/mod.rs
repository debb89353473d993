//! Packing many matrices into one flat buffer, and joining them by rows or by columns.

pub(crate) mod cpu;
mod offsets;
pub(crate) mod plan;
mod run;
mod scaled;

pub(crate) mod concat;
mod parts;

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
pub use offsets::Align;
use run::Plan;

use self::parts::{Parts, Typed};
use crate::base::{Order, Result, Shape, check_range, try_vec};
use crate::matrix::{AsView, AsViewMut, Matrix, View, ViewMut, input, output};
use crate::ops::copy::scaled::Cast;
use crate::runtime::{Output, Stream};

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
/// let device = Device::cuda_or_cpu()?;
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
    plan: Plan,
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
    /// # let device = Device::cuda_or_cpu()?;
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
            plan: Plan { home: home.clone(), ranges, shapes, cached: Default::default() },
            element: PhantomData,
        }
    }

    /// The elements that each part occupies.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.plan.ranges
    }

    /// The elements in a packed buffer.
    pub fn packed_len(&self) -> usize {
        self.plan.packed_len()
    }

    /// Packs `parts` into a new 1 x [`packed_len`](Self::packed_len) matrix.
    ///
    /// # Errors
    /// If the parts or their devices differ from the plan's, or the result does not fit in memory.
    #[doc(alias("parameters_to_vector", "flatten_dense_tensors"))]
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
        self.plan.run("pack_into", None, Parts::join(&Typed::new(parts), output(packed)))
    }

    /// Copies each part out of `packed`, into a new row-major matrix.
    ///
    /// ```
    /// # use cumat::{Align, Device, Matrix, PackPlan};
    /// # let device = Device::cuda_or_cpu()?;
    /// let plan = PackPlan::new(&device, &[(1, 1), (2, 1)], Align::NONE)?;
    /// let parts = plan.unpack(&Matrix::from_slice(&device, (1, 3), &[1, 2, 3])?)?;
    /// assert_eq!((parts[1].shape(), parts[1].to_vec()?), ((2, 1), vec![2, 3]));
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the length or device of `packed` differs from the plan's, or the parts do not fit in memory.
    #[doc(alias("vector_to_parameters", "unflatten_dense_tensors"))]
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
        self.plan.run("unpack_into", None, Parts::split(input(packed), &Typed::new(parts)))
    }

    /// A view of one part inside `packed`, with no copy.
    ///
    /// # Errors
    /// If there is no such part, or `packed` differs from the plan or is not contiguous.
    pub fn part<'a>(&self, packed: impl Into<View<'a, T>>, part: usize) -> Result<View<'a, T>> {
        const OPERATION: &str = "part";
        let packed = packed.into();
        self.check_contiguous(OPERATION, packed)?;
        check_range(OPERATION, "parts", part..=part, self.plan.ranges.len())?;
        let flat = packed.reshape((1, self.packed_len()))?;
        flat.cols(self.plan.ranges[part].clone())?.reshape(self.shape(part))
    }

    /// Mutable views of all parts inside `packed`, with no copy.
    ///
    /// ```
    /// # use cumat::{Align, Device, Matrix, PackPlan};
    /// # let device = Device::cuda_or_cpu()?;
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
        let mut parts = Vec::with_capacity(self.plan.ranges.len());
        for (number, range) in self.plan.ranges.iter().enumerate() {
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
        self.plan.check_parts(operation, &Typed::new(parts))?;
        let write = &mut |packed: Output| {
            self.plan.run(operation, cast, Parts::join(&Typed::new(parts), packed))
        };
        // SAFETY: parts and gaps cover every element.
        unsafe { Matrix::build(operation, &self.plan.home, (1, self.packed_len()), write) }
    }

    /// `cast` is from `T` to `P`, and with none, they are the same.
    fn new_parts<P: Pod>(
        &self,
        operation: &'static str,
        cast: Option<Cast>,
        packed: &impl AsView<T>,
    ) -> Result<Vec<Matrix<P>>> {
        let packed = self.plan.check_packed(operation, input(packed))?;
        let mut parts = try_vec(operation, self.plan.ranges.len())?;
        for shape in (0..self.plan.ranges.len()).map(|part| self.shape(part)) {
            // SAFETY: the parts are returned only if every element has been copied to them.
            parts.push(unsafe {
                Matrix::unwritten(operation, &self.plan.home, Order::RowMajor, shape)
            }?);
        }
        self.plan.run(operation, cast, Parts::split(packed, &Typed::new(&mut parts[..])))?;
        Ok(parts)
    }

    fn shape(&self, part: usize) -> Shape {
        self.plan.shapes.as_ref().map_or((1, self.plan.ranges[part].len()), |shapes| shapes[part])
    }

    fn check_contiguous(&self, operation: &'static str, packed: View<T>) -> Result<()> {
        self.plan.check_packed(operation, packed.input())?;
        packed.layout().reshape(operation, (1, packed.len())).map(drop)
    }
}

impl<T> fmt::Debug for PackPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PackPlan")
            .field("home", &self.plan.home)
            .field("ranges", &self.plan.ranges)
            .finish_non_exhaustive()
    }
}
