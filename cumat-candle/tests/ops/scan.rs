use candle_core::{D, DType, Device, Result, Tensor};
use cumat_candle::{CumatOps, Scan};

use crate::support::*;

on_each_device!(matches_a_loop, takes_large_tensors, has_the_gradient_of_cumsum, refuses_bad_input);

fn check(terms: &Tensor, dim: usize, exclusive: bool, reverse: bool) -> Result<()> {
    let (given, mut expected) = (values(terms)?, vec![0.0; terms.elem_count()]);
    for mut line in lines(terms.dims(), dim) {
        if reverse {
            line.reverse();
        }
        line.iter().fold(0.0, |before, &place| {
            expected[place] = if exclusive { before } else { before + given[place] };
            before + given[place]
        });
    }
    let scan = if exclusive { Scan::exclusive() } else { Scan::inclusive() };
    let scan = if reverse { scan.reverse() } else { scan };
    let case = (terms.layout(), dim, scan);
    assert_holds(&terms.prefix_sum(dim, scan)?, &expected, terms.dims(), terms.dtype(), case);
    Ok(())
}

fn matches_a_loop(device: &Device) -> Result<()> {
    for (number, terms) in inputs(&NUMBERS, device)?.iter().enumerate() {
        for dim in 0..terms.rank() {
            check(terms, dim, number % 2 == 1, number % 3 == 1)?;
        }
    }
    let windows = random(&[20], DType::F32, device)?.unfold(0, 4, 2)?;
    (0..2).try_for_each(|dim| check(&windows, dim, false, false))
}

fn takes_large_tensors(device: &Device) -> Result<()> {
    check(&random(&[2, 128_256], DType::F32, device)?, 1, false, false)?;
    // Slices this large are summed one by one, where they lie.
    let stack = random(&[3, 1030, 129], DType::F32, device)?.narrow(0, 1, 2)?;
    check(&stack, 1, true, true)
}

fn has_the_gradient_of_cumsum(device: &Device) -> Result<()> {
    for (dtype, dim) in FLOATS.into_iter().flat_map(|dtype| (0..3).map(move |dim| (dtype, dim))) {
        let (on, dims): (_, &[&[usize]]) = ((device, dtype), &[&[3, 4, 5]]);
        let ours = |scan| move |x: &[Tensor]| x[0].prefix_sum(dim, scan);
        let cumsum = |x: &[Tensor]| x[0].cumsum(dim);
        assert_same_gradients(on, dims, ours(Scan::inclusive()), cumsum)?;
        assert_same_gradients(on, dims, ours(Scan::exclusive()), |x| cumsum(x)? - &x[0])?;
        let after = |x: &[Tensor]| x[0].sum_keepdim(dim)?.broadcast_sub(&cumsum(x)?);
        assert_same_gradients(on, dims, ours(Scan::exclusive().reverse()), after)?;
    }
    let spread = |x: &[Tensor]| x[0].broadcast_as((3, 4));
    assert_same_gradients(
        (device, DType::F32),
        &[&[3, 1]],
        |x| spread(x)?.prefix_sum(1, Scan::inclusive()),
        |x| spread(x)?.contiguous()?.cumsum(1),
    )
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let sum = |terms: Tensor| terms.prefix_sum(D::Minus1, Scan::inclusive());
    assert_error(sum(random(&[], DType::F32, device)?), &["prefix_sum", "out of range"]);
    assert_error(sum(random(&[3], DType::U8, device)?), &["prefix_sum", "U8", "to_dtype"]);
    let endless = random(&[1], DType::F32, device)?.broadcast_as(1 << 62)?;
    assert_error(sum(endless), &["prefix_sum", "does not fit in memory"]);

    let repeated = random(&[1], DType::I32, device)?.broadcast_as(3)?;
    if device.is_cuda() {
        assert_error(sum(repeated), &["I32", "use I64"]);
    }
    Ok(())
}
