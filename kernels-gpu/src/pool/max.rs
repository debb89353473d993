//! The largest of each bag's items, and the first position that has it.

use bytemuck::Zeroable;
use cumat_device::Params;
use cumat_device::algorithm::bags::{self, Offsets, Sizes};
use cumat_device::algorithm::{Load, Memory, Rounded, Run, Store};
use cumat_device::operator::{FirstMaximum, InPairs, Operator, Placed, Scalar};

use super::{Operands, Pooler};
use crate::bags::{BagParams, STREAM_LINES};
use crate::number::{Number, bf16, f16};
use crate::reduce::Part;
use crate::{ByElement, Kernel, by_element};

/// Padding may come before an item with the least value, so values are compared in pairs.
const OPERATOR: InPairs<FirstMaximum> = InPairs(FirstMaximum);

const fn run_len<T>() -> usize {
    if size_of::<T>() == 8 { 2 } else { 4 }
}

/// The code for each type of table.
pub static MAXIMA: ByElement<Pooler> = by_element!(T in summed => Pooler {
    kernel: Kernel::new(cumat_device::raw_kernel!(
        concat!("pool_max_", T!()), BagParams<Operands>, 112, pool::<T, { run_len::<T>() }>
    )),
    sizes: Sizes::new::<T, Placed<<T as Number>::Sum>>(run_len::<T>(), STREAM_LINES),
    on_host: on_host::<T>,
});

impl Operands {
    #[inline(always)]
    fn flipped<S: Scalar>(&self, value: S) -> S {
        let [low, high] = value.to_words();
        S::from_words([low ^ self.flip as u32, high ^ (self.flip >> 32) as u32])
    }

    #[inline(always)]
    fn candidates<T: Number>(&self) -> impl Load<Value = Placed<T::Sum>>
    where
        FirstMaximum: Operator<Placed<T::Sum>>,
    {
        self.lines::<T>().map(
            #[inline(always)]
            |item, place| match item {
                Some(item) => Placed { position: place.line, value: self.flipped(item.widen()) },
                None => FirstMaximum::IDENTITY,
            },
        )
    }
}

/// Takes the maxima of a table of `T`s. A bag with no member in range gives zeros.
#[derive(Clone, Copy)]
struct Results<'a, T>(&'a Operands, Rounded<T>);

impl<T: Number> Store<Placed<T::Sum>> for Results<'_, T> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, maxima: [Placed<T::Sum>; N]) {
        let Self(it, rounded) = self;
        let values = maxima.map(
            #[inline(always)]
            |max| if max.position == u64::MAX { T::Sum::zeroed() } else { it.flipped(max.value) },
        );
        // SAFETY: the caller vouches for the run, which any positions have too.
        unsafe {
            match size_of::<T>() < size_of::<T::Sum>() && it.widens != 0 {
                true => it.dst.typed().write::<M, N>(run, values),
                false => rounded.write::<M, N>(run, values),
            }
            if it.positions.lines.address != 0 {
                it.positions.write::<M, N>(run, maxima.map(|max| max.position));
            }
        }
    }
}

#[inline(always)]
unsafe fn pool<T: Number, const V: usize>(p: Params<BagParams<Operands>>)
where
    FirstMaximum: Operator<Placed<T::Sum>>,
{
    let it = &p.operands;
    let (load, store) = (it.candidates::<T>(), Results::<T>(it, Rounded(it.dst.typed())));
    // SAFETY: the launch contract.
    unsafe {
        it.checks.run();
        bags::reduce::<V, STREAM_LINES, _, _, _, _>(
            p.schedule(),
            (load, OPERATOR),
            |_| |max| max,
            store,
        );
    }
}

unsafe fn on_host<T: Number>(it: &Operands, offsets: &Offsets, part: Part)
where
    FirstMaximum: Operator<Placed<T::Sum>>,
{
    let (load, store) = (it.candidates::<T>(), Results::<T>(it, Rounded(it.dst.typed())));
    // SAFETY: the operands are host memory, of which the caller has this part to itself.
    unsafe { bags::on_host::reduce(offsets, part, (load, OPERATOR), |_| |max| max, store) }
}
