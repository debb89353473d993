use std::fmt::Debug;

use crate::{
    Align, Castable, HostMatrix, Layout, Lenient, Matrix, Order, PackPlan, Result, bf16, f16,
};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    gathers_and_copies_between_any_layouts,
    fetches_from_the_host,
    gathers_and_fetches_at_every_offset,
    packs_and_unpacks,
    rounds_to_nearest_even,
    a_plan_takes_a_new_scale_and_type_at_each_call,
    bad_input_changes_nothing,
);

trait Float: Castable + Debug + Into<f32> {
    fn round(value: f32) -> Self;
}

impl Float for f32 {
    fn round(value: f32) -> Self {
        value
    }
}

impl Float for f16 {
    fn round(value: f32) -> Self {
        Self::from_f32(value)
    }
}

impl Float for bf16 {
    fn round(value: f32) -> Self {
        Self::from_f32(value)
    }
}

macro_rules! for_each_pair {
    ($test:ident $arguments:tt) => {{
        for_each_pair!($test $arguments f32)?;
        for_each_pair!($test $arguments f16)?;
        for_each_pair!($test $arguments bf16)
    }};
    ($test:ident $arguments:tt $from:ty) => {{
        $test::<$from, f32> $arguments?;
        $test::<$from, f16> $arguments?;
        $test::<$from, bf16> $arguments
    }};
}

fn scaled<I: Float, O: Float>(values: &[I], scale: f32) -> Vec<O> {
    values.iter().map(|&value| O::round(value.into() * scale)).collect()
}

/// Compares bits, but for those of a NaN.
#[track_caller]
fn assert_alike<T: Float>(found: &[T], expected: &[T], context: impl Debug) {
    let plain = |values: &[T]| {
        Vec::from_iter(
            values.iter().map(|&it| it.into()).map(|it| if it.is_nan() { f32::NAN } else { it }),
        )
    };
    assert_same(&plain(found), &plain(expected), context);
}

fn gathered<I: Float, O: Float>(table: &[I], cols: usize, indices: &[i32], scale: f32) -> Vec<O> {
    let row = |&index: &i32| match table.chunks(cols).nth(index as usize) {
        Some(row) => scaled(row, scale),
        None => vec![O::zeroed(); cols],
    };
    indices.iter().flat_map(row).collect()
}

fn gathers_and_copies_between_any_layouts(device: &Target) -> Result<()> {
    fn run<I: Float, O: Float>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..20 {
            let (shape @ (len, cols), scale) = (random_shape(rng, 6000), 4.0 * rng.f32() - 2.0);
            let src = Placed::<I>::random(device, rng, shape)?;
            let mut dst = Placed::<O>::random(device, rng, shape)?;
            src.view().scaled_into(scale, &mut dst.view_mut())?;
            assert_alike(&dst.read(src.layout), &scaled(&src.initial(), scale), src.layout);

            let indices = Vec::from_iter((0..len).map(|_| rng.i32(-1..len as i32 + 1)));
            let list = Matrix::from_slice(device, (1, len), &indices)?;
            src.view().gather_rows_scaled_into(
                &Lenient::new(&list)?,
                scale,
                &mut dst.view_mut(),
            )?;
            let expected = gathered(&src.initial(), cols, &indices, scale);
            assert_alike(&dst.read(src.layout), &expected, (src.layout, dst.layout));
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    for_each_pair!(run(device, rng))
}

fn fetches_from_the_host(device: &Target) -> Result<()> {
    fn run<I: Float, O: Float>(device: &Target, rng: &mut Rng) -> Result<()> {
        for (len, cols) in [(9000, 3), (40, 429), (30, 64), (2, 20_001)] {
            let values = random_values::<I>(rng, len * cols);
            let indices = Vec::from_iter((0..len).map(|_| rng.i32(0..len as i32)));
            let table = HostMatrix::from_vec(device, (len, cols), values.clone())?;
            let found = table.gather_rows_scaled::<O>(&indices, 0.3)?.to_vec()?;
            assert_alike(&found, &gathered(&values, cols, &indices, 0.3), cols);

            let mut dst = Placed::<O>::random(device, rng, (len, cols))?;
            dst.view_mut().gather_rows_scaled_from_slice(&values, &indices, -7.0)?;
            assert_alike(&dst.read(cols), &gathered(&values, cols, &indices, -7.0), dst.layout);
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(2);
    for_each_pair!(run(device, rng))
}

/// The source has one row or two, and ends where its buffer does. One index is out of range.
fn gathers_and_fetches_at_every_offset(device: &Target) -> Result<()> {
    fn run<I: Float, O: Float>(device: &Target, rng: &mut Rng) -> Result<()> {
        let indices = [1, 0, -1];
        let list = Matrix::from_slice(device, (1, 3), &indices)?;
        for (from, to) in (0..8).flat_map(|from| (0..8).map(move |to| (from, to))) {
            let (rows, cols, on_host) = (rng.usize(1..3), rng.usize(32..50), rng.u8(..3) == 0);
            let layout = Layout::new(Order::RowMajor, from, (rows, cols), cols + rng.usize(..2))?;
            let src = Placed::<I>::over(device, layout, random_values(rng, layout.end()), on_host)?;
            let layout = Layout::new(Order::RowMajor, 8 + to, (3, cols), cols + rng.usize(..3))?;
            let guarded = random_values::<O>(rng, layout.end() + 8);
            let mut dst = Placed::over(device, layout, guarded, false)?;
            src.view().gather_rows_scaled_into(&Lenient::new(&list)?, -1.5, &mut dst.view_mut())?;
            let context = (src.layout, dst.layout, on_host);
            assert_alike(
                &dst.read(context),
                &gathered(&src.initial(), cols, &indices, -1.5),
                context,
            );
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(4);
    for_each_pair!(run(device, rng))
}

fn packs_and_unpacks(device: &Target) -> Result<()> {
    fn run<I: Float, O: Float>(device: &Target, rng: &mut Rng) -> Result<()> {
        for (count, align) in [(3, Align::NONE), (40, Align::bytes(64))] {
            let mut shapes = Vec::from_iter((0..count).map(|_| random_shape(rng, 2000)));
            (shapes[0], shapes[1]) = ((24, 64), (0, 5));
            let parts = shapes.iter().map(|&shape| Placed::<I>::random(device, rng, shape));
            let mut parts = parts.collect::<Result<Vec<_>>>()?;
            let plan = PackPlan::<O>::new(device, &shapes, align)?;
            let mut packed = Placed::random(device, rng, (1, plan.packed_len()))?;
            let views = Vec::from_iter(parts.iter().map(Placed::view));
            plan.pack_scaled_into(&views, 0.7, &mut packed.view_mut())?;
            let mut expected = vec![O::zeroed(); plan.packed_len()];
            for (part, range) in parts.iter().zip(plan.ranges()) {
                expected[range.clone()].copy_from_slice(&scaled(&part.initial(), 0.7));
            }
            assert_alike(&packed.read(align), &expected, align);

            let mut views = Vec::from_iter(parts.iter_mut().map(Placed::view_mut));
            plan.unpack_scaled_into(&packed.view(), 3.0, &mut views)?;
            for (part, range) in parts.iter().zip(plan.ranges()) {
                assert_alike(
                    &part.read(align),
                    &scaled(&expected[range.clone()], 3.0),
                    part.layout,
                );
            }
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(3);
    for_each_pair!(run(device, rng))
}

/// The expected bits are from the definition of each format.
fn rounds_to_nearest_even(device: &Target) -> Result<()> {
    let tiny = 2f32.powi(-25);
    let values = [2049.0, 2051.0, 2049.01, 65519.0, 65520.0, tiny, 3.0 * tiny, -0.0];
    let halves = Matrix::from_slice(device, (1, 8), &values)?.scaled::<f16>(1.0)?.to_vec()?;
    let expected = [0x6800, 0x6802, 0x6801, 0x7bff, 0x7c00, 0, 2, 0x8000];
    assert_same(&halves, &expected.map(f16::from_bits), "f16");

    let values = [0x3f80_8000, 0x3f81_8000, 0x3f80_8001, 0x7f7f_ffff, 0x0001_8000, 0x7f80_0001];
    let values = Matrix::from_slice(device, (1, 6), &values.map(f32::from_bits))?;
    let expected = [0x3f80, 0x3f82, 0x3f81, 0x7f80, 2, 0x7fc0].map(bf16::from_bits);
    assert_alike(&values.scaled::<bf16>(1.0)?.to_vec()?, &expected, "bf16");
    Ok(())
}

/// With this many parts, the plan keeps a table on the device.
fn a_plan_takes_a_new_scale_and_type_at_each_call(device: &Target) -> Result<()> {
    let ones = Matrix::from_slice(device, (100, 1), &[1.0f32; 100])?;
    let parts = (0..100).map(|row| ones.row(row)).collect::<Result<Vec<_>>>()?;
    let plan = PackPlan::new(device, &[(1, 1); 100], Align::NONE)?;
    let mut packed = plan.pack_scaled(&parts, 2.0)?;
    for scale in [Some(3.0), Some(4.0), None, Some(5.0)] {
        match scale {
            Some(scale) => plan.pack_scaled_into(&parts, scale, &mut packed)?,
            None => plan.pack_into(&parts, &mut packed)?,
        }
        assert_eq!(packed.to_vec()?, [scale.unwrap_or(1.0); 100]);
    }
    assert_eq!(plan.unpack_scaled::<f16>(&packed, 0.5)?[99].to_vec()?, [f16::from_f32(2.5)]);
    Ok(())
}

fn bad_input_changes_nothing(device: &Target) -> Result<()> {
    let src = Matrix::<f32>::zeros(device, (2, 1))?;
    let mut dst = Matrix::from_slice(device, (1, 1), &[f16::ONE])?;
    let foreign = Matrix::<f32>::zeros(&Target::small_tiles(0), (1, 1))?;
    let plan = PackPlan::new(device, &[(1, 1)], Align::NONE)?;
    assert_error(src.gather_rows_scaled_into(&[2], 1.0, &mut dst), &["scaled_into", "index 2"]);
    assert_error(src.gather_rows_scaled_into(&[0, 1], 1.0, &mut dst), &["must be 2 x 1"]);
    assert_error(foreign.gather_rows_scaled_into(&[0], 1.0, &mut dst), &["one device"]);
    assert_error(src.scaled_into(1.0, &mut dst), &["must be 2 x 1"]);
    assert_error(foreign.scaled_into(1.0, &mut dst), &["one device"]);
    assert_error(dst.gather_rows_scaled_from_slice(&[0f32], &[1], 1.0), &["index 1"]);
    assert_error(plan.pack_scaled_into(&[&src], 1.0, &mut dst), &["part 0 is 2 x 1"]);
    assert_eq!(dst.to_vec()?, [f16::ONE]);
    assert_eq!(src.cols(..0)?.gather_rows_scaled::<bf16>(&[1], 1.0)?.shape(), (1, 0));
    assert_eq!(src.rows(..0)?.scaled::<bf16>(1.0)?.shape(), (0, 1));
    Ok(())
}
