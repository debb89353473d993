use std::thread;

use candle_core::{DType, Device, Result, Tensor};
use cumat::{Axis, F8E4M3, Matrix, Per, Quantised, Scales, bf16, op};
use cumat_candle::{CumatOps, Scan, lend};
use cumat_example_kernels::functions::swiglu;

use crate::support::*;

on_each_device!(
    a_view_has_the_rows_of_any_tensor,
    a_write_changes_only_the_tensor,
    parts_of_one_storage_can_be_lent_together,
    a_users_function_runs_on_tensors,
    rows_are_written_to_an_fp8_cache,
    work_on_cumats_own_stream_keeps_its_place,
    refuses_bad_input,
);

fn a_view_has_the_rows_of_any_tensor(device: &Device) -> Result<()> {
    for tensor in
        inputs(&[DType::F64], device)?.into_iter().chain([random(&[], DType::F64, device)?])
    {
        let (cols, rows) = tensor
            .dims()
            .split_last()
            .map_or((1, 1), |(&cols, rest)| (cols, rest.iter().product()));
        let found = lend(tensor.lent::<f64>(), |view| Ok((view.shape(), view.to_vec()?)))?;
        assert_eq!(found, ((rows, cols), values(&tensor)?), "{:?}", tensor.layout());
    }
    let parts = [Tensor::new(&[1i64, -1], device)?, Tensor::new(&[3i64], device)?];
    let all = Vec::from_iter(parts.iter().map(|it| it.lent::<u64>()));
    let joined = lend(all, |parts| cumat::concat_cols(&Vec::from_iter(&parts))?.to_vec())?;
    assert_eq!(joined, [1, u64::MAX, 3]);
    Ok(())
}

fn a_write_changes_only_the_tensor(device: &Device) -> Result<()> {
    let whole = Tensor::zeros((2, 2, 3), DType::U32, device)?;
    let fill = |part: Tensor, values: &[u32]| {
        lend(part.lent_mut::<u32>(), |mut view| view.copy_from_slice(values))
    };
    fill(whole.narrow(2, 1, 1)?, &[1, 2, 3, 4])?;
    fill(whole.get(1)?.narrow(1, 0, 2)?.t()?, &[5, 6, 7, 8])?;
    assert_eq!(whole.to_vec3::<u32>()?, [[[0, 1, 0], [0, 2, 0]], [[5, 7, 0], [6, 8, 0]]]);
    Ok(())
}

fn parts_of_one_storage_can_be_lent_together(device: &Device) -> Result<()> {
    let whole = Tensor::new(&[[1f32, 2.0], [0.0, 0.0], [0.0, 0.0]], device)?;
    let [first, second, third] = [whole.get(0)?, whole.get(1)?, whole.get(2)?];
    let operands = (
        third.lent_mut::<f32>(),
        first.lent::<f32>(),
        first.lent::<f32>(),
        second.lent_mut::<f32>(),
    );
    lend(operands, |(mut third, first, again, mut second)| {
        first.prefix_sum_into(cumat::Scan::along_rows(), &mut second)?;
        third.copy_from(&again)
    })?;
    assert_eq!(whole.to_vec2::<f32>()?, [[1.0, 2.0], [1.0, 3.0], [1.0, 2.0]]);
    Ok(())
}

fn a_users_function_runs_on_tensors(device: &Device) -> Result<()> {
    let both = random(&[2, 3, 40], DType::BF16, device)?;
    let (gate, up, out) = (
        both.narrow(2, 0, 20)?,
        both.narrow(2, 20, 20)?,
        Tensor::zeros((2, 3, 20), DType::BF16, device)?,
    );
    lend(
        (gate.lent::<bf16>(), up.lent::<bf16>(), out.lent_mut::<bf16>()),
        |(gate, up, mut out)| out.map_from(&swiglu, (&gate, &up)),
    )?;
    for ((gate, up), found) in values(&gate)?.into_iter().zip(values(&up)?).zip(values(&out)?) {
        let expected = gate / (1.0 + (-gate).exp()) * up;
        assert!((found - expected).abs() <= expected.abs() / 128.0, "{found}, not {expected}");
    }
    Ok(())
}

fn rows_are_written_to_an_fp8_cache(device: &Device) -> Result<()> {
    let (codes, scales) =
        (Tensor::zeros((4, 2), DType::F8E4M3, device)?, Tensor::zeros((4, 1), DType::F32, device)?);
    let (keys, slots) = (Tensor::new(&[[896f32, -8.0]], device)?, Tensor::new(&[2u32], device)?);
    let operands = (
        codes.lent_mut::<F8E4M3>(),
        scales.lent_mut::<f32>(),
        slots.lent::<u32>(),
        keys.lent::<f32>(),
    );
    lend(operands, |(codes, scales, slots, keys)| {
        Quantised::new(codes, Scales::found(scales, Per::Row))?.scatter_rows(&slots, &keys)
    })?;
    assert_eq!(
        values(&codes.to_device(&Device::Cpu)?.to_dtype(DType::F32)?)?,
        [0.0, 0.0, 0.0, 0.0, 448.0, -4.0, 0.0, 0.0]
    );
    assert_eq!(values(&scales)?, [0.0, 0.0, 2.0, 0.0]);
    Ok(())
}

/// The sum runs on another stream than candle's, after candle's write and before its next.
fn work_on_cumats_own_stream_keeps_its_place(device: &Device) -> Result<()> {
    let (own, len) =
        (cumat_candle::cumat_device(device)?, if device.is_cuda() { 1 << 24 } else { 100 });
    let mut sums = Matrix::<i64>::zeros(&own, (8, 1)).unwrap();
    for level in 0..8i64 {
        let terms = Tensor::new(level, device)?.broadcast_as(len)?.contiguous()?;
        lend(terms.lent::<i64>(), |terms| {
            terms.reduce_into(Axis::Rows, op::Sum, &mut sums.row_mut(level as usize)?)
        })?;
        terms.zero_set()?;
    }
    assert_eq!(sums.to_vec().unwrap(), Vec::from_iter((0..8i64).map(|level| level * len as i64)));
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let x = random(&[3, 4, 5], DType::F32, device)?;
    assert_error(lend(x.lent::<f64>(), |_| Ok(())), &["lend", "F32", "F64", "to_dtype"]);
    for uneven in [x.narrow(1, 0, 2)?, x.get(0)?.broadcast_left(2)?] {
        assert_error(lend(uneven.lent_mut::<f32>(), |_| Ok(())), &["in place", "evenly"]);
    }
    let (left, right) = (x.narrow(2, 0, 2)?, x.narrow(2, 2, 2)?);
    assert_error(lend((x.lent::<f32>(), x.lent_mut::<f32>()), |_| Ok(())), &["overlaps"]);
    assert_error(
        lend((left.lent_mut::<f32>(), right.lent_mut::<f32>()), |_| Ok(())),
        &["split its view"],
    );
    assert_error(
        lend(x.lent_mut::<f32>(), |_| Ok(x.prefix_sum(2, Scan::inclusive())))?,
        &["within `lend`"],
    );
    assert_error(lend(x.lent::<f32>(), |x| x.gather_rows(&[99]).map(drop)), &["gather_rows", "99"]);
    if device.is_cuda() {
        let elsewhere = x.to_device(&Device::Cpu)?;
        assert_error(lend((x.lent::<f32>(), elsewhere.lent::<f32>()), |_| Ok(())), &["to_device"]);
    }
    lend(x.lent_mut::<f32>(), |mut x| x.fill(1.0))
}

/// If each locked the tensors in the order that it names them, they would hang.
#[test]
fn threads_may_name_tensors_in_any_order() -> Result<()> {
    let [a, b] =
        [Tensor::ones(64, DType::F32, &Device::Cpu)?, Tensor::zeros(64, DType::F32, &Device::Cpu)?];
    let copy = |from: &Tensor, to: &Tensor| {
        (0..2000).try_for_each(|_| {
            lend((to.lent_mut::<f32>(), from.lent::<f32>()), |(mut to, from)| to.copy_from(&from))
        })
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| copy(&a, &b));
        copy(&b, &a).and(other.join().unwrap())
    })?;
    assert_eq!(values(&a)?, values(&b)?);
    Ok(())
}

/// A result has candle's stream as its home, and must keep it alive.
#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs the `cuda` feature")]
fn a_matrix_may_outlive_candles_device() {
    let _shared = GPU.read();
    let make = || {
        let device = Device::new_cuda_with_stream(0).unwrap();
        run(&device, |device| {
            lend(Tensor::new(&[1u32, 2], device)?.lent::<u32>(), |it| it.to_matrix())
        })
    };
    let matrix = thread::spawn(make).join().unwrap();
    assert_eq!(matrix.prefix_sum(cumat::Scan::along_rows()).unwrap().to_vec().unwrap(), [1, 3]);
}
