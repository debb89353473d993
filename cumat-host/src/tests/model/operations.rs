//! The table of operations. One that is added here meets every hard case and the random programs.

use std::fmt;

use cumat::{
    Align, Bags, CachedTable, HostMatrix, Loader, LoaderOptions, Matrix, PackPlan, PageableTable,
    Pod, Pool, Result, Scan, Shape, Side, Tables, View, ViewMut, bf16,
};

use super::call::Inputs;
use super::grid::Grid;
use super::operand::{Element, Operand};
use super::reference::{self, SCALE, by_cols, pour, scaled};
use super::spec::Content::{Sorted, Terms, Uniforms, Weights};
use super::spec::Type::{Bf16, I64};
use super::spec::{Size, Spec};

type Outputs<'a, 'b> = &'a mut [&'b mut Operand];

pub struct Operation {
    /// As its errors give it.
    pub name: &'static str,
    /// The inputs, and then the outputs.
    pub operands: fn(Size) -> Vec<Spec>,
    pub(super) model: fn(Size, &[Grid], &mut [Grid]),
    /// An allocating form copies its result to the output.
    pub(super) run: fn(&Inputs, Outputs) -> Result<()>,
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

const COPY: Operation = Operation {
    name: "copy_from",
    operands: |Size { rows, cols, .. }| vec![Spec::input(rows, cols), Spec::output(rows, cols)],
    model: pour,
    run: |src, dst| dst[0].view_mut().copy_from(&src.floats(0)),
};

const UPLOAD: Operation = Operation {
    name: "copy_from_slice",
    operands: |size| changing(COPY, size, 0, Spec::in_slice),
    model: pour,
    run: |src, dst| dst[0].view_mut::<f32>().copy_from_slice(&src.slice(0)),
};

const SCALED: Operation = Operation {
    name: "scaled_into",
    operands: |size| changing(COPY, size, 1, |dst| dst.of(Bf16)),
    model: |size, src, dst| scaled(pour, size, src, dst),
    run: |src, dst| src.floats(0).scaled_into(SCALE, &mut dst[0].view_mut::<bf16>()),
};

const GATHER: Operation = Operation {
    name: "gather_rows_into",
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(rows, cols), Spec::indices(len, rows), Spec::output(len, cols)]
    },
    model: reference::gather,
    run: |src, dst| src.floats(0).gather_rows_into(&*src.indices(1)?, &mut dst[0].view_mut()),
};

const GATHER_COLS: Operation = Operation {
    name: "gather_cols_into",
    operands: |size| transposed(GATHER, size),
    model: |size, src, dst| by_cols(reference::gather, size, src, dst),
    run: |src, dst| src.floats(0).gather_cols_into(&*src.indices(1)?, &mut dst[0].view_mut()),
};

const GATHER_SCALED: Operation = Operation {
    name: "gather_rows_scaled_into",
    operands: |size| changing(GATHER, size, 2, |dst| dst.of(Bf16)),
    model: |size, src, dst| scaled(reference::gather, size, src, dst),
    run: |src, dst| {
        let dst = &mut dst[0].view_mut::<bf16>();
        src.floats(0).gather_rows_scaled_into(&*src.indices(1)?, SCALE, dst)
    },
};

const GATHER_FROM_SLICE: Operation = Operation {
    name: "gather_rows_from_slice",
    operands: |Size { rows, len, cols }| {
        let (table, indices) = (Spec::input(rows, cols), Spec::indices(len, rows));
        vec![table.in_slice(), indices.in_slice(), Spec::output(len, cols)]
    },
    model: reference::gather,
    run: |src, dst| {
        dst[0].view_mut().gather_rows_from_slice(&src.slice::<f32>(0), &src.slice::<i64>(1))
    },
};

const SCATTER: Operation = Operation {
    name: "scatter_rows",
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(len, cols), Spec::indices(len, rows), Spec::output(rows, cols)]
    },
    model: reference::scatter,
    run: |src, dst| dst[0].view_mut().scatter_rows(&*src.indices(1)?, &src.floats(0)),
};

const POOL: Operation = Operation {
    name: "gather_rows_pooled_into",
    operands: |Size { rows, len, cols }| {
        let (table, weights) = (Spec::input(rows, cols), Spec::input(1, len));
        let (indices, sums) = (Spec::indices(len, rows), Spec::output(rows + 1, cols));
        vec![table.holding(Terms), indices, weights.holding(Weights), sums]
    },
    model: reference::pool,
    run: |src, dst| {
        let (pool, dst) = (Pool::sum().weighted(src.floats(2)), &mut dst[0].view_mut());
        src.with(bags(src)?, |bags| {
            src.floats(0).gather_rows_pooled_into(&*src.indices(1)?, bags, pool, dst)
        })
    },
};

const SCAN: Operation = Operation {
    name: "prefix_sum_into",
    operands: |size| changing(COPY, size, 0, |src| src.holding(Terms)),
    model: reference::prefix_sum,
    run: |src, dst| src.floats(0).prefix_sum_into(scan(src), &mut dst[0].view_mut::<f32>()),
};

const CONCAT: Operation = Operation {
    name: "concat_rows_into",
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(rows, cols), Spec::input(len, cols), Spec::output(rows + len, cols)]
    },
    model: pour,
    run: |src, dst| cumat::concat_rows_into(&parts(src)?, &mut dst[0].view_mut()),
};

const CONCAT_COLS: Operation = Operation {
    name: "concat_cols_into",
    operands: |size| transposed(CONCAT, size),
    model: |size, src, dst| by_cols(pour, size, src, dst),
    run: |src, dst| {
        cumat::concat_cols_into(&[src.floats(0), src.floats(1)], &mut dst[0].view_mut())
    },
};

const SPLIT: Operation = Operation {
    name: "split_rows_into",
    operands: |Size { rows, len, cols }| {
        vec![Spec::input(rows + len, cols), Spec::output(rows, cols), Spec::output(len, cols)]
    },
    model: pour,
    run: |src, dst| src.floats(0).split_rows_into(&mut parts_mut(dst)?),
};

const PACK: Operation = Operation {
    name: "pack_into",
    operands: |size| changing(CONCAT, size, 2, flat),
    model: pour,
    run: |src, dst| {
        src.with(plan(src)?, |plan| plan.pack_into(&parts(src)?, &mut dst[0].view_mut()))
    },
};

const PACK_SCALED: Operation = Operation {
    name: "pack_scaled_into",
    operands: |size| changing(PACK, size, 2, |packed| packed.of(Bf16)),
    model: SCALED.model,
    run: |src, dst| {
        let dst = &mut dst[0].view_mut::<bf16>();
        src.with(plan(src)?, |plan| plan.pack_scaled_into(&parts(src)?, SCALE, dst))
    },
};

const UNPACK: Operation = Operation {
    name: "unpack_into",
    operands: |size| changing(SPLIT, size, 0, flat),
    model: pour,
    run: |src, dst| {
        src.with(plan(src)?, |plan| plan.unpack_into(&src.floats(0), &mut parts_mut(dst)?))
    },
};

const UNPACK_NEW: Operation = Operation {
    name: "unpack",
    operands: |Size { rows, len, cols }| {
        vec![flat(Spec::input(rows + len, cols)), Spec::output(rows + len, cols)]
    },
    model: pour,
    run: |src, dst| {
        let parts = src.with(plan(src)?, |plan| plan.unpack(&src.floats(0)))?;
        cumat::concat_rows_into(&parts, &mut dst[0].view_mut())
    },
};

const SEARCH: Operation = Operation {
    name: "search_sorted_into",
    operands: |Size { rows, len, cols }| {
        let sorted = Spec::input(rows, cols).holding(Sorted);
        vec![sorted, Spec::input(rows, len), Spec::output(rows, len).of(I64)]
    },
    model: reference::search_left,
    run: |src, dst| {
        src.floats(0).search_sorted_into(&src.floats(1), Side::Left, &mut dst[0].view_mut())
    },
};

const SAMPLE: Operation = Operation {
    name: "sample_into",
    operands: |Size { rows, len, cols }| {
        let (weights, uniforms) = (Spec::input(rows, cols), Spec::input(rows, len));
        vec![weights.holding(Weights), uniforms.holding(Uniforms), Spec::output(rows, len).of(I64)]
    },
    model: reference::sample,
    run: |src, dst| src.floats(0).sample_into(&src.floats(1), &mut dst[0].view_mut()),
};

pub static OPERATIONS: &[Operation] = &[
    COPY,
    Operation { name: "to_matrix", run: |src, dst| keep(src.floats(0).to_matrix(), dst), ..COPY },
    UPLOAD,
    Operation {
        name: "fill",
        operands: |Size { rows, cols, .. }| vec![Spec::output(rows, cols)],
        model: reference::fill,
        run: |src, dst| dst[0].view_mut().fill(src.size.len as f32),
    },
    SCALED,
    Operation {
        name: "scaled",
        run: |src, dst| keep(src.floats(0).scaled::<bf16>(SCALE), dst),
        ..SCALED
    },
    GATHER,
    Operation {
        name: "gather_rows",
        run: |src, dst| keep(src.floats(0).gather_rows(&*src.indices(1)?), dst),
        ..GATHER
    },
    GATHER_COLS,
    Operation {
        name: "gather_cols",
        run: |src, dst| keep(src.floats(0).gather_cols(&*src.indices(1)?), dst),
        ..GATHER_COLS
    },
    GATHER_SCALED,
    Operation {
        name: "gather_rows_scaled",
        run: |src, dst| {
            keep(src.floats(0).gather_rows_scaled::<bf16>(&*src.indices(1)?, SCALE), dst)
        },
        ..GATHER_SCALED
    },
    GATHER_FROM_SLICE,
    Operation {
        name: "gather_rows_scaled_from_slice",
        operands: |size| changing(GATHER_FROM_SLICE, size, 0, |table| table.of(Bf16)),
        run: |src, dst| {
            let (table, indices) = (src.slice::<bf16>(0), src.slice::<i64>(1));
            dst[0].view_mut::<f32>().gather_rows_scaled_from_slice(&table, &indices, SCALE)
        },
        ..GATHER_SCALED
    },
    Operation {
        name: "CachedTable::gather_rows_into",
        run: |src, dst| {
            let dst = &mut dst[0].view_mut();
            src.with(cache(src)?, |cache| cache.gather_rows_into(&*src.indices(1)?, dst))
        },
        ..GATHER
    },
    Operation {
        name: "CachedTable::gather_rows",
        run: |src, dst| src.with(cache(src)?, |it| keep(it.gather_rows(&*src.indices(1)?), dst)),
        ..GATHER
    },
    Operation {
        name: "Loader of a Matrix",
        run: |src, dst| load(src, src.floats(0).to_matrix()?, dst),
        ..COPY
    },
    Operation {
        name: "Loader of a HostMatrix",
        run: |src, dst| load(src, host_copy(src)?, dst),
        ..COPY
    },
    Operation {
        name: "Loader of a PageableTable",
        run: |src, dst| {
            let shape = (src.size.rows, src.size.cols);
            load(src, PageableTable::new(shape, src.slice::<f32>(0))?, dst)
        },
        ..UPLOAD
    },
    SCATTER,
    Operation {
        name: "scatter_cols",
        operands: |size| transposed(SCATTER, size),
        model: |size, src, dst| by_cols(reference::scatter, size, src, dst),
        run: |src, dst| dst[0].view_mut().scatter_cols(&*src.indices(1)?, &src.floats(0)),
    },
    Operation {
        name: "copy_rows",
        operands: |Size { rows, len, cols }| {
            let (from, to) = (Spec::indices(len, rows + 2), Spec::indices(len, rows));
            vec![Spec::input(rows + 2, cols), from, to, Spec::output(rows, cols)]
        },
        model: reference::copy_rows,
        run: |src, dst| {
            dst[0].view_mut().copy_rows(&*src.indices(2)?, &src.floats(0), &*src.indices(1)?)
        },
    },
    Operation {
        name: "exchange_rows",
        operands: |Size { rows, len, cols }| {
            let [ours, theirs] = [rows, rows + 2].map(|rows| Spec::indices(len, rows).in_slice());
            vec![ours, theirs, theirs, ours, Spec::output(rows, cols), Spec::output(rows + 2, cols)]
        },
        model: reference::exchange_rows,
        run: |src, dst| {
            let rows = |list| src.slice::<i64>(list).into_iter().map(|row| row as usize);
            let pairs = |from, to| Vec::from_iter(rows(from).zip(rows(to)));
            let [mut ours, mut theirs] = both(dst);
            ours.exchange_rows(&mut theirs, &pairs(0, 1), &pairs(2, 3))
        },
    },
    Operation {
        name: "scatter_add_rows",
        operands: |Size { rows, len, cols }| {
            let (terms, sums) = (Spec::input(len, cols), Spec::output(rows, cols));
            vec![terms.holding(Terms), Spec::indices(len, rows), sums.holding(Terms)]
        },
        model: reference::scatter_add,
        run: |src, dst| {
            dst[0].view_mut().scatter_add_rows(&*src.indices(1)?, &src.floats(0), SCALE)
        },
    },
    POOL,
    Operation {
        name: "gather_rows_pooled",
        operands: |size| {
            (POOL.operands)(size).into_iter().filter(|it| it.content != Weights).collect()
        },
        run: |src, dst| {
            src.with(bags(src)?, |bags| {
                keep(src.floats(0).gather_rows_pooled(&*src.indices(1)?, bags, Pool::mean()), dst)
            })
        },
        ..POOL
    },
    SCAN,
    Operation {
        name: "prefix_sum",
        run: |src, dst| keep(src.floats(0).prefix_sum(scan(src)), dst),
        ..SCAN
    },
    Operation {
        name: "prefix_sum_as",
        operands: |size| changing(SCAN, size, 0, |src| src.of(Bf16)),
        run: |src, dst| keep(src.view::<bf16>(0).prefix_sum_as::<f32>(scan(src)), dst),
        ..SCAN
    },
    Operation {
        name: "prefix_sum_in_place",
        operands: |Size { rows, cols, .. }| vec![Spec::output(rows, cols).holding(Terms)],
        run: |src, dst| dst[0].view_mut::<f32>().prefix_sum_in_place(scan(src)),
        ..SCAN
    },
    CONCAT,
    Operation {
        name: "concat_rows",
        run: |src, dst| keep(cumat::concat_rows(&[src.floats(0), src.floats(1)]), dst),
        ..CONCAT
    },
    CONCAT_COLS,
    Operation {
        name: "concat_cols",
        run: |src, dst| keep(cumat::concat_cols(&[src.floats(0), src.floats(1)]), dst),
        ..CONCAT_COLS
    },
    SPLIT,
    Operation {
        name: "split_rows",
        run: |src, dst| {
            let parts = src.floats(0).split_rows(&halves(src.size.rows))?;
            cumat::concat_rows_into(&parts, &mut dst[0].view_mut())
        },
        ..COPY
    },
    Operation {
        name: "split_cols_into",
        operands: |size| transposed(SPLIT, size),
        run: |src, dst| src.floats(0).split_cols_into(&mut both(dst)),
        ..CONCAT_COLS
    },
    Operation {
        name: "split_cols",
        run: |src, dst| {
            let parts = src.floats(0).split_cols(&halves(src.size.cols))?;
            cumat::concat_cols_into(&parts, &mut dst[0].view_mut())
        },
        ..COPY
    },
    PACK,
    Operation {
        name: "pack",
        run: |src, dst| src.with(plan(src)?, |plan| keep(plan.pack(&parts(src)?), dst)),
        ..PACK
    },
    PACK_SCALED,
    Operation {
        name: "pack_scaled",
        run: |src, dst| {
            src.with(plan::<bf16>(src)?, |plan| keep(plan.pack_scaled(&parts(src)?, SCALE), dst))
        },
        ..PACK_SCALED
    },
    UNPACK,
    UNPACK_NEW,
    Operation {
        name: "unpack_scaled_into",
        operands: |size| changing(UNPACK, size, 0, |packed| packed.of(Bf16)),
        run: |src, dst| {
            let (packed, parts) = (src.view::<bf16>(0), &mut parts_mut(dst)?);
            src.with(plan(src)?, |plan| plan.unpack_scaled_into(&packed, SCALE, parts))
        },
        ..SCALED
    },
    Operation {
        name: "unpack_scaled",
        operands: |size| changing(UNPACK_NEW, size, 0, |packed| packed.of(Bf16)),
        run: |src, dst| {
            let packed = src.view::<bf16>(0);
            let parts = src.with(plan(src)?, |plan| plan.unpack_scaled::<f32>(&packed, SCALE))?;
            cumat::concat_rows_into(&parts, &mut dst[0].view_mut())
        },
        ..SCALED
    },
    SEARCH,
    Operation {
        name: "search_sorted",
        run: |src, dst| keep(src.floats(0).search_sorted(&src.floats(1), Side::Left), dst),
        ..SEARCH
    },
    SAMPLE,
    Operation {
        name: "sample",
        run: |src, dst| keep(src.floats(0).sample(&src.floats(1)), dst),
        ..SAMPLE
    },
];

/// The operands of `like`, with one of them changed.
fn changing(like: Operation, size: Size, number: usize, change: fn(Spec) -> Spec) -> Vec<Spec> {
    let mut specs = (like.operands)(size);
    specs[number] = change(specs[number]);
    specs
}

fn transposed(like: Operation, size: Size) -> Vec<Spec> {
    let turn = |spec: Spec| Spec { shape: (spec.shape.1, spec.shape.0), ..spec };
    (like.operands)(size).into_iter().map(turn).collect()
}

fn flat(spec: Spec) -> Spec {
    Spec { shape: (1, spec.len()), ..spec }
}

fn halves(len: usize) -> [usize; 2] {
    [len / 2, len.div_ceil(2)]
}

fn keep<T: Element>(result: Result<Matrix<T>>, dst: Outputs) -> Result<()> {
    dst[0].view_mut().copy_from(&result?)
}

fn both<'a>(dst: Outputs<'a, '_>) -> [ViewMut<'a, f32>; 2] {
    let [first, second] = dst else { unreachable!() };
    [first.view_mut(), second.view_mut()]
}

fn scan(src: &Inputs) -> Scan {
    let [is_down, is_exclusive, is_reverse] = reference::scan_options(src.size);
    let scan = if is_down { Scan::down_cols() } else { Scan::along_rows() };
    let scan = if is_exclusive { scan.exclusive() } else { scan };
    if is_reverse { scan.reverse() } else { scan }
}

fn bags(src: &Inputs) -> Result<Bags> {
    Bags::from_slice(src.home, &reference::bag_offsets(src.size))
}

fn host_copy(src: &Inputs) -> Result<HostMatrix<f32>> {
    let mut table = HostMatrix::zeros(src.home, src.floats(0).shape())?;
    table.copy_from(&src.floats(0)).map(|()| table)
}

fn cache(src: &Inputs) -> Result<CachedTable<f32>> {
    let mut cache = CachedTable::new(host_copy(src)?);
    cache.set_hot_rows(&Vec::from_iter((0..src.size.rows).step_by(2))).map(|()| cache)
}

/// Puts the rows of each batch back in their places.
fn load(src: &Inputs, table: impl Tables<Matrices = Matrix<f32>>, dst: Outputs) -> Result<()> {
    let options = LoaderOptions::new(src.size.rows / 5 + 1).epochs(1).prefetch(1);
    src.with(Loader::new(&src.home.device(), table, options)?, |loader| {
        loader.try_for_each(|batch| {
            batch
                .and_then(|batch| dst[0].view_mut().scatter_rows(batch.indices(), batch.matrices()))
        })
    })
}

/// Up to this many rows are parts of their own: more than a kernel's parameters hold.
const SINGLE_ROWS: usize = 40;

/// Single rows of the first input, then the rest of it, and then the second.
fn parts<'a>(src: &Inputs<'a>) -> Result<Vec<View<'a, f32>>> {
    let (first, singles) = (src.floats(0), src.size.rows.min(SINGLE_ROWS));
    (0..singles)
        .map(|row| first.row(row))
        .chain([first.rows(singles..), Ok(src.floats(1))])
        .collect()
}

/// Like [`parts`], of the outputs.
fn parts_mut<'a>(dst: Outputs<'a, '_>) -> Result<Vec<ViewMut<'a, f32>>> {
    let ([mut rest, second], mut parts) = (both(dst), Vec::new());
    for _ in 0..rest.nrows().min(SINGLE_ROWS) {
        let row;
        (row, rest) = rest.split_at_row_mut(1)?;
        parts.push(row);
    }
    parts.extend([rest, second]);
    Ok(parts)
}

/// For [`parts`].
fn plan<T: Pod>(src: &Inputs) -> Result<PackPlan<T>> {
    let Size { rows, len, cols } = src.size;
    let mut shapes: Vec<Shape> = vec![(1, cols); rows.min(SINGLE_ROWS)];
    shapes.extend([(rows - shapes.len(), cols), (len, cols)]);
    PackPlan::new(src.home, &shapes, Align::NONE)
}
