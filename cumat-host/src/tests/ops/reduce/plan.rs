use cumat_kernels::MAX_THREADS;
use cumat_kernels::reduce::{ARGMAX, MEAN_VAR, SUM, Variant};

use super::AXES;
use crate::Order;
use crate::base::Region;
use crate::base::number::ElementType::{Bf16, F32, F64, U8};
use crate::driver::Card;
use crate::ops::reduce::plan::reduce;
use crate::ops::reduce::{Pass, Source};
use crate::tests::support::launches::launches;

#[test]
fn every_shape_fits_with_few_launches_and_little_scratch() {
    let sizes = || (0..37).flat_map(|power| [1 << power, (1 << power) + 1, 3 << power]);
    let shapes = sizes().flat_map(|rows: u64| sizes().map(move |cols| (rows, cols)));
    for shape in shapes.filter(|(rows, cols)| rows.saturating_mul(*cols) <= 1 << 36) {
        for (stages, items) in [(&SUM, F32), (&SUM, U8), (&ARGMAX, Bf16), (&ARGMAX, U8), (&MEAN_VAR, U8), (&MEAN_VAR, Bf16), (&MEAN_VAR, F64)] {
            for axis in AXES {
                let region = Region::dense(256, shape, items.bytes());
                let source = Source { region, order: Order::RowMajor, items, axis };
                let pass = Pass::first(source, (stages, Variant::Plain), (Region::dense(256, (1, 1), 8), None));
                let (launches, scratch) = launches(&Card::H100, |steps| reduce(steps, pass));
                let grids = Vec::from_iter(launches.iter().map(|it| it.grid));
                let context = (shape, items, axis, scratch, &grids);
                assert!(grids.len() <= 4, "{context:?}");
                assert!(scratch <= (region.span().end / 100).max(1 << 20), "{context:?}");
                for grid in &grids {
                    assert!(grid.blocks <= i32::MAX as u64 && grid.threads <= MAX_THREADS, "{context:?}");
                    assert!(grid.shared_bytes <= 48 << 10, "{context:?}");
                }
            }
        }
    }
}
