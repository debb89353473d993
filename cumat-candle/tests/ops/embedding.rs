use candle_core::{DType, Device, Result, Tensor, Var};
use cumat_candle::{CumatOps, Pool};

use crate::support::*;

on_each_device!(
    even_bags_match_a_loop,
    ragged_bags_match_a_loop,
    has_the_gradients_of_a_gather_and_a_sum,
    the_gradient_is_of_the_indices_as_they_were,
    second_derivatives_are_an_error,
    refuses_bad_input,
);

const OFFSETS: [u32; 6] = [0, 0, 4, 5, 7, 7];

fn expected(
    table: &Tensor,
    indices: &Tensor,
    offsets: &[usize],
    weights: Option<&Tensor>,
    is_mean: bool,
) -> Result<Vec<f64>> {
    let (rows, indices, weights) =
        (values(table)?, values(indices)?, weights.map(values).transpose()?);
    let cols = table.dims()[1..].iter().product();
    let term = |at: usize, col| {
        rows[indices[at] as usize * cols + col] * weights.as_ref().map_or(1.0, |it| it[at])
    };
    let pool = |bag: &[usize], col| {
        let count = if is_mean { (bag[1] - bag[0]).max(1) } else { 1 };
        (bag[0]..bag[1]).map(|at| term(at, col)).sum::<f64>() / count as f64
    };
    Ok(offsets.windows(2).flat_map(|bag| (0..cols).map(move |col| pool(bag, col))).collect())
}

fn even_bags_match_a_loop(device: &Device) -> Result<()> {
    let tables = inputs(&FLOATS, device)?;
    for (number, table) in tables.iter().filter(|table| table.dims()[0] > 0).enumerate() {
        let dims: &[usize] = [&[4][..], &[3, 2], &[2, 3, 4], &[3, 0], &[0, 4]][number % 5];
        let (&len, bag_dims) = dims.split_last().unwrap();
        let indices = below(table.dims()[0] as u32, dims, DType::U32, device)?;
        let offsets = Vec::from_iter((0..=bag_dims.iter().product()).map(|bag: usize| bag * len));
        let all_weights = layouts(dims, table.dtype(), device)?;
        let weights = (number % 3 > 0).then(|| &all_weights[number % all_weights.len()]);
        let pool = [Pool::sum(), Pool::mean()][number % 2];
        let pool = weights.map_or(pool, |weights| pool.weighted(weights));

        let expected = expected(table, &indices, &offsets, weights, number % 2 == 1)?;
        let (pooled, shape) =
            (table.embedding_bag(&indices, pool)?, [bag_dims, &table.dims()[1..]].concat());
        assert_holds(&pooled, &expected, &shape, table.dtype(), (table.layout(), dims, number));
    }
    Ok(())
}

fn ragged_bags_match_a_loop(device: &Device) -> Result<()> {
    let table = random(&[9, 33], DType::BF16, device)?;
    let weights = random(&[7], DType::F32, device)?;
    for (home, dtype) in [(device, DType::U32), (device, DType::I64), (&Device::Cpu, DType::I32)] {
        let indices = below(9, &[7], dtype, home)?;
        let offsets = tensor(&OFFSETS.map(f64::from), &[6], dtype, home)?;
        let pooled =
            table.embedding_bag(&indices, Pool::mean().offsets(&offsets).weighted(&weights))?;
        let expected =
            expected(&table, &indices, &OFFSETS.map(|it| it as usize), Some(&weights), true)?;
        assert_holds(&pooled, &expected, &[5, 33], DType::BF16, dtype);
        let bags = bags(&OFFSETS, device)?;
        let pooled = table.embedding_bag(&indices, Pool::mean().bags(&bags).weighted(&weights))?;
        assert_holds(&pooled, &expected, &[5, 33], DType::BF16, dtype);
    }
    Ok(())
}

fn has_the_gradients_of_a_gather_and_a_sum(device: &Device) -> Result<()> {
    let indices = |x: &[Tensor]| Tensor::new(&[3u32, 1, 3, 0, 3, 4, 1], x[0].device());
    let offsets = Tensor::new(&OFFSETS, device)?;
    for (dtype, is_mean) in FLOATS.into_iter().flat_map(|dtype| [(dtype, false), (dtype, true)]) {
        let pool = if is_mean { Pool::mean() } else { Pool::sum() };
        // A row for each bag, with each index's share in it.
        let shares = OFFSETS.windows(2).flat_map(|bag| {
            let share = if is_mean { 1.0 / f64::from(bag[1] - bag[0]) } else { 1.0 };
            (0..7).map(move |at| if (bag[0]..bag[1]).contains(&at) { share } else { 0.0 })
        });
        let shares = Tensor::from_iter(shares, &Device::Cpu)?.reshape((5, 7))?;
        assert_same_gradients(
            (device, dtype),
            &[&[6, 5], &[7]],
            |x| x[0].embedding_bag(&indices(x)?, pool.offsets(&offsets).weighted(&x[1])),
            |x| shares.broadcast_mul(&x[1])?.matmul(&x[0].index_select(&indices(x)?, 0)?),
        )?;

        let pairs = |x: &[Tensor]| indices(x)?.narrow(0, 1, 6)?.reshape((3, 2));
        let reference = |x: &[Tensor]| {
            let rows = x[0].index_select(&pairs(x)?.flatten_all()?, 0)?.reshape((3, 2, 2, 4))?;
            if is_mean { rows.mean(1) } else { rows.sum(1) }
        };
        let ours = |x: &[Tensor]| x[0].embedding_bag(&pairs(x)?, pool);
        assert_same_gradients((device, dtype), &[&[6, 2, 4]], ours, reference)?;
    }

    // A frozen table, whose weights are not themselves variables.
    let table = |x: &[Tensor]| random(&[6, 5], x[0].dtype(), x[0].device());
    assert_same_gradients(
        (device, DType::F32),
        &[&[7]],
        |x| table(x)?.embedding_bag(&indices(x)?, Pool::sum().weighted(&x[0].sqr()?)),
        |x| {
            table(x)?
                .index_select(&indices(x)?, 0)?
                .broadcast_mul(&x[0].sqr()?.unsqueeze(1)?)?
                .sum(0)
        },
    )
}

fn the_gradient_is_of_the_indices_as_they_were(device: &Device) -> Result<()> {
    let (table, indices) = (Var::new(&[[1f32], [2.0]], device)?, Tensor::new(&[1u32, 1], device)?);
    let pooled = table.embedding_bag(&indices, Pool::sum())?;
    indices.zero_set()?;
    assert_eq!(values(pooled.backward()?.get(&table).unwrap())?, [0.0, 2.0]);
    Ok(())
}

fn second_derivatives_are_an_error(device: &Device) -> Result<()> {
    let (table, weights) = (Var::new(&[[1f32], [2.0]], device)?, Var::new(&[3f32, 4.0], device)?);
    let indices = Tensor::new(&[1u32, 0], device)?;
    let gradients = table.embedding_bag(&indices, Pool::sum().weighted(&weights))?.backward()?;
    for variable in [&table, &weights] {
        assert_error(
            gradients.get(variable).unwrap().backward(),
            &["embedding_bag", "no gradient"],
        );
    }
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let (table, indices) =
        (random(&[4, 3], DType::F32, device)?, Tensor::new(&[0u32, 3, 1], device)?);
    let sum = |indices: Tensor| table.embedding_bag(&indices, Pool::sum());
    assert_late_error(
        device,
        sum(Tensor::new(&[[0u32, 1], [4, 2]], device)?),
        &["index 4", "0..4"],
    );
    assert_error(sum(Tensor::new(0u32, device)?), &["scalar"]);

    let cut = |offsets: &[i64]| {
        let offsets = tensor(
            &Vec::from_iter(offsets.iter().map(|&it| it as f64)),
            &[offsets.len()],
            DType::I64,
            device,
        )?;
        table.embedding_bag(&indices, Pool::sum().offsets(&offsets))
    };
    assert_error(cut(&[1, 3]), &["first offset is 1"]);
    assert_error(cut(&[0, 2, 1, 3]), &["must not decrease"]);
    assert_error(cut(&[0, 2]), &["got 3", "needs 2"]);
    assert_error(cut(&[0, 9]), &["got 3", "needs 9"]);
    assert_error(cut(&[]), &["one more offset"]);

    for weights in [random(&[2], DType::F32, device)?, random(&[3], DType::U32, device)?] {
        assert_error(
            table.embedding_bag(&indices, Pool::sum().weighted(&weights)),
            &["floats of [3]"],
        );
    }
    assert_error(indices.embedding_bag(&indices, Pool::sum()), &["U32", "to_dtype"]);
    assert_error(Tensor::new(1f32, device)?.embedding_bag(&indices, Pool::sum()), &["scalar"]);
    Ok(())
}
