//! A scan with no types left, as every device takes it.

use cumat_kernels::scan::{Kernels, Operands, Options, sums};

use super::Scan;
use crate::base::Region;
use crate::base::number::ElementType;

/// An operator for one pair of types.
#[derive(Clone, Copy)]
pub struct Variant {
    pub(super) kernels: &'static Kernels,
    pub(super) options: Options,
}

impl Variant {
    /// The sum of items that are not narrow integers: into the same type, or from halves into `f32`s.
    pub(super) fn sum(items: ElementType, result_bytes: u64) -> Self {
        let kernels = match (items.summed_as(), result_bytes) {
            (ElementType::F16, 2) => &sums::F16,
            (ElementType::F16, _) => &sums::F16_TO_F32,
            (ElementType::Bf16, 2) => &sums::BF16,
            (ElementType::Bf16, _) => &sums::BF16_TO_F32,
            (ElementType::F32, _) => &sums::F32,
            (ElementType::F64, _) => &sums::F64,
            (ElementType::U32, _) => &sums::U32,
            (ElementType::U64, _) => &sums::U64,
            _ => unreachable!("the operation's trait admits no narrow integers"),
        };
        Self { kernels, options: Options::new(items, result_bytes) }
    }
}

/// Its regions have one shape, and are not empty when it runs. `dst` may be `src`.
#[derive(Clone, Copy)]
pub(crate) struct Job {
    pub variant: Variant,
    /// With `Axis::All`, each region is one row.
    pub scan: Scan,
    pub src: Region,
    /// Those of a recurrence.
    pub factors: Option<Region>,
    pub dst: Region,
}

impl Job {
    pub fn new(variant: Variant, scan: Scan, src: Region, dst: Region) -> Self {
        Self { variant, scan, src, factors: None, dst }
    }

    /// The sums along rows, in which a negative item counts as NaN.
    pub fn of_weights(items: ElementType, src: Region, dst: Region) -> Self {
        let Variant { kernels, options } = Variant::sum(items, dst.item_bytes);
        Self::new(Variant { kernels, options: options.of_weights() }, Scan::along_rows(), src, dst)
    }

    /// With its regions in the [lines](Scan::lines) of the source. Also says whether it goes along those.
    pub fn in_lines(self) -> (Self, bool) {
        let (turn, is_along) = self.scan.lines(self.src);
        let (src, factors, dst) = (turn(self.src), self.factors.map(turn), turn(self.dst));
        (Self { src, factors, dst, ..self }, is_along)
    }

    pub fn operands(&self) -> Operands {
        Operands {
            src: self.src.as_lines(),
            factors: Region::lines_if_any(self.factors),
            dst: self.dst.as_lines(),
            options: self.variant.options,
            is_exclusive: self.scan.exclusive.into(),
        }
    }
}
