use candle_core::{D, DType, Device, Result, Tensor, Var};
use cumat_candle::{CumatOps, Running, Scan};

use crate::support::*;

on_each_device!(
    matches_a_loop,
    takes_large_tensors,
    has_the_gradient_of_cumsum,
    other_scans_match_a_loop,
    a_recurrence_has_the_values_and_gradients_of_a_loop,
    refuses_bad_input
);

pub fn scan_of(exclusive: bool, reverse: bool) -> Scan {
    let scan = if exclusive { Scan::exclusive() } else { Scan::inclusive() };
    if reverse { scan.reverse() } else { scan }
}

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
    let scan = scan_of(exclusive, reverse);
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

fn other_scans_match_a_loop(device: &Device) -> Result<()> {
    type Combine = fn(f64, f64) -> f64;
    let operators: [(_, Combine); 3] =
        [(Running::Min, f64::min), (Running::Max, f64::max), (Running::Product, |a, b| a * b)];
    for (number, terms) in inputs(&NUMBERS, device)?.iter().enumerate() {
        let (given, reverse) = (values(terms)?, number % 2 == 1);
        for (dim, (running, combine)) in
            (0..terms.rank()).flat_map(|dim| operators.map(|it| (dim, it)))
        {
            // Longer products would not be exact in every dtype.
            if running == Running::Product && terms.dims()[dim] > 5 {
                continue;
            }
            let mut expected = given.clone();
            for mut line in lines(terms.dims(), dim) {
                if reverse {
                    line.reverse();
                }
                line.windows(2)
                    .for_each(|it| expected[it[1]] = combine(expected[it[0]], given[it[1]]));
            }
            let (found, case) = (
                terms.scan(dim, scan_of(false, reverse), running)?,
                (terms.layout(), dim, running),
            );
            assert_holds(&found, &expected, terms.dims(), terms.dtype(), case);
        }
    }
    let maxima = Var::new(&[1f32, 2.0], device)?.scan(0, Scan::inclusive(), Running::Max)?;
    assert_error(maxima.backward(), &["scan", "no gradient"]);
    Ok(())
}

fn a_recurrence_has_the_values_and_gradients_of_a_loop(device: &Device) -> Result<()> {
    let by_steps = |x: &[Tensor], dim, exclusive, reverse| {
        let (mut state, mut states) = (x[0].narrow(dim, 0, 1)?.zeros_like()?, Vec::new());
        let len = x[0].dim(dim)?;
        for step in (0..len).map(|step| if reverse { len - 1 - step } else { step }) {
            let next = (((x[1].narrow(dim, step, 1)? + 1.0)? / 8.0)?.mul(&state)?
                + x[0].narrow(dim, step, 1)?)?;
            states.insert(
                if reverse { 0 } else { states.len() },
                if exclusive { state } else { next.clone() },
            );
            state = next;
        }
        Tensor::cat(&states, dim)
    };
    let small = (0..12).map(|it| ([3, 4, 5], it % 3, FLOATS[it % 4], it % 2 == 0, it % 4 < 2));
    // Slices this large are scanned one by one, where they lie.
    for (dims, dim, dtype, exclusive, reverse) in
        small.chain([([2, 3, 50_000], 1, DType::F32, false, true)])
    {
        assert_same_gradients(
            (device, dtype),
            &[&dims, &dims],
            |x| x[0].recurrence(&((&x[1] + 1.0)? / 8.0)?, dim, scan_of(exclusive, reverse)),
            |x| by_steps(x, dim, exclusive, reverse),
        )?;
    }
    let (terms, factors) = (random(&[3], DType::F32, device)?, random(&[4], DType::F32, device)?);
    assert_error(terms.recurrence(&factors, 0, Scan::inclusive()), &["recurrence", "[4]", "[3]"]);
    Ok(())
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
