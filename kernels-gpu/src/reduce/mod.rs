//! Reductions: `cumat_device::algorithm::reduce`, for each [`Reduction`] and type.
//!
//! | Kernel | Reads |
//! |---|---|
//! | `NAME_along_T` | items, for a result of each line |
//! | `NAME_across_T` | items, for a result of each position across the lines |
//! | `NAME_thin_T` | the same with the same bits, for floats in too few or too short lines to fill a GPU with runs |
//! | `NAME_totals_T` | along lines of the totals that an earlier launch has left, one for each span |
//! | `NAME_bags_T` | items, for a line of results for each bag of lines |
//! | `NAME_wide_bags_T` | the same, for `f32`s and halves in lines of at least a run |
//! | `mean_var_few_T` | floats, across up to three lines |
//!
//! Any of the first four can leave totals, or finish.

mod bags;
mod few;
mod job;
mod reductions;
mod stage;
mod term;

pub use bags::{BagKernel, BagOperands, BagStage};
use bytemuck::Pod;
use cumat_device::algorithm::Load;
use cumat_device::algorithm::bags::lines_per_thread;
use cumat_device::operator::Operator;
pub use few::{FEW_ITEMS, FEW_RESULTS, FewParams};
pub use job::{Job, Variant};
pub use reductions::*;
pub use stage::{Operands, Part, ReduceParams, Stage, along_run_len};
pub use term::Term;

use crate::lines::Lines;
use crate::{ByElement, ElementType, Kernel};

/// How items of type `T` become results.
pub trait Reduction<T: Term> {
    /// What is known of some of the items.
    type Total: Pod;

    /// The lines that a thread takes of each tile of bags.
    const TILE_LINES: usize = lines_per_thread::<Self::Total>();

    /// Whether any order of joining totals gives the same bits.
    const IS_EXACT: bool = false;

    /// Joins two totals.
    fn operator() -> impl Operator<Self::Total>;
    /// The same, for totals that may have come in any order.
    #[inline(always)]
    fn later_operator() -> impl Operator<Self::Total> {
        Self::operator()
    }
    /// The total of one item.
    fn total(item: T, position: u64, job: &Job) -> Self::Total;
    /// The bits of the first result and of the second, from the total of all the items.
    fn finish(total: Self::Total, job: &Job) -> [u64; 2];
}

/// The total of each item alone.
#[inline(always)]
fn totals_of<T: Term, R: Reduction<T>>(items: Lines, job: &Job) -> impl Load<Value = R::Total> {
    items.typed().map(
        #[inline(always)]
        |item, place| R::total(item, job.position(place), job),
    )
}

/// The code of one [`Reduction`].
pub struct Stages {
    items: ByElement<[Stage; 2]>,
    thin: ByElement<Kernel<ReduceParams>>,
    few: ByElement<Kernel<FewParams>>,
    totals: ByElement<Stage>,
    bags: ByElement<BagStage>,
    wide_bags: ByElement<BagKernel>,
    are_exact: ByElement<bool>,
}

impl Stages {
    /// The stage that reads the items.
    pub fn first(&self, items: ElementType, is_across: bool) -> &Stage {
        &self.items[items.reduced_as()][usize::from(is_across)]
    }

    /// A kernel for that stage across lines whose runs are single items, if it has one.
    pub fn thin(&self, items: ElementType) -> Option<&Kernel<ReduceParams>> {
        self.thin.get(items)
    }

    /// A kernel for all of a reduction across at most [`FEW_ITEMS`] lines, if it has one.
    pub fn few(&self, items: ElementType) -> Option<&Kernel<FewParams>> {
        self.few.get(items)
    }

    /// Its [`Reduction::IS_EXACT`].
    pub fn is_exact(&self, items: ElementType) -> bool {
        self.are_exact[items.reduced_as()]
    }

    /// The only stage of a reduction over bags.
    pub fn over_bags(&self, items: ElementType) -> &BagStage {
        &self.bags[items.reduced_as()]
    }

    /// Its quicker kernel for lines of at least a run, if it has one.
    pub fn over_wide_bags(&self, items: ElementType) -> Option<&BagKernel> {
        self.wide_bags.get(items)
    }

    /// The one that reads their totals.
    pub fn later(&self, items: ElementType) -> &Stage {
        &self.totals[match items.reduced_as() {
            ElementType::I8 | ElementType::I16 => ElementType::I32,
            ElementType::F16 | ElementType::Bf16 => ElementType::F32,
            other => other,
        }]
    }
}
