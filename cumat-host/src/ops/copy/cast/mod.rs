//! Casts between any two number types.

pub(crate) mod cpu;
pub(crate) mod plan;

use crate::base::number::{ElementType, Numeric};
use crate::base::{Region, Result, Rule};
use crate::matrix::storage::Storage;
use crate::matrix::{AsViewMut, Matrix, MatrixBase, output};
use crate::ops::copy::map::runs_down;
use crate::runtime::{Call, Input, Output};

impl<T: Numeric, S: Storage> MatrixBase<T, S> {
    /// A row-major copy with each element converted to `U`.
    ///
    /// | `U` | Gets |
    /// |---|---|
    /// | A float | The nearest value, with ties to even, rounded only once. One that is too large becomes infinite, and a NaN stays a NaN. |
    /// | An integer | The value without its fraction. It never wraps: see below. |
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let x = Matrix::from_slice(&Device::cuda_or_cpu()?, (1, 3), &[2.9f32, -2.9, 300.0])?;
    /// assert_eq!(x.cast::<i32>()?.to_vec()?, [2, -2, 300]);
    /// assert!(x.cast::<u8>().and_then(|bytes| bytes.to_vec()).is_err());
    /// assert_eq!(x.view().lenient().cast::<u8>()?.to_vec()?, [2, 0, 255]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the result does not fit in memory. A value that an integer type cannot hold, such as a NaN, is a
    /// [late error](crate::Error#late-errors), unless this matrix is [lenient](crate::View::lenient). It
    /// then becomes the nearest integer of that type, or 0 if it is a NaN.
    #[doc(alias("astype", "to_dtype", "convert", "saturate"))]
    pub fn cast<U: Numeric>(&self) -> Result<Matrix<U>> {
        const OPERATION: &str = "cast";
        let write = &mut |dst: Output| cast(OPERATION, (T::TYPE, U::TYPE), self.input(), dst);
        // SAFETY: a cast writes every element.
        unsafe { Matrix::build(OPERATION, self.stream(), self.shape(), write) }
    }

    /// Like [`cast`](Self::cast), to the type of `dst`. It saturates if either is lenient.
    ///
    /// It is fastest between matrices of one storage order. Otherwise a GPU transposes the narrower of the
    /// two through scratch memory.
    ///
    /// ```
    /// # use cumat::{Device, Matrix};
    /// let device = Device::cuda_or_cpu()?;
    /// let mut batch = Matrix::<f32>::zeros(&device, (2, 2))?;
    /// Matrix::from_slice(&device, (1, 2), &[7u8, 255])?.cast_into(&mut batch.row_mut(1)?)?;
    /// assert_eq!(batch.to_vec()?, [0.0, 0.0, 7.0, 255.0]);
    /// # Ok::<(), cumat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes or the devices differ, there is no room for the scratch, or as for `cast`.
    pub fn cast_into<U: Numeric>(&self, dst: &mut impl AsViewMut<U>) -> Result<()> {
        cast("cast_into", (T::TYPE, U::TYPE), self.input(), output(dst))
    }
}

/// The operands of a cast. They have one shape, which is not empty, and share no bytes.
#[derive(Clone, Copy)]
pub(crate) struct Conversion {
    /// Those of the items of `src` and of `dst`.
    pub types: (ElementType, ElementType),
    pub src: Region,
    pub dst: Region,
    /// Without one, values saturate.
    pub rule: Option<Rule>,
}

impl Conversion {
    pub fn saturating(types: (ElementType, ElementType), src: Region, dst: Region) -> Self {
        Self { types, src, dst, rule: None }
    }

    /// Both sides, with rows that follow the destination's memory, and are as long as can be.
    fn in_lines(&self) -> [Region; 2] {
        let sides = [self.src, self.dst].map(|it| it.t_if(runs_down(self.dst)));
        if sides.iter().all(Region::is_dense) { sides.map(Region::flatten) } else { sides }
    }
}

fn cast(
    operation: &'static str,
    types @ (from, to): (ElementType, ElementType),
    src: Input,
    dst: Output,
) -> Result<()> {
    let is_checked = !(src.is_lenient || dst.is_lenient || holds_all(to, from));
    let rule = is_checked.then_some(Rule::Fits { from, to });
    let (mut call, dst) = Call::writing(operation, dst);
    let src = call.read(src)?;
    call.check_shape("the destination", src.shape(), dst)?;
    let job = Conversion { types, src, dst, rule };
    // SAFETY: the regions have one shape, and each caller takes the types from their items.
    unsafe { call.run(|steps| plan::cast(steps, job), || cpu::cast(job)) }
}

/// Whether no value of `from` is out of range for `to`.
fn holds_all(to: ElementType, from: ElementType) -> bool {
    match (to.range(), from.range()) {
        (Some(to), Some(from)) => to.contains(from.start()) && to.contains(from.end()),
        (to, _) => to.is_none(),
    }
}
