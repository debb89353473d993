//! The ways to launch a kernel.

use super::Status;
use super::api::{self, Handle, LaunchAttribute, LaunchConfig};
use super::specialise::MIN_DEPENDENT_LAUNCH;
use crate::driver::{LaunchShape, RawStream, UserCode, UserLaunch};

/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`, turned on.
static DEPENDENT: LaunchAttribute = {
    let mut value = [0; 16];
    value[0] = 1;
    LaunchAttribute { id: 6, padding: 0, value }
};

/// When a kernel's blocks may start.
#[derive(Clone, Copy)]
pub(super) enum Launch {
    /// Once the stream's earlier work is done.
    Plain,
    /// While the kernel before it ends, which hides most of the gap between the two.
    Dependent,
}

impl Launch {
    /// For kernels that have been [specialised](super::specialise) for this compute capability.
    pub fn on(capability: (i32, i32)) -> Self {
        match capability >= MIN_DEPENDENT_LAUNCH && api::get().cuLaunchKernelEx.is_some() {
            true => Self::Dependent,
            false => Self::Plain,
        }
    }

    /// # Safety
    /// The function is such a kernel, the handles are live, and its launch contract holds.
    pub unsafe fn queue(
        self,
        function: Handle,
        LaunchShape { blocks, threads, shared_bytes }: LaunchShape,
        stream: RawStream,
        params: &[u8],
    ) -> Result<(), Status> {
        let (x, params) = (blocks as u32, &params.as_ptr());
        // SAFETY: the driver reads the parameters and the configuration before it returns. A kernel that
        // starts early touches no memory of the earlier one's until that has finished, and its writes are visible.
        unsafe {
            match self {
                Self::Plain => call!(cuLaunchKernel(
                    function,
                    x,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    shared_bytes,
                    stream,
                    params,
                    0
                )),
                Self::Dependent => {
                    let config = LaunchConfig {
                        grid: [x, 1, 1],
                        block: [threads, 1, 1],
                        shared_bytes,
                        stream,
                        attributes: &DEPENDENT,
                        attribute_count: 1,
                    };
                    call!(optional cuLaunchKernelEx(&config, function, params, 0))
                }
            }
        }
    }
}

/// Queues a user's kernel. It does not wait for the one before it by itself, so it is never early.
///
/// # Safety
/// The stream is live, and the kernel is sound with these arguments.
#[cfg_attr(not(feature = "emulator"), allow(clippy::infallible_destructuring_match))]
pub(super) unsafe fn queue_user(launch: &UserLaunch, stream: RawStream) -> Result<(), Status> {
    let function = match launch.code {
        UserCode::Cuda(function) => function,
        #[cfg(feature = "emulator")]
        UserCode::Emulated(_) => unreachable!("it was loaded here"),
    };
    let arguments = launch.starts.iter().map(|&start| launch.words[start..].as_ptr().cast::<u8>());
    let arguments = Vec::from_iter(arguments);
    let ([x, y, z], [wide, high, deep], shared) =
        (launch.blocks, launch.threads, launch.shared_bytes);
    // SAFETY: the kernel's parameters have been checked to be as many and as large as the arguments, which
    // the driver reads before it returns.
    unsafe {
        call!(cuLaunchKernel(
            function,
            x,
            y,
            z,
            wide,
            high,
            deep,
            shared,
            stream,
            arguments.as_ptr(),
            0
        ))
    }
}
