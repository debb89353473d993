//! Gradients against a plain loop in `f64`.

use std::collections::BTreeMap;
use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::ops::bags::lenient_bags;
use crate::tests::support::*;
use crate::{Bags, Gradient, Lenient, Matrix, Pod, Pool, Result, Summable, bf16, f16};

conformance!(
    every_pool_and_layout_gives_each_row_its_total,
    a_gradient_is_the_transpose_of_its_lookup,
    totals_repeat_bit_for_bit,
    keys_that_do_not_fit_are_counted,
    nothing_to_sum_gives_no_keys,
    bad_input_changes_nothing,
);

fn every_pool_and_layout_gives_each_row_its_total(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    random_gradients::<f32, f32>(device, rng, f32::from, f32::from, 1e-5)?;
    random_gradients::<f16, f32>(device, rng, f16::from_f32, f32::from, 1e-5)?;
    random_gradients::<bf16, f32>(device, rng, bf16::from_f32, f32::from, 1e-5)?;
    random_gradients::<bf16, bf16>(device, rng, bf16::from_f32, bf16::from_f32, 5e-3)
}

/// Bags are lenient, and may leave indices out at both ends. Terms are positive, so errors are relative.
fn random_gradients<T, U>(device: &Target, rng: &mut Rng, term: fn(f32) -> T, item: fn(f32) -> U, tolerance: f64) -> Result<()>
where
    T: Summable<Accumulator = f32> + Summable<U> + Debug,
    U: Pod + Debug + Into<f64>,
{
    for _ in 0..12 {
        let (len, cols) = random_shape(rng, if device.is_cuda() { 600_000 } else { 6000 });
        let [rows, count] = [(); 2].map(|()| random_len(rng, 6000 / cols.min(6000)));
        let mut offsets = Vec::from_iter((0..=count).map(|_| rng.usize(..len + len / 8 + 1)));
        offsets.sort_unstable();
        let indices = Vec::from_iter((0..len).map(|_| random_len(rng, rows + 2) as i64 - 2));
        let values = Vec::from_iter((0..count * cols).map(|_| f32::from(rng.u8(..9))));
        let weights = Vec::from_iter((0..len).map(|_| rng.f32()));
        let (is_weighted, is_mean) = (rng.bool(), rng.u8(..3) > 0);

        let mut totals = BTreeMap::new();
        for (ends, values) in offsets.windows(2).zip(values.chunks(cols)) {
            let bag = ends[0].min(len)..ends[1].min(len);
            let members = bag.filter(|&at| (0..rows as i64).contains(&indices[at]));
            let count = if is_mean { members.clone().count() } else { 1 };
            for at in members {
                let factor = if is_weighted { weights[at].into() } else { 1.0 } / count as f64;
                let total = totals.entry(indices[at]).or_insert(vec![0.0; cols]);
                total.iter_mut().zip(values).for_each(|(sum, &value)| *sum += factor * f64::from(value));
            }
        }
        let assert_close = |found: &[U], exact: &mut dyn Iterator<Item = f64>| {
            for (&found, exact) in found.iter().zip(exact) {
                assert!((found.into() - exact).abs() <= tolerance * exact, "{found:?} for {exact}: {len} x {cols}, {is_mean}");
            }
        };

        let (order, terms) = (random_order(rng), Vec::from_iter(values.iter().copied().map(term)));
        let src = Placed::with_values(device, rng, order, (count, cols), Some(&terms))?;
        let (list, weights) = (Matrix::from_slice(device, (1, len), &indices)?, Matrix::from_slice(device, (len, 1), &weights)?);
        let bags = lenient_bags(device, &offsets)?;
        let pool = if is_mean { Pool::mean() } else { Pool::sum() };
        let pool = if is_weighted { pool.weighted(&weights) } else { pool };
        let (list, gradient) = (Lenient::new(&list)?, Gradient::of_pooled(src.view(), &bags, pool));

        let found = gradient.sum_by_key::<i64, U>(&list, rows)?;
        assert_eq!(found.keys.to_vec()?, Vec::from_iter(totals.keys().copied()));
        assert_eq!(found.sums.shape(), (totals.len(), cols));
        assert_close(&found.sums.to_vec()?, &mut totals.values().flatten().copied());

        let (order, ones) = (random_order(rng), vec![item(1.0); rows * cols]);
        let mut table = Placed::with_values(device, rng, order, (rows, cols), Some(&ones))?;
        table.view_mut().add_gradient(&list, gradient, 0.5)?;
        let total = |i: usize| totals.get(&((i / cols) as i64)).map_or(0.0, |it| it[i % cols]);
        assert_close(&table.read(src.layout), &mut (0..rows * cols).map(|i| 1.0 + total(i) / 2.0));
    }
    Ok(())
}

/// `<pool(table), g> = <table, gradient(g)>`, which is exact in integers.
fn a_gradient_is_the_transpose_of_its_lookup(device: &Target) -> Result<()> {
    let (rng, rows, len, cols) = (&mut Rng::with_seed(2), 40, 900, 3);
    let mut random = |rows: usize, cols| Matrix::from_slice(device, (rows, cols), &random_values::<u64>(rng, rows * cols));
    let (table, of_bags, weights) = (random(rows, cols)?, random(len / 9, cols)?, random(1, len)?);
    let indices = Vec::from_iter((0..len).map(|_| random_len(rng, rows) - 1));
    let (bags, pool) = (Bags::uniform(device, len / 9, 9)?, Pool::sum().weighted(&weights));
    let mut gradient = Matrix::zeros(device, (rows, cols))?;
    gradient.add_gradient(&indices, Gradient::of_pooled(&of_bags, &bags, pool), 1)?;
    let dot = |a: &Matrix<u64>, b: &Matrix<u64>| -> Result<u64> {
        Ok(a.to_vec()?.into_iter().zip(b.to_vec()?).fold(0, |sum: u64, (a, b)| sum.wrapping_add(a.wrapping_mul(b))))
    };
    assert_eq!(dot(&table.gather_rows_pooled(&indices, &bags, pool)?, &of_bags)?, dot(&table, &gradient)?);
    Ok(())
}

fn totals_repeat_bit_for_bit(device: &Target) -> Result<()> {
    let (len, runs) = if device.is_cuda() { (1_000_000, 30) } else { (4000, 3) };
    let rng = &mut Rng::with_seed(3);
    let values = Vec::from_iter((0..len / 2).map(|_| rng.f32()));
    let indices = Vec::from_iter((0..len).map(|_| random_len(rng, 50) - 1));
    let (bags, mut first) = (Bags::uniform(device, len / 8, 8)?, None);
    let mut busy = Matrix::<f32>::zeros(&device.new_stream()?, (len, 4))?;
    for _ in 0..runs {
        let order = random_order(rng);
        let src = Placed::with_values(device, rng, order, (len / 8, 4), Some(&values))?;
        busy.fill(1.0)?;
        let found = Gradient::of_pooled(src.view(), &bags, Pool::mean()).sum_by_key::<u32, f32>(&indices, 50)?;
        let sums = found.sums.to_vec()?;
        assert_same(&sums, first.get_or_insert(sums.clone()), src.layout);
    }
    Ok(())
}

fn keys_that_do_not_fit_are_counted(device: &Target) -> Result<()> {
    let (rng, big) = (&mut Rng::with_seed(4), 1 << 40);
    let list = Matrix::from_slice(device, (1, 7), &[big, 3, -1, 9, 3, 2 * big, 0i64])?;
    let rows = Matrix::from_slice(device, (7, 1), &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0f64])?;
    for room in [0, 3, 4, 6] {
        let (mut keys, mut sums) = (Placed::<i64>::random(device, rng, (room, 1))?, Placed::<f64>::random(device, rng, (room, 1))?);
        let mut count = Matrix::zeros(device, (1, 1))?;
        Gradient::of_gather(&rows).sum_by_key_into(&Lenient::new(&list)?, 2 * big as usize, &mut keys.view_mut().lenient(), &mut sums.view_mut(), &mut count)?;
        assert_eq!(count.to_vec()?, [4]);
        keys.assert_holds(&[0, 3, 9, big, -1, -1][..room], room);
        let mut expected = sums.initial();
        expected.iter_mut().zip([64.0, 18.0, 8.0, 1.0]).for_each(|(place, sum)| *place = sum);
        sums.assert_holds(&expected, room);
    }
    Ok(())
}

fn nothing_to_sum_gives_no_keys(device: &Target) -> Result<()> {
    let (padding, none) = (Matrix::from_slice(device, (1, 2), &[-1, 5])?, Matrix::<f32>::zeros(device, (0, 3))?);
    let no_bags = Bags::from_offsets(&Matrix::<i64>::zeros(device, (1, 1))?)?;
    let two = Matrix::zeros(device, (2, 3))?;
    let mut table = Matrix::<f32>::zeros(device, (5, 3))?;
    for (indices, gradient) in [
        (padding.cols(..0)?, Gradient::of_gather(&none)),
        (padding.view(), Gradient::of_gather(&two)),
        (padding.view(), Gradient::of_pooled(&none, &no_bags, Pool::mean())),
    ] {
        let found = gradient.sum_by_key::<i32, f32>(&Lenient::new(indices)?, 5)?;
        assert_eq!((found.keys.shape(), found.sums.shape()), ((1, 0), (0, 3)));
        table.add_gradient(&Lenient::new(indices)?, gradient, f32::NAN)?;
    }
    assert_eq!(table.to_vec()?, [0.0; 15]);
    let no_columns = Gradient::of_gather(two.cols(..0)?).sum_by_key::<i32, f32>(&[4, 1], 5)?;
    assert_eq!((no_columns.keys.to_vec()?, no_columns.sums.shape()), (vec![1, 4], (2, 0)));
    Ok(())
}

fn bad_input_changes_nothing(device: &Target) -> Result<()> {
    let (rows, bags) = (Matrix::from_slice(device, (1, 1), &[1])?, Bags::from_slice(device, &[0, 2])?);
    let mut table = Matrix::from_slice(device, (1, 1), &[9])?;
    let (mut keys, mut count) = (Matrix::<i32>::zeros(device, (1, 1))?, Matrix::zeros(device, (1, 1))?);
    let foreign = Matrix::zeros(&Target::small_tiles(0), (1, 1))?;
    for (indices, gradient, words) in [
        (&[0, 1][..], Gradient::of_pooled(&rows, &bags, Pool::sum()), "index 1 at position 1"),
        (&[0], Gradient::of_pooled(&rows, &bags, Pool::sum()), "the bags' last offset"),
        (&[0, 0], Gradient::of_pooled(&rows, &bags, Pool::mean()), "needs floats"),
        (&[0, 0], Gradient::of_pooled(&rows, &bags, Pool::sum().weighted(&rows)), "got 1 weights"),
        (&[0, 0], Gradient::of_gather(&rows), "source is 1 x 1"),
        (&[0], Gradient::of_gather(&foreign), "one device"),
    ] {
        assert_error(table.add_gradient(indices, gradient, 1), &["add_gradient", words]);
        assert_error(gradient.sum_by_key_into(indices, 1, &mut keys, &mut table, &mut count), &["sum_by_key_into", words]);
    }
    assert_error(Gradient::of_gather(&rows).sum_by_key::<i32, i32>(&[0], 1 << 32), &["use `i64`"]);
    assert_eq!((table.to_vec()?, keys.to_vec()?, count.to_vec()?), (vec![9], vec![0], vec![0]));
    Ok(())
}
