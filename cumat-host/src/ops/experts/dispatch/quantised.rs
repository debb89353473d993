//! A dispatch that quantises: the dispatch of no columns, and then an encoding of each token to its places.

use bytemuck::Zeroable;
use cumat_kernels::copy::missing::Filler;
use cumat_kernels::index::Index;
use half::{bf16, f16};

use super::{Dispatch, cpu, plan};
use crate::base::number::ElementType;
use crate::base::number::sealed::Element;
use crate::base::{Fault, Region, Result};
use crate::indices::entries_of;
use crate::matrix::{AsViewMut, output};
use crate::ops::copy;
use crate::ops::rows::gather_or;
use crate::ops::rows::hot_rows::{Cache, TableMut};
use crate::ops::rows::quantised::encode::{self, Job};
use crate::ops::rows::quantised::encoding::Encoding;
use crate::ops::rows::quantised::{CodesMut, Format, Per, Quantised};
use crate::ops::rows::row_copy::IndexedRows;
use crate::runtime::Steps;
use crate::runtime::host::HostScratch;

/// Where [`dispatch_rows_into`](crate::MatrixBase::dispatch_rows_into) can put tokens of `T`: any matrix of `T` that can
/// be written, or a [`Quantised`] table if `T` is `f32`, `f16` or `bf16`. It cannot be implemented outside cumat.
pub trait Dispatched<T>: sealed::Rows<T> {}

impl<T, M: sealed::Rows<T>> Dispatched<T> for M {}

/// The rows of a destination, and if they are quantised, their encoding and the type of the tokens.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub table: TableMut<'a>,
    pub encoding: Option<(Encoding<'a>, ElementType)>,
}

pub(super) mod sealed {
    use super::{Result, Target};

    pub struct Fill<'a>(
        pub(in crate::ops::experts::dispatch) &'a mut dyn FnMut(Target) -> Result<()>,
    );

    pub trait Rows<T> {
        fn fill(&mut self, operation: &'static str, fill: Fill) -> Result<()>;
    }
}

impl<T: bytemuck::Pod, M: AsViewMut<T>> sealed::Rows<T> for M {
    fn fill(&mut self, _: &'static str, fill: sealed::Fill) -> Result<()> {
        fill.0(Target { table: TableMut::plain(output(self)), encoding: None })
    }
}

macro_rules! quantised_from {
    ($($float:ty),+) => {$(
        impl<C: CodesMut, F: Format<C::Code>> sealed::Rows<$float> for Quantised<C, F> {
            fn fill(&mut self, operation: &'static str, fill: sealed::Fill) -> Result<()> {
                self.change_table(operation, &mut |table, encoding| {
                    fill.0(Target { table, encoding: Some((encoding, <$float>::TYPE)) })
                })
            }
        }
    )+};
}

quantised_from!(f32, f16, bf16);

/// The operands of a dispatch that quantises.
pub(super) struct Quantising {
    /// Its matrices have no columns.
    grouping: Dispatch,
    tokens: Job,
}

impl Quantising {
    pub fn new(job @ Dispatch { src, dst, .. }: Dispatch, tokens: Job) -> Self {
        let [src, dst] = [src, dst].map(|it| it.block(0..it.rows, 0..0));
        let tokens = Job { copies: job.group_by.keys.cols as u32, ..tokens };
        Self { grouping: Dispatch { src, dst, ..job }, tokens }
    }

    /// `inverse` is that of the grouping, as one row.
    fn tokens_to(&self, inverse: Region) -> Job {
        Job { to: entries_of(inverse, self.grouping.dst.rows), ..self.tokens }
    }

    /// For each row of the destination, its choice, which is out of range if it is unused.
    fn choices(&self) -> Index {
        let (order, keys) = (self.grouping.group_by.order, self.grouping.group_by.keys);
        entries_of(order, keys.rows * keys.cols)
    }

    /// The parts in which an unused row is zeros: its codes, and any scales that are found for it alone.
    fn cleared(&self) -> impl Iterator<Item = Region> {
        let table = self.tokens.table;
        let has_own = table.are_found && table.per != Per::Matrix && !table.format.is_packed();
        let scales = Region {
            address: table.scales.address,
            cols: if has_own { table.columns().groups() } else { 0 },
            row_stride: table.scales.line_stride,
            col_stride: table.scales.item_stride,
            item_bytes: 4,
            ..table.codes
        };
        [table.codes, scales].into_iter().filter(|it| !it.is_empty())
    }

    pub fn plan(&self, steps: &mut Steps, cache: Option<Cache>) {
        plan::dispatch(steps, &self.grouping);
        let inverse = self.grouping.group_by.inverse;
        if !inverse.is_empty() {
            let inverse = copy::plan::as_one_row(steps, inverse);
            encode::plan::encode(steps, &self.tokens_to(inverse), None);
        }
        for part in self.cleared() {
            gather_or::plan::fill_missing(steps, self.choices(), Filler::zeroed(), part);
        }
        let codes = self.tokens.table.codes;
        if let Some(cache) = cache {
            let all = Index { limit: codes.rows, ..Index::IDENTITY };
            cache.refresh(steps, IndexedRows::all(codes), all, codes.rows);
        }
    }

    pub unsafe fn on_cpu(&self) -> Result<(), Fault> {
        let inverse = self.grouping.group_by.inverse;
        let mut scratch = HostScratch::new((inverse.rows * inverse.row_bytes()) as usize)?;
        let dense =
            inverse.dense_at(scratch.values::<u8>().as_mut_ptr().expose_provenance() as u64);
        // SAFETY: the CPU contract; the inverse has each row at most once, and the order has a place for each.
        unsafe {
            cpu::dispatch(&self.grouping)?;
            if !inverse.is_empty() {
                copy::cpu::copy(inverse, dense);
                encode::cpu::encode(&self.tokens_to(dense.flatten()))?;
            }
            for part in self.cleared() {
                gather_or::cpu::fill_missing(
                    &self.choices(),
                    &[0; 4][..part.item_bytes as usize],
                    part,
                );
            }
        }
        Ok(())
    }
}
