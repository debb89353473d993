//! An `_into` call with indices on the device, or with a plan that is reused, allocates nothing.
//!
//! Device memory is only ever allocated along with its record on the host, so this covers both. The
//! emulator is left out because it boxes the work that it queues.

use crate::Direction::Descending;
use crate::tests::support::{Target, heap, isolated};
use crate::{
    Align, Bags, Draw, Gradient, HostMatrix, Indices, Lenient, LogProbs, Matrix, PackPlan, Per,
    Pool, Random, Result, Scan, Side,
};

fn repeated_calls_allocate_nothing(device: &Target) -> Result<()> {
    // The CPU gets so few rows that it uses one thread, since its pool's queue allocates now and then.
    let (rows, cols) = (if device.is_cpu() { 40 } else { 100 }, 429);
    let host = HostMatrix::<f32>::zeros(device, (rows, cols))?;
    let table = Matrix::<f32>::zeros(device, (rows, cols))?;
    let tokens = Matrix::<i64>::zeros(device, (1, rows))?;
    let indices = Indices::from_slice(device, &vec![0; 2 * rows])?;
    let bags = Bags::from_slice(device, &Vec::from_iter(0..=rows))?;
    let parts = (0..rows).map(|row| table.row(row)).collect::<Result<Vec<_>>>()?;
    let plan = PackPlan::new(device, &vec![(1, cols); rows], Align::NONE)?;
    let scaled_plan = PackPlan::<f32>::from_ranges(device, plan.ranges())?;
    let mut dst = Matrix::zeros(&device.new_stream()?, (rows, cols))?;
    let mut positions = Matrix::zeros(device, (rows, 2))?;
    // On the stream of `dst`: the record of a matrix's uses may grow once if two streams read it.
    let integers = |shape| Matrix::<i64>::zeros(dst.stream(), shape);
    let (mut picks, mut places) = (integers((rows, 2))?, integers((1, rows))?);
    let (mut count, mut inverse) = (integers((1, 1))?, integers((1, rows))?);
    let mut order = integers((1, rows * cols))?;
    let mut state = Matrix::<u64>::zeros(dst.stream(), (1, 2))?;
    let mut refilled = Bags::uniform(dst.stream(), rows, 0)?;
    let mut bytes = dst.quantise::<i8>(Per::Cols(128))?;

    let mut calls = || {
        let before = heap::allocations();
        table.gather_rows_into(&indices.slice(rows..)?, &mut dst)?;
        table.gather_rows_into(&Lenient::new(&tokens)?, &mut dst)?;
        table.gather_rows_into(&tokens, &mut dst)?;
        host.gather_rows_into(&indices.slice(..rows)?, &mut dst)?;
        host.gather_rows_into(&tokens, &mut dst)?;
        table.gather_rows_scaled_into(&tokens, 0.5, &mut dst)?;
        table.gather_rows_or_into(&tokens, -1.0, &mut dst)?;
        refilled.set_lengths(&tokens)?;
        table.gather_rows_pooled_into(&tokens, &refilled, Pool::mean(), &mut dst)?;
        table.take_along_rows_into(&tokens.t(), &mut dst.cols_mut(..1)?)?;
        dst.scatter_rows(&tokens, &table)?;
        dst.t_mut().scatter_cols(&tokens, &table.t())?;
        dst.copy_rows(&tokens, &host, &tokens)?;
        dst.copy_rows_within(&tokens, &tokens)?;
        dst.scatter_add_rows(&tokens, &table, 1.0)?;
        dst.scatter_reduce_rows(&tokens, &table, crate::op::Max)?;
        let gradient = Gradient::of_pooled(&table, &refilled, Pool::mean());
        dst.add_gradient(&tokens, gradient, 1.0)?;
        let (keys, sums) = (&mut places.cols_mut(..1)?, &mut dst.rows_mut(..1)?);
        gradient.sum_by_key_into(&tokens, rows, keys, sums, &mut count)?;
        tokens.nonzero_into(keys, &mut count)?;
        tokens.unique_into(keys, &mut count, None, None)?;
        table.gather_bags_into(&bags, &tokens, 1.0, &mut dst, &mut refilled)?;
        table.prefix_sum_into(Scan::along_rows(), &mut dst)?;
        dst.reshape_mut((1, rows * cols))?.prefix_sum_in_place(Scan::along_rows())?;
        crate::concat_cols_into(&[table.cols(..9)?, table.cols(9..)?], &mut dst)?;
        plan.pack_into(&parts, &mut dst.reshape_mut((1, rows * cols))?)?;
        scaled_plan.pack_scaled_into(&parts, 0.5, &mut dst.reshape_mut((1, rows * cols))?)?;
        table.gather_rows_scaled_into(&Lenient::new(&tokens)?, 0.5, &mut dst)?;
        table.gather_rows_pooled_into(&indices.slice(rows..)?, &bags, Pool::mean(), &mut dst)?;
        dst.scatter_rows(&indices.slice(rows..)?, &table)?;
        dst.scatter_rows(&Lenient::new(&tokens)?, &table)?;
        dst.t_mut().scatter_cols(&Lenient::new(&tokens)?, &table.t())?;
        dst.copy_rows(&indices.slice(rows..)?, &host, &Lenient::new(&tokens)?)?;
        dst.scatter_add_rows(&indices.slice(rows..)?, &table, 1.0)?;
        dst.scatter_add_rows(&Lenient::new(&tokens)?, &table, 1.0)?;
        let gradient = Gradient::of_pooled(&table, &bags, Pool::mean());
        dst.add_gradient(&Lenient::new(&tokens)?, gradient, 1.0)?;
        gradient.sum_by_key_into(
            &Lenient::new(&tokens)?,
            rows,
            &mut places,
            &mut dst,
            &mut count,
        )?;
        dst.copy_rows_within(&indices.slice(rows..)?, &Lenient::new(&tokens)?)?;
        refilled.set_lengths(&tokens)?;
        let (maxima, winners) = (&mut dst.cols_mut(..2)?, &mut picks);
        table.cols(..2)?.gather_rows_max_into(&tokens, &refilled, maxima, winners)?;
        maxima.add_gradient(
            &tokens,
            Gradient::of_max(table.cols(..2)?, &refilled, &*winners),
            1.0,
        )?;
        table.reduce_into(&refilled, crate::op::Max, &mut dst)?;
        table.softmax_into(&refilled, &mut dst)?;
        table.scan_into(Scan::down_cols().within(&refilled), crate::op::Sum, &mut dst)?;
        tokens.sort_bags_into(&refilled, Descending, &mut places)?;
        refilled.bag_ids_into(&mut places)?;
        tokens.group_by_into(&mut places, &mut inverse, &mut refilled)?;
        table.dispatch_rows_into(
            &tokens.t(),
            &mut dst,
            &mut places,
            &mut inverse.t_mut(),
            &mut refilled,
        )?;
        table.combine_rows_into(&tokens.t(), &table.col(0)?, &mut dst)?;
        table.gather_bags_into(&bags, &Lenient::new(&tokens)?, 1.0, &mut dst, &mut refilled)?;
        table.pad_bags_into(&refilled, 1.0, &mut dst)?;
        table.unpad_bags_into(&refilled, 1.0, &mut dst)?;
        dst.copy_from(&table)?;
        dst.fill(1.0)?;
        table.gather_rows_or_into(&Lenient::flattened(&tokens), -1.0, &mut dst)?;
        table.take_along_rows_into(&Lenient::flattened(&picks), &mut dst.cols_mut(..2)?)?;
        picks.fill_arange(0)?;
        picks.view().lenient().bincount_into(&mut places)?;
        tokens.bincount_into(&mut places)?;
        tokens.nonzero_into(&mut places, &mut count)?;
        table.search_sorted_into(&table.cols(..2)?, Side::Left, &mut positions)?;
        table.sort_into(Descending, &mut dst)?;
        let line = order.shape();
        table.reshape(line)?.argsort_into(Descending, &mut dst.reshape_mut(line)?, &mut order)?;
        tokens.unique_into(&mut places, &mut count, Some(inverse.view_mut()), None)?;
        table.top_k_into(Descending, &mut dst.cols_mut(..2)?, &mut positions)?;
        table.argmax_into(&mut positions.col_mut(0)?)?;
        table.sample_into(&table.cols(..2)?, &mut positions)?;
        let options = Draw::new().temperature(table.col(0)?).top_k(5).top_p(0.9);
        table.draw_into(options, Random::philox(&mut state), &mut positions.col_mut(0)?)?;
        let (history, values) = (tokens.t(), &mut dst.col_mut(0)?);
        let options = options.history(&history).presence_penalty(1.0);
        table.draw_into(
            options.log_probs(LogProbs::new(values)),
            Random::philox(&mut state),
            &mut places,
        )?;
        table.log_probs_into(Draw::new(), &tokens, LogProbs::new(values))?;
        dst.scatter_along_rows(&history, &table.col(0)?)?;
        dst.fill_uniform(&mut state)?;
        table.quantise_into(&mut bytes)?;
        bytes.scatter_rows(&tokens, &table)?;
        table.dispatch_rows_into(
            &tokens.t(),
            &mut bytes,
            &mut places,
            &mut inverse.t_mut(),
            &mut refilled,
        )?;
        bytes.dequantise_into(&mut dst)?;
        bytes.gather_rows_into(&tokens, &mut dst)?;
        bytes.gather_rows_pooled_into(&tokens, &bags, Pool::max(), &mut dst)?;
        bytes.combine_rows_into(&tokens.t(), &table.col(0)?, &mut dst)?;
        Result::<_>::Ok(heap::allocations() - before)
    };
    // The first round loads kernels, and makes the plan's table and the stream's scratch memory.
    calls()?;
    for _ in 0..300 {
        assert_eq!(calls()?, 0);
    }
    Ok(())
}

#[test]
fn cpu() -> Result<()> {
    // All threads share the CPU's scratch memory.
    isolated(|| repeated_calls_allocate_nothing(&Target::cpu()))
}

gpu_test! { alone fn cuda() { repeated_calls_allocate_nothing(&Target::cuda()?) } }
