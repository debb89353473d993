use std::fmt::Debug;

use crate::tests::runtime::streams::busy;
use crate::{ForeignViewMut, Layout, Order, Align, Matrix, PackPlan, Pod, Result};
use fastrand::Rng;

use crate::tests::support::*;

conformance!(
    a_repeated_pack_follows_new_buffers_at_old_addresses,
    offsets_never_change,
    packs_and_unpacks_any_layouts,
    takes_the_callers_ranges,
    parts_are_viewed_in_place,
    a_reused_plan_follows_parts_that_move,
    packs_more_parts_than_a_grid_has_rows,
    bad_plans_and_parts_change_nothing,
);

fn offsets_never_change(device: &Target) -> Result<()> {
    let shapes = [(1, 129), (16, 32), (513, 1), (3, 9)];
    let plan = PackPlan::<f32>::new(device, &shapes, Align::bytes(512))?;
    assert_eq!(plan.ranges(), [0..129, 256..768, 768..1281, 1408..1435]);
    assert_eq!(plan.packed_len(), 1435);
    let plan = PackPlan::<f32>::new(device, &shapes, Align::NONE)?;
    assert_eq!(plan.ranges(), [0..129, 129..641, 641..1154, 1154..1181]);
    // 12-byte elements start on a multiple of 16 bytes at every fourth one.
    let plan =
        PackPlan::<[u32; 3]>::new(device, &[(1, 1), (0, 7), (1, 5), (0, 0)], Align::bytes(16))?;
    assert_eq!(plan.ranges(), [0..1, 4..4, 4..9, 12..12]);
    Ok(())
}

fn packs_and_unpacks_any_layouts(device: &Target) -> Result<()> {
    fn run<T: Pod + Debug>(device: &Target, rng: &mut Rng) -> Result<()> {
        for _ in 0..25 {
            let count = random_len(rng, 60);
            let shape =
                |_| if rng.u8(..8) == 0 { (0, 3) } else { random_shape(rng, 30_000 / count) };
            let shapes: Vec<_> = (0..count).map(shape).collect();
            let align = if rng.bool() { Align::NONE } else { Align::bytes(32 << rng.u32(..5)) };
            let plan = PackPlan::new(device, &shapes, align)?;
            let len = plan.packed_len();
            let row_or_column = if rng.bool() { (1, len) } else { (len, 1) };

            let mut place = |&shape| Placed::<T>::random(device, rng, shape);
            let parts = shapes.iter().map(&mut place).collect::<Result<Vec<_>>>()?;
            let mut copies = shapes.iter().map(&mut place).collect::<Result<Vec<_>>>()?;
            let mut packed = place(&row_or_column)?;
            let mut expected = vec![T::zeroed(); len];
            for (range, part) in plan.ranges().iter().zip(&parts) {
                expected[range.clone()].copy_from_slice(&part.initial());
            }

            let views: Vec<_> = parts.iter().map(Placed::view).collect();
            plan.pack_into(&views, &mut packed.view_mut())?;
            packed.assert_holds(&expected, &plan);
            assert_same(&plan.pack(&views)?.to_vec()?, &expected, &plan);

            let mut targets: Vec<_> = copies.iter_mut().map(Placed::view_mut).collect();
            plan.unpack_into(&packed.view(), &mut targets)?;
            for ((copy, new), part) in copies.iter().zip(plan.unpack(&packed.view())?).zip(&parts) {
                copy.assert_holds(&part.initial(), packed.layout);
                assert_same(&new.to_vec()?, &part.initial(), packed.layout);
                assert_eq!(new.shape(), part.layout.shape());
            }
        }
        Ok(())
    }
    for_each_size!(run(device, &mut Rng::with_seed(1)))
}

fn takes_the_callers_ranges(device: &Target) -> Result<()> {
    let matrix = Matrix::from_slice(device, (2, 2), &[1, 2, 3, 4])?;
    let plan = PackPlan::from_ranges(device, &[1..5, 5..5, 7..9])?;
    let packed = plan.pack(&[matrix.t(), matrix.rows(..0)?, matrix.col(1)?])?;
    assert_eq!(packed.to_vec()?, [0, 1, 3, 2, 4, 0, 0, 2, 4]);
    assert_eq!(plan.unpack(&packed)?[0].shape(), (1, 4));

    let only_a_gap = PackPlan::from_ranges(device, &[2..2, 3..3])?;
    let packed = only_a_gap.pack(&[matrix.rows(..0)?; 2])?;
    assert_eq!(packed.to_vec()?, [0; 3]);
    assert!(only_a_gap.unpack(&packed)?.iter().all(Matrix::is_empty));
    Ok(())
}

fn parts_are_viewed_in_place(device: &Target) -> Result<()> {
    let plan = PackPlan::new(device, &[(1, 1), (0, 2), (2, 2)], Align::bytes(8))?;
    let mut packed = Matrix::zeros(device, (plan.packed_len(), 1))?;
    let mut parts = plan.parts_mut(&mut packed)?;
    parts[0].fill(7)?;
    parts[2].copy_from_slice(&[1, 2, 3, 4])?;
    assert_eq!(packed.to_vec()?, [7, 0, 1, 2, 3, 4]);
    assert_eq!(plan.part(&packed, 2)?.col(1)?.to_vec()?, [2, 4]);
    assert_eq!(plan.part(&packed, 1)?.shape(), (0, 2));
    assert_error(plan.part(&packed, 3), &["parts 3..4", "0..3"]);
    Ok(())
}

fn a_reused_plan_follows_parts_that_move(device: &Target) -> Result<()> {
    let part = |value: i32| Matrix::from_slice(device, (2, 2), &[value, 1, 2, 3]);
    let mut parts = (0..100).map(part).collect::<Result<Vec<_>>>()?;
    let plan = PackPlan::new(device, &[(2, 2); 100], Align::NONE)?;
    let mut packed = Matrix::zeros(device, (1, 400))?;
    for change in 0..5 {
        match change {
            1 => parts[50].fill(-1)?,
            2 => parts[99] = part(-2)?,
            3 => packed = Matrix::zeros(device, (1, 400))?,
            // The same address and shape, with other strides.
            4 => {
                let last = parts.remove(99).into_transposed();
                parts.push(last);
            }
            _ => {}
        }
        plan.pack_into(&parts, &mut packed)?;
        let expected = parts.iter().map(Matrix::to_vec).collect::<Result<Vec<_>>>()?.concat();
        assert_eq!(packed.to_vec()?, expected, "change {change}");
    }
    Ok(())
}

fn packs_more_parts_than_a_grid_has_rows(device: &Target) -> Result<()> {
    let values: Vec<u32> = (0..70_000).collect();
    let matrix = Matrix::from_slice(device, (70_000, 1), &values)?;
    let parts = (0..70_000).rev().map(|row| matrix.row(row)).collect::<Result<Vec<_>>>()?;
    let plan = PackPlan::new(device, &vec![(1, 1); 70_000], Align::NONE)?;
    assert!(plan.pack(&parts)?.to_vec()?.into_iter().rev().eq(values));
    Ok(())
}

fn bad_plans_and_parts_change_nothing(device: &Target) -> Result<()> {
    let plan = |shapes: &[_], align| PackPlan::<f32>::new(device, shapes, align);
    for bytes in [0, 2, 48] {
        assert_error(
            plan(&[(1, 1)], Align::bytes(bytes)),
            &[&format!("{bytes} bytes"), "power of two"],
        );
    }
    assert_error(plan(&[(1, usize::MAX), (1, 1)], Align::NONE), &["part 1"]);
    assert_error(plan(&[(2, usize::MAX)], Align::NONE), &["too large"]);
    assert_error(PackPlan::<f32>::from_ranges(device, &[0..4, 3..5]), &["part 1 is 3..5", "at 4"]);

    let plan = plan(&[(2, 3), (1, 2)], Align::NONE)?;
    let (a, b) = (Matrix::zeros(device, (2, 3))?, Matrix::zeros(device, (1, 2))?);
    let mut packed = Placed::random(device, &mut Rng::with_seed(2), (1, 8))?;
    assert_error(plan.pack_into(&[&a], &mut packed.view_mut()), &["1 parts", "needs 2"]);
    assert_error(
        plan.pack_into(&[a.view(), b.t()], &mut packed.view_mut()),
        &["part 1 is 2 x 1", "1 x 2"],
    );
    assert_error(
        plan.pack_into(&[&a, &b], &mut packed.view_mut().cols_mut(1..)?),
        &["7 elements", "needs 8"],
    );
    assert_error(plan.unpack(&a), &["one row or one column"]);
    packed.assert_untouched();
    Ok(())
}

/// The GPU reuses its records last in, first out, so those of the imports change places each time.
fn a_repeated_pack_follows_new_buffers_at_old_addresses(device: &Target) -> Result<()> {
    let (parts, layout) = (64, Layout::new(Order::RowMajor, 0, (1, 1), 1)?);
    let mut memory = Matrix::<u32>::zeros(device, (1, parts))?;
    let (first, plan) = (memory.lend_mut(|loan| loan.pointer)?, PackPlan::new(device, &vec![(1, 1); parts], Align::NONE)?);
    let mut packed = Matrix::zeros(device, (1, parts))?;
    for value in 1..4 {
        // SAFETY: each is another element of `memory`, which outlives them and is left alone.
        let import = |part| unsafe { ForeignViewMut::from_raw_parts(device, first.add(part), layout) };
        let mut views = (0..parts).map(import).collect::<Result<Vec<_>>>()?;
        views[7].view_mut().on(&busy(device)?)?.fill(value)?;
        plan.pack_into(&views, &mut packed)?;
        assert_eq!(packed.cols(6..9)?.to_vec()?, [0, value, 0]);
    }
    Ok(())
}
