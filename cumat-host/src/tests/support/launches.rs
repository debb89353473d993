//! Plans on paper, for sizes and cards that no test machine has.

use bytemuck::Pod;
use cumat_kernels::zero::zero;

use crate::driver::{Card, LaunchShape, Step};
use crate::runtime::{Places, Steps};

/// Where a plan's scratch memory starts.
pub const SCRATCH: u64 = 1 << 48;

#[derive(Debug)]
pub struct Launch {
    pub grid: LaunchShape,
    params: Vec<u8>,
}

impl Launch {
    pub fn params<P: Pod>(&self) -> P {
        bytemuck::pod_read_unaligned(&self.params)
    }
}

/// The launches of a plan but for those that clear scratch memory, and the bytes of that.
pub fn launches(card: &Card, plan: impl Fn(&mut Steps)) -> (Vec<Launch>, u64) {
    let mut launches = Vec::new();
    let needs = Steps::run(card, Places { scratch: SCRATCH, ..Places::ANY }, &plan, &mut |step| {
        if let Step::Launch { entry, grid, params, .. } = step
            && entry.name != zero.entry.name
        {
            launches.push(Launch { grid, params: params.to_vec() });
        }
        Ok(())
    });
    (launches, needs.unwrap().scratch_bytes)
}

pub fn last_launch(plan: impl Fn(&mut Steps)) -> Launch {
    launches(&Card::H100, plan).0.pop().unwrap()
}

const fn card(sms: u64, shared_kib: u64, l2_mib: u64, memory_gib: usize) -> Card {
    let (shared_bytes_per_sm, l2_bytes) = (shared_kib << 10, l2_mib << 20);
    let shared_bytes_per_block = (shared_kib as u32 - 1) << 10;
    Card {
        sms,
        shared_bytes_per_sm,
        shared_bytes_per_block,
        l2_bytes,
        memory_bytes: memory_gib << 30,
        ..Card::H100
    }
}

/// An H100, a T4, an RTX 3060, and a 1g slice of an A100.
pub const CARDS: [Card; 4] =
    [Card::H100, card(40, 64, 4, 16), card(28, 100, 3, 12), card(14, 164, 5, 5)];
