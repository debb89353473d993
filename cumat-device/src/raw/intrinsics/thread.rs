//! Where a thread is, and how it meets others.

#[cfg(target_arch = "nvptx64")]
use core::arch::{asm, nvptx};

// LLVM may copy a call into the arms of a branch. It spares its own intrinsics, but not `asm!`, and
// not a wrapper that is still to be inlined. So these are intrinsics, and of the forms that work even
// if the lanes of a warp arrive at different copies. `_syncthreads` in `core::arch` would hang.
#[cfg(target_arch = "nvptx64")]
unsafe extern "C" {
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    fn barrier_sync(barrier: u32);
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    fn shfl_sync_idx(members: u32, value: u32, lane: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    fn vote_ballot_sync(members: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    fn bar_warp_sync(members: u32);
}

macro_rules! special_registers {
    ($($(#[$doc:meta])+ $name:ident = $read:ident, $field:ident;)+) => {$(
        $(#[$doc])+
        #[inline(always)]
        pub fn $name() -> u32 {
            per_target! {
                // SAFETY: reading a special register has no precondition.
                gpu: unsafe { nvptx::$read() },
                emulator: machine::position().$field,
            }
        }
    )+};
}

special_registers! {
    /// This thread's number in its block.
    thread_idx_x = _thread_idx_x, thread;
    /// This block's number in the grid.
    block_idx_x = _block_idx_x, block;
    /// Threads in a block.
    block_dim_x = _block_dim_x, threads;
    /// Blocks in the grid.
    grid_dim_x = _grid_dim_x, blocks;
}

/// This thread's number in the grid.
#[inline(always)]
pub fn index_1d() -> u64 {
    u64::from(block_idx_x()) * u64::from(block_dim_x()) + u64::from(thread_idx_x())
}

/// Waits for the whole block, and orders its accesses to shared memory.
///
/// # Safety
/// The whole block must make this call.
#[inline(always)]
pub unsafe fn sync_threads() {
    per_target! {
        // SAFETY: every thread of the block arrives.
        gpu: unsafe { barrier_sync(0) },
        emulator: machine::block_barrier(),
    }
}

/// Waits for the whole warp, and orders its accesses to shared memory.
///
/// # Safety
/// The whole warp must make this call.
#[inline(always)]
pub unsafe fn sync_warp() {
    per_target! {
        // SAFETY: every lane in the mask arrives.
        gpu: unsafe { bar_warp_sync(u32::MAX) },
        emulator: machine::warp_barrier(),
    }
}

/// Returns the `value` of `lane`.
///
/// # Safety
/// The whole warp must make this call, and `lane` must be under 32.
#[inline(always)]
pub unsafe fn warp_shuffle_idx(value: u32, lane: u32) -> u32 {
    per_target! {
        // SAFETY: every lane in the mask arrives.
        gpu: unsafe { shfl_sync_idx(u32::MAX, value, lane, 31) },
        emulator: machine::shuffle(value, lane),
    }
}

/// The lanes whose `vote` is true, as a mask.
///
/// # Safety
/// The whole warp must make this call.
#[inline(always)]
pub unsafe fn warp_vote_ballot(vote: bool) -> u32 {
    per_target! {
        // SAFETY: every lane in the mask arrives.
        gpu: unsafe { vote_ballot_sync(u32::MAX, vote) },
        emulator: machine::lanes_with(vote.into(), 1),
    }
}

/// The wrapping sum of all lanes' values. From sm_80 on, it is one instruction.
///
/// # Safety
/// The whole warp must make this call.
#[inline(always)]
pub unsafe fn warp_reduce_add(value: u32) -> u32 {
    #[cfg(target_arch = "nvptx64")]
    macro_rules! by_shuffles {
        ($($gap:literal)+) => {
            concat!("{{.reg .b32 a;", $("shfl.sync.bfly.b32 a,{0},", $gap, ",31,-1;add.s32 {0},{0},a;",)+ "}}")
        };
    }
    let mut sum = value;
    per_target! {
        // SAFETY: every lane in the mask arrives, and the instructions touch only registers.
        gpu: unsafe {
            asm!(concat!(by_shuffles!(1 2 4 8 16), " // sm_80: redux.sync.add.u32 {0},{0},-1;"),
                inout(reg32) sum, options(nomem, nostack));
            sum
        },
        emulator: {
            for gap in [1, 2, 4, 8, 16] {
                // SAFETY: all lanes are here, and the flipped bit is one of a lane's five.
                sum = sum.wrapping_add(unsafe { warp_shuffle_idx(sum, (thread_idx_x() % 32) ^ gap) });
            }
            sum
        },
    }
}

/// The lanes whose `byte` equals this one's, as a mask.
///
/// # Safety
/// The whole warp must make this call, with values under 256.
#[inline(always)]
pub unsafe fn warp_match_byte(byte: u32) -> u32 {
    // A vote for each bit is faster than `match.any`, which takes the values in turn. Written in Rust,
    // it compiles to twice as many instructions.
    #[cfg(target_arch = "nvptx64")]
    macro_rules! match_bits {
        ($($a:literal $b:literal),+) => {
            concat!("{{.reg .pred p; .reg .b32 a, b;", $(
                match_bits!(@vote "a" $a), match_bits!(@vote "b" $b), "lop3.b32 {0},{0},a,b,0x80;",
            )+ "}}")
        };
        // Multiplying inverts the votes on a unit that is otherwise idle.
        (@vote $to:literal $bit:literal) => {
            concat!("and.b32 ", $to, ",{1},", $bit, ";setp.ne.b32 p,", $to, ",0;",
                "vote.sync.ballot.b32 ", $to, ",p,-1;@!p mad.lo.s32 ", $to, ",", $to, ",{2},{2};")
        };
    }
    per_target! {
        // SAFETY: every lane in the mask arrives, and the instructions touch only registers.
        gpu: unsafe {
            // Blocks have one dimension, but ptxas does not know that, and keeps the multiplication.
            let (mut lanes, minus_one) = (u32::MAX, nvptx::_block_dim_y().wrapping_neg());
            asm!(match_bits!(1 2, 4 8, 16 32, 64 128),
                inout(reg32) lanes, in(reg32) byte, in(reg32) minus_one, options(nomem, nostack));
            lanes
        },
        emulator: {
            check(byte <= u8::MAX.into(), "a value to match is not a byte");
            machine::lanes_with(byte, byte)
        },
    }
}

/// Pauses between two polls, to leave the memory system to those who are being waited for.
#[inline(always)]
pub fn spin_loop() {
    per_target! {
        // SAFETY: the instruction touches nothing.
        gpu: unsafe { asm!("nanosleep.u32 100;", options(nomem, nostack)) },
        emulator: machine::spin(),
    }
}

/// Returns `value`, but keeps the compiler from computing what depends on it any earlier.
#[inline(always)]
pub fn opaque(value: u32) -> u32 {
    gpu_or_host! {
        // SAFETY: the instruction touches only a register.
        gpu: unsafe {
            let mut value = value;
            asm!("mov.b32 {0}, {0};", inout(reg32) value, options(nomem, nostack));
            value
        },
        host: value,
    }
}

/// Fails an emulated launch with this `fault` unless `holds`. It costs a GPU nothing.
#[inline(always)]
pub(crate) fn check(holds: bool, fault: &'static str) {
    per_target! {
        gpu: { let _ = (holds, fault); },
        emulator: if !holds { machine::fail(fault) },
    }
}
