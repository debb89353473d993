use std::ffi::c_void;
use std::fmt::Debug;
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;

use dlpark::DlpackFlags;
use dlpark::ffi::{DLDeviceType, DLManagedTensorVersioned as Tensor};
use fastrand::Rng;

use super::lending::{LEN, ROUNDS, adopted, filled};
use crate::tests::runtime::streams::busy;
use crate::tests::support::*;
use crate::{
    DlpackElement, ForeignView, ForeignViewMut, HostMatrix, Layout, Matrix, Order, Result, Stream,
    bf16, f16,
};

conformance!(
    exports_describe_the_matrix_and_come_back,
    an_export_is_ready_on_the_consumers_stream,
    the_deleter_spares_the_consumers_queued_work,
    strided_tensors_are_imported,
    page_locked_and_managed_tensors_are_imported,
    unfit_tensors_are_refused_and_left_alone,
    an_import_is_deleted_only_after_its_uses,
);

graph_tests!(
    an_export_that_another_thread_deletes_is_freed_by_the_consumers,
    an_export_is_freed_when_the_consumers_thread_has_ended,
);

/// An exported column of the numbers in `0..LEN`, which tests describe in other ways.
struct Producer {
    export: *mut Tensor,
    deletions: AtomicUsize,
}

impl Producer {
    fn new(device: &Target) -> Result<Self> {
        let matrix = Matrix::from_slice(device, (LEN, 1), &Vec::from_iter(0..LEN as i32))?;
        Ok(Self { export: matrix.into_dlpack(device)?.cast(), deletions: AtomicUsize::new(0) })
    }

    /// A tensor over the same memory, whose deleter only counts.
    fn tensor(&self, shape: &'static [i64], strides: Option<&'static [i64]>) -> Tensor {
        unsafe extern "C" fn count(tensor: *mut Tensor) {
            // SAFETY: the context is the producer's counter, which outlives its tensors.
            unsafe { &*(*tensor).manager_ctx.cast::<AtomicUsize>() }.fetch_add(1, Relaxed);
        }
        // SAFETY: the export is live until the producer is dropped.
        let mut tensor = unsafe { *self.export };
        tensor.manager_ctx = self.deletions.as_ptr().cast();
        tensor.deleter = Some(count);
        tensor.dl_tensor.ndim = shape.len() as i32;
        tensor.dl_tensor.shape = shape.as_ptr().cast_mut();
        tensor.dl_tensor.strides = strides.map_or(null_mut(), |it| it.as_ptr().cast_mut());
        tensor
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        // SAFETY: the producer owns the export.
        unsafe { delete(self.export.cast()) };
    }
}

/// # Safety
/// The tensor is live, and never used again.
unsafe fn delete(tensor: *mut c_void) {
    // SAFETY: the tensor is live, and is not used again.
    unsafe { (*tensor.cast::<Tensor>()).deleter.unwrap()(tensor.cast()) }
}

/// Queues a copy of an exported column on the consumer's stream, unknown to the export.
///
/// # Safety
/// The tensor is a live export of `LEN` x 1 to that stream.
unsafe fn consume(consumer: &Stream, tensor: *mut c_void) -> Result<Matrix<i32>> {
    let layout = Layout::new(Order::RowMajor, 0, (LEN, 1), 1)?;
    // SAFETY: the tensor is live, and has these elements.
    unsafe {
        let data = (*tensor.cast::<Tensor>()).dl_tensor.data;
        ForeignView::from_raw_parts(consumer, data.cast(), layout)?.to_matrix()
    }
}

fn exports_describe_the_matrix_and_come_back(device: &Target) -> Result<()> {
    fn check<T: DlpackElement + Debug>(device: &Target, code: u8, bits: u8) -> Result<()> {
        for (shape, transposed) in
            [((3, 5), false), ((3, 5), true), ((1, 1), false), ((0, 4), false)]
        {
            let values: Vec<T> = random_values(&mut Rng::with_seed(1), shape.0 * shape.1);
            let matrix = Matrix::from_slice(device, shape, &values)?;
            let matrix = if transposed { matrix.into_transposed() } else { matrix };
            let (expected, layout) = (matrix.to_vec()?, matrix.layout());
            let first = matrix.lend(|loan| loan.pointer)?;
            let tensor = matrix.into_dlpack(device)?;
            // SAFETY: the tensor is live and ours, and has two dimensions.
            let (Tensor { version, flags, dl_tensor, .. }, strides, view) = unsafe {
                let fields = *tensor.cast::<Tensor>();
                let strides = *fields.dl_tensor.strides.cast::<[i64; 2]>();
                (fields, strides, ForeignViewMut::<T>::from_dlpack(device, tensor)?)
            };
            assert_eq!((version.major, flags), (1, DlpackFlags::empty()));
            assert_eq!((dl_tensor.dtype.code.0, dl_tensor.dtype.bits), (code, bits));
            assert_eq!(dl_tensor.device.device_type == DLDeviceType::CUDA, device.is_cuda());
            assert_eq!(dl_tensor.device.device_type == DLDeviceType::CPU, device.is_cpu());
            assert_eq!(dl_tensor.data.addr(), if values.is_empty() { 0 } else { first.addr() });
            assert_eq!(strides, if transposed { [1, 5] } else { [shape.1 as i64, 1] });
            assert_eq!(view.layout(), layout);
            assert_same(&view.to_vec()?, &expected, layout);
        }
        Ok(())
    }
    check::<u8>(device, 1, 8)?;
    check::<i64>(device, 0, 64)?;
    check::<f16>(device, 2, 16)?;
    check::<bf16>(device, 4, 16)?;
    check::<f64>(device, 2, 64)?;

    let other = Target::small_tiles(1);
    assert_error(filled(device, 1)?.into_dlpack(&other), &["into_dlpack", "emulated"]);
    let endless = Matrix::<u8>::zeros(device, (usize::MAX, 0))?;
    assert_error(endless.into_dlpack(device), &["too large for DLPack"]);
    Ok(())
}

fn an_export_is_ready_on_the_consumers_stream(device: &Target) -> Result<()> {
    let theirs = device.new_stream()?;
    for value in ROUNDS {
        let mut matrix = filled(device, 1)?;
        matrix.view_mut().on(&busy(device)?)?.fill(value)?;
        let tensor = matrix.into_dlpack(&adopted(&theirs)?)?;
        // SAFETY: the tensor was exported to this stream, and is deleted once.
        unsafe {
            assert_eq!(consume(&theirs, tensor)?.to_vec()?, [value; LEN]);
            delete(tensor);
        }
    }
    Ok(())
}

fn the_deleter_spares_the_consumers_queued_work(device: &Target) -> Result<()> {
    for value in ROUNDS {
        let (matrix, theirs) = (filled(device, value)?, busy(device)?);
        let tensor = matrix.into_dlpack(&adopted(&theirs)?)?;
        // SAFETY: the tensor was exported to this stream, and is deleted once.
        let copy = unsafe { consume(&theirs, tensor).inspect(|_| delete(tensor)) }?;
        filled(device, -1)?.wait()?;
        assert_eq!(copy.to_vec()?, [value; LEN]);
    }
    Ok(())
}

fn device_bytes(device: &Target) -> Result<usize> {
    device.release_unused_memory().map(|()| device.memory_usage().device_bytes)
}

/// Exports a column to this thread's default stream, and has a consumer copy it there, behind other work.
/// Returns the tensor's address, and the copy.
fn export_to_this_thread(device: &Target, value: i32) -> Result<(usize, Matrix<i32>)> {
    let (consumer, mut delay) = (device.default_stream(2)?, filled(device, 0)?);
    let tensor = filled(device, value)?.into_dlpack(&consumer)?;
    delay.view_mut().on(&busy(device)?)?.fill(1)?;
    delay.view_mut().on(&consumer)?.fill(2)?;
    // SAFETY: the tensor was exported to this stream.
    let mut copy = unsafe { consume(&consumer, tensor) }?;
    copy.set_stream(device.stream())?;
    Ok((tensor.expose_provenance(), copy))
}

fn an_export_that_another_thread_deletes_is_freed_by_the_consumers(device: &Target) -> Result<()> {
    let before = device_bytes(device)?;
    for value in ROUNDS {
        let (tensor, copy) = export_to_this_thread(device, value)?;
        let on_another_thread = || {
            // SAFETY: the tensor is live, and is deleted once.
            unsafe { delete(std::ptr::with_exposed_provenance_mut(tensor)) };
            filled(device, -1)?.wait()
        };
        thread::scope(|scope| scope.spawn(on_another_thread).join().unwrap())?;
        let held = device.memory_usage().device_bytes;
        let next = Matrix::<i32>::zeros(device, (LEN, 1))?;
        assert_eq!(device.memory_usage().device_bytes, held, "one is freed as the next is made");
        next.wait()?;
        assert_eq!(copy.to_vec()?, [value; LEN]);
    }
    assert_eq!(device_bytes(device)?, before);
    Ok(())
}

fn an_export_is_freed_when_the_consumers_thread_has_ended(device: &Target) -> Result<()> {
    let handles = || Arc::strong_count(device.stream().context());
    let before = (device_bytes(device)?, handles());
    for is_deleted_first in [true, false] {
        let ((sender, exports), (end, ending)) = (mpsc::channel(), mpsc::channel::<()>());
        let theirs = device.clone();
        let consumer = thread::spawn(move || {
            sender.send(export_to_this_thread(&theirs, 7)).unwrap();
            let _ = ending.recv();
        });
        let (tensor, copy) = exports.recv().unwrap()?;
        // SAFETY: the tensor is live, and is deleted once.
        let delete = || unsafe { delete(std::ptr::with_exposed_provenance_mut(tensor)) };
        is_deleted_first.then(delete);
        drop(end);
        consumer.join().unwrap();
        (!is_deleted_first).then(delete);
        if cfg!(windows) {
            device.release_unused_memory()?;
        }
        assert_eq!(handles(), before.1 + 1, "only the copy still holds the device");
        assert_eq!(copy.to_vec()?, [7; LEN]);
    }
    assert_eq!(device_bytes(device)?, before.0);
    Ok(())
}

gpu_test! {
    /// The legacy default stream takes no work while a blocking stream is being captured.
    alone fn an_export_that_is_deleted_beside_a_capture_is_freed_after_it() {
        let device = &Target::cuda()?;
        let (before, captured) = (device_bytes(device)?, device.default_stream(2)?);
        let tensor = filled(device, 1)?.into_dlpack(&device.default_stream(0)?)?;
        let mut other = filled(&captured, 0)?;
        OwnersGraph::capture(device, &captured, || {
            // SAFETY: the tensor is live, and is deleted once.
            unsafe { delete(tensor) };
            other.fill(1)
        })?;
        assert_eq!(device_bytes(device)?, before + size_of::<[i32; LEN]>());
        Ok(())
    }
}

fn strided_tensors_are_imported(device: &Target) -> Result<()> {
    let producer = Producer::new(device)?;
    let cases = [
        (producer.tensor(&[2, 3], None), (2, 3), vec![1, 2, 3, 4, 5, 6]),
        (producer.tensor(&[2, 2], Some(&[10, 1])), (2, 2), vec![1, 2, 11, 12]),
        (producer.tensor(&[2, 2], Some(&[1, 10])), (2, 2), vec![1, 11, 2, 12]),
        (producer.tensor(&[3], None), (1, 3), vec![1, 2, 3]),
        (producer.tensor(&[3], Some(&[7])), (1, 3), vec![1, 8, 15]),
        (producer.tensor(&[2, 1], Some(&[5, -9])), (2, 1), vec![1, 6]),
        (producer.tensor(&[0, 2], Some(&[0, 0])), (0, 2), vec![]),
        (producer.tensor(&[2, 1, 2, 2], None), (4, 2), Vec::from_iter(1..9)),
        (producer.tensor(&[2, 1, 2, 1], Some(&[20, -3, 10, 1])), (4, 1), vec![1, 11, 21, 31]),
    ];
    for (deleted, (mut tensor, shape, expected)) in cases.into_iter().enumerate() {
        (tensor.dl_tensor.byte_offset, tensor.flags) = (4, DlpackFlags::READ_ONLY);
        // SAFETY: the tensor lies in the producer's memory, and both outlive the view.
        let view = unsafe { ForeignView::<i32>::from_dlpack(device, (&raw mut tensor).cast()) }?;
        assert_eq!((view.shape(), view.to_vec()?), (shape, expected));
        assert_eq!(producer.deletions.load(Relaxed), deleted);
        drop(view);
        assert_eq!(producer.deletions.load(Relaxed), deleted + 1);
    }
    Ok(())
}

fn page_locked_and_managed_tensors_are_imported(device: &Target) -> Result<()> {
    let (producer, locked) =
        (Producer::new(device)?, HostMatrix::from_vec(device, (1, 2), vec![7, 8])?);
    let (data, unlocked) =
        (locked.lend(|loan| loan.pointer)?, Matrix::from_slice(&Target::cpu(), (1, 2), &[7, 8])?);
    let import = |label, data: *const i32| {
        let mut tensor = producer.tensor(&[2], None);
        (tensor.dl_tensor.device.device_type, tensor.dl_tensor.data) =
            (label, data.cast_mut().cast());
        // SAFETY: the tensor and its elements outlive the view.
        unsafe { ForeignView::<i32>::from_dlpack(device, (&raw mut tensor).cast()) }?.to_vec()
    };
    for label in [DLDeviceType::CUDAHOST, DLDeviceType::CUDAMANAGED, DLDeviceType::CPU] {
        assert_eq!(import(label, data)?, [7, 8]);
        let result = import(label, unlocked.lend(|loan| loan.pointer)?);
        assert_eq!(result.is_ok(), device.is_cpu());
    }
    Ok(())
}

fn unfit_tensors_are_refused_and_left_alone(device: &Target) -> Result<()> {
    let producer = Producer::new(device)?;
    let changed = |change: fn(&mut Tensor)| {
        let mut tensor = producer.tensor(&[2, 2], None);
        change(&mut tensor);
        tensor
    };
    for (mut tensor, words) in [
        (producer.tensor(&[], None), "0 dimensions"),
        (producer.tensor(&[2, 2, 2], Some(&[9, 2, 1])), "evenly spaced"),
        (producer.tensor(&[-2, 2], None), "negative"),
        (producer.tensor(&[2, 2], Some(&[-2, 1])), "strides [-2, 1]"),
        (producer.tensor(&[2, 2], Some(&[0, 1])), "strides [0, 1]"),
        (producer.tensor(&[2, 2], Some(&[8, 2])), "contiguous"),
        (producer.tensor(&[2, 3], Some(&[2, 1])), "cover a line"),
        (producer.tensor(&[9, 2], Some(&[i64::MAX, 1])), "address space"),
        (producer.tensor(&[i64::MAX, 9], None), "too large"),
        (changed(|it| it.version.major = 2), "DLPack 2."),
        (changed(|it| it.flags = DlpackFlags::READ_ONLY), "read-only"),
        (changed(|it| it.dl_tensor.device.device_id = 5), "5"),
        (changed(|it| it.dl_tensor.device.device_type = DLDeviceType::ROCM), "type 10"),
        (changed(|it| it.dl_tensor.dtype.code.0 = 2), "are f32, but must be i32"),
        (changed(|it| it.dl_tensor.dtype.lanes = 4), "4 x i32"),
        (changed(|it| it.dl_tensor.shape = null_mut()), "shape is null"),
        (changed(|it| (it.dl_tensor.data, it.dl_tensor.byte_offset) = (null_mut(), 8)), "null"),
        (changed(|it| it.dl_tensor.byte_offset = 1), "aligned"),
        (changed(|it| it.dl_tensor.byte_offset = u64::MAX), "not an address"),
    ] {
        // SAFETY: the tensor is live, and is refused before its elements are touched.
        let result =
            unsafe { ForeignViewMut::<i32>::from_dlpack(device, (&raw mut tensor).cast()) };
        assert_error(result, &["ForeignViewMut::from_dlpack", words]);
    }
    // SAFETY: null is allowed.
    assert_error(unsafe { ForeignView::<i32>::from_dlpack(device, null_mut()) }, &["null"]);
    assert_eq!(producer.deletions.load(Relaxed), 0);
    Ok(())
}

fn an_import_is_deleted_only_after_its_uses(device: &Target) -> Result<()> {
    let producer = Producer::new(device)?;
    let mut tensor = producer.tensor(&[4], None);
    // SAFETY: the tensor lies in the producer's memory, and both outlive the view.
    let view = unsafe { ForeignView::<i32>::from_dlpack(device, (&raw mut tensor).cast()) }?;
    let copy = view.view().on(&busy(device)?)?.to_matrix()?;
    std::thread::spawn(|| drop(view)).join().unwrap();
    assert!(copy.is_ready()?);
    assert_eq!((producer.deletions.load(Relaxed), copy.to_vec()?), (1, vec![0, 1, 2, 3]));
    Ok(())
}
