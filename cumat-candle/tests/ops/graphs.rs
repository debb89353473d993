//! Calls in a CUDA graph that is captured on candle's stream.

use candle_core::cuda::cudarc::driver::CudaGraph;
use candle_core::cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use candle_core::{DType, Device, Result, Tensor};
use cumat_candle::{CumatOps, Direction, Pool, Reduce, Running, Sampler, Scan, check, lend};

use crate::server::drawn_among;
use crate::support::*;

/// Runs `body` on both kinds of device. cudarc's events cannot be waited for within a capture.
fn on_both(body: fn(&Device) -> Result<()>) {
    let _alone = GPU.write();
    run(&CUDA, body);
    let with_stream = Device::new_cuda_with_stream(0).unwrap();
    // SAFETY: only this thread uses the device, which has one stream.
    unsafe { with_stream.as_cuda_device().unwrap().disable_event_tracking() };
    run(&with_stream, body);
}

fn capture(device: &Device, work: impl FnOnce() -> Result<()>) -> Result<CudaGraph> {
    let stream = device.as_cuda_device()?.cuda_stream();
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    let result = work();
    let graph = stream
        .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    result.map(|()| graph.unwrap().expect("work was captured"))
}

/// A step draws each request's token from those that it has not had, adds that to its history, and writes its keys to the cache.
fn a_decode_step(device: &Device) -> Result<()> {
    const REQUESTS: usize = 5;
    const VOCABULARY: u32 = 2000;
    const REPLAYS: usize = 100;
    let zeros = |dims: &[usize], dtype| Tensor::zeros(dims, dtype, device);
    let (hidden, cache) = (
        zeros(&[REQUESTS, VOCABULARY as usize], DType::F32)?,
        zeros(&[REQUESTS * REPLAYS, 8], DType::F32)?,
    );
    let (tokens, lens, slots) = (
        zeros(&[REQUESTS], DType::U32)?,
        zeros(&[REQUESTS], DType::U32)?,
        zeros(&[REQUESTS], DType::U32)?,
    );
    let (history, log_probs) =
        (zeros(&[REQUESTS, REPLAYS], DType::U32)?, zeros(&[REQUESTS], DType::F32)?);
    let states = Tensor::from_iter((0..REQUESTS as i64).flat_map(|seed| [seed + 40, 0]), device)?
        .reshape((REQUESTS, 2))?;
    let mut sampler = Sampler::new(0)
        .lenient(true)
        .temperature(&Tensor::full(0.7f32, REQUESTS, device)?.contiguous()?)
        .states(&states)
        .history(&history)
        .history_len(&lens)
        .presence_penalty(1e4)
        .log_probs(&log_probs)
        .as_drawn(true);
    // A capture cannot load candle's kernels.
    tokens.to_dtype(DType::F32)?.affine(1.0, 1.0)?;
    let graph = capture(device, || {
        // The logits and the keys are allocated within the graph.
        hidden.affine(1.0, 2.0)?.draw_into(1, &mut sampler, &tokens)?;
        let keys = tokens.to_dtype(DType::F32)?.unsqueeze(1)?;
        let column = cache.narrow(1, 3, 1)?;
        lend(
            (column.lent_mut::<f32>(), slots.lent::<u32>(), keys.lent::<f32>()),
            |(mut cache, slots, keys)| cache.scatter_rows(&slots, &keys),
        )?;
        lend(
            (history.lent_mut::<u32>(), lens.lent::<u32>(), tokens.lent::<u32>()),
            |(mut history, lens, tokens)| history.scatter_along_rows(&lens.t(), &tokens.t()),
        )
    })?;

    let (mut kept, mut expected) =
        (vec![Vec::from_iter(0..VOCABULARY); REQUESTS], vec![[0f32; 8]; REQUESTS * REPLAYS]);
    for step in 0..REPLAYS {
        let slot = |request: usize| (request * REPLAYS + step) * 7 % (REQUESTS * REPLAYS);
        slots.slice_set(
            &Tensor::from_iter((0..REQUESTS).map(|it| slot(it) as u32), device)?,
            0,
            0,
        )?;
        lens.slice_set(&Tensor::new(&[step as u32; REQUESTS], device)?, 0, 0)?;
        graph.launch().unwrap();
        let (drawn, logs) = (tokens.to_vec1::<u32>()?, log_probs.to_vec1::<f32>()?);
        check(device)?;
        for (request, kept) in kept.iter_mut().enumerate() {
            let token = drawn_among(kept, [request as i64 + 40, step as i64]);
            assert_eq!(drawn[request], token, "request {request} at step {step}");
            assert!((logs[request] + (kept.len() as f32).ln()).abs() < 1e-4);
            kept.retain(|&it| it != token);
            expected[slot(request)][3] = token as f32;
        }
    }
    assert_eq!(cache.to_vec2::<f32>()?, expected);

    slots.slice_set(&Tensor::new(&[9999u32], device)?, 0, 2)?;
    graph.launch().unwrap();
    assert_late_error(device, Ok(()), &["scatter_rows", "9999"]);
    Ok(())
}

#[test]
fn a_sampler_and_a_kv_write_are_right_on_every_replay() {
    on_both(a_decode_step);
}

/// The other tests hold these calls against plain loops.
fn all_methods(device: &Device) -> Result<()> {
    let (x, indices) =
        (random(&[6, 40], DType::F32, device)?, Tensor::new(&[5u32, 0, 5, 2, 1, 3], device)?);
    let (cuts, mut shares, pairs) =
        (bags(&[0, 2, 2, 6], device)?, bags(&[0; 7], device)?, indices.reshape((3, 2))?);
    let (weights, scan) = (Tensor::new(&[[1f32, 2.0]; 3], device)?, Scan::inclusive());
    let mut sampler = Sampler::new(0).top_k(1).lenient(true);
    let mut results = || {
        let sent = x.narrow(0, 0, 3)?.dispatch(&pairs, &mut shares)?;
        Result::Ok([
            x.prefix_sum(1, scan)?,
            x.scan(0, scan, Running::Max)?,
            x.recurrence(&x, 0, scan)?,
            x.reduce_bags(&cuts, Reduce::Mean)?,
            x.softmax_bags(&cuts)?,
            x.scan_bags(&cuts, scan, Running::Sum)?,
            x.sort(1, Direction::Ascending)?.0,
            x.top_k(3, 1, Direction::Descending)?.1,
            x.embedding_bag(&indices, Pool::sum().bags(&cuts))?,
            x.add_at(&indices, &x, 0)?,
            sent.rows.combine(&sent.positions, &weights)?,
            x.draw(1, &mut sampler)?,
        ])
    };
    let outputs = results()?;
    let copy = |(result, output): (&Tensor, &Tensor)| output.slice_set(result, 0, 0);
    let graph = capture(device, || results()?.iter().zip(&outputs).try_for_each(copy))?;
    for replay in 1..=3 {
        x.slice_set(&x.affine(-1.0, replay.into())?, 0, 0)?;
        graph.launch().unwrap();
        for (number, (output, expected)) in outputs.iter().zip(results()?).enumerate() {
            assert_eq!(values(output)?, values(&expected)?, "result {number}");
        }
    }
    Ok(())
}

#[test]
fn every_method_that_does_not_wait_is_captured() {
    on_both(all_methods);
}

#[test]
fn calls_that_wait_are_refused() {
    on_both(|device| {
        let (x, mut sampler) = (random(&[2, 40], DType::F32, device)?, Sampler::new(0));
        x.draw(1, &mut sampler)?;
        let graph = capture(device, || {
            assert_error(x.draw(1, &mut sampler), &["capture", "lenient"]);
            assert_error(x.nonzero(), &["captured"]);
            Ok(())
        });
        graph.map(drop)
    });
}
