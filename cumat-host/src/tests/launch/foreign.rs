//! PTX from other compilers.

// The kernel gives a thread an element of its own, and checks its bounds.
#![allow(clippy::undocumented_unsafe_blocks)]

use crate::tests::support::assert_error;
use crate::{Device, Emulation, Function, Grid, Matrix, Result};

/// Adds `scale * src` to `dst`, by way of both kinds of shared memory. Blocks along `y` take the rows.
const PTX: &str = "
.version 7.0
.target sm_75
.address_size 64
.extern .shared .align 4 .b8 dynamic[];
.visible .entry axpy(.param .u32 cols, .param .f32 scale, .param .u64 src, .param .u64 dst) {
    .shared .align 4 .b8 fixed[4096];
    .reg .b32 %r<6>; .reg .b64 %rd<4>; .reg .f32 %f<3>; .reg .pred %p;
    ld.param.u32 %r0, [cols]; mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.y;
    setp.ge.u32 %p, %r1, %r0; @%p ret;
    mad.lo.u32 %r2, %r2, %r0, %r1; mul.wide.u32 %rd0, %r2, 4;
    ld.param.u64 %rd1, [src]; add.u64 %rd1, %rd1, %rd0; ld.f32 %f0, [%rd1];
    ld.param.u64 %rd2, [dst]; add.u64 %rd2, %rd2, %rd0; ld.f32 %f1, [%rd2];
    mov.u32 %r3, dynamic; mad.lo.u32 %r3, %r1, 4, %r3; mov.u32 %r4, fixed; mad.lo.u32 %r4, %r1, 4, %r4;
    st.volatile.shared.f32 [%r3+50000], %f0; st.volatile.shared.f32 [%r4], %f1;
    ld.volatile.shared.f32 %f0, [%r3+50000]; ld.volatile.shared.f32 %f1, [%r4];
    ld.param.f32 %f2, [scale]; fma.rn.f32 %f1, %f2, %f0, %f1; st.f32 [%rd2], %f1;
    ret;
}\0";

fn axpy(device: &Device, ptx: &str) -> Result<Function<(u32, f32, *const f32, *mut f32)>> {
    Function::from_ptx(device, "axpy", ptx)
}

gpu_test! {
    fn on_cuda_it_launches_with_pointers_and_shared_memory() {
        let device = &Device::cuda(0)?;
        let axpy = axpy(device, PTX)?;
        let src = Matrix::from_slice(device, (2, 3), &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?;
        let mut dst = src.to_matrix()?;
        let grid = |threads| Grid::new_3d([1, 2, 1], [threads, 1, 1]).shared_bytes(60_000);
        unsafe { axpy.launch(grid(1000), (3, 2.0, &src, &mut dst)) }?;
        assert_error(unsafe { axpy.launch(grid(1025), (3, 2.0, &src, &mut dst)) }, &["1025 threads"]);
        let result = unsafe { axpy.launch(grid(3), (2, 2.0, &src.t(), &mut dst)) };
        assert_error(result, &["argument 2", "contiguous and row-major"]);
        assert_eq!(dst.to_vec()?, [3.0, 6.0, 9.0, 12.0, 15.0, 18.0]);
        Ok(())
    }
}

gpu_test! {
    fn on_cuda_bad_ptx_gives_the_drivers_log() {
        let device = &Device::cuda(0)?;
        assert_error(axpy(device, &PTX.replace("fma.rn", "frob.rn")), &["cannot compile", "line", "frob"]);
        assert_error(axpy(device, &PTX.replace("axpy", "_Z4axpy")), &["no kernel `axpy`", "extern"]);
        assert_error(axpy(device, "no PTX at all"), &["Function::from_ptx", "PTX"]);
        assert_error(Function::<(u32,)>::from_ptx(device, "axpy", PTX), &["[4, 4, 8, 8] bytes"]);
        axpy(device, PTX).map(drop)
    }
}

#[test]
fn the_emulator_runs_only_rust() {
    assert_error(axpy(&Device::emulated(Emulation::new()), PTX), &["only PTX; use a GPU"]);
}
