//! The positions of the elements that are not zero.

mod cpu;
pub(crate) mod plan;

use bytemuck::Pod;
use cumat_kernels::integers::Integers;
use cumat_kernels::nonzero as kernels;

use crate::base::number::for_each_element;
use crate::base::{Region, Result, Rule};
use crate::indices::{IntegerIndex, check_fits};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::runtime::{Call, Input, Output};

/// An element that [`nonzero`](MatrixBase::nonzero) can test: an integer of 8, 16, 32 or 64 bits,
/// [`f16`](half::f16), [`bf16`](half::bf16), `f32` or `f64`. Booleans are stored as `u8` or `i8`.
pub trait MaskElement: Pod + sealed::Magnitude {}

mod sealed {
    pub trait Magnitude {
        /// A value is zero if it has none of these bits. Those beyond its width do not matter.
        const MAGNITUDE: u64;
    }
}

for_each_element!(T in all {
    impl MaskElement for T {}

    impl sealed::Magnitude for T {
        const MAGNITUDE: u64 = !((ELEMENT.is_float() as u64) << (8 * ELEMENT.bytes() - 1));
    }
});

impl<T: MaskElement, S: Storage> MatrixBase<T, S> {
    /// One row with the positions in this row or column that are not zero, in order. `-0.0` is zero,
    /// and NaN is not.
    ///
    /// It counts them first, and waits for that count to size the result.
    /// [`nonzero_into`](Self::nonzero_into) reads the elements only once, and never waits.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let mask = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 5), &[0u8, 1, 1, 0, 1])?;
    /// assert_eq!(mask.nonzero::<i64>()?.to_vec()?, [1, 2, 4]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this is not one row or one column, its length is too large for `I`, or the result does not
    /// fit in memory.
    #[doc(alias("flatnonzero", "argwhere"))]
    pub fn nonzero<I: IntegerIndex>(&self) -> Result<Matrix<I>> {
        Mask::new::<I>("nonzero", self.input(), T::MAGNITUDE)?.list_new()
    }

    /// Like [`nonzero`](Self::nonzero), with no wait. `positions` is a row or a column with room for them,
    /// and `count` is 1 x 1, and gets their number. It runs on the stream of `positions`.
    ///
    /// Places that are left over become -1, which [`Lenient`](crate::Lenient) takes as padding. In an
    /// unsigned type, that is the largest value.
    ///
    /// ```
    /// # use cumat::{Device, Lenient, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let values = Matrix::from_slice(&device, (4, 1), &[0.5, 0.0, -0.0, 2.0])?;
    /// let mut positions = Matrix::<i32>::zeros(&device, (1, 3))?;
    /// let mut count = Matrix::zeros(&device, (1, 1))?;
    /// values.nonzero_into(&mut positions, &mut count)?;
    /// let kept = values.gather_rows(&Lenient::new(&positions)?)?;
    /// assert_eq!((positions.to_vec()?, count.to_vec()?), (vec![0, 3, -1], vec![2]));
    /// assert_eq!(kept.to_vec()?, [0.5, 2.0, 0.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If this or `positions` is not one row or one column, `count` is not 1 x 1, this one's length
    /// is too large for `I`, or devices differ. Too few places are a [late error](crate::Error#late-errors),
    /// unless `positions` is [lenient](crate::ViewMut::lenient).
    #[doc(alias("nonzero_static", "count_nonzero"))]
    pub fn nonzero_into<I: IntegerIndex>(
        &self,
        positions: &mut impl AsViewMut<I>,
        count: &mut impl AsViewMut<I>,
    ) -> Result<()> {
        let mask = Mask::new::<I>("nonzero_into", self.input(), T::MAGNITUDE)?;
        mask.list(output(positions), output(count))
    }
}

/// One row of items, whose positions fit the type that they are wanted in.
#[derive(Clone, Copy)]
struct Mask<'a> {
    operation: &'static str,
    items: Input<'a>,
    magnitude: u64,
}

/// The operands of a plan.
#[derive(Clone, Copy)]
pub(crate) struct Nonzero {
    /// One row, which may be empty.
    pub items: Region,
    /// An item is zero if it has none of these bits.
    pub magnitude: u64,
    /// One row of integers, which may be empty.
    pub positions: Region,
    /// The address of one more such integer.
    pub count: u64,
    pub room: Option<Rule>,
}

impl Nonzero {
    fn mask(&self) -> kernels::Mask {
        kernels::Mask { items: self.items.as_lines(), magnitude: self.magnitude }
    }

    fn places(&self) -> Integers {
        Integers { lines: self.positions.as_lines(), width: self.positions.item_bytes }
    }
}

impl<'a> Mask<'a> {
    fn new<I: IntegerIndex>(
        operation: &'static str,
        items: Input<'a>,
        magnitude: u64,
    ) -> Result<Self> {
        let items = items.into_row(operation, "the elements")?;
        check_fits::<I>(operation, items.ncols())?;
        Ok(Self { operation, items, magnitude })
    }

    fn list_new<I: IntegerIndex>(self) -> Result<Matrix<I>> {
        let (operation, home) = (self.operation, self.items.stream);
        let len = self.count()? as usize;
        let write = &mut |positions: Output| {
            // SAFETY: a listing writes the count.
            unsafe {
                Matrix::<I>::build(operation, home, (1, 1), &mut |it| {
                    self.list(positions.lenient(), it)
                })
            }
            .map(drop)
        };
        // SAFETY: a listing writes every place.
        unsafe { Matrix::build(operation, home, (1, len), write) }
    }

    /// Waits for the number of items that are not zero.
    fn count(self) -> Result<u64> {
        let Self { operation, items, magnitude } = self;
        if items.region.is_empty() {
            return Ok(0);
        }
        let Some(gpu) = items.stream.gpu() else {
            // SAFETY: the items are in host memory, and borrowed.
            return Ok(unsafe { cpu::count(items.region, magnitude) });
        };
        // The kernel writes its counts straight to the host, so that one launch is all there is to wait for.
        let blocks = plan::count_grid(&gpu.card, items.region.cols).blocks as usize;
        let mut stage = gpu.stage(operation, blocks * size_of::<u64>())?;
        let mut call = Call::on(operation, items.stream);
        let (items, counts) = (call.read(items)?, call.stage(&stage, true));
        // SAFETY: the items are one row, and the stage has room for the count of each block.
        unsafe { call.run_on_gpu(|steps| plan::count(steps, items, magnitude, counts)) }?;
        Ok(bytemuck::cast_slice::<_, u64>(stage.results()?).iter().sum())
    }

    fn list(self, positions: Output, count: Output) -> Result<()> {
        let Self { operation, items, magnitude } = self;
        let mut call = Call::on(operation, positions.stream);
        let (items, count) = (call.read(items)?, call.write(count)?);
        call.check_shape("the count", (1, 1), count)?;
        let positions = positions.into_row(operation, "the positions")?;
        let room = positions.room_for("nonzero elements", positions.ncols(), items.shape().1);
        let positions = call.write(positions)?;
        let job = Nonzero { items, magnitude, positions, count: count.address, room };
        // SAFETY: the items and the positions are each one row, and the count is one integer.
        unsafe {
            call.run(
                |steps| plan::nonzero(steps, &job),
                || Rule::check_room(room, cpu::nonzero(&job)),
            )
        }
    }
}
