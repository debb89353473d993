//! A [combine](super::combine) of quantised lines.

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::bags::{self, Uniform};
use cumat_device::operator::Add;

use super::combine::Operands;
use crate::on_host::on_host;
use crate::quantised::{ByFormat, Decoded, Floats, Format, Source, by_format};
use crate::reduce::Part;
use crate::{Kernel, OnHost};

/// The items of a thread.
pub const RUN_LEN: usize = 16;

/// The choices that it loads at once.
const CHOICES: usize = 4;

/// What is read and written.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct QuantisedOperands {
    /// All but its source is used.
    pub combine: Operands,
    /// A line for each place.
    pub source: Source,
    /// The [`ElementType`](crate::ElementType) of the weights.
    pub weight: u64,
    /// That of the results.
    pub result: u64,
}

/// Parameters of the kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct QuantisedCombineParams {
    /// What is read and written.
    pub operands: QuantisedOperands,
    /// A bag for each token, with the items of the table's [columns](crate::quantised::Columns).
    pub shape: Uniform,
}

/// The kernel for each format.
pub static KERNELS: ByFormat<Kernel<QuantisedCombineParams>> = by_format!(FORMAT, name => Kernel::new(
    cumat_device::raw_kernel!(concat!("combine_", name!()), QuantisedCombineParams, 112, combine::<FORMAT>)
));

/// For the CPU: combines some items of some tokens, which have this many choices.
pub type CombineOnHost = unsafe fn(&QuantisedOperands, Part, u64);

/// That for each format.
pub static ON_HOST: ByFormat<OnHost<CombineOnHost>> = by_format!(FORMAT, name =>
    on_host!(on_host::<FORMAT>, (it: &QuantisedOperands, part: Part, choices: u64))
);

impl QuantisedOperands {
    #[inline(always)]
    fn terms(&self, format: u32, token: u64) -> Decoded<'_> {
        Decoded {
            weights: Some(Floats {
                lines: self.combine.weights.skip(token, 0),
                element: self.weight,
            }),
            ..Decoded::new(Format::of(format), &self.source, self.combine.members(token))
        }
    }

    #[inline(always)]
    fn dst(&self) -> Floats {
        Floats { lines: self.combine.dst, element: self.result }
    }
}

#[inline(always)]
unsafe fn combine<const FORMAT: u32>(p: Params<QuantisedCombineParams>) {
    let it = &p.operands;
    // SAFETY: the launch contract. The load and the store cut each run to its columns.
    unsafe {
        bags::reduce_uniform::<RUN_LEN, 1, CHOICES, _>(
            &p.shape,
            #[inline(always)]
            |token| it.terms(FORMAT, token),
            (0.0, Add),
            it.terms(FORMAT, 0).results(it.dst()),
        );
        if it.combine.places.screen.note.is_wanted() {
            it.combine.places.run();
        }
    }
}

#[inline(always)]
unsafe fn on_host<const FORMAT: u32>(
    _: bool,
    it: &QuantisedOperands,
    (tokens, items): Part,
    choices: u64,
) {
    let terms = |token| it.terms(FORMAT, token);
    let store = terms(0).results(it.dst());
    // SAFETY: the operands are host memory, of which the caller has this part to itself.
    unsafe { bags::on_host::reduce_uniform((tokens, items, choices), terms, (0.0, Add), store) }
}
