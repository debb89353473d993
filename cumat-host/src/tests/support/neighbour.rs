//! Another library in the process, which calls the driver itself in GPU 0's primary context.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::LazyLock;

use libloading::Library;

pub static DRIVER: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: cumat has already loaded the driver.
    unsafe { Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }) }.unwrap()
});

/// Calls a driver function, whose signature is that of the arguments, and asserts that it succeeds.
/// With `try`, it gives the status instead.
macro_rules! cu {
    (try $function:ident($($argument:expr),*)) => {{
        let name = stringify!($function);
        let driver = &crate::tests::support::neighbour::DRIVER;
        driver.get::<unsafe extern "C" fn($(cu!(@type $argument)),*) -> i32>(name).unwrap()($($argument),*)
    }};
    (@type $argument:expr) => { _ };
    ($function:ident($($argument:expr),*)) => {
        assert_eq!(cu!(try $function($($argument),*)), 0, stringify!($function))
    };
}

/// Makes the context current on this thread, for good. cumat has started the driver.
pub fn enter() {
    let (mut device, mut context) = (0i32, 0usize);
    // SAFETY: the pointers are to live variables, and the context stays retained.
    unsafe {
        cu!(cuDeviceGet(&raw mut device, 0i32));
        cu!(cuDevicePrimaryCtxRetain(&raw mut context, device));
        cu!(cuCtxSetCurrent(context));
    }
}

/// A non-blocking stream that is never destroyed.
pub fn new_stream() -> usize {
    let mut stream = 0usize;
    enter();
    // SAFETY: the pointer is to a live variable.
    unsafe { cu!(cuStreamCreate(&raw mut stream, 1u32)) };
    stream
}

/// The driver's own count.
pub fn free_bytes() -> usize {
    let (mut free, mut total) = (0usize, 0usize);
    enter();
    // SAFETY: the pointers are to live variables.
    unsafe { cu!(cuMemGetInfo_v2(&raw mut free, &raw mut total)) };
    free
}

/// The kernel `run` of `ptx`.
fn load(ptx: &CStr) -> usize {
    let (mut module, mut kernel) = (0usize, 0usize);
    enter();
    // SAFETY: the strings end in NUL, and the pointers are to live variables.
    unsafe {
        cu!(cuModuleLoadData(&raw mut module, ptx.as_ptr()));
        cu!(cuModuleGetFunction(&raw mut kernel, module, c"run".as_ptr()));
    }
    kernel
}

/// Runs a kernel in one thread.
///
/// # Safety
/// The stream is live. The kernel takes one 64-bit parameter, and is sound with this one.
unsafe fn launch(kernel: usize, stream: usize, mut parameter: u64) {
    let (mut parameters, extra) = ([&raw mut parameter], null_mut::<u8>());
    // SAFETY: the kernel and the stream are live, and the parameters are its own.
    unsafe {
        cu!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters.as_mut_ptr(), extra))
    };
}

pub fn run_a_kernel_that_traps() {
    let ptx = c".version 7.8
.target sm_75
.address_size 64
.visible .entry run(.param .u64 unused) { trap; ret; }";
    let stream = new_stream();
    // SAFETY: the kernel touches no memory.
    unsafe {
        launch(load(ptx), stream, 0);
        assert_ne!(cu!(try cuStreamSynchronize(stream)), 0);
    }
}

/// A kernel that keeps the GPU busy until this is dropped, or for five seconds.
pub struct Blocker {
    kernel: usize,
    stream: usize,
    /// In page-locked memory, which is never freed.
    stop: *mut u32,
}

impl Blocker {
    pub fn start() -> Self {
        let blocker = Self::new();
        blocker.launch_on(blocker.stream);
        blocker
    }

    /// `stream` is live.
    pub fn launch_on(&self, stream: usize) {
        // SAFETY: the kernel only reads the flag, which is initialised and never freed.
        unsafe { launch(self.kernel, stream, self.stop.addr() as u64) };
    }

    pub fn new() -> Self {
        let ptx = c".version 7.8
.target sm_75
.address_size 64
.visible .entry run(.param .u64 stop) {
    .reg .u64 flag, now, end;
    .reg .u32 value;
    .reg .pred waits;
    ld.param.u64 flag, [stop];
    mov.u64 end, %globaltimer;
    add.u64 end, end, 5000000000;
again:
    ld.volatile.u32 value, [flag];
    mov.u64 now, %globaltimer;
    setp.eq.u32 waits, value, 0;
    setp.lt.and.u64 waits, now, end, waits;
    @waits bra again;
    ret;
}";
        let mut stop = null_mut::<u32>();
        enter();
        // SAFETY: the pointer is to a live variable, and then to four bytes.
        unsafe {
            cu!(cuMemAllocHost_v2(&raw mut stop, 4usize));
            stop.write(0);
        }
        Self { kernel: load(ptx), stream: new_stream(), stop }
    }

    /// Whether one that was [started](Self::start) still runs.
    pub fn is_running(&self) -> bool {
        // SAFETY: the stream is live.
        unsafe { cu!(try cuStreamQuery(self.stream)) != 0 }
    }
}

impl Drop for Blocker {
    fn drop(&mut self) {
        // SAFETY: the flag is live.
        unsafe { self.stop.write_volatile(1) };
    }
}
