//! Working beside rust-cuda's `cust`.

use cust::launch;
use cust::memory::{CopyDestination, DeviceBuffer};
use cust::module::Module;
use cust::stream::StreamFlags;

use crate::tests::runtime::streams::busy;
use crate::tests::support::*;
use crate::{Device, Matrix, Scan, Stream, View, ViewMut};

/// Each thread doubles one `u32`.
const DOUBLE: &str = ".version 7.8
.target sm_75
.address_size 64
.visible .entry double(.param .u64 values) {
    .reg .u64 at;
    .reg .u32 value;
    ld.param.u64 at, [values];
    mov.u32 value, %tid.x;
    mad.wide.u32 at, value, 4, at;
    ld.u32 value, [at];
    add.u32 value, value, value;
    st.u32 [at], value;
    ret;
}";

gpu_test! {
    fn cumat_works_on_a_device_buffer() {
        let device = Target::cuda()?;
        neighbour::enter();
        let mut buffer = DeviceBuffer::from_slice(&[1u32, 2, 3, 4]).unwrap();
        let row = View::with_cust(&busy(&device)?, &buffer, (2, 2), |table| table.gather_rows(&[1]))??;
        buffer.copy_from(&[1; 4]).unwrap();
        assert_eq!(row.to_vec()?, [3, 4]);

        let scan = |mut line: ViewMut<u32>| line.prefix_sum_in_place(Scan::along_rows());
        ViewMut::with_cust(&busy(&device)?, &mut buffer, (1, 4), scan)??;
        assert_eq!(buffer.as_host_vec().unwrap(), [1, 2, 3, 4]);
        assert_error(View::with_cust(&device, &buffer, (2, 3), |_| ()), &["with_cust", "4"]);
        assert_error(View::with_cust(&Device::cpu(), &buffer, (2, 2), |_| ()), &["Device::cuda"]);
        Ok(())
    }
}

gpu_test! {
    fn a_kernel_that_cust_launches_works_on_a_lent_matrix() {
        let device = Target::cuda()?;
        neighbour::enter();
        let module = Module::from_ptx(DOUBLE, &[]).unwrap();
        let theirs = cust::stream::Stream::new(StreamFlags::NON_BLOCKING, None).unwrap();
        // SAFETY: cust's stream is dropped after all that holds this handle.
        let adopted = unsafe { Stream::adopt(&device, theirs.as_inner().cast()) }?;
        let mut matrix = Matrix::<u32>::zeros(&busy(&device)?, (1, 32))?;
        matrix.fill(3)?;
        matrix.view_mut().on(&adopted)?.lend_mut(|loan| {
            let values = loan.pointer.addr() as u64;
            // SAFETY: the kernel touches the 32 elements of the loan, on the loan's stream.
            unsafe { launch!(module.double<<<1, 32, 0, theirs>>>(values)) }.unwrap();
        })?;
        assert_eq!(matrix.prefix_sum(Scan::along_rows())?.col(31)?.to_vec()?, [6 * 32]);
        Ok(())
    }
}
