//! Scatter-add and pooling.

mod conformance;
mod plan;

use super::*;

pub const POOL: Operation = Operation {
    name: "gather_rows_pooled_into", is_capturable: true,
    operands: |Size { rows, len, cols }| {
        let (table, weights) = (Spec::input(rows, cols), Spec::input(1, len));
        let (indices, sums) = (Spec::indices(len, rows), Spec::output(rows + 1, cols));
        vec![table.holding(Terms), indices, weights.holding(Weights), sums]
    },
    model: pool,
    run: |src, dst| {
        let (pool, dst) = (Pool::sum().weighted(src.floats(2)), &mut dst[0].view_mut());
        src.with(bags(src)?, |bags| {
            src.floats(0).gather_rows_pooled_into(&*src.indices(1)?, bags, pool, dst)
        })
    },
};

pub const SUITE: Suite = Suite {
 operations: &[
    Operation {
        name: "scatter_add_rows", is_capturable: true,
        operands: |Size { rows, len, cols }| {
            let (terms, sums) = (Spec::input(len, cols), Spec::output(rows, cols));
            vec![terms.holding(Terms), Spec::indices(len, rows), sums.holding(Terms)]
        },
        model: scatter_add,
        run: |src, dst| {
            dst[0].view_mut().scatter_add_rows(&*src.indices(1)?, &src.floats(0), SCALE)
        },
    },
    POOL,
    Operation {
        name: "gather_rows_pooled_as_into",
        operands: |size| changing(POOL, size, 0, |table| table.of(Bf16)),
        run: |src, dst| {
            let (pool, dst) = (Pool::sum().weighted(src.floats(2)), &mut dst[0].view_mut::<f32>());
            src.with(bags(src)?, |bags| {
                src.view::<bf16>(0).gather_rows_pooled_as_into(&*src.indices(1)?, bags, pool, dst)
            })
        },
        ..POOL
    },
    Operation {
        name: "gather_rows_pooled", is_capturable: false,
        operands: unweighted,
        run: |src, dst| {
            src.with(bags(src)?, |bags| {
                keep(src.floats(0).gather_rows_pooled(&*src.indices(1)?, bags, Pool::mean()), dst)
            })
        },
        ..POOL
    },
    Operation {
        operands: unweighted,
        run: |src, dst| {
            let (pool, dst) = (Pool::mean(), &mut dst[0].view_mut());
            src.with(bags(src)?, |bags| {
                src.floats(0).gather_rows_pooled_into(&*src.indices(1)?, bags, pool, dst)
            })
        },
        ..POOL
    },
],
 reach_kernels,
};

fn unweighted(size: Size) -> Vec<Spec> {
(POOL.operands)(size).into_iter().filter(|it| it.content != Weights).collect()
}

pub fn bags(src: &Inputs) -> Result<Bags> {
    src.bags(&bag_offsets(src.size))
}

/// The offsets of `rows + 1` bags, which grow longer.
pub fn bag_offsets(Size { rows, len, .. }: Size) -> Vec<usize> {
    (0..=rows + 1).map(|bag| len * bag.pow(2) / (rows + 1).pow(2)).collect()
}

pub fn scatter_add(size: Size, src: &[Grid], dst: &mut [Grid]) {
    for (position, &index) in src[1].values.iter().enumerate() {
        let Some(row) = dst[0].find_row(index) else { continue };
        for col in 0..size.cols {
            dst[0][(row, col)] += f64::from(SCALE) * src[0][(position, col)];
        }
    }
}

/// The weighted sum if there is a third input, and otherwise the mean.
fn pool(size: Size, src: &[Grid], dst: &mut [Grid]) {
    let offsets = bag_offsets(size);
    dst[0].set_each(|bag, col| {
        let bag = offsets[bag]..offsets[bag + 1];
        let counts = |at: &usize| src[0].find_row(src[1].values[*at]).is_some();
        let divisor = src.get(2).map_or(bag.clone().filter(counts).count().max(1) as f64, |_| 1.0);
        let term = |position: usize| {
            let weight = src.get(2).map_or(1.0, |weights| weights.values[position]);
            Some(weight * src[0][(src[0].find_row(src[1].values[position])?, col)])
        };
        bag.filter_map(term).sum::<f64>() / divisor
    });
}

fn reach_kernels(device: &Target) -> Result<()> {
each!(reach(device): u32, u64, f32, f64, f16, bf16);
Ok(())
}

/// One group is long enough for several spans, one is short, and one has a single member.
fn reach<T: Number + Summable<Accumulator: Number>>(device: &Target) -> Result<()> {
    let offsets = [0, 200, 203, 204];
    let groups = Vec::from_iter((0..3).flat_map(|it| vec![it; offsets[it + 1] - offsets[it]]));
    let sums =
        |group: usize, col| (offsets[group]..offsets[group + 1]).map(|row| pattern(row, col)).sum();
    for cols in [1, 9, 8] {
        let src = matrix::<T>(device, (groups.len(), cols), &pattern)?;
        let mut dst = Matrix::zeros(device, (3, cols))?;
        dst.scatter_add_rows(&groups, &src, Number::of(1))?;
        check(&dst, &sums)?;
        // Only on the host are integers not added atomically.
        let mut host = crate::HostMatrix::zeros(device, (3, cols))?;
        host.scatter_add_rows(&groups, &src, Number::of(1))?;
        check(&host.to_matrix()?, &sums)?;
        let (rows, bags) = (Vec::from_iter(0..groups.len()), Bags::from_slice(device, &offsets)?);
        check(&src.gather_rows_pooled(&rows, &bags, Pool::sum())?, &sums)?;
    }
    // So many narrow rows of floats go by buckets.
    let rows = 4100;
    let twice = Vec::from_iter((0..2 * rows).map(|position| position % rows));
    for cols in [1, 2] {
        let mut dst = Matrix::zeros(device, (rows, cols))?;
        dst.scatter_add_rows(&twice, &matrix::<T>(device, (2 * rows, cols), &pattern)?, Number::of(1))?;
        check(&dst, &|row, col| pattern(row, col) + pattern(rows + row, col))?;
    }
    Ok(())
}

