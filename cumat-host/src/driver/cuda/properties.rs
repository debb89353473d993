//! Finding a GPU, and checking that it can run the kernels.

use std::ffi::CStr;

use super::{OLD_DRIVER_REMEDY, Status, Unavailable};
use crate::driver::Card;

/// The first driver that reads PTX 7.8, as `1000 * major + 10 * minor`.
const MIN_DRIVER: i32 = 11_080;
const MIN_CAPABILITY: (i32, i32) = (7, 5);
/// Blackwell, on which lmdeploy and vLLM report crashes and hangs in `cuMemcpyBatchAsync`.
const FIRST_WITH_UNSAFE_BATCHES: (i32, i32) = (10, 0);

/// Values of `CUdevice_attribute`.
mod attribute {
    pub const MULTIPROCESSOR_COUNT: u32 = 16;
    pub const TCC_DRIVER: u32 = 35;
    pub const L2_CACHE_SIZE: u32 = 38;
    pub const COMPUTE_CAPABILITY_MAJOR: u32 = 75;
    pub const COMPUTE_CAPABILITY_MINOR: u32 = 76;
    pub const MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: u32 = 81;
    pub const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: u32 = 97;
    pub const MEMORY_POOLS_SUPPORTED: u32 = 115;
}

/// The `CUdevice` with this number, and how many GPUs are visible.
pub(super) fn find(ordinal: usize) -> Result<(i32, i32), Unavailable> {
    let (mut count, mut device) = (0, 0);
    // SAFETY: the pointers are to live variables of the right types.
    unsafe {
        call!(cuInit(0))?;
        call!(cuDeviceGetCount(&raw mut count))?;
        match i32::try_from(ordinal) {
            Ok(ordinal) if ordinal < count => call!(cuDeviceGet(&raw mut device, ordinal))?,
            _ => {
                let reason = format!("only {count} GPUs are visible; pick one in 0..{count}");
                return Err(Unavailable::NoGpu(reason));
            }
        }
    }
    Ok((device, count))
}

#[derive(Clone)]
pub(crate) struct Properties {
    pub name: String,
    pub driver_version: i32,
    pub capability: (i32, i32),
    pub has_memory_pools: bool,
    /// Whether it is under Windows' driver for compute only.
    pub is_tcc: bool,
    pub card: Card,
}

impl Properties {
    pub(super) fn query(device: i32) -> Result<Self, Status> {
        let read = |attribute| {
            let mut value = 0;
            // SAFETY: the pointer is to a live `int`.
            unsafe { call!(cuDeviceGetAttribute(&raw mut value, attribute, device)) }
                .map(|()| value)
        };
        let (mut name, mut driver_version, mut memory_bytes) = ([0u8; 256], 0, 0);
        // SAFETY: the pointers are to live variables of the right types and sizes.
        unsafe {
            call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            call!(cuDriverGetVersion(&raw mut driver_version))?;
            call!(cuDeviceTotalMem_v2(&raw mut memory_bytes, device))?;
        }
        Ok(Self {
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            driver_version,
            capability: (
                read(attribute::COMPUTE_CAPABILITY_MAJOR)?,
                read(attribute::COMPUTE_CAPABILITY_MINOR)?,
            ),
            // A driver too old to know the attribute is reported as too old.
            has_memory_pools: read(attribute::MEMORY_POOLS_SUPPORTED).is_ok_and(|it| it != 0),
            is_tcc: read(attribute::TCC_DRIVER)? != 0,
            card: Card {
                sms: read(attribute::MULTIPROCESSOR_COUNT)? as u64,
                shared_bytes_per_sm: read(attribute::MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)? as u64,
                shared_bytes_per_block: read(attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as u32,
                l2_bytes: read(attribute::L2_CACHE_SIZE)? as u64,
                memory_bytes,
                spare_bytes: memory_bytes / Card::SPARE_SHARE,
                ..Card::H100
            },
        })
    }

    /// Whether the driver's batches of copies are safe to use, if it has them.
    pub fn can_batch_copies(&self) -> bool {
        self.capability < FIRST_WITH_UNSAFE_BATCHES
    }

    pub fn check(&self) -> Result<(), String> {
        let Self { name, driver_version, capability: (major, minor), .. } = self;
        if *driver_version < MIN_DRIVER {
            let (major, minor) = (driver_version / 1000, driver_version % 1000 / 10);
            return Err(format!(
                "the driver is for CUDA {major}.{minor}, and the kernels need 11.8; \
                 {OLD_DRIVER_REMEDY}"
            ));
        }
        if self.capability < MIN_CAPABILITY {
            return Err(format!(
                "{name} is sm_{major}{minor}, and the kernels need sm_75; \
                 use a Turing or later GPU, or Device::cpu()"
            ));
        }
        if !self.has_memory_pools {
            let remedy = match self.is_tcc {
                true => "it is in TCC mode, so switch it to WDDM or MCDM with `nvidia-smi -dm`",
                false => "on a virtual GPU, enable unified memory",
            };
            return Err(format!("{name} does not support stream-ordered allocation; {remedy}"));
        }
        Ok(())
    }
}
