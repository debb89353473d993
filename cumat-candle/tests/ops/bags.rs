use candle_core::{DType, Device, Result, Tensor, Var};
use cumat_candle::{CumatOps, Reduce, Running, Scan};

use crate::scan::scan_of;
use crate::support::*;

on_each_device!(
    reductions_have_the_values_and_gradients_of_candles,
    the_first_of_equal_extremes_gets_the_gradient,
    softmax_has_the_values_and_gradients_of_candles,
    scans_begin_anew_in_each_bag,
    takes_any_layout,
    refuses_bad_input,
);

/// Of nine slices, the first and the last are in no bag.
const OFFSETS: [u32; 6] = [1, 1, 5, 6, 8, 8];
const DIMS: [&[usize]; 3] = [&[9], &[9, 33], &[9, 2, 3]];

fn slices(x: &Tensor, offsets: &[u32]) -> Result<Vec<Tensor>> {
    offsets.windows(2).map(|bag| x.narrow(0, bag[0] as usize, (bag[1] - bag[0]) as usize)).collect()
}

/// Joins what `work` makes of each bag's slices, with zeros for those in no bag.
fn within(x: &Tensor, work: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let parts = slices(x, &OFFSETS)?
        .iter()
        .filter(|it| it.elem_count() > 0)
        .map(work)
        .collect::<Result<Vec<_>>>()?;
    Tensor::cat(&parts, 0)?.pad_with_zeros(0, 1, 1)
}

fn reductions_have_the_values_and_gradients_of_candles(device: &Device) -> Result<()> {
    let bags = bags(&OFFSETS, device)?;
    // candle shares the gradient among equal extremes, so each slice gets a step of its own.
    let distinct = |x: &Tensor| {
        let steps = Tensor::arange(0u32, 9, x.device())?.to_dtype(x.dtype())?;
        x.transpose(0, x.rank() - 1)?.broadcast_add(&(steps / 16.0)?)?.transpose(0, x.rank() - 1)
    };
    for how in [Reduce::Sum, Reduce::Mean, Reduce::Min, Reduce::Max] {
        let of_bag = |bag: Tensor| match how {
            _ if bag.dim(0)? == 0 => {
                Tensor::zeros([&[1], &bag.dims()[1..]].concat(), bag.dtype(), bag.device())
            }
            Reduce::Sum => bag.sum_keepdim(0),
            Reduce::Mean => bag.mean_keepdim(0),
            Reduce::Min => bag.min_keepdim(0),
            _ => bag.max_keepdim(0),
        };
        for (dtype, dims) in FLOATS.into_iter().flat_map(|dtype| DIMS.map(|dims| (dtype, dims))) {
            assert_same_gradients(
                (device, dtype),
                &[dims],
                |x| distinct(&x[0])?.reduce_bags(&bags, how),
                |x| {
                    let results = slices(&distinct(&x[0])?, &OFFSETS)?.into_iter().map(of_bag);
                    Tensor::cat(&results.collect::<Result<Vec<_>>>()?, 0)
                },
            )?;
        }
    }
    Ok(())
}

fn the_first_of_equal_extremes_gets_the_gradient(device: &Device) -> Result<()> {
    let (x, bags) = (Var::new(&[1f32, 5.0, 5.0, 1.0], device)?, bags(&[0, 4], device)?);
    for (how, expected) in
        [(Reduce::Max, [0.0, 1.0, 0.0, 0.0]), (Reduce::Min, [1.0, 0.0, 0.0, 0.0])]
    {
        assert_eq!(values(x.reduce_bags(&bags, how)?.backward()?.get(&x).unwrap())?, expected);
    }
    Ok(())
}

fn softmax_has_the_values_and_gradients_of_candles(device: &Device) -> Result<()> {
    let bags = bags(&OFFSETS, device)?;
    for (dtype, dims) in FLOATS.into_iter().flat_map(|dtype| DIMS.map(|dims| (dtype, dims))) {
        assert_same_gradients(
            (device, dtype),
            &[dims],
            |x| (&x[0] / 4.0)?.softmax_bags(&bags),
            |x| within(&(&x[0] / 4.0)?, |bag| candle_nn::ops::softmax(bag, 0)),
        )?;
        assert_same_gradients(
            (device, dtype),
            &[dims],
            |x| within(&(&x[0] / 4.0)?.log_softmax_bags(&bags)?, |bag| Ok(bag.clone())),
            |x| within(&(&x[0] / 4.0)?, |bag| candle_nn::ops::log_softmax(bag, 0)),
        )?;
    }
    let x = Var::ones(9, DType::F32, device)?;
    let logs = x.log_softmax_bags(&bags)?;
    assert_eq!(values(&logs)?[8], f64::NEG_INFINITY);
    assert_eq!(values(logs.backward()?.get(&x).unwrap())?[8], 0.0);
    Ok(())
}

fn scans_begin_anew_in_each_bag(device: &Device) -> Result<()> {
    let bags = bags(&OFFSETS, device)?;
    for (dims, exclusive, reverse) in (0..12).map(|it| (DIMS[it % 3], it % 2 == 0, it % 4 < 2)) {
        let of_bag = |bag: Tensor| {
            let before =
                if exclusive == reverse { bag.cumsum(0)? } else { (bag.cumsum(0)? - &bag)? };
            if reverse { bag.sum_keepdim(0)?.broadcast_sub(&before) } else { Ok(before) }
        };
        assert_same_gradients(
            (device, DType::F32),
            &[dims],
            |x| x[0].scan_bags(&bags, scan_of(exclusive, reverse), Running::Sum),
            // What lies before the first bag, or after the last, is scanned as one more.
            |x| {
                Tensor::cat(
                    &slices(&x[0], &[0, 1, 5, 6, 8, 9])?
                        .into_iter()
                        .map(of_bag)
                        .collect::<Result<Vec<_>>>()?,
                    0,
                )
            },
        )?;
    }
    let keys = Tensor::new(&[9i64, 2, 1, 4, 3, -1, 7, 5, 0], device)?;
    assert_eq!(
        keys.scan_bags(&bags, Scan::inclusive(), Running::Max)?.to_vec1::<i64>()?,
        [9, 2, 2, 4, 4, -1, 7, 7, 0]
    );
    Ok(())
}

fn takes_any_layout(device: &Device) -> Result<()> {
    for x in inputs(&FLOATS, device)? {
        let (len, given) = (x.dims()[0], values(&x)?);
        let (offsets, cols) = ([0, len / 3, len / 3, len], x.dims()[1..].iter().product());
        let sum = |bag: &[usize], col: usize| {
            (bag[0]..bag[1]).map(|row| given[row * cols + col]).sum::<f64>()
        };
        let expected = Vec::from_iter(
            offsets.windows(2).flat_map(|bag| (0..cols).map(move |col| sum(bag, col))),
        );
        let sums = x.reduce_bags(&bags(&offsets.map(|it| it as u32), device)?, Reduce::Sum)?;
        assert_holds(&sums, &expected, &[&[3], &x.dims()[1..]].concat(), x.dtype(), x.layout());
    }
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let (bags, sum) = (bags(&[0, 7], device)?, Reduce::Sum);
    assert_late_error(
        device,
        random(&[3], DType::F32, device)?.reduce_bags(&bags, sum),
        &["7", "3"],
    );
    assert_error(random(&[], DType::F32, device)?.softmax_bags(&bags), &["softmax_bags", "scalar"]);
    assert_error(random(&[7], DType::I64, device)?.reduce_bags(&bags, sum), &["I64", "to_dtype"]);
    Ok(())
}
