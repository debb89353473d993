//! DLPack's versioned tensors. dlpark declares the C types, none of which is public here.

mod export;
mod import;
pub(crate) mod strides;

use bytemuck::Pod;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};
use float8::F8E4M3;
use half::{bf16, f16};

use crate::runtime::Stream;

/// An element that DLPack has a name for: an integer of 8 to 64 bits, [`f16`](struct@f16),
/// [`bf16`], [`F8E4M3`], `f32` or `f64`.
pub trait DlpackElement: Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed: Send + Sync {
        /// Its `DLDataTypeCode`.
        const CODE: u8;
    }
}

macro_rules! elements {
    ($($code:ident: $($element:ty),+;)+) => {$($(
        impl DlpackElement for $element {}

        impl sealed::Sealed for $element {
            const CODE: u8 = DLDataTypeCode::$code.0;
        }
    )+)+};
}

elements! {
    INT: i8, i16, i32, i64;
    UINT: u8, u16, u32, u64;
    FLOAT: f16, f32, f64;
    BFLOAT: bf16;
    FLOAT8_E4M3FN: F8E4M3;
}

fn data_type<T: DlpackElement>() -> DLDataType {
    DLDataType::scalar(DLDataTypeCode(T::CODE), 8 * size_of::<T>() as u8)
}

/// The emulator is not the CPU, since its memory is right only in stream order.
fn device_of(stream: &Stream) -> DLDevice {
    let (device_type, device_id) = match stream.gpu().map(|gpu| gpu.driver.ordinal()) {
        None => (DLDeviceType::CPU, 0),
        Some(Some(ordinal)) => (DLDeviceType::CUDA, ordinal),
        Some(None) => (DLDeviceType::EXTDEV, 0),
    };
    DLDevice { device_type, device_id }
}
