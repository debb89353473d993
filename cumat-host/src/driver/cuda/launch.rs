//! The two ways to launch a kernel.

use super::Status;
use super::api::{self, Handle, LaunchAttribute, LaunchConfig};
use super::specialise::WAITS_FOR_ITSELF;
use crate::driver::{Grid, RawStream};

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
        match capability >= WAITS_FOR_ITSELF && api::get().cuLaunchKernelEx.is_some() {
            true => Self::Dependent,
            false => Self::Plain,
        }
    }

    /// # Safety
    /// The function is such a kernel, the handles are live, and its launch contract holds.
    pub unsafe fn queue(
        self,
        function: Handle,
        Grid { blocks, threads, shared_bytes }: Grid,
        stream: RawStream,
        params: &[u8],
    ) -> Result<(), Status> {
        let (x, params) = (blocks as u32, &params.as_ptr());
        // SAFETY: the driver reads the parameters and the configuration before it returns. A kernel that
        // starts early touches no memory until the earlier one has finished, and its writes are visible.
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
