//! Quantised rows.

mod conformance;
mod hard_cases;
mod reference;

use super::bags::{refilled, set_offsets, whole};
use super::group_by::grouped;
use super::sums::{POOL, bags};
use super::*;

/// So that most rows end within a group.
const GROUP: usize = 3;

const CHOICES: usize = 2;

fn codes(rows: usize, cols: usize) -> Spec {
    Spec::input(rows, cols).of(I8).holding(Terms)
}

fn scales(rows: usize, cols: usize) -> Spec {
    Spec::input(rows, cols.div_ceil(GROUP)).holding(Signs)
}

/// The codes and the scales that a write finds.
fn written(rows: usize, cols: usize) -> [Spec; 2] {
    [Spec::output(rows, cols).of(I8), Spec::output(rows, cols.div_ceil(GROUP))]
}

/// Its codes are the first input, and its scales are input `number`.
fn table<'a>(src: &Inputs<'a>, number: usize) -> Result<Quantised<View<'a, i8>, Scales<View<'a, f32>>>> {
    Quantised::new(src.view::<i8>(0), Scales::given(src.floats(number), Per::Cols(GROUP)))
}

fn table_mut<'a>(codes: ViewMut<'a, i8>, scales: ViewMut<'a, f32>) -> Result<Quantised<ViewMut<'a, i8>, Scales<ViewMut<'a, f32>>>> {
    Quantised::new(codes, Scales::found(scales, Per::Cols(GROUP)))
}

/// The inputs with the values of their table in place of its codes, and without its scales, which are the last.
fn decoded(src: &[Grid]) -> Vec<Grid> {
    let (scales, others) = src.split_last().unwrap();
    let mut inputs = others.to_vec();
    inputs[0].set_each(|row, col| src[0][(row, col)] * scales[(row, col / GROUP)]);
    inputs
}

/// Writes row `from` of `src`, or zeros, to row `to` of the first two outputs.
fn encode(src: &Grid, from: Option<usize>, dst: &mut [Grid], to: usize) {
    let stored = from.map(|from| {
        let values = Vec::from_iter(src.row(from).iter().map(|&it| it as f32));
        reference::Kind::I8(Per::Cols(GROUP)).encode(&values, (1, src.cols), None)
    });
    for col in 0..src.cols {
        dst[0][(to, col)] = stored.as_ref().map_or(0.0, |it| (it.codes[col] as i8).into());
        dst[1][(to, col / GROUP)] = stored.as_ref().map_or(0.0, |it| it.scales[col / GROUP].into());
    }
}

const GATHER: Operation = Operation {
    name: "Quantised::gather_rows_into",
    is_capturable: true,
    operands: |Size { rows, len, cols }| vec![codes(rows, cols), Spec::indices(len, rows), scales(rows, cols), Spec::output(len, cols).of(Bf16)],
    model: |size, src, dst| super::gather::gather(size, &decoded(src), dst),
    run: |src, dst| table(src, 2)?.gather_rows_into(&*src.indices(1)?, &mut dst[0].view_mut::<bf16>()),
};

const DEQUANTISE: Operation = Operation {
    name: "Quantised::dequantise_into",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| vec![codes(rows, cols), scales(rows, cols), Spec::output(rows, cols)],
    model: |size, src, dst| pour(size, &decoded(src), dst),
    run: |src, dst| table(src, 1)?.dequantise_into(&mut dst[0].view_mut::<f32>()),
};

const POOLED: Operation = Operation {
    name: "Quantised::gather_rows_pooled_into",
    is_capturable: true,
    operands: |size @ Size { rows, cols, .. }| {
        let plain = (POOL.operands)(size);
        vec![codes(rows, cols), plain[1], plain[2], scales(rows, cols), plain[3]]
    },
    model: |size, src, dst| (POOL.model)(size, &decoded(src), dst),
    run: |src, dst| {
        let (pool, dst) = (Pool::sum().weighted(src.floats(2)), &mut dst[0].view_mut::<f32>());
        src.with(bags(src)?, |bags| table(src, 3)?.gather_rows_pooled_into(&*src.indices(1)?, bags, pool, dst))
    },
};

const COMBINE: Operation = Operation {
    name: "Quantised::combine_rows_into",
    is_capturable: true,
    operands: |size @ Size { rows, cols, .. }| {
        let plain = (experts::COMBINE.operands)(size);
        vec![codes(rows, cols), plain[1], plain[2], scales(rows, cols), plain[3]]
    },
    model: |size, src, dst| (experts::COMBINE.model)(size, &decoded(src), dst),
    run: |src, dst| table(src, 3)?.combine_rows_into(&src.marked::<i64>(1), &src.floats(2), &mut dst[0].view_mut::<f32>()),
};

const QUANTISE: Operation = Operation {
    name: "quantise_into",
    is_capturable: true,
    operands: |Size { rows, cols, .. }| [&[Spec::input(rows, cols).holding(Terms)], &written(rows, cols)[..]].concat(),
    model: |size, src, dst| (0..size.rows).for_each(|row| encode(&src[0], Some(row), dst, row)),
    run: |src, dst| {
        let [codes, scales] = dst else { unreachable!() };
        src.floats(0).quantise_into(&mut table_mut(codes.view_mut(), scales.view_mut())?)
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        GATHER,
        Operation {
            name: "Quantised::gather_rows",
            is_capturable: false,
            run: |src, dst| keep(table(src, 2)?.gather_rows::<bf16>(&*src.indices(1)?), dst),
            ..GATHER
        },
        DEQUANTISE,
        Operation { name: "Quantised::dequantise", is_capturable: false, run: |src, dst| keep(table(src, 1)?.dequantise::<f32>(), dst), ..DEQUANTISE },
        POOLED,
        Operation {
            name: "Quantised::gather_rows_pooled",
            is_capturable: false,
            run: |src, dst| {
                let pool = Pool::sum().weighted(src.floats(2));
                src.with(bags(src)?, |bags| keep(table(src, 3)?.gather_rows_pooled::<f32>(&*src.indices(1)?, bags, pool), dst))
            },
            ..POOLED
        },
        COMBINE,
        Operation {
            name: "Quantised::combine_rows",
            is_capturable: false,
            run: |src, dst| keep(table(src, 3)?.combine_rows::<f32, i64>(&src.marked(1), &src.floats(2)), dst),
            ..COMBINE
        },
        QUANTISE,
        Operation {
            name: "quantise",
            is_capturable: false,
            operands: |size| (QUANTISE.operands)(size)[..2].to_vec(),
            model: |size, src, dst| {
                let mut both = [dst[0].clone(), dst[0].clone()];
                (QUANTISE.model)(size, src, &mut both);
                dst.swap_with_slice(&mut both[..1]);
            },
            run: |src, dst| keep(src.floats(0).quantise::<i8>(Per::Cols(GROUP)).map(|it| it.into_parts().0), dst),
        },
        Operation {
            name: "Quantised::scatter_rows",
            is_capturable: true,
            operands: |Size { rows, len, cols }| [[Spec::input(len, cols).holding(Terms), Spec::indices(len, rows)], written(rows, cols)].concat(),
            model: |_, src, dst| {
                for (from, &index) in src[1].values.iter().enumerate() {
                    dst[0].find_row(index).into_iter().for_each(|to| encode(&src[0], Some(from), dst, to));
                }
            },
            run: |src, dst| {
                let [codes, scales] = dst else { unreachable!() };
                table_mut(codes.view_mut(), scales.view_mut())?.scatter_rows(&*src.indices(1)?, &src.floats(0))
            },
        },
        Operation {
            name: "dispatch_rows_into",
            is_capturable: true,
            operands: |Size { rows, len, cols }| {
                let grouped = [(1, len * CHOICES), (len, CHOICES), (1, rows + 1)].map(|(rows, cols)| Spec::output(rows, cols).of(I64));
                [&[Spec::input(len, cols).holding(Terms), Spec::ids(len, CHOICES, rows)], &written(len * CHOICES, cols)[..], &grouped].concat()
            },
            model: |size, src, dst| {
                let [order, inverse, offsets] = grouped(&whole(&src[1]), size.rows);
                for (place, &choice) in order.iter().enumerate() {
                    encode(&src[0], usize::try_from(choice).ok().map(|it| it / CHOICES), dst, place);
                }
                dst[2].set_each(|_, place| order[place] as f64);
                dst[3].set_each(|token, choice| inverse[token * CHOICES + choice] as f64);
                set_offsets(&mut dst[4], &offsets);
            },
            run: |src, dst| {
                refilled(src, src.size.rows, dst, |bags, dst| {
                    let [codes, scales, order, inverse] = dst else { unreachable!() };
                    let rows = &mut table_mut(codes.view_mut(), scales.view_mut())?;
                    src.floats(0).dispatch_rows_into(&src.marked::<i64>(1), rows, &mut order.view_mut(), &mut inverse.view_mut(), bags)
                })
            },
        },
    ],
    reach_kernels,
};

fn reach_kernels(device: &Target) -> Result<()> {
    reach::<F8E4M3>(device, Per::Matrix, 14)?;
    reach::<i8>(device, Per::Row, 127)?;
    reach::<u8>(device, Packed::Bits8, 255)?;
    reach::<u8>(device, Packed::Bits4, 15)
}

/// Each row goes from zero to `most`, so every value is stored exactly. The longest takes a team of several warps.
fn reach<Q: crate::quantised::Code>(device: &Target, scheme: Q::Scheme, most: usize) -> Result<()> {
    let value = |row, col| [0, most].get(col).copied().unwrap_or(pattern(row, col) % 15);
    for cols in [6, 24, 1056] {
        let mut table = matrix::<f32>(device, (4, cols), &value)?.quantise::<Q>(scheme)?;
        if most != 14 {
            table.scatter_rows(&[1, 1], &matrix::<f16>(device, (2, cols), &value)?)?;
        }
        check(&table.gather_rows::<f32>(&[3, 2, 1])?, &|row, col| value(3 - row, col))?;
        let (bags, pair) = (Bags::uniform(device, 1, 2)?, matrix::<i32>(device, (1, 2), &|_, col| col + 1)?);
        let sum = |_, col| value(1, col) + value(2, col);
        check(&table.gather_rows_pooled::<f32>(&pair, &bags, Pool::sum())?, &sum)?;
        check(&table.gather_rows_pooled::<f32>(&pair, &bags, Pool::max())?, &|_, col| value(1, col).max(value(2, col)))?;
        check(&table.combine_rows::<f32, _>(&pair, &matrix::<f32>(device, (1, 2), &|_, _| 1)?)?, &sum)?;
    }
    Ok(())
}
