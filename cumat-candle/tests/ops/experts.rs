use candle_core::{DType, Device, Result, Tensor};
use cumat_candle::{CumatOps, lend};

use crate::support::*;

on_each_device!(rows_are_grouped_by_expert, a_layer_has_the_gradients_of_a_loop, refuses_bad_input);

/// Two choices for each of six tokens, among four experts.
const CHOICES: [i64; 12] = [2, 0, 0, -1, 3, 2, -1, -1, 0, 2, 3, 0];

fn choices(dtype: DType, device: &Device) -> Result<Tensor> {
    Tensor::from_slice(&CHOICES, (2, 3, 2), &Device::Cpu)?.to_dtype(dtype)?.to_device(device)
}

fn rows_are_grouped_by_expert(device: &Device) -> Result<()> {
    let mut order = Vec::from_iter((0..12).filter(|&choice| CHOICES[choice] >= 0));
    order.sort_by_key(|&choice| CHOICES[choice]);
    for (tokens, dtype) in layouts(&[2, 3, 5], DType::BF16, device)?
        .iter()
        .zip([DType::I64, DType::U32].iter().cycle())
    {
        let (given, mut shares) = (values(tokens)?, bags(&[0; 5], device)?);
        let sent = tokens.dispatch(&choices(*dtype, device)?, &mut shares)?;
        let mut rows =
            Vec::from_iter(order.iter().flat_map(|choice| &given[choice / 2 * 5..][..5]).copied());
        rows.resize(12 * 5, 0.0);
        assert_holds(&sent.rows, &rows, &[12, 5], DType::BF16, tokens.layout());
        assert_eq!(shares.offsets().to_vec().unwrap(), [0, 4, 4, 7, 9]);

        let padding = if *dtype == DType::U32 { f64::from(u32::MAX) } else { -1.0 };
        let position =
            |choice| order.iter().position(|&it| it == choice).map_or(padding, |it| it as f64);
        assert_holds(
            &sent.positions,
            &Vec::from_iter((0..12).map(position)),
            &[2, 3, 2],
            *dtype,
            dtype,
        );
    }
    Ok(())
}

/// Expert `e` multiplies its rows by `e + 1`.
fn a_layer_has_the_gradients_of_a_loop(device: &Device) -> Result<()> {
    let ours = |x: &[Tensor]| {
        let mut shares = bags(&[0; 5], device)?;
        let sent = x[0].dispatch(&choices(DType::I64, device)?, &mut shares)?;
        let experts = Tensor::zeros(12, DType::I64, device)?;
        lend(experts.lent_mut::<i64>(), |mut experts| shares.bag_ids_into(&mut experts))?;
        let factors =
            (experts.to_dtype(DType::F32)? + 1.0)?.to_dtype(x[0].dtype())?.unsqueeze(1)?;
        sent.rows.broadcast_mul(&factors)?.combine(&sent.positions, &x[1])
    };
    let reference = |x: &[Tensor]| {
        let factors = (choices(DType::F64, &Device::Cpu)? + 1.0)?;
        x[0].broadcast_mul(&x[1].mul(&factors)?.sum_keepdim(2)?)
    };
    for dtype in [DType::F16, DType::BF16, DType::F32] {
        assert_same_gradients((device, dtype), &[&[2, 3, 5], &[2, 3, 2]], ours, reference)?;
    }
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let (tokens, mut shares) = (random(&[2, 4], DType::F32, device)?, bags(&[0; 5], device)?);
    let mut send = |experts: Tensor| tokens.dispatch(&experts, &mut shares);
    assert_late_error(device, send(Tensor::new(&[[0u32], [12]], device)?), &["12"]);
    assert_error(send(Tensor::new(&[0u32, 1], device)?), &["dispatch", "[2]", "[2, 4]"]);
    assert_error(send(Tensor::new(&[[0f32], [1.0]], device)?), &["F32", "to_dtype"]);

    let (positions, weights) =
        (Tensor::new(&[[0u32, 7]], device)?, Tensor::new(&[[1f32, 1.0]], device)?);
    assert_late_error(device, tokens.combine(&positions, &weights), &["7"]);
    assert_error(tokens.combine(&positions, &weights.t()?), &["combine", "floats of [1, 2]"]);
    assert_error(tokens.flatten_all()?.combine(&positions, &weights), &["two dimensions"]);
    Ok(())
}
