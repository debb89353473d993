//! Devices, inputs in many layouts, and comparisons.

use std::fmt::Debug;
use std::sync::{LazyLock, Mutex, RwLock};

use candle_core::{DType, Device, Result, Tensor, Var};
use cumat_candle::{Bags, CumatOps, lend};

pub const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];
pub const NUMBERS: [DType; 7] =
    [DType::F16, DType::BF16, DType::F32, DType::F64, DType::U32, DType::I32, DType::I64];

/// Shapes of each rank, with dimensions of one and of none.
pub const SHAPES: [&[usize]; 8] =
    [&[1], &[37], &[5, 9], &[3, 4, 5], &[2, 1, 3, 4], &[0], &[3, 0], &[2, 0, 3]];

pub static CUDA: LazyLock<Device> = LazyLock::new(|| ready(Device::new_cuda(0)));
pub static CUDA_WITH_STREAM: LazyLock<Device> =
    LazyLock::new(|| ready(Device::new_cuda_with_stream(0)));

/// A capture fails if another thread waits for the whole GPU, as the drop of a device does. So a test that captures takes
/// this for writing, and all others for reading.
pub static GPU: RwLock<()> = RwLock::new(());

/// Held by each test on the stream that threads share, or one would get another's late errors.
pub static SHARED_STREAM: Mutex<()> = Mutex::new(());

fn ready(device: Result<Device>) -> Device {
    let device = device.unwrap();
    cumat_candle::cumat_device(&device).unwrap().load_kernels().unwrap();
    run(&device, load_candles_kernels);
    device
}

/// Or else each thread that races to the first use of a module would load it again.
fn load_candles_kernels(device: &Device) -> Result<()> {
    let ones = Tensor::ones((2, 2), DType::F32, device)?;
    ones.sqr()?.add(&ones)?.affine(2.0, 0.0)?.to_dtype(DType::F64)?.sum_all().map(drop)
}

/// Makes a test for each device of each function that takes one.
macro_rules! on_each_device {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            use $crate::support::{CUDA, CUDA_WITH_STREAM, GPU, SHARED_STREAM, run};

            #[test]
            fn cpu() {
                run(&candle_core::Device::Cpu, super::$body);
            }

            #[test]
            #[cfg_attr(not(feature = "cuda"), ignore = "needs the `cuda` feature")]
            fn cuda() {
                let _shared = GPU.read();
                run(&CUDA, super::$body);
            }

            #[test]
            #[cfg_attr(not(feature = "cuda"), ignore = "needs the `cuda` feature")]
            fn cuda_with_stream() {
                let _turn = (SHARED_STREAM.lock(), GPU.read());
                run(&CUDA_WITH_STREAM, super::$body);
            }
        }
    )+};
}

/// Runs `body` as the whole of a thread's work. The first wait gives the thread its CUDA context, which
/// candle needs even to drop a tensor. The last reports a kernel's failure.
pub fn run<R>(device: &Device, body: impl FnOnce(&Device) -> Result<R>) -> R {
    device.synchronize().unwrap();
    let result = body(device);
    device.synchronize().unwrap();
    result.unwrap()
}

pub fn tensor(values: &[f64], dims: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    if values.is_empty() {
        return Tensor::zeros(dims, dtype, device);
    }
    Tensor::from_slice(values, dims, &Device::Cpu)?.to_dtype(dtype)?.to_device(device)
}

/// Bags that the device has made, which need not cover their list.
pub fn bags(offsets: &[u32], device: &Device) -> Result<Bags> {
    lend(Tensor::new(offsets, device)?.lent::<u32>(), |offsets| Bags::from_offsets(&offsets))
}

/// Whole numbers in `0..limit`.
pub fn below(limit: u32, dims: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    whole_numbers(0..limit as i32, dims, dtype, device)
}

/// Small whole numbers, so that sums are exact and keys tie.
pub fn random(dims: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let least = if matches!(dtype, DType::U8 | DType::U32) { 0 } else { -6 };
    whole_numbers(least..7, dims, dtype, device)
}

fn whole_numbers(
    range: std::ops::Range<i32>,
    dims: &[usize],
    dtype: DType,
    device: &Device,
) -> Result<Tensor> {
    let len = dims.iter().product();
    let mut rng = fastrand::Rng::with_seed(len as u64 * 31 + dims.len() as u64);
    let values = Vec::from_iter((0..len).map(|_| f64::from(rng.i32(range.clone()))));
    tensor(&values, dims, dtype, device)
}

/// Tensors of `dims`: contiguous, at an offset, transposed, with gaps, and broadcast.
pub fn layouts(dims: &[usize], dtype: DType, device: &Device) -> Result<Vec<Tensor>> {
    let make = |dims: &[usize]| random(dims, dtype, device);
    let mut all = vec![make(dims)?, make(&[&[2], dims].concat())?.get(1)?];
    let (reversed, wider) = (dims.iter().rev().copied(), dims.iter().map(|len| len + 3));
    all.push(make(&Vec::from_iter(reversed))?.permute(Vec::from_iter((0..dims.len()).rev()))?);
    let mut with_gaps = make(&Vec::from_iter(wider))?;
    for (dim, &len) in dims.iter().enumerate() {
        with_gaps = with_gaps.narrow(dim, 1, len)?;
        let mut thin = dims.to_vec();
        thin[dim] = 1;
        all.push(make(&thin)?.broadcast_as(dims)?);
    }
    all.push(with_gaps);
    Ok(all)
}

/// Every shape, layout and dtype.
pub fn inputs(dtypes: &[DType], device: &Device) -> Result<Vec<Tensor>> {
    let mut all = Vec::new();
    for (dims, &dtype) in SHAPES.iter().flat_map(|dims| dtypes.iter().map(move |it| (dims, it))) {
        // candle has no kernel to copy these with.
        let cannot_copy = device.is_cuda() && dtype == DType::I32;
        let is_usable = |it: &Tensor| !cannot_copy || it.is_contiguous() && it.rank() < 3;
        all.extend(layouts(dims, dtype, device)?.into_iter().filter(is_usable));
    }
    Ok(all)
}

/// The elements in row-major order.
pub fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    if tensor.elem_count() == 0 {
        return Ok(Vec::new());
    }
    tensor.to_device(&Device::Cpu)?.flatten_all()?.to_dtype(DType::F64)?.to_vec1()
}

/// For each line along `dim`, the row-major positions of its elements.
pub fn lines(dims: &[usize], dim: usize) -> Vec<Vec<usize>> {
    let (outer, inner): (usize, usize) =
        (dims[..dim].iter().product(), dims[dim + 1..].iter().product());
    let line = |number: usize| {
        let start = number / inner * dims[dim] * inner + number % inner;
        Vec::from_iter((0..dims[dim]).map(|step| start + step * inner))
    };
    Vec::from_iter((0..outer * inner).map(line))
}

/// `found` must be contiguous, and hold `expected` as rounded to `dtype`.
#[track_caller]
pub fn assert_holds(
    found: &Tensor,
    expected: &[f64],
    dims: &[usize],
    dtype: DType,
    case: impl Debug,
) {
    assert_eq!((found.dims(), found.dtype()), (dims, dtype), "{case:?}");
    assert!(found.is_contiguous(), "{case:?}");
    let rounded = values(&tensor(expected, dims, dtype, &Device::Cpu).unwrap()).unwrap();
    let found = values(found).unwrap();
    let wrong = found.iter().zip(&rounded).enumerate().find(|(_, (found, right))| found != right);
    assert_eq!(wrong, None, "{case:?}");
}

#[track_caller]
pub fn assert_error<T: Debug>(result: Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// The same for an error that a GPU gives late.
#[track_caller]
pub fn assert_late_error<T: Debug>(device: &Device, result: Result<T>, words: &[&str]) {
    let late = |_| device.synchronize().and_then(|()| cumat_candle::check(device));
    assert_error(result.and_then(late), words);
}

/// `ours` on `device` must have the result and the gradients that `reference` has on the CPU in `f64`.
/// Both get variables of `dims`.
#[track_caller]
pub fn assert_same_gradients(
    (device, dtype): (&Device, DType),
    dims: &[&[usize]],
    ours: impl Fn(&[Tensor]) -> Result<Tensor>,
    reference: impl Fn(&[Tensor]) -> Result<Tensor>,
) -> Result<()> {
    let found = gradients(device, dtype, dims, ours)?;
    let expected = gradients(&Device::Cpu, DType::F64, dims, reference)?;
    let tolerance = if dtype.size_in_bytes() == 2 { 2e-2 } else { 1e-5 };
    for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
        assert_eq!((found.dims(), found.dtype()), (expected.dims(), dtype));
        let (found, expected) = (values(found)?, values(expected)?);
        let largest = expected.iter().fold(0.0, |largest, it| it.abs().max(largest));
        assert!(largest > 0.0, "tensor {number} is all zeros, which shows nothing");
        let is_close =
            found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance * largest);
        assert!(is_close, "tensor {number} of {dims:?} in {dtype:?}: {found:?}, not {expected:?}");
    }
    Ok(())
}

/// The result, and then the gradient of each input.
fn gradients(
    device: &Device,
    dtype: DType,
    dims: &[&[usize]],
    function: impl Fn(&[Tensor]) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let variable =
        |dims: &&[usize]| Ok(Var::from_tensor(&random(dims, dtype, device)?)?.into_inner());
    let inputs = dims.iter().map(variable).collect::<Result<Vec<_>>>()?;
    let result = function(&inputs)?;
    let slopes = Vec::from_iter((0..result.elem_count()).map(|it| (it % 5) as f64 + 1.0));
    let store = result.mul(&tensor(&slopes, result.dims(), dtype, device)?)?.backward()?;
    let gradients = inputs.iter().map(|input| store.get(input).expect("a gradient").clone());
    Ok([result].into_iter().chain(gradients).collect())
}
