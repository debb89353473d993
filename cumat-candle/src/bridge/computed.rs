//! A finished result, and its place in candle's graph of gradients.

use std::sync::Mutex;

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, CudaStorage, CustomOp1, CustomOp2, Layout, Shape, Storage, Tensor};

use crate::error::{Result, named, refuse};

pub(crate) struct Computed {
    storage: Storage,
    shape: Shape,
}

/// An input, and the way from the result's gradient to the input's.
pub(crate) struct Partial<'a> {
    input: &'a Tensor,
    backward: Backward,
}

type Backward = Box<dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync>;

impl<'a> Partial<'a> {
    pub fn new(
        input: &'a Tensor,
        backward: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Self {
        Self { input, backward: Box::new(backward) }
    }

    /// Makes the backward pass fail, where a constant would let it give a wrong gradient.
    pub fn unsupported(input: &'a Tensor) -> Self {
        Self::new(input, |_| refuse!("this result has no gradient; `detach` it, or its input"))
    }
}

impl Computed {
    pub(super) fn new(storage: Storage, shape: Shape) -> Self {
        Self { storage, shape }
    }

    pub fn reshape(self, dims: &[usize]) -> Self {
        assert_eq!(super::lines::product(dims), super::lines::product(self.shape.dims()));
        Self { shape: dims.into(), ..self }
    }

    pub fn constant(self) -> Tensor {
        Tensor::from_storage(self.storage, self.shape, BackpropOp::none(), false)
    }

    /// The result of `method` for one input or two.
    pub fn function_of<'a>(
        self,
        method: &'static str,
        first: Partial<'a>,
        second: Option<Partial<'a>>,
    ) -> Result<Tensor> {
        let tracked = [Some(first), second].into_iter().flatten().filter(|it| it.input.track_op());
        let (inputs, backward): (Vec<_>, _) = tracked.map(|it| (it.input, it.backward)).unzip();
        let Some((first, rest)) = inputs.split_first() else { return Ok(self.constant()) };
        let node = Node { method, result: Mutex::new(Some(self)), backward };
        Ok(match rest.first() {
            None => first.apply_op1(node),
            Some(second) => first.apply_op2(second, node),
        }?)
    }
}

/// Only a custom operation can join candle's graph. This one's forward pass is done already.
struct Node {
    method: &'static str,
    result: Mutex<Option<Computed>>,
    /// One for each input.
    backward: Vec<Backward>,
}

impl Node {
    fn take(&self) -> Option<Computed> {
        self.result.lock().ok()?.take()
    }

    fn on_cpu(&self) -> candle_core::Result<(CpuStorage, Shape)> {
        match self.take() {
            Some(Computed { storage: Storage::Cpu(storage), shape }) => Ok((storage, shape)),
            _ => unreachable!("candle asks once, on the device of the inputs"),
        }
    }

    fn on_gpu(&self) -> candle_core::Result<(CudaStorage, Shape)> {
        match self.take() {
            Some(Computed { storage: Storage::Cuda(storage), shape }) => Ok((storage, shape)),
            _ => unreachable!("candle asks once, on the device of the inputs"),
        }
    }

    fn gradient(&self, input: usize, of_result: &Tensor) -> candle_core::Result<Option<Tensor>> {
        named(self.method, || self.backward[input](of_result).map(Some))
    }
}

impl CustomOp1 for Node {
    fn name(&self) -> &'static str {
        self.method
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> candle_core::Result<(CpuStorage, Shape)> {
        self.on_cpu()
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout) -> candle_core::Result<(CudaStorage, Shape)> {
        self.on_gpu()
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        self.gradient(0, gradient)
    }
}

impl CustomOp2 for Node {
    fn name(&self) -> &'static str {
        self.method
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        self.on_cpu()
    }

    fn cuda_fwd(
        &self,
        _: &CudaStorage,
        _: &Layout,
        _: &CudaStorage,
        _: &Layout,
    ) -> candle_core::Result<(CudaStorage, Shape)> {
        self.on_gpu()
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<(Option<Tensor>, Option<Tensor>)> {
        Ok((self.gradient(0, gradient)?, self.gradient(1, gradient)?))
    }
}
