use cumat_kernels::index::Index;

use crate::driver::Step;
use crate::matrix::output;
use crate::ops::sort;
use crate::runtime::{Call, Steps};
use crate::{Device, Emulation, Matrix, Result};

/// No table that a test can allocate has more than 2^32 rows.
#[test]
fn sorts_stably_by_keys_of_any_width() -> Result<()> {
    let (device, rng) = (Device::emulated(Emulation::new().small_tiles()), &mut fastrand::Rng::with_seed(1));
    for (len, limit) in [(1, 0), (33, 255), (600, 0), (600, 256), (700, 1 << 16), (600, 1 << 20), (1500, u32::MAX.into()), (1097, 1 << 32)] {
        // The list of 700 has none out of range, and so skips a pass.
        let entries = Vec::from_iter((0..len).map(|_| rng.u64(..) >> rng.u32(if len == 700 { 48 } else { 28 }..64)));
        let list = Matrix::from_slice(&device, (1, len), &entries)?;
        let mut order = Matrix::<u32>::zeros(&device, (1, len))?;
        let (mut call, dst) = Call::writing("sort", output(&mut order));
        let keys = Index { address: call.read(list.input())?.address, stride: 8, limit, width: 8 };
        let plan = |steps: &mut Steps| {
            let src = sort::positions(steps, keys, len as u32, u64::BITS).order.address;
            steps.push(Step::Copy { src, dst: dst.address, bytes: dst.row_bytes() });
        };
        // SAFETY: the plan reads the list, and copies `len` positions from its scratch to `order`.
        unsafe { call.run_on_gpu(plan) }?;

        let mut expected = Vec::from_iter(0..len as u32);
        expected.sort_by_key(|&position| entries[position as usize].min(limit));
        assert_eq!(order.to_vec()?, expected, "{limit}");
    }
    Ok(())
}
