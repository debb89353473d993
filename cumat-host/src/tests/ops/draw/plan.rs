use bytemuck::Zeroable;
use cumat_kernels::MAX_THREADS;

use crate::base::Region;
use crate::base::number::ElementType;
use crate::ops::sampling::draw::{TokenDraw, plan};
use crate::tests::support::launches::*;

#[test]
fn any_shape_takes_at_most_two_launches_that_fit_each_card() {
    let sizes = || (0..29).flat_map(|power| [1 << power, (3 << power) + 1]);
    for shape @ (rows, cols) in sizes().flat_map(|rows| sizes().map(move |cols| (rows, cols))) {
        let draw = TokenDraw {
            element: ElementType::Bf16,
            logits: Region::dense(256, shape, 2),
            settings: Zeroable::zeroed(),
            states: Zeroable::zeroed(),
            uniforms: Zeroable::zeroed(),
            tokens: Region::dense(256, (rows, 1), 8),
        };
        for card in CARDS.iter().filter(|card| 2 * rows * cols <= card.memory_bytes as u64) {
            let (launches, scratch) = launches(card, |steps| plan::draw(steps, &draw));
            assert!(scratch <= rows * cols.next_multiple_of(256) * 3 / 8 + 1024, "{shape:?}");
            assert_eq!(launches.len(), if cols <= 256 { 1 } else { 2 });
            for Launch { grid, .. } in launches {
                let fits = grid.threads <= MAX_THREADS && grid.shared_bytes <= 48 << 10;
                assert!(fits && grid.blocks <= i32::MAX as u64, "{shape:?}: {grid:?}");
            }
        }
    }
}
