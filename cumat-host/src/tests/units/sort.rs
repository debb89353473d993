use crate::ops::route::sort;
use crate::{Device, Emulation, Matrix};

use super::*;

/// No table that a test can allocate has more than 2^32 rows.
#[test]
fn sorts_stably_by_keys_of_any_width() -> crate::Result<()> {
    let (device, rng) = (Device::emulated(Emulation::new()), &mut fastrand::Rng::with_seed(1));
    let gpu = device.stream().gpu().unwrap();
    for (len, limit) in [(1, 0), (33, 255), (4500, u32::MAX.into()), (4097, 1 << 32)] {
        let entries = Vec::from_iter((0..len).map(|_| rng.u64(..) >> rng.u32(28..64)));
        let list = Matrix::from_slice(&device, (1, len), &entries)?;
        let keys = Index { address: list.operand().region.address, stride: 8, limit, width: 8 };
        let plan = Sort::new(&gpu.tuning, keys, len as u32, u64::BITS);
        let words = Matrix::<u32>::zeros(&device, (1, plan.scratch_bytes() as usize / 4))?;
        let (scratch, stream) = (words.operand().region.address, device.stream().id());
        let accesses = [list.operand().read(), words.operand().write()];
        // SAFETY: both are declared, and the second is as large as the plan needs.
        let order =
            gpu.submit(stream, accesses, |queue| unsafe { sort(queue, &plan, scratch) });

        let mut expected = Vec::from_iter(0..len as u32);
        expected.sort_by_key(|&position| entries[position as usize].min(limit));
        let start = (order.unwrap().address - scratch) as usize / 4;
        assert_eq!(words.cols(start..start + len)?.to_vec()?, expected, "{limit}");
    }
    Ok(())
}
