//! The operands of a function's call, checked and with no types left.

use bytemuck::Zeroable;
use cumat_device::function::raw::{
    Arguments, Frame, Launch, MAX_PARAMETERS, Scheduled, Slot, Stage,
};
use cumat_device::raw::words::piece_bytes;
use cumat_kernels::Kernel;

use super::operands::{Given, List};
use crate::base::{Error, Region, Result, Shape};
use crate::driver::LaunchShape;
use crate::ops::copy::map::in_order_of;
use crate::runtime::{Call, Steps};

/// The matrices of a job have one shape, and those that are repeated have strides of zero.
#[derive(Clone, Copy)]
pub(super) struct Job {
    matrices: [Option<Region>; MAX_PARAMETERS],
    scalars: [Slot; MAX_PARAMETERS],
    /// Each element's number stands for its address.
    pub indices: Region,
    /// Of that shape, if there is a result for each element. It is one of the operands, or shares no bytes with them.
    pub dst: Option<Region>,
    /// Likewise the total of each element's line.
    pub totals: Option<Region>,
    frame: Frame,
}

impl Job {
    /// Declares the operands, and repeats them to a shape. `InPlace` is among them only if there is a `dst`.
    pub fn new<'a>(
        call: &mut Call<'a>,
        operands: List<'a>,
        shape @ (rows, cols): Shape,
        dst: Option<Region>,
    ) -> Result<Self> {
        let (mut matrices, mut scalars) =
            ([None; MAX_PARAMETERS], [Slot::default(); MAX_PARAMETERS]);
        for (number, given) in operands.into_iter().flatten().enumerate() {
            match given {
                Given::Matrix(input, _) => {
                    let region = call.read(input)?;
                    matrices[number] = Some(repeated(call.operation, number, region, shape)?);
                }
                Given::InPlace => matrices[number] = dst,
                Given::Scalar(bytes) => scalars[number] = bytes,
            }
        }
        matrices.iter().chain([&dst]).flatten().try_for_each(|&it| check_aligned(call, it))?;
        let (rows, cols) = (rows as u64, cols as u64);
        if rows.checked_mul(cols).is_none_or(|len| len > MAX_ELEMENTS) {
            let reason = format_args!(
                "the operands repeat to {rows} x {cols}, which is over 2^56 elements; use fewer"
            );
            return Err(Error::layout(call.operation, reason));
        }
        let (indices, frame) = (Region::dense(0, (rows, cols), 1), Frame::new(rows, cols));
        Ok(Self { matrices, scalars, indices, dst, totals: None, frame })
    }

    pub fn destination(&self) -> Region {
        self.dst.expect("the call has a result for each element")
    }

    fn regions(&self) -> impl Iterator<Item = Region> {
        self.matrices.into_iter().chain([self.dst, self.totals, Some(self.indices)]).flatten()
    }

    /// The same, with every region turned in one way.
    pub fn arranged(self, turn: impl Fn(Region) -> Region) -> Self {
        let (dst, totals, indices) =
            (self.dst.map(&turn), self.totals.map(&turn), turn(self.indices));
        Self { matrices: self.matrices.map(|it| it.map(&turn)), indices, dst, totals, ..self }
    }

    /// The same as one line, row after row, if every region is evenly spaced in that order.
    pub fn as_one_line(self) -> Option<Self> {
        let line = |it: Region| match it.shape() {
            (_, 1) => it.t(),
            _ => Region { rows: 1, cols: it.rows * it.cols, ..it },
        };
        let is_even = |it: Region| it.rows.min(it.cols) <= 1 || it.at(1, 0) == it.at(0, it.cols);
        self.regions().all(is_even).then(|| self.arranged(line))
    }

    /// The same, or an error for a call that can take nothing else.
    pub fn in_one_line(self, operation: &'static str) -> Result<Self> {
        let reason = "this goes through all elements row after row, but a matrix is column-major, has gaps, or is \
                      a repeated row or column; use row-major matrices of one shape, with no gaps";
        self.as_one_line().ok_or_else(|| Error::layout(operation, format_args!("{reason}")))
    }

    /// The same, with each operand that would be slow to read along the rows of a model copied to scratch memory.
    pub fn in_order_of(self, steps: &mut Steps, model: Region) -> Self {
        let mut reorder =
            |it: Region| if Some(it) == self.dst { it } else { in_order_of(steps, model, it) };
        Self { matrices: self.matrices.map(|it| it.map(&mut reorder)), ..self }
    }

    /// Whether the items of each line are adjacent, in every operand and in the destination.
    pub fn is_contiguous(&self) -> bool {
        self.matrices.iter().chain([&self.dst]).flatten().all(Region::has_dense_rows)
    }

    /// The shape, with the bytes of an element of every operand as its item size.
    pub fn work(&self) -> Region {
        let bytes = self.matrices.iter().flatten().map(|it| it.item_bytes).sum::<u64>();
        Region { item_bytes: bytes.max(1), ..self.indices }
    }

    pub fn arguments(&self) -> Arguments {
        let mut slots = self.scalars;
        for (slot, matrix) in slots.iter_mut().zip(self.matrices) {
            if let Some(Region { address, row_stride, col_stride, .. }) = matrix {
                *slot = [address, row_stride, col_stride, 0];
            }
        }
        let [dst, totals, indices] =
            [self.dst, self.totals, Some(self.indices)].map(|it| Region::lines_if_any(it).typed());
        Arguments {
            slots,
            dst,
            totals,
            indices,
            result_indices: indices,
            frame: self.frame,
            ..Zeroable::zeroed()
        }
    }
}

/// No device holds more, and no count of bytes then overflows.
const MAX_ELEMENTS: u64 = 1 << 56;

/// The shape to which all matrices among some operands repeat, if any does.
pub(super) fn common_shape(operands: &List) -> Shape {
    let longer = |a: usize, b: usize| if a == 1 { b } else { a };
    operands.iter().fold((1, 1), |(rows, cols), given| match given {
        Some(Given::Matrix(it, _)) => (longer(rows, it.nrows()), longer(cols, it.ncols())),
        _ => (rows, cols),
    })
}

fn repeated(
    operation: &'static str,
    number: usize,
    mut it: Region,
    shape: Shape,
) -> Result<Region> {
    let (found, (rows, cols)) = (it.shape(), shape);
    if found.0 == 1 {
        (it.rows, it.row_stride) = (rows as u64, 0);
    }
    if found.1 == 1 && cols != 1 {
        (it.cols, it.col_stride) = (cols as u64, 0);
    }
    if it.shape() != shape {
        let operand =
            format!("operand {number}, unless it is one row or one column to be repeated,");
        return Err(Error::ShapeMismatch { operation, operand, expected: shape, found });
    }
    Ok(it)
}

/// A kernel may move an element in one access, which needs more than the alignment of a struct's fields. Only
/// another library's memory, or a vector's, can lack that.
pub(super) fn check_aligned(call: &Call, region: Region) -> Result<()> {
    let (address, needed) = (region.address, piece_bytes(region.item_bytes as usize) as u64);
    if region.is_empty() || address.is_multiple_of(needed) || call.stream.gpu().is_none() {
        return Ok(());
    }
    let reason = format_args!(
        "a matrix starts at {address:#x}, but its elements need a multiple of {needed}; pass a copy"
    );
    Err(Error::layout(call.operation, reason))
}

pub(super) fn launch<S: Scheduled>(
    steps: &mut Steps,
    stage: &Stage<S>,
    (schedule, grid): (S, LaunchShape),
    arguments: Arguments,
) {
    steps.launch(&Kernel::of_function(stage), grid, &Launch { arguments, schedule });
}
