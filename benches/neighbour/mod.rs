//! Another library in the process, which talks to the driver itself.

// No benchmark uses all of it.
#![allow(dead_code)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::time::Duration;

use anyhow::{Result, ensure};
use libloading::Library;

const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// `CU_STREAM_NON_BLOCKING`.
const NON_BLOCKING: u32 = 1;

const SPIN: &CStr = c".version 7.8
.target sm_75
.address_size 64
.visible .entry spin(.param .u64 nanoseconds)
{
    .reg .u64 %now, %end;
    .reg .pred %early;
    ld.param.u64 %end, [nanoseconds];
    mov.u64 %now, %globaltimer;
    add.u64 %end, %end, %now;
again:
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %early, %now, %end;
    @%early bra again;
    ret;
}
";

type Handle = *mut c_void;

/// Calls the driver's function of that name, as one with parameters of those types.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $kind:ty),*)) => {
        let name = stringify!($name);
        let status = $driver.get::<unsafe extern "system" fn($($kind),*) -> u32>(name)?($($argument),*);
        ensure!(status == 0, "{name} failed with status {status}");
    };
}

/// It keeps GPU 0's primary context current on its thread, and frees nothing.
pub struct Neighbour {
    driver: Library,
    kernel: Handle,
    stream: Handle,
    pub card_bytes: usize,
}

impl Neighbour {
    pub fn new() -> Result<Self> {
        let [mut context, mut module, mut kernel, mut stream] = [null_mut(); 4];
        let (mut device, mut card_bytes) = (0, 0);
        // SAFETY: the driver's initialisers have no preconditions, and the types are those of cuda.h.
        // Each pointer is to a live variable or a C string, and each handle comes from an earlier call.
        let driver = unsafe {
            let driver = Library::new(DRIVER)?;
            call!(driver, cuInit(0 => u32));
            call!(driver, cuDeviceGet(&raw mut device => *mut i32, 0 => i32));
            call!(driver, cuDeviceTotalMem_v2(&raw mut card_bytes => *mut usize, device => i32));
            call!(driver, cuDevicePrimaryCtxRetain(&raw mut context => *mut Handle, device => i32));
            call!(driver, cuCtxSetCurrent(context => Handle));
            call!(driver, cuStreamCreate(&raw mut stream => *mut Handle, NON_BLOCKING => u32));
            call!(driver, cuModuleLoadData(
                &raw mut module => *mut Handle, SPIN.as_ptr() => *const c_char
            ));
            call!(driver, cuModuleGetFunction(
                &raw mut kernel => *mut Handle, module => Handle, c"spin".as_ptr() => *const c_char
            ));
            driver
        };
        Ok(Self { driver, kernel, stream, card_bytes })
    }

    /// Starts `count` kernels that end at once, with nothing between the driver's calls.
    pub fn launch_empty(&self, count: usize) -> Result<()> {
        self.launch(Duration::ZERO, count)
    }

    /// Starts a kernel of one thread that runs for `time`.
    pub fn spin(&self, time: Duration) -> Result<()> {
        self.launch(time, 1)
    }

    fn launch(&self, time: Duration, count: usize) -> Result<()> {
        /// After the kernel: the grid, the block, shared memory, the stream and two kinds of parameters.
        type Launch = unsafe extern "system" fn(
            Handle,
            u32,
            u32,
            u32,
            u32,
            u32,
            u32,
            u32,
            Handle,
            *const *const u64,
            *const Handle,
        ) -> u32;
        let nanoseconds = u64::try_from(time.as_nanos())?;
        let parameters = [&raw const nanoseconds];
        // SAFETY: the type is that of cuda.h, and the handles are live. The kernel takes one `u64`,
        // which the launch copies, and touches no memory.
        unsafe {
            let launch = self.driver.get::<Launch>("cuLaunchKernel")?;
            for _ in 0..count {
                let status = launch(
                    self.kernel,
                    1,
                    1,
                    1,
                    1,
                    1,
                    1,
                    0,
                    self.stream,
                    parameters.as_ptr(),
                    null(),
                );
                ensure!(status == 0, "cuLaunchKernel failed with status {status}");
            }
        }
        Ok(())
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe {
            call!(self.driver, cuStreamSynchronize(self.stream => Handle));
        }
        Ok(())
    }
}
