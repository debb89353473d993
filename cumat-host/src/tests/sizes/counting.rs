//! Positions and counts beyond 32 bits: the plans' arithmetic, and a GPU's results.

use bytemuck::Zeroable;
use cumat_kernels::arange::ArangeParams;
use cumat_kernels::bincount::BincountParams;
use cumat_kernels::copy::missing::Filler;
use cumat_kernels::copy::missing::MissingParams;
use cumat_kernels::index::Index;
use cumat_kernels::nonzero::{ITEMS_PER_THREAD, NonzeroParams};
use cumat_kernels::take_along::TakeParams;

use super::wide_offsets::{BASE, COLS, ROWS, assert_covers, assert_fits, table};
use crate::Matrix;
use crate::base::Region;
use crate::ops::copy::arange;
use crate::ops::rows::gather_or;
use crate::ops::rows::take_along::{self, Along};
use crate::ops::scan::nonzero::{self, Nonzero};
use crate::ops::sort::bincount;
use crate::tests::support::launches::*;
use crate::tests::support::{Target, assert_error};

#[test]
fn nonzero_and_bincount() {
    let (items, positions) = (table(1).flatten(), table(8).flatten());
    let job = Nonzero { items, magnitude: u64::MAX, positions, count: BASE, room: None };
    let launch = last_launch(|steps| nonzero::plan::nonzero(steps, &job));
    let NonzeroParams { schedule, .. } = launch.params();
    // So long a line has tiles of four rounds.
    assert_fits(launch.grid, ROWS * COLS / 4 / u64::from(launch.grid.threads * ITEMS_PER_THREAD));
    assert_eq!(schedule.capacity(), ROWS * COLS);

    let counts = Region::dense(BASE, (1, u32::MAX.into()), 8);
    // Keys with no gaps are read as one line.
    let with_gaps = table(4).block(0..ROWS, 0..COLS - 1);
    for (keys, shape) in [(table(4), (1, ROWS * COLS)), (with_gaps, (ROWS, COLS - 1))] {
        let launch = last_launch(|steps| bincount::plan::bincount(steps, keys, u32::MAX, counts));
        let BincountParams { tiling, .. } = launch.params();
        assert_fits(launch.grid, tiling.tiles());
        assert_covers(tiling, shape);
    }
}

#[test]
fn arange_take_and_missing_rows() {
    let numbers = last_launch(|steps| arange::plan::arange(steps, 0, table(8)));
    let ArangeParams { tiling, line_step, .. } = numbers.params();
    assert_fits(numbers.grid, tiling.tiles());
    assert_covers(tiling, (ROWS, line_step));

    let take = Along { table: table(4), entries: table(8), limit: COLS, items: table(4) };
    let take = last_launch(|steps| take_along::plan::take(steps, &take, Zeroable::zeroed()));
    let TakeParams { tiling, src, .. } = take.params();
    assert_fits(take.grid, tiling.tiles());
    assert_eq!(src.at(ROWS - 1, COLS - 1), BASE + (ROWS - 1) * COLS * 4);

    let value = Filler { address: 0, pattern: [1; 4] };
    let missing =
        last_launch(|steps| gather_or::plan::fill_missing(steps, Index::IDENTITY, value, table(4)));
    assert_covers(missing.params::<MissingParams>().tiling, (ROWS, COLS / 4));
}

gpu_test! {
    /// It takes 16 GiB.
    alone fn more_than_2_to_the_32_elements() {
        const LEN: usize = (1 << 32) + 5;
        let device = &Target::cuda()?;
        let mut mask = Matrix::<u8>::zeros(device, (1, LEN))?;
        mask.col_mut(LEN - 2)?.fill(1)?;
        assert_eq!(mask.nonzero::<usize>()?.to_vec()?, [LEN - 2]);
        assert_eq!(mask.take_along_rows(&[LEN - 1, LEN - 2])?.to_vec()?, [0, 1]);
        assert_error(mask.nonzero::<u32>(), &["nonzero", "use `i64`"]);
        mask.fill(1)?;
        let [mut first, mut count] = [(); 2].map(|()| Matrix::zeros(device, (1, 1)).unwrap());
        mask.nonzero_into::<usize>(&mut first.view_mut().lenient(), &mut count)?;
        assert_eq!(count.to_vec()?, [LEN]);
        drop(mask);

        let keys = Matrix::<i32>::zeros(device, (1, LEN))?;
        for bins in [1, 1 << 20] {
            assert_eq!(keys.bincount::<usize>(bins)?.col(0)?.to_vec()?, [LEN]);
        }
        assert_error(keys.bincount::<u32>(1), &["bincount", "use `i64`"]);
        Ok(())
    }
}
