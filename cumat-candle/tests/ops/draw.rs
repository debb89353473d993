use candle_core::{D, DType, Device, Result, Tensor};
use cumat_candle::{CumatOps, Sampler};

use crate::support::*;

on_each_device!(
    temperature_zero_gives_the_first_largest,
    draws_in_proportion,
    takes_an_option_for_each_row,
    goes_on_from_its_seed_on_any_device,
    refuses_bad_input,
);

fn temperature_zero_gives_the_first_largest(device: &Device) -> Result<()> {
    let mut sampler = Sampler::new(0).temperature(0.0);
    let mut all = inputs(&[DType::F16, DType::BF16, DType::F32], device)?;
    all.push(below(50_000, &[2, 128_256], DType::F32, device)?);
    for logits in all {
        for dim in (0..logits.rank()).filter(|&dim| logits.dims()[dim] > 0) {
            let (given, mut dims) = (values(&logits)?, logits.dims().to_vec());
            dims.remove(dim);
            let largest = |line: &Vec<usize>| {
                (0..line.len()).min_by_key(|&token| -given[line[token]] as i64).unwrap() as f64
            };
            let expected = Vec::from_iter(lines(logits.dims(), dim).iter().map(largest));
            let case = (logits.layout(), dim);
            assert_holds(&logits.draw(dim, &mut sampler)?, &expected, &dims, DType::U32, case);
        }
    }
    Ok(())
}

fn draws_in_proportion(device: &Device) -> Result<()> {
    const ROWS: usize = 10_000;
    let logits =
        Tensor::new(&[1f32, 4.0, 0.0, 2.0, 3.0].map(f32::ln), device)?.broadcast_left(ROWS)?;
    let cases = [
        (Sampler::new(1), [1.0, 4.0, 0.0, 2.0, 3.0]),
        (Sampler::new(2).temperature(0.5), [1.0, 16.0, 0.0, 4.0, 9.0]),
        (Sampler::new(3).top_k(3), [0.0, 4.0, 0.0, 2.0, 3.0]),
        (Sampler::new(6).top_k(0), [1.0, 4.0, 0.0, 2.0, 3.0]),
        (Sampler::new(4).top_p(0.6), [0.0, 4.0, 0.0, 0.0, 3.0]),
        (Sampler::new(5).min_p(0.4), [0.0, 4.0, 0.0, 2.0, 3.0]),
    ];
    for (mut sampler, weights) in cases {
        let tokens = logits.draw(D::Minus1, &mut sampler)?.to_vec1::<u32>()?;
        for (token, weight) in (0..).zip(weights) {
            let chance = weight / weights.iter().sum::<f64>();
            let share = tokens.iter().filter(|&&it| it == token).count() as f64 / ROWS as f64;
            let deviation = (chance * (1.0 - chance) / ROWS as f64).sqrt();
            assert!((share - chance).abs() <= 4.0 * deviation, "{token}: {share} by {sampler:?}");
        }
    }
    Ok(())
}

fn takes_an_option_for_each_row(device: &Device) -> Result<()> {
    // Each of the first four rows has one option that leaves only the largest. The last two have none.
    let logits =
        Tensor::new(&[0f32, 0.1, 0.0], device)?.reshape((1, 3, 1))?.broadcast_as((2, 3, 3))?;
    let each = |values: [f64; 6], dtype| tensor(&values, &[2, 3], dtype, device);
    let mut sampler = Sampler::new(9)
        .temperature(&each([0.0, 1.0, 1.0, 1.0, 1.0, 1.0], DType::F64)?)
        .top_k(&each([3.0, 1.0, 3.0, 3.0, 3.0, 0.0], DType::U32)?)
        .top_p(&each([1.0, 1.0, 0.0, 1.0, 1.0, 1.0], DType::F32)?)
        .min_p(&each([0.0, 0.0, 0.0, 1.0, 0.0, 0.0], DType::BF16)?);
    let mut varies = [false; 6];
    for _ in 0..30 {
        let tokens = values(&logits.draw(1, &mut sampler)?)?;
        varies.iter_mut().zip(tokens).for_each(|(varies, token)| *varies |= token != 1.0);
    }
    assert_eq!(varies, [false, false, false, false, true, true]);
    Ok(())
}

fn goes_on_from_its_seed_on_any_device(device: &Device) -> Result<()> {
    let three_draws = |seed, devices: [&Device; 3]| -> Result<Vec<Vec<u32>>> {
        let mut sampler = Sampler::new(seed);
        let draw =
            |device| Tensor::zeros((16, 64), DType::F32, device)?.draw(1, &mut sampler)?.to_vec1();
        devices.into_iter().map(draw).collect()
    };
    let tokens = three_draws(7, [&Device::Cpu; 3])?;
    assert!(tokens[0] != tokens[1] && tokens[1] != tokens[2]);
    assert_eq!(three_draws(7, [device; 3])?, tokens);
    assert_eq!(three_draws(7, [device, &Device::Cpu, device])?, tokens);
    assert_ne!(three_draws(8, [device; 3])?, tokens);
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    for bad in [[f32::NAN, 0.0], [f32::INFINITY, 0.0], [f32::NEG_INFINITY; 2]] {
        let logits = Tensor::new(&[[f32::NEG_INFINITY, 0.0], bad], device)?;
        assert_error(logits.draw(1, &mut Sampler::new(0)), &["draw: row 1", "NaN"]);
        let tokens = logits.draw(1, &mut Sampler::new(0).lenient(true))?;
        assert_eq!(tokens.to_vec1::<u32>()?, [1, u32::MAX]);
    }
    let draw = |mut sampler: Sampler| random(&[2, 3], DType::F32, device)?.draw(1, &mut sampler);
    assert_error(draw(Sampler::new(0).temperature(-1.0)), &["temperature is -1"]);
    assert_error(draw(Sampler::new(0).top_p(1.5)), &["top-p is 1.5"]);
    assert_error(draw(Sampler::new(0).top_p(&Tensor::new(&[1f32, 1.5], device)?)), &["row 1"]);
    assert_error(draw(Sampler::new(0).min_p(&Tensor::new(&[0f32], device)?)), &["min_p", "of [2]"]);
    assert_error(draw(Sampler::new(0).top_k(&Tensor::new(&[1f32, 2.0], device)?)), &["integers"]);
    assert_error(
        random(&[3], DType::F64, device)?.draw(0, &mut Sampler::new(0)),
        &["F64", "to_dtype"],
    );
    assert_error(
        random(&[2, 0], DType::F32, device)?.draw(1, &mut Sampler::new(0)),
        &["no finite logit"],
    );
    Ok(())
}
