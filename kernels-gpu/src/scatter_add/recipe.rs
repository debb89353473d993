//! A scatter's arithmetic, and the [`Reduction`] that is made of it for a kernel or for the CPU.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::runs::{Reduction, Update};
use cumat_device::algorithm::spacing::Interleaved;
use cumat_device::algorithm::{Load, Memory, Place, Run, Store};
use cumat_device::operator::Operator;

use super::list::Weighted;
use super::rounding::Cells;
use super::{Old, Operands, SortedList};

/// How items of a source become terms, and how the total of those changes an item of the destination.
pub(super) trait Recipe: Copy {
    /// An item of the source.
    type Source: Pod;
    /// An item of the destination.
    type Item: Pod;
    /// A term, or a total.
    type Value: Pod;
    /// A total that waits in memory for the next launch. If it is as large as an `Item`, that launch is of the
    /// recipe that has it as its `Source`. Otherwise it is of this one.
    type Partial: Pod;
    type Weight: Pod;
    type Operator: Operator<Self::Value>;

    const OPERATOR: Self::Operator;
    /// Changes no term.
    const UNIT: Self::Weight;

    fn new(operands: &Operands) -> Self;
    fn term(self, item: Self::Source, weight: Self::Weight) -> Self::Value;
    /// # Safety
    /// The operands are in this memory.
    unsafe fn finish<M: Memory, const N: usize>(
        self,
        old: [Self::Item; N],
        totals: [Self::Value; N],
        cells: Cells,
    ) -> [Self::Item; N];
    fn suspend(self, total: Self::Value) -> Self::Partial;
    fn resume(self, partial: Self::Partial) -> Self::Value;
}

/// The destination of a recipe's totals.
#[derive(Clone, Copy)]
pub(super) struct Finishing<R, D> {
    pub recipe: R,
    pub dst: D,
    pub old: Old,
    /// The items in a line, if it is [`Interleaved`].
    pub interleaved: Option<u64>,
}

impl<R: Recipe, D: Load<Item = R::Item> + Store<R::Item>> Update<R::Value> for Finishing<R, D> {
    type Old = R::Item;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize>(&self, run: Run) -> [R::Item; N] {
        match self.old {
            // SAFETY: the caller vouches for the run.
            Old::KEPT => unsafe { self.dst.read::<M, N, 1>([run])[0] },
            _ => [R::Item::zeroed(); N],
        }
    }

    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(
        &self,
        run: Run,
        old: [R::Item; N],
        totals: [R::Value; N],
    ) {
        let Place { line, item } = run.start;
        let (first, step) = match self.interleaved {
            Some(items) => Interleaved::<R::Item>::first_and_step::<N>(item, items),
            None => (item, 1),
        };
        let cells = Cells { line, first: first as u32, step: step as u32 };
        // SAFETY: as above.
        unsafe { self.dst.write::<M, N>(run, self.recipe.finish::<M, N>(old, totals, cells)) }
    }
}

impl<R: Recipe, D: Copy> Finishing<R, D> {
    /// The reduction of `src` into this.
    #[inline(always)]
    #[allow(clippy::type_complexity, reason = "a closure's type has no name")]
    pub fn of<L>(
        self,
        src: L,
    ) -> Reduction<L, impl Fn(R::Source, R::Weight) -> R::Value, R::Operator, Self> {
        let weigh = move |item, weight| self.recipe.term(item, weight);
        Reduction { load: src, weigh, operator: R::OPERATOR, update: self }
    }
}

/// Takes a list and its length, and then the positions and the items of [`Reduction::on_host`], whose conditions it
/// has.
pub type OnHostFn = unsafe fn(&Operands, (&SortedList, u64), Range<u64>, Range<u64>);

#[inline(always)]
pub(super) unsafe fn reduce_on_host<R: Recipe>(
    is_contiguous: bool,
    operands: &Operands,
    (&list, len): (&SortedList, u64),
    starts: Range<u64>,
    items: Range<u64>,
) {
    let src = operands.src.contiguous_if::<R::Source>(is_contiguous).typed::<R::Source>();
    let dst = operands.dst.contiguous_if::<R::Item>(is_contiguous).typed::<R::Item>();
    let reduction =
        Finishing { recipe: R::new(operands), dst, old: operands.old, interleaved: None }.of(src);
    // SAFETY: the caller vouches for the list and the operands.
    unsafe { reduction.on_host((Weighted { list, default: R::UNIT }, len), starts, items) }
}

/// Both forms of a recipe's [`OnHostFn`].
macro_rules! on_host {
    ($recipe:ty) => {
        $crate::on_host::on_host!(
            $crate::scatter_add::recipe::reduce_on_host::<$recipe>,
            (operands: &Operands, list: (&$crate::scatter_add::SortedList, u64),
             starts: core::ops::Range<u64>, items: core::ops::Range<u64>)
        )
    };
}

pub(super) use on_host;
