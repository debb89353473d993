//! Pooled maxima and their gradient, against plain loops.

use std::fmt::Debug;

use fastrand::Rng;

use crate::tests::ops::bags::lenient_bags;
use crate::tests::support::*;
use crate::{Bags, CachedTable, Gradient, HostMatrix, Lenient, Matrix, Pod, Pool, Real, Result, Summable, bf16, f16};

conformance!(
    the_first_of_equal_maxima_is_named,
    it_alone_gets_the_gradient,
    nans_spread_and_padding_never_wins,
    halves_widen_and_cached_tables_agree,
);
late_tests!(bad_input_names_the_remedy);

/// Few distinct items, so that there are ties. Bags may be empty, hold only padding, and leave indices out.
struct Case {
    shape: (usize, usize),
    items: Vec<i8>,
    indices: Vec<i64>,
    offsets: Vec<usize>,
}

impl Case {
    fn random(device: &Target, rng: &mut Rng) -> Self {
        let (len, cols) = random_shape(rng, if device.is_cuda() { 600_000 } else { 4000 });
        let [rows, count] = [(); 2].map(|()| random_len(rng, 4000 / cols.min(4000)));
        let mut offsets = Vec::from_iter((0..=count).map(|_| rng.usize(..=len)));
        offsets.sort_unstable();
        let indices = Vec::from_iter((0..len).map(|_| random_len(rng, rows + 2) as i64 - 2));
        Self { shape: (rows, cols), items: Vec::from_iter((0..rows * cols).map(|_| rng.i8(-9..3))), indices, offsets }
    }

    fn item(&self, position: usize, col: usize) -> Option<i8> {
        let row = usize::try_from(self.indices[position]).ok().filter(|&row| row < self.shape.0)?;
        Some(self.items[row * self.shape.1 + col])
    }

    /// The position of each maximum.
    fn winners(&self) -> Vec<Option<usize>> {
        let winner = |ends: &[usize], col| (ends[0]..ends[1]).rev().filter(|&at| self.item(at, col).is_some()).max_by_key(|&at| self.item(at, col));
        self.offsets.windows(2).flat_map(|ends| (0..self.shape.1).map(move |col| winner(ends, col))).collect()
    }

    fn positions(&self) -> Vec<i32> {
        self.winners().iter().map(|at| at.map_or(-1, |at| at as i32)).collect()
    }
}

fn the_first_of_equal_maxima_is_named(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    maxima(device, rng, f32::from)?;
    maxima(device, rng, |it| f16::from_f32(it.into()))?;
    maxima(device, rng, i32::from)?;
    maxima(device, rng, |it| i64::from(it) << 40)?;
    maxima(device, rng, |it| (1u64 << 63).wrapping_add_signed(it.into()))
}

fn maxima<T: Summable + Debug>(device: &Target, rng: &mut Rng, of: fn(i8) -> T) -> Result<()> {
    for _ in 0..6 {
        let case = Case::random(device, rng);
        let (order, items) = (random_order(rng), Vec::from_iter(case.items.iter().copied().map(of)));
        let table = Placed::with_values(device, rng, order, case.shape, Some(&items))?;
        let (list, bags) = (Matrix::from_slice(device, (1, case.indices.len()), &case.indices)?, lenient_bags(device, &case.offsets)?);
        let shape @ (_, cols) = (bags.len(), case.shape.1);
        let (mut values, mut positions) = (Placed::random(device, rng, shape)?, Placed::random(device, rng, shape)?);
        table.view().gather_rows_max_into(&Lenient::new(&list)?, &bags, &mut values.view_mut(), &mut positions.view_mut())?;

        let value = |(at, winner): (usize, Option<usize>)| winner.and_then(|it| case.item(it, at % cols)).map_or(T::zeroed(), of);
        let expected = Vec::from_iter(case.winners().into_iter().enumerate().map(value));
        values.assert_holds(&expected, shape);
        positions.assert_holds(&case.positions(), shape);
        assert_same(&table.view().gather_rows_pooled(&Lenient::new(&list)?, &bags, Pool::max())?.to_vec()?, &expected, shape);
    }
    Ok(())
}

fn it_alone_gets_the_gradient(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    gradients::<f32, f32>(device, rng, f32::from, f32::from)?;
    gradients::<f64, f64>(device, rng, f64::from, f64::from)?;
    gradients::<f16, f32>(device, rng, f16::from_f32, f32::from)?;
    gradients::<bf16, bf16>(device, rng, bf16::from_f32, bf16::from_f32)
}

/// Terms are small integers, so their sums are exact.
fn gradients<T, U>(device: &Target, rng: &mut Rng, term: fn(f32) -> T, item: fn(f32) -> U) -> Result<()>
where
    T: Real + Summable<Accumulator: From<u8>> + Summable<U> + Debug,
    U: Pod + Debug,
{
    for _ in 0..6 {
        let case @ Case { shape: (rows, cols), .. } = &Case::random(device, rng);
        let (list, bags) = (Matrix::from_slice(device, (1, case.indices.len()), &case.indices)?, lenient_bags(device, &case.offsets)?);
        let (shape, mut totals) = ((bags.len(), *cols), vec![0.0; rows * cols]);
        let terms = Vec::from_iter((0..bags.len() * cols).map(|_| f32::from(rng.u8(..9))));
        for (at, winner) in case.winners().into_iter().enumerate() {
            winner.inspect(|&it| totals[case.indices[it] as usize * cols + at % cols] += terms[at]);
        }
        let orders = [(); 2].map(|()| random_order(rng));
        let src = Placed::with_values(device, rng, orders[0], shape, Some(&Vec::from_iter(terms.into_iter().map(term))))?;
        let positions = Placed::with_values(device, rng, orders[1], shape, Some(&case.positions()))?;
        let (list, gradient) = (Lenient::new(&list)?, Gradient::of_max(src.view(), &bags, positions.view()));

        let mut table = Matrix::<U>::zeros(device, case.shape)?;
        table.add_gradient(&list, gradient, 2.into())?;
        assert_same(&table.to_vec()?, &Vec::from_iter(totals.iter().map(|it| item(2.0 * it))), shape);
        let found = gradient.sum_by_key::<i64, U>(&list, *rows)?;
        let of_keys = found.keys.to_vec()?.into_iter().flat_map(|key| &totals[key as usize * cols..][..*cols]);
        assert_same(&found.sums.to_vec()?, &Vec::from_iter(of_keys.copied().map(item)), shape);
    }
    Ok(())
}

fn nans_spread_and_padding_never_wins(device: &Target) -> Result<()> {
    let table = Matrix::from_slice(device, (5, 1), &[f32::NEG_INFINITY, f32::NAN, 1.0, -0.0, 0.0])?;
    let list = Matrix::from_slice(device, (1, 10), &[-1, 0, 0, 2, 1, 1, -1, 3, 4, 2])?;
    let max = table.gather_rows_max::<i64>(&Lenient::new(&list)?, &Bags::from_slice(device, &[0, 3, 6, 7, 9, 10])?)?;
    assert_eq!(format!("{:?}", max.values.to_vec()?), "[-inf, NaN, 0.0, 0.0, 1.0]");
    assert_eq!(max.positions.to_vec()?, [1, 4, -1, 7, 9]);
    Ok(())
}

fn halves_widen_and_cached_tables_agree(device: &Target) -> Result<()> {
    let items = Vec::from_iter([-3.0, 8.0, -1.0, 5.0, -2.0, 9.0].map(bf16::from_f32));
    let (indices, bags) = ([0, 1, 2, 0], Bags::uniform(device, 2, 2)?);
    let mut table = CachedTable::new(HostMatrix::from_vec(device, (3, 2), items)?);
    table.set_hot_rows(&[2])?;
    assert_eq!(table.gather_rows_pooled_as::<f32>(&indices, &bags, Pool::max())?.to_vec()?, [-1.0, 8.0, -2.0, 9.0]);
    assert_eq!(table.gather_rows_max::<u32>(&indices, &bags)?.positions.to_vec()?, [1, 0, 2, 2]);
    Ok(())
}

fn bad_input_names_the_remedy(device: &Target) -> Result<()> {
    let (mut table, rows) = (Matrix::<f32>::zeros(device, (2, 1))?, Matrix::<f32>::zeros(device, (2, 1))?);
    let (indices, bags) = ([0, 1], Bags::uniform(device, 2, 1)?);
    let says = |result: Result<()>, words: &str| {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    };
    says(table.gather_rows_pooled(&indices, &bags, Pool::max().weighted(&rows)).map(drop), "takes no weights");
    says(table.add_gradient(&indices, Gradient::of_pooled(&rows, &bags, Pool::max()), 1.0), "`Gradient::of_max`");
    let positions = Matrix::from_slice(device, (2, 1), &[0, -7])?;
    says(table.add_gradient(&indices, Gradient::of_max(&rows, &bags, positions.t()), 1.0), "the positions");
    let added = table.add_gradient(&indices, Gradient::of_max(&rows, &bags, &positions), 1.0);
    says(added.and_then(|()| table.to_vec().map(drop)), "row 1 of the positions has -7, which is not in bag 1");
    Ok(())
}
