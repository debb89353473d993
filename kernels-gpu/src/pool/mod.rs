//! Pooled gathers: a reduction over bags, whose load is a weighted gather.

mod mark;
pub mod max;
pub mod quantised;

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::bags::{self, Offsets, Sizes};
use cumat_device::algorithm::{Global, Host, Memory, Rounded};
use cumat_device::operator::Add;
pub use mark::{MarkParams, mark_members};

use crate::bags::{BagParams, STREAM_LINES};
use crate::check::Checks;
use crate::gathered::{Gathered, Members};
use crate::index::Index;
use crate::integers::Integers;
use crate::lines::Lines;
use crate::number::{Accumulator, Number, bf16, f16};
use crate::reduce::Part;
use crate::{ByElement, Kernel, Vector, by_element};

/// What a pooled gather reads and writes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Operands {
    /// The table.
    pub src: Lines,
    /// The line of it at each position. One out of range is left out.
    pub members: Index,
    /// One line with a sum for each position, which multiplies its line. Or address zero.
    pub weights: Lines,
    /// For a mean: at each position and at the end, how many earlier positions count.
    pub counted: Index,
    /// Not zero for a mean.
    pub is_mean: u64,
    /// A line for each bag.
    pub dst: Lines,
    /// For a maximum: the same for its position, or address zero.
    pub positions: Integers,
    /// For a maximum: the bits to flip in each item, which put signed integers in the order of unsigned ones.
    pub flip: u64,
    /// For a maximum: not zero if the results are wider than the items.
    pub widens: u64,
    /// Lists that a kernel checks first.
    pub checks: Checks,
}

/// The code for one type of table and one of result.
pub struct Pooler {
    /// For a GPU.
    pub kernel: Kernel<BagParams<Operands>>,
    /// What its plan must know.
    pub sizes: Sizes,
    /// For the CPU: pools some items of some bags.
    pub on_host: unsafe fn(&Operands, &Offsets, Part),
}

/// Items in 16 bytes.
const fn run_len<T>() -> usize {
    size_of::<Vector>() / size_of::<T>()
}

macro_rules! pooler {
    ($name:expr, $items:ty, $results:ty) => {
        Pooler {
            kernel: Kernel::new(cumat_device::raw_kernel!(
                $name,
                BagParams<Operands>,
                match size_of::<$items>() {
                    2 => 96,
                    4 if ELEMENT.is_float() => 72,
                    4 => 80,
                    _ => 88,
                },
                pool::<$items, $results, { run_len::<$items>() }, STREAM_LINES>
            )),
            sizes: Sizes::new::<$items, <$items as Number>::Sum>(run_len::<$items>(), STREAM_LINES),
            on_host: on_host::<$items, $results>,
        }
    };
}

/// Sums and means that have the type of the table.
pub static SUMS: ByElement<Pooler> =
    by_element!(T in summed => pooler!(concat!("pool_", T!()), T, T));

/// Those that are `f32`s, of a table of halves.
pub static WIDE_SUMS: ByElement<Pooler> =
    by_element!(T in halves => pooler!(concat!("pool_", T!(), "_f32"), T, f32));

impl Operands {
    #[inline(always)]
    fn lines<T: Pod>(&self) -> Members<T> {
        Members { table: self.src.typed(), members: self.members }
    }

    #[inline(always)]
    fn terms<T: Number>(&self) -> Gathered<T> {
        Gathered { lines: self.lines(), weights: self.weights.typed() }
    }

    /// What makes the results of a bag from its sums.
    #[inline(always)]
    unsafe fn finish<M: Memory, S: Accumulator>(&self, positions: [u64; 2]) -> impl Fn(S) -> S {
        let is_mean = S::ROUNDS && self.is_mean != 0;
        // SAFETY: the caller vouches for the positions, each of which has a count.
        let counts = is_mean.then(|| unsafe { self.counted.read::<M, 2>(positions) });
        let [before, through] = counts.unwrap_or([0; 2]);
        // Adding to zero makes the sum of no terms positive.
        #[inline(always)]
        move |sum| {
            S::zeroed().plus(if is_mean { sum.over(through.wrapping_sub(before)) } else { sum })
        }
    }
}

#[inline(always)]
unsafe fn pool<T: Number, O: Number<Sum = T::Sum>, const V: usize, const K: usize>(
    p: Params<BagParams<Operands>>,
) {
    let it = &p.operands;
    // SAFETY: the launch contract.
    unsafe {
        it.checks.run();
        bags::reduce::<V, K, _, _, _, _>(
            p.schedule(),
            (it.terms::<T>(), Add),
            #[inline(always)]
            |bag| it.finish::<Global, _>([bag.start, bag.end]),
            Rounded::<O>(it.dst.typed()),
        );
    }
}

unsafe fn on_host<T: Number, O: Number<Sum = T::Sum>>(
    it: &Operands,
    offsets: &Offsets,
    part: Part,
) {
    // SAFETY: the operands are host memory, of which the caller has this part to itself.
    unsafe {
        let finish = |bag: core::ops::Range<u64>| it.finish::<Host, _>([bag.start, bag.end]);
        let store = Rounded::<O>(it.dst.typed());
        bags::on_host::reduce(offsets, part, (it.terms::<T>(), Add), finish, store);
    }
}
