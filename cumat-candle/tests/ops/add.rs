use std::iter::repeat;
use std::time::Instant;

use candle_core::{DType, Device, Result, Tensor};
use cumat_candle::CumatOps;

use crate::support::*;

on_each_device!(
    matches_a_loop,
    takes_indices_of_every_kind,
    has_the_gradients_of_index_add,
    refuses_bad_input,
    a_late_error_reaches_a_loop_that_never_checks,
);

fn check(base: &Tensor, indices: &Tensor, source: &Tensor, dim: usize) -> Result<()> {
    let (before, places, terms) = (values(base)?, values(indices)?, values(source)?);
    let mut expected = before.clone();
    for (to, from) in lines(base.dims(), dim).iter().zip(lines(source.dims(), dim)) {
        places
            .iter()
            .zip(from)
            .for_each(|(&place, from)| expected[to[place as usize]] += terms[from]);
    }
    let case = (base.layout(), indices.layout(), source.layout(), dim);
    assert_holds(&base.add_at(indices, source, dim)?, &expected, base.dims(), base.dtype(), case);
    assert_eq!(values(base)?, before);
    Ok(())
}

fn matches_a_loop(device: &Device) -> Result<()> {
    for (number, base) in inputs(&NUMBERS, device)?.iter().enumerate() {
        for (dim, &len) in base.dims().iter().enumerate() {
            let mut dims = base.dims().to_vec();
            dims[dim] = if len == 0 || number % 11 == 0 { 0 } else { 6 };
            let indices = below(len as u32, &dims[dim..=dim], DType::U32, device)?;
            let sources = layouts(&dims, base.dtype(), device)?;
            let choice = if base.dtype() == DType::I32 { 0 } else { number % sources.len() };
            check(base, &indices, &sources[choice], dim)?;
        }
    }
    let base = random(&[50, 96], DType::F32, device)?;
    let source = random(&[3000, 96], DType::F32, device)?;
    check(&base, &below(50, &[3000], DType::I64, device)?, &source, 0)
}

fn takes_indices_of_every_kind(device: &Device) -> Result<()> {
    let (base, source) =
        (random(&[4, 3], DType::F32, device)?, random(&[5, 3], DType::F32, device)?);
    for dtype in [DType::U8, DType::U32, DType::I32, DType::I64] {
        for home in [device, &Device::Cpu] {
            let column = below(4, &[5, 2], dtype, home)?.narrow(1, 1, 1)?.squeeze(1)?;
            check(&base, &column, &source, 0)?;
        }
    }
    check(&base, &Tensor::new(2u32, device)?.broadcast_as(5)?, &source, 0)
}

fn has_the_gradients_of_index_add(device: &Device) -> Result<()> {
    let indices = |x: &[Tensor]| Tensor::new(&[2u32, 0, 2, 2, 1, 0], x[0].device());
    for (dtype, dim) in FLOATS.into_iter().flat_map(|dtype| (0..3).map(move |dim| (dtype, dim))) {
        let (base, mut source) = ([3, 4, 5], [3, 4, 5]);
        source[dim] = 6;
        assert_same_gradients(
            (device, dtype),
            &[&base, &source],
            |x| x[0].add_at(&indices(x)?, &x[1], dim),
            |x| x[0].index_add(&indices(x)?, &x[1], dim),
        )?;
    }
    // One variable as both operands, and as the second alone.
    let (on, dims): (_, &[&[usize]]) = ((device, DType::F32), &[&[6, 2]]);
    for base in [Tensor::clone, Tensor::detach] {
        assert_same_gradients(
            on,
            dims,
            |x| base(&x[0]).add_at(&indices(x)?, &x[0], 0),
            |x| base(&x[0]).index_add(&indices(x)?, &x[0], 0),
        )?;
    }
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let (base, source) =
        (random(&[4, 3], DType::F32, device)?, random(&[2, 3], DType::F32, device)?);
    let add = |indices: Tensor| base.add_at(&indices, &source, 0);
    for home in [device, &Device::Cpu] {
        assert_late_error(
            device,
            add(Tensor::new(&[0u32, 4], home)?),
            &["index 4 at position 1", "0..4"],
        );
        assert_late_error(
            device,
            add(Tensor::new(&[-1i64, 0], home)?),
            &["index -1 at position 0"],
        );
        assert_late_error(device, add(Tensor::new(&[0, u32::MAX], home)?), &["index 4294967295"]);
        assert_error(add(Tensor::new(&[0f32, 1.0], home)?), &["F32", "to_dtype"]);
    }
    assert_error(add(Tensor::new(&[[0u32, 1]], device)?), &["[1, 2]", "one dimension"]);
    assert_error(add(Tensor::new(&[0u32], device)?), &["[2, 3]", "must be ([1, 3], F32)"]);
    let indices = Tensor::new(&[0u32, 1], device)?;
    assert_error(base.add_at(&indices, &random(&[2, 3], DType::F64, device)?, 0), &["F64", "F32"]);
    if device.is_cuda() {
        assert_error(base.add_at(&indices, &source.to_device(&Device::Cpu)?, 0), &["to_device"]);
    }
    check(&base, &indices, &source, 0)
}

fn a_late_error_reaches_a_loop_that_never_checks(device: &Device) -> Result<()> {
    let (base, source) = (random(&[4], DType::F32, device)?, random(&[1], DType::F32, device)?);
    let step =
        |index: u32| base.add_at(&Tensor::new(&[index], device)?, &source, 0)?.to_vec1::<f32>();
    let start = Instant::now();
    let indices = [9].into_iter().chain(repeat(0).take_while(|_| start.elapsed().as_secs() < 60));
    assert_error(indices.map(step).collect::<Result<Vec<_>>>(), &["index 9"]);
    step(0).map(drop)
}
