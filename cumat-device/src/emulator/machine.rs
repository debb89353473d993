//! The intrinsics of the running thread. Whatever involves other threads goes to the launch.
//!
//! Values cross this boundary as the first bytes of a `u128`. That keeps the work out of generic
//! code, so kernels compile quickly, and are fast even if they are hardly optimised.

use core::cell::{Cell, RefCell, RefMut};
use core::fmt;
use core::mem::transmute_copy;
use core::panic::Location;
use core::ptr::{self, NonNull};
use std::format;
use std::string::String;

use bytemuck::Pod;
use corosensei::Yielder;

use super::GlobalMemory;
use super::causality::Mark;
use super::elements::{Elements, Use};
use super::polls::Polls;
use super::shared::SharedMemory;
use crate::view::Access;

/// Where a thread stands in its launch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub thread: u32,
    pub block: u32,
    pub threads: u32,
    pub blocks: u32,
    /// The block's place among the resident ones.
    pub slot: usize,
}

/// A call of the public API, in a user's source.
#[derive(Clone, Copy)]
pub(super) struct Site {
    function: &'static str,
    location: &'static Location<'static>,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` at {}", self.function, self.location)
    }
}

/// While it lives, the running thread's faults name its [`Site`].
pub(crate) struct Call;

impl Call {
    #[track_caller]
    pub fn enter(function: &'static str) -> Self {
        let site = Site { function, location: Location::caller() };
        with(|machine| machine.site.set(Some(site)));
        Self
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        // A thread that a fault left behind is unwound when the machine is no longer installed.
        if !std::thread::panicking() {
            with(|machine| machine.site.set(None));
        }
    }
}

/// Why a thread hands control back.
#[derive(Clone, Copy)]
pub(super) enum Pause {
    BlockBarrier,
    /// Resumes when the whole warp is here, with the answer to `ask` from the lanes' `offer`s.
    Warp {
        step: WarpStep,
        offer: u32,
        ask: u32,
    },
    /// Resumes after some thread's `Signal`.
    Spin,
    /// Follows an atomic write.
    Signal,
    /// Follows an atomic that changed nothing, and so may be waiting for another thread.
    Poll,
    /// Never resumes. The reason is in [`Machine::fault`].
    Fault,
}

/// What the lanes of a warp do together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum WarpStep {
    #[default]
    Barrier,
    /// Asks for the offer of a lane.
    Shuffle,
    /// Asks which lanes offer a value.
    Vote,
}

/// One launch, as its threads see it.
pub(super) struct Machine<'a> {
    memory: &'a dyn GlobalMemory,
    params: &'a [u64],
    shared: RefCell<&'a mut [SharedMemory]>,
    elements: RefCell<Elements>,
    pub polls: RefCell<Polls>,
    /// Of the running thread, as is the next.
    pub position: Cell<Position>,
    pub site: Cell<Option<Site>>,
    yielder: Cell<Option<NonNull<Yielder<u32, Pause>>>>,
    pub fault: Cell<String>,
}

std::thread_local! {
    static MACHINE: Cell<*const Machine<'static>> = const { Cell::new(ptr::null()) };
}

impl<'a> Machine<'a> {
    pub fn new(
        memory: &'a dyn GlobalMemory,
        params: &'a [u64],
        shared: &'a mut [SharedMemory],
    ) -> Self {
        let (elements, polls, position, site, yielder, fault) = Default::default();
        Self {
            memory,
            params,
            shared: RefCell::new(shared),
            elements,
            polls,
            position,
            site,
            yielder,
            fault,
        }
    }

    /// Serves this host thread's intrinsics while `run` runs.
    pub fn install<R>(&self, run: impl FnOnce() -> R) -> R {
        struct Restore(*const Machine<'static>);
        impl Drop for Restore {
            fn drop(&mut self) {
                MACHINE.set(self.0);
            }
        }
        let _restore = Restore(MACHINE.replace(ptr::from_ref(self).cast()));
        run()
    }

    /// The shared memory of the resident block in `slot`.
    #[inline]
    pub fn shared(&self, slot: usize) -> RefMut<'_, SharedMemory> {
        RefMut::map(self.shared.borrow_mut(), |blocks| &mut blocks[slot])
    }
}

#[inline]
fn with<R>(call: impl FnOnce(&Machine) -> R) -> R {
    // SAFETY: the pointer is set only while `install` holds the borrow that it came from.
    call(unsafe { MACHINE.get().as_ref() }.expect("kernels run only inside a launch"))
}

/// The body of a thread's coroutine.
///
/// # Safety
/// As for [`Scheduler::run`](super::Scheduler::run).
pub(super) unsafe fn run_thread(yielder: &Yielder<u32, Pause>, kernel: unsafe fn(&[u8])) {
    with(|machine| {
        machine.yielder.set(Some(yielder.into()));
        // SAFETY: the kernel is sound for these parameters, as long as its intrinsics are checked.
        unsafe { kernel(bytemuck::cast_slice(machine.params)) }
    });
}

#[inline]
fn pause(pause: Pause) -> u32 {
    with(|machine| {
        let yielder = machine.yielder.take().expect("only a running thread calls intrinsics");
        // SAFETY: the running thread set it, at its start or below, and it lives on its stack.
        let answer = unsafe { yielder.as_ref() }.suspend(pause);
        machine.yielder.set(Some(yielder));
        answer
    })
}

/// Ends the launch.
#[cold]
pub(crate) fn fail(fault: &str) -> ! {
    with(|machine| machine.fault.set(fault.into()));
    pause(Pause::Fault);
    unreachable!("a thread is not resumed after its fault")
}

#[inline]
fn or_fail<T>(result: Result<T, String>) -> T {
    result.unwrap_or_else(|fault| fail(&fault))
}

/// Tells the [`Polls`] of an access, and fails if they find it to be part of an endless one.
#[inline]
fn check_poll(is_endless: impl FnOnce(&mut Polls) -> bool) {
    if with(|machine| is_endless(&mut machine.polls.borrow_mut())) {
        fail("deadlock: it polls memory that no running thread changes");
    }
}

#[inline]
fn note_store(address: u64, bits: u128) {
    with(|machine| machine.polls.borrow_mut().store(address, bits));
}

/// See [`Polls::operand`].
pub(crate) fn note_operand<T: Pod>(operand: T) {
    with(|machine| machine.polls.borrow_mut().operand(to_bits(operand)));
}

/// Lets other threads run after an atomic that changed nothing.
fn poll(address: u64) {
    check_poll(|polls| polls.idle_atomic(address));
    pause(Pause::Poll);
}

#[inline]
fn check_alignment(address: u64, len: usize) {
    if address & (len as u64 - 1) != 0 {
        fail(&format!("{len} bytes at {address:#x} are misaligned"));
    }
}

pub(crate) fn position() -> Position {
    with(|machine| machine.position.get())
}

/// The running thread's position, or `None` outside a launch.
pub(crate) fn running() -> Option<Position> {
    (!MACHINE.get().is_null()).then(position)
}

#[inline]
pub(crate) fn from_bits<T: Pod>(bits: u128) -> T {
    // SAFETY: any bytes are a valid `Pod`, and `transmute_copy` checks that there are enough.
    unsafe { transmute_copy(&bits) }
}

#[inline]
pub(crate) fn to_bits<T: Pod>(value: T) -> u128 {
    const { assert!(size_of::<T>() <= size_of::<u128>()) };
    let mut bits = 0u128;
    // SAFETY: a `T` fits, needs no more alignment than its size, and has no padding.
    unsafe { (&raw mut bits).cast::<T>().write(value) };
    bits
}

/// Copies an access's bytes, with a constant length in each arm rather than a call to `memcpy`.
#[inline(always)]
unsafe fn copy(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: both sides are good for `len` bytes, and one of them is a local.
    unsafe {
        match len {
            1 => dst.copy_from_nonoverlapping(src, 1),
            2 => dst.copy_from_nonoverlapping(src, 2),
            4 => dst.copy_from_nonoverlapping(src, 4),
            8 => dst.copy_from_nonoverlapping(src, 8),
            _ => dst.copy_from_nonoverlapping(src, 16),
        }
    }
}

/// `len` is 1, 2, 4, 8 or 16, here and in the other accesses.
pub(crate) fn load(address: u64, len: usize) -> u128 {
    check_alignment(address, len);
    check_poll(|polls| polls.load(address));
    let src = or_fail(with(|machine| machine.memory.readable(address, len as u64)));
    let mut bits = 0u128;
    // SAFETY: `GlobalMemory` makes `src` good for `len` bytes, and `bits` holds the widest access.
    unsafe { copy(src, (&raw mut bits).cast(), len) };
    bits
}

fn writable(address: u64, len: usize) -> *mut u8 {
    check_alignment(address, len);
    or_fail(with(|machine| machine.memory.writable(address, len as u64)))
}

pub(crate) fn store(address: u64, len: usize, bits: u128) {
    let dst = writable(address, len);
    note_store(address, bits);
    // SAFETY: `GlobalMemory` makes `dst` good for `len` bytes, and `bits` holds the widest access.
    unsafe { copy((&raw const bits).cast(), dst, len) };
}

/// Changes a value and returns the old one. It is atomic because threads switch only at a pause.
pub(crate) fn update<T: Pod>(address: u64, change: impl FnOnce(T) -> T) -> T {
    let place = writable(address, size_of::<T>()).cast::<T>();
    // SAFETY: `GlobalMemory` makes `place` good for reading and writing a `T`.
    let (old, new) = unsafe {
        let old = place.read_unaligned();
        let new = change(old);
        place.write_unaligned(new);
        (old, new)
    };
    if to_bits(new) == to_bits(old) {
        poll(address);
    } else {
        pause(Pause::Signal);
    }
    old
}

/// Fails unless the element at `index` of a view of this `shape` has an address, and is free of races.
pub(crate) fn use_element(
    address: Option<u64>,
    access: Access,
    index: (usize, usize),
    shape: (usize, usize),
) {
    let Some(address) = address else {
        fail(&format!("element {index:?} is outside a matrix of {} x {}", shape.0, shape.1))
    };
    let noted = with(|machine| {
        let position = machine.position.get();
        machine.elements.borrow_mut().note(
            address,
            access,
            position,
            &machine.shared(position.slot),
        )
    });
    if let Err(Use { access, mark: Mark { block, thread, .. } }) = noted {
        let access = match access {
            Access::Load => "a load",
            Access::Store => "a store",
            Access::Atomic(_) => "an atomic",
        };
        fail(&format!("element {index:?} races with {access} by block {block}, thread {thread}"));
    }
}

pub(crate) fn fence() {
    with(|machine| {
        let position = machine.position.get();
        machine.elements.borrow_mut().fence(position, &machine.shared(position.slot));
    });
}

pub(crate) fn load_shared(offset: u32, len: usize) -> u128 {
    check_alignment(offset.into(), len);
    check_poll(|polls| polls.load(offset.into()));
    let mut bits = 0u128;
    or_fail(with(|machine| {
        let Position { thread, slot, .. } = machine.position.get();
        let mut shared = machine.shared(slot);
        let src = shared.read(thread, offset as usize, len)?;
        // SAFETY: `src` has `len` bytes, and `bits` holds the widest access.
        unsafe { copy(src.as_ptr(), (&raw mut bits).cast(), len) };
        Ok(())
    }));
    bits
}

pub(crate) fn store_shared(offset: u32, len: usize, bits: u128) {
    check_alignment(offset.into(), len);
    note_store(offset.into(), bits);
    or_fail(with(|machine| {
        let Position { thread, slot, .. } = machine.position.get();
        let mut shared = machine.shared(slot);
        let dst = shared.write(thread, offset as usize, len)?;
        // SAFETY: `dst` has `len` bytes, and `bits` holds the widest access.
        unsafe { copy((&raw const bits).cast(), dst.as_mut_ptr(), len) };
        Ok(())
    }));
}

pub(crate) fn update_shared(offset: u32, change: impl FnOnce(u32) -> u32) -> u32 {
    check_alignment(offset.into(), size_of::<u32>());
    let (old, new) = or_fail(with(|machine| {
        let Position { thread, slot, .. } = machine.position.get();
        let mut shared = machine.shared(slot);
        let word = shared.update(thread, offset as usize)?;
        let old = u32::from_ne_bytes(*word);
        *word = change(old).to_ne_bytes();
        Ok((old, u32::from_ne_bytes(*word)))
    }));
    if new == old {
        poll(offset.into());
    } else {
        with(|machine| machine.polls.borrow_mut().progress());
    }
    old
}

pub(crate) fn load_param(address: u64) -> u64 {
    check_alignment(address, size_of::<u64>());
    let word = with(|machine| machine.params.get(address as usize / size_of::<u64>()).copied());
    word.unwrap_or_else(|| fail("no such parameter"))
}

pub(crate) fn block_barrier() {
    pause(Pause::BlockBarrier);
}

pub(crate) fn warp_barrier() {
    pause(Pause::Warp { step: WarpStep::Barrier, offer: 0, ask: 0 });
}

pub(crate) fn shuffle(value: u32, lane: u32) -> u32 {
    pause(Pause::Warp { step: WarpStep::Shuffle, offer: value, ask: lane })
}

/// The lanes whose `value` is this lane's `wanted`, as a mask.
pub(crate) fn lanes_with(value: u32, wanted: u32) -> u32 {
    pause(Pause::Warp { step: WarpStep::Vote, offer: value, ask: wanted })
}

pub(crate) fn spin() {
    pause(Pause::Spin);
}
