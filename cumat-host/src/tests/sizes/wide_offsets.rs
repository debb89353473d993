//! The plans' arithmetic for matrices of more than 2^32 elements, which only a GPU has room for.

use cumat_kernels::bags::BagParams;
use cumat_kernels::copy::Transfer;
use cumat_kernels::copy::fetch::FetchParams;
use cumat_kernels::copy::fill::FillParams;
use cumat_kernels::copy::gather::GatherParams;
use cumat_kernels::copy::pack::Part;
use cumat_kernels::copy::scatter_tile::ScatterTileParams;
use cumat_kernels::index::Index;
use cumat_kernels::pool::Operands as PoolOperands;
use cumat_kernels::ragged::{Offsets, POSITIONS_PER_THREAD, PositionsParams};
use cumat_kernels::scan::sample::DescentParams;
use cumat_kernels::scatter_add::Old;
use cumat_kernels::scatter_add::atomic::AtomicParams;
use cumat_kernels::scatter_add::ordered::OrderedParams;
use cumat_kernels::search::SearchParams;
use cumat_kernels::select::long::LongParams;
use cumat_kernels::tiling::Tiling;

use crate::base::Region;
use crate::base::number::ElementType;
use crate::driver::{Card, LaunchShape};
use crate::ops::bags::ragged::{self, Mapping, RaggedCopy, Width};
use crate::ops::copy::scaled::Cast;
use crate::ops::copy::{self, fill};
use crate::ops::pack::plan::Job;
use crate::ops::pack::{self, concat};
use crate::ops::rows::row_copy::{self, IndexedRows, RowCopy};
use crate::ops::sampling::sample::{self, Draws};
use crate::ops::sort::search;
use crate::ops::sort::top_k::{self, TopK};
use crate::ops::sums::pool::{self, Finish, Pooled};
use crate::ops::sums::scatter_add::job::{Combine, Scatter};
use crate::ops::sums::scatter_add::plan::scatter;
use crate::tests::support::launches::*;
use crate::{Side, f16};

pub const ROWS: u64 = 1 << 20;
pub const COLS: u64 = 8_960;
pub const BASE: u64 = 256;

pub fn table(item_bytes: u64) -> Region {
    Region::dense(BASE, (ROWS, COLS), item_bytes)
}

fn index_below(limit: u64) -> Index {
    Index { address: BASE, stride: 8, limit, width: 8 }
}

#[track_caller]
pub fn assert_fits(grid: LaunchShape, blocks: u64) {
    assert_eq!(grid.blocks, blocks);
    assert!(blocks <= i32::MAX as u64, "{grid:?}");
}

/// The last tile ends at the last of these lines and slots.
#[track_caller]
pub fn assert_covers(tiling: Tiling, shape: (u64, u64)) {
    let last = tiling.tile(tiling.tiles() - 1);
    assert_eq!((last.line + u64::from(last.lines), last.slot + u64::from(last.slots)), shape);
}

fn fetch() -> RowCopy {
    let src = IndexedRows::new(Region { on_host: true, ..table(4) }, index_below(ROWS));
    RowCopy::new(src, IndexedRows::all(table(4)), ROWS)
}

#[test]
fn scatter_and_fetch() {
    let scatter = RowCopy::new(
        IndexedRows::all(table(4)),
        IndexedRows::new(table(4), index_below(ROWS)),
        ROWS,
    );
    let scatter = last_launch(|steps| row_copy::plan::copy(steps, &scatter));
    let first = scatter.params::<ScatterTileParams>();
    assert_fits(scatter.grid, first.transfer.tiling.tiles());
    let fetch: FetchParams = last_launch(|steps| row_copy::plan::copy(steps, &fetch())).params();
    assert_eq!(fetch.packets.readable, [BASE, BASE + ROWS * COLS * 4]);

    for Transfer { src, dst, tiling, .. } in [first.transfer, fetch.transfer] {
        assert_covers(tiling, (ROWS, COLS / 4));
        assert_eq!([src, dst].map(|side| side.at(ROWS - 1, 0)), [BASE + (ROWS - 1) * COLS * 4; 2]);
    }
}

#[test]
fn the_last_stage_of_a_long_scatter() {
    let (rows, first) = ((1 << 22) + 1, 1 << 22);
    let table = Region::dense(BASE, (rows, COLS), 4);
    let scatter =
        RowCopy::new(IndexedRows::all(table), IndexedRows::new(table, index_below(rows)), rows);
    let stage: ScatterTileParams =
        last_launch(|steps| row_copy::plan::copy(steps, &scatter)).params();
    assert_eq!(stage.transfer.src.at(0, 0), BASE + first * COLS * 4);
}

#[test]
fn a_fetch_leaves_most_of_any_card_to_other_kernels() {
    let blocks =
        |card| launches(&card, |steps| row_copy::plan::copy(steps, &fetch())).0[0].grid.blocks;
    assert_eq!(CARDS.map(blocks), [8, 5, 3, 2]);
}

#[test]
fn pooled_gathers() {
    let (src, dst, members) = (table(4), table(4), index_below(ROWS));
    let offsets = Offsets { address: BASE, bags: ROWS, len: ROWS };
    let pooled = Pooled { offsets, longest: ROWS, finish: Finish::Sum, weights: None };
    let job = pool::Job {
        items: ElementType::F32,
        src,
        encoded: None,
        members,
        has_padding: false,
        pooled,
        dst,
        positions: None,
    };
    let launch = last_launch(|steps| pool::plan::pool(steps, &job, None));
    let params: BagParams<PoolOperands> = launch.params();
    assert!(launch.grid.blocks <= crate::base::limits::MAX_BLOCKS as u64);
    assert_eq!(params.schedule.offsets().len, ROWS);
    assert_eq!(params.operands.dst.at(ROWS - 1, COLS - 1), BASE + (ROWS * COLS - 1) * 4);
}

#[test]
fn scatter_adds() {
    let add = |items| Scatter {
        has_winners: false,
        items,
        combine: Combine::sum(items),
        src: table(4),
        dst: table(4),
        old: Old::KEPT,
        rounding: cumat_kernels::scatter_add::rounding::Rounding::NEAREST,
    };
    let (all, _) =
        launches(&Card::H100, |steps| scatter(steps, &add(ElementType::F32), index_below(ROWS)));
    let launch = all.iter().max_by_key(|launch| launch.grid.blocks).unwrap();
    let OrderedParams { schedule, operands, .. } = launch.params();
    let (tiling, dst) = (schedule.tiling, operands.dst);
    assert_fits(launch.grid, tiling.tiles());
    assert_covers(tiling, (ROWS, COLS / 4));
    assert_eq!(dst.at(ROWS - 1, COLS - 1), BASE + (ROWS * COLS - 1) * 4);

    let launch = last_launch(|steps| scatter(steps, &add(ElementType::I32), index_below(ROWS)));
    let AtomicParams { tiling, .. } = launch.params();
    assert_fits(launch.grid, tiling.tiles());
    assert_covers(tiling, (ROWS, COLS));
}

#[test]
fn bags_of_one_long_column() {
    let column = Region::dense(BASE, (ROWS * COLS, 1), 1);
    let source = Offsets { address: BASE, bags: ROWS, len: column.rows };
    let job = RaggedCopy {
        mapping: Mapping::Pad { source, width: Width { len: COLS, is_checked: false } },
        src: column,
        dst: column,
    };
    let positions = &launches(&Card::H100, |steps| ragged::plan::copy(steps, &job, None)).0[0];
    let per_block = u64::from(positions.grid.threads) * POSITIONS_PER_THREAD as u64;
    assert_fits(positions.grid, column.rows / per_block);
    let PositionsParams { dst, result, .. } = positions.params();
    assert_eq!((dst.width, dst.limit, result.len), (8, column.rows, column.rows));
}

#[test]
fn casts_and_fills_of_one_long_row() {
    let [src, dst] = [4, 2].map(|bytes| Region::dense(BASE, (1, ROWS * COLS + 1), bytes));
    let cast = last_launch(|steps| {
        copy::plan::gather(steps, Some(Cast::new::<f32, f16>(1.0)), src, Index::IDENTITY, dst)
    });
    let GatherParams { transfer, .. } = cast.params();
    assert_fits(cast.grid, transfer.tiling.tiles());
    assert_covers(transfer.tiling, (1, src.cols.div_ceil(4)));
    assert_eq!(transfer.dst.at(0, ROWS * COLS), BASE + ROWS * COLS * 2);

    let fill = last_launch(|steps| {
        fill::plan::fill(steps, src, fill::plan::pattern(src, &[1; 4]).unwrap())
    });
    let FillParams { transfer, .. } = fill.params();
    assert_fits(fill.grid, transfer.tiling.tiles());
    assert_covers(transfer.tiling, (1, src.cols.div_ceil(4)));
}

#[test]
fn pack_and_concat() {
    let (part, whole) = (table(4), Region::dense(BASE, (ROWS, 2 * COLS), 4));
    let jobs =
        [0, 1].map(|half| Job::copy((part, whole.block(0..ROWS, half * COLS..(half + 1) * COLS))));
    let pack = pack::plan::pack(&Card::H100, None, jobs.into_iter(), 4);
    let parts: &[Part] = bytemuck::cast_slice(&pack.params.inline[..2 * size_of::<Part>() / 8]);
    let Part { first_tile, transfer, .. } = parts[1];
    assert_fits(pack.grid, first_tile + transfer.tiling.tiles());
    assert_covers(transfer.tiling, (ROWS, COLS / 4));
    assert_eq!(transfer.dst.at(ROWS - 1, 0), BASE + (2 * ROWS - 1) * COLS * 4);

    let concat = concat::plan::concat(&Card::H100, [part; 2].into_iter(), whole, false).unwrap();
    let slots =
        u64::from(concat.grid.threads) * cumat_kernels::copy::concat::lines_per_thread(16) as u64;
    assert_fits(concat.grid, ROWS * COLS / 2 / slots);
}

#[test]
fn search_and_sample() {
    let search = last_launch(|steps| {
        search::plan::search(steps, ElementType::F32, Side::Left, table(4), table(4), table(8))
    });
    assert_fits(search.grid, ROWS * COLS / u64::from(search.grid.threads));
    let SearchParams { dst, .. } = search.params();
    assert_eq!(dst.at(ROWS - 1, COLS - 1), BASE + (ROWS * COLS - 1) * 8);

    let last_sample = |count: u64| {
        let [uniforms, dst] = [4, 8].map(|bytes| Region::dense(BASE, (ROWS, count), bytes));
        let draws = Draws { items: ElementType::F16, weights: table(2), uniforms, dst };
        last_launch(|steps| sample::plan::sample(steps, &draws))
    };
    let SearchParams { sorted, .. } = last_sample(100).params();
    assert_eq!(sorted.at(ROWS - 1, COLS), SCRATCH + ROWS * COLS * 4);
    let DescentParams { trees, .. } = last_sample(1).params();
    assert_eq!(trees.weights.at(ROWS - 1, COLS), BASE + ROWS * COLS * 2);
}

#[test]
fn top_k_of_many_rows_and_of_one() {
    let last_select = |src: Region| {
        let order = crate::Direction::Descending.of(ElementType::F32);
        let positions = Region::dense(BASE, (src.rows, 50), 8);
        let top_k = TopK { order, src, values: None, positions };
        last_launch(|steps| top_k::plan::top_k(steps, &top_k))
    };
    let many = last_select(table(4));
    assert_fits(many.grid, ROWS);
    let LongParams { src, .. } = many.params();
    assert_eq!(src.keys.at(ROWS - 1, COLS - 1), BASE + (ROWS * COLS - 1) * 4);

    let LongParams { src, search, .. } = last_select(table(4).flatten()).params();
    assert!(src.cols == ROWS * COLS && u64::from(search.groups) << search.group_bits >= src.cols);
}
