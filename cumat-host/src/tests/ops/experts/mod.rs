//! Dispatch to experts, and the combine that leads back.

mod blocks;
mod conformance;
mod plan;

use super::bags::{refilled, set_offsets, whole};
use super::group_by::grouped;
use super::*;

const CHOICES: usize = 2;

pub const COMBINE: Operation = Operation {
    name: "combine_rows_into",
    is_capturable: true,
    operands: |Size { rows, len, cols }| {
        let (terms, choices) = (Spec::input(rows, cols).holding(Terms), Spec::input(len, CHOICES));
        vec![terms, Spec::ids(len, CHOICES, rows), choices.holding(Weights), Spec::output(len, cols)]
    },
    model: |_, src, dst| {
        dst[0].set_each(|token, col| {
            let term = |choice| {
                let row = src[0].find_row(src[1][(token, choice)])?;
                Some(src[2][(token, choice)] * src[0][(row, col)])
            };
            (0..CHOICES).filter_map(term).sum()
        });
    },
    run: |src, dst| {
        src.floats(0).combine_rows_into(&src.marked::<i64>(1), &src.floats(2), &mut dst[0].view_mut())
    },
};

pub const SUITE: Suite = Suite {
    operations: &[
        Operation {
            name: "dispatch_rows_into",
            is_capturable: true,
            operands: |Size { rows, len, cols }| {
                let (tokens, experts) = (Spec::input(len, cols), Spec::ids(len, CHOICES, rows));
                let grouped = [(1, len * CHOICES), (len, CHOICES), (1, rows + 1)];
                let grouped = grouped.map(|(rows, cols)| Spec::output(rows, cols).of(I64));
                // The first of checked ids is padding.
                let room = Spec::output(len * CHOICES, cols).or_roomy((len * CHOICES).saturating_sub(1), cols);
                [&[tokens, experts, room], &grouped[..]].concat()
            },
            model: |size, src, dst| {
                let [order, inverse, offsets] = grouped(&whole(&src[1]), size.rows);
                let token = |place: usize| usize::try_from(order[place]).map(|it| it / CHOICES);
                dst[0].set_each(|place, col| token(place).map_or(0.0, |it| src[0][(it, col)]));
                dst[1].set_each(|_, place| order[place] as f64);
                dst[2].set_each(|token, choice| inverse[token * CHOICES + choice] as f64);
                set_offsets(&mut dst[3], &offsets);
            },
            run: |src, dst| {
                refilled(src, src.size.rows, dst, |bags, dst| {
                    let [rows, order, inverse] = dst else { unreachable!() };
                    let (order, inverse) = (&mut order.view_mut(), &mut inverse.view_mut());
                    let (experts, rows) = (&src.marked::<i64>(1), &mut src.room(rows));
                    src.floats(0).dispatch_rows_into(experts, rows, order, inverse, bags)
                })
            },
        },
        blocks::DISPATCH,
        COMBINE,
        Operation {
            name: "combine_rows",
            is_capturable: false,
            run: |src, dst| {
                keep(src.floats(0).combine_rows(&src.marked::<i64>(1), &src.floats(2)), dst)
            },
            ..COMBINE
        },
    ],
    reach_kernels,
};

fn reach_kernels(device: &Target) -> Result<()> {
    each!(there_and_back(device): f32, f16, bf16);
    blocks::reach_kernels(device)
}

/// Each token has two experts, with weights of 1 and 2, and a third choice that is padding.
fn there_and_back<T: Number + Castable>(device: &Target) -> Result<()>
where
    Matrix<T>: CombineWeights<T>,
{
    let alike = matrix::<T>(device, (ROWS, 3), &|_, choice| choice + 1)?;
    let experts = matrix::<i32>(device, (ROWS, 3), &|token, choice| [token % 5, 4, 9][choice])?;
    let weights = matrix::<f32>(device, (ROWS, 3), &|_, choice| choice + 1)?;
    for cols in [3, 24] {
        let tokens = matrix::<T>(device, (ROWS, cols), &pattern)?;
        let (rows, Grouped { inverse, .. }) = tokens.dispatch_rows(&experts.view().lenient(), 5)?;
        check(&rows.combine_rows(&inverse, &weights)?, &|row, col| 3 * pattern(row, col))?;
        check(&rows.combine_rows(&inverse, &alike)?, &|row, col| 3 * pattern(row, col))?;
    }
    // Of many choices, all but one are weighed with zero.
    let (rows, places) = (matrix::<T>(device, (ROWS, 3), &pattern)?, matrix::<i32>(device, (17, 17), &|_, choice| choice % ROWS)?);
    let (own, expected) = (&|token, choice| usize::from(token == choice), &|token, col| pattern(token % ROWS, col));
    check(&rows.combine_rows(&places, &matrix::<f32>(device, (17, 17), own)?)?, expected)?;
    check(&rows.combine_rows(&places, &matrix::<T>(device, (17, 17), own)?)?, expected)
}
