use candle_core::{DType, Device, Result, Tensor, Var};
use cumat_candle::{CumatOps, Direction};

use crate::support::*;

on_each_device!(
    matches_a_stable_sort,
    takes_long_rows,
    orders_special_keys,
    values_have_the_gradient_of_a_gather,
    the_gradient_outlives_the_positions,
    refuses_bad_input,
);

/// The values and the positions of the first `k`, and their dimensions.
fn expected(
    keys: &Tensor,
    k: usize,
    dim: usize,
    direction: Direction,
) -> Result<(Vec<f64>, Vec<f64>, Vec<usize>)> {
    let (given, mut dims) = (values(keys)?, keys.dims().to_vec());
    dims[dim] = k;
    let mut sorted = vec![0.0; dims.iter().product()];
    let mut positions = sorted.clone();
    let sign = if direction == Direction::Ascending { 1.0 } else { -1.0 };
    for (from, to) in lines(keys.dims(), dim).iter().zip(lines(&dims, dim)) {
        let mut order = Vec::from_iter(0..from.len());
        order.sort_by_key(|&position| (sign * given[from[position]]) as i64);
        for (place, position) in to.into_iter().zip(order) {
            (sorted[place], positions[place]) = (given[from[position]], position as f64);
        }
    }
    Ok((sorted, positions, dims))
}

/// Without a `k` it is a sort.
fn check(keys: &Tensor, k: Option<usize>, dim: usize, direction: Direction) -> Result<()> {
    let found = k.map_or_else(|| keys.sort(dim, direction), |k| keys.top_k(k, dim, direction))?;
    let (sorted, positions, dims) = expected(keys, k.unwrap_or(keys.dim(dim)?), dim, direction)?;
    let case = (keys.layout(), k, dim, direction);
    assert_holds(&found.0, &sorted, &dims, keys.dtype(), case);
    assert_holds(&found.1, &positions, &dims, DType::U32, case);
    Ok(())
}

fn matches_a_stable_sort(device: &Device) -> Result<()> {
    for (number, keys) in inputs(&NUMBERS, device)?.iter().enumerate() {
        let direction = [Direction::Ascending, Direction::Descending][number % 2];
        for (dim, &len) in keys.dims().iter().enumerate() {
            check(keys, None, dim, direction)?;
            check(keys, Some([0, len / 2, len.min(1)][number % 3]), dim, direction)?;
        }
    }
    Ok(())
}

fn takes_long_rows(device: &Device) -> Result<()> {
    let keys = below(20_000, &[2, 50_257], DType::F32, device)?;
    check(&keys, None, 1, Direction::Ascending)?;
    check(&keys, Some(50), 1, Direction::Descending)?;
    let columns = below(200, &[9000, 3], DType::BF16, device)?;
    check(&columns, None, 0, Direction::Descending)?;
    check(&columns, Some(2000), 0, Direction::Ascending)
}

fn orders_special_keys(device: &Device) -> Result<()> {
    let keys = [f32::NAN, 0.0, f32::INFINITY, -0.0, -f32::NAN, f32::NEG_INFINITY];
    let (sorted, positions) = Tensor::new(&keys, device)?.sort(0, Direction::Ascending)?;
    let order = [5, 1, 3, 2, 0, 4];
    assert_eq!(positions.to_vec1::<u32>()?, order);
    let bits = Vec::from_iter(sorted.to_vec1::<f32>()?.iter().map(|it| it.to_bits()));
    assert_eq!(bits, order.map(|position| keys[position as usize].to_bits()));
    Ok(())
}

fn values_have_the_gradient_of_a_gather(device: &Device) -> Result<()> {
    for (dtype, dim) in FLOATS.into_iter().flat_map(|dtype| (0..3).map(move |dim| (dtype, dim))) {
        let (on, dims, direction) = ((device, dtype), [3, 4, 5], Direction::Descending);
        let gather = |k| {
            move |x: &[Tensor]| {
                let (_, positions, dims) = expected(&x[0], k, dim, direction)?;
                x[0].gather(&tensor(&positions, &dims, DType::U32, &Device::Cpu)?, dim)
            }
        };
        assert_same_gradients(
            on,
            &[&dims],
            |x| Ok(x[0].sort(dim, direction)?.0),
            gather(dims[dim]),
        )?;
        assert_same_gradients(on, &[&dims], |x| Ok(x[0].top_k(2, dim, direction)?.0), gather(2))?;
    }
    Ok(())
}

fn the_gradient_outlives_the_positions(device: &Device) -> Result<()> {
    let keys = Var::new(&[1f32, 3.0, 2.0], device)?;
    let (largest, positions) = keys.top_k(1, 0, Direction::Descending)?;
    positions.slice_set(&Tensor::new(&[2u32], device)?, 0, 0)?;
    assert_eq!(values(largest.backward()?.get(&keys).unwrap())?, [0.0, 1.0, 0.0]);
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let (keys, up) = (random(&[2, 3], DType::F32, device)?, Direction::Ascending);
    assert_error(keys.top_k(4, 1, up), &["top_k", "k is 4", "only 3"]);
    assert_error(keys.sort(2, up), &["sort", "out of range"]);
    assert_error(random(&[3], DType::U8, device)?.sort(0, up), &["sort", "U8"]);
    let endless = random(&[1], DType::F32, device)?.broadcast_as(1 << 32)?;
    assert_error(endless.top_k(1, 0, up), &["top_k", "U32"]);
    Ok(())
}
