//! Owned bytes in ordinary host memory.

use std::alloc::{self, Layout};
use std::mem::{ManuallyDrop, MaybeUninit};

use bytemuck::Pod;

use super::{Error, Fault, Result};

/// The alignment of a GPU allocation, which the other devices match.
pub(crate) const ALLOCATION_ALIGN: usize = 256;

/// Initialised bytes that never move. They are reached by address, never through this handle.
pub(crate) struct HostMemory {
    address: usize,
    /// What to give back to the allocator, if anything.
    allocation: Option<(usize, Layout)>,
    /// The length of the pages from `address` that a forked child does not get.
    unforked_bytes: usize,
}

impl HostMemory {
    pub fn zeroed(bytes: usize, align: usize) -> Result<Self, Fault> {
        if bytes == 0 {
            return Ok(Self { address: align, allocation: None, unforked_bytes: 0 });
        }
        let fault = || Fault::OutOfMemory { bytes, memory: "host memory" };
        // Aligning by hand lets the allocator hand out zero pages, rather than clear the block.
        let padded = bytes.checked_add(align).ok_or_else(fault)?;
        let layout = Layout::array::<u8>(padded).map_err(|_| fault())?;
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc::alloc_zeroed(layout) }.expose_provenance();
        if start == 0 {
            return Err(fault());
        }
        pages::ask_for_huge_pages(start, padded);
        let (address, allocation) = (start.next_multiple_of(align), Some((start, layout)));
        Ok(Self { address, allocation, unforked_bytes: 0 })
    }

    /// Whether any heap memory is fit to be page-locked.
    ///
    /// On WSL2, and on Linux before 5.9, a fork makes locked pages copy-on-write. The parent's next
    /// write would move it to a new page, while the GPU went on using the old one.
    pub fn can_lock_in_place() -> bool {
        pages::locks_survive_forks()
    }

    /// Zeros that are fit to be page-locked on any system: whole pages, which stay with this process
    /// if it forks.
    pub fn for_locking(bytes: usize, align: usize) -> Result<Self, Fault> {
        let fault = Fault::OutOfMemory { bytes, memory: "host memory" };
        let whole_pages = bytes.checked_next_multiple_of(pages::size()).ok_or(fault.clone())?;
        let mut memory =
            Self::zeroed(whole_pages, align.max(pages::size())).map_err(|_| fault.clone())?;
        memory.unforked_bytes = whole_pages;
        pages::share_with_children(memory.address, whole_pages, false)
            .then_some(memory)
            .ok_or(fault)
    }

    /// Takes over a vector's elements where they are.
    pub fn from_vec<T: Pod>(values: Vec<T>) -> Self {
        let mut values = ManuallyDrop::new(values);
        let address = values.as_mut_ptr().expose_provenance();
        let layout = Layout::array::<T>(values.capacity()).ok().filter(|layout| layout.size() > 0);
        Self { address, allocation: layout.map(|layout| (address, layout)), unforked_bytes: 0 }
    }

    /// Bytes that someone else frees.
    pub fn borrowed(address: u64) -> Self {
        Self { address: address as usize, allocation: None, unforked_bytes: 0 }
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.address as u64
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // A child would crash on pages that the allocator handed out again, so a failure leaks them.
        if pages::share_with_children(self.address, self.unforked_bytes, true)
            && let Some((start, layout)) = self.allocation
        {
            // SAFETY: the global allocator gave out this block with this layout, as `Vec` promises.
            unsafe { alloc::dealloc(pointer(start as u64), layout) };
        }
    }
}

/// The pointer for an address in host memory.
#[inline(always)]
pub(crate) fn pointer<T>(address: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// The inverse of [`pointer()`].
pub(crate) fn address_of<T>(values: &[T]) -> u64 {
    values.as_ptr().expose_provenance() as u64
}

/// An empty vector with room for `len` values, for lists that grow with a call's input.
pub(crate) fn try_vec<T>(operation: &'static str, len: usize) -> Result<Vec<T>> {
    let (mut values, bytes) = (Vec::new(), len as u128 * size_of::<T>() as u128);
    match values.try_reserve_exact(len) {
        Ok(()) => Ok(values),
        Err(_) => Err(Error::OutOfMemory { operation, bytes, memory: "host memory" }),
    }
}

/// Makes room that is about to be filled quicker to fault in, if it is so large that the allocator has mapped it afresh.
pub(crate) fn prepare_to_fill<T>(room: &mut [MaybeUninit<T>]) {
    /// From this size on, glibc never reuses a block.
    const FRESH_BYTES: usize = 32 << 20;
    if size_of_val(room) >= FRESH_BYTES {
        pages::ask_for_huge_pages(room.as_mut_ptr().expose_provenance(), size_of_val(room));
    }
}

#[cfg(target_os = "linux")]
mod pages {
    use std::ffi::CStr;
    use std::path::Path;

    use super::pointer;

    pub fn size() -> usize {
        // SAFETY: the call only reads a constant of the system.
        unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
    }

    /// With small pages, each random row of a large table costs a walk of the page table.
    pub fn ask_for_huge_pages(start: usize, bytes: usize) {
        const HUGE: usize = 2 << 20;
        let (first, end) = (start.next_multiple_of(HUGE), (start + bytes) / HUGE * HUGE);
        if first < end {
            // SAFETY: the range is ours, and the advice changes no contents. A refusal is harmless.
            unsafe { libc::madvise(pointer(first as u64), end - first, libc::MADV_HUGEPAGE) };
        }
    }

    /// Returns whether the system agreed. It does not if the process has too many mappings.
    pub fn share_with_children(start: usize, bytes: usize, shares: bool) -> bool {
        let advice = if shares { libc::MADV_DOFORK } else { libc::MADV_DONTFORK };
        // SAFETY: the pages hold nobody else's data, and the advice changes no contents.
        bytes == 0 || unsafe { libc::madvise(pointer(start as u64), bytes, advice) } == 0
    }

    pub fn locks_survive_forks() -> bool {
        // WSL2 reaches its GPU through this device, whatever its kernel is called.
        kernel_version().is_some_and(|version| version >= (5, 9)) && !Path::new("/dev/dxg").exists()
    }

    fn kernel_version() -> Option<(u32, u32)> {
        // SAFETY: the struct is only arrays of bytes, and the pointer is to it.
        let system = unsafe {
            let mut system = std::mem::zeroed::<libc::utsname>();
            (libc::uname(&raw mut system) == 0).then_some(system)?
        };
        let release = CStr::from_bytes_until_nul(bytemuck::cast_slice(&system.release)).ok()?;
        let mut numbers = release.to_str().ok()?.split(|it: char| !it.is_ascii_digit());
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }
}

/// The only other system with CUDA is Windows, which has neither fork nor transparent huge pages.
#[cfg(not(target_os = "linux"))]
mod pages {
    pub fn size() -> usize {
        4096
    }

    pub fn ask_for_huge_pages(_: usize, _: usize) {}

    pub fn share_with_children(_: usize, _: usize, _: bool) -> bool {
        true
    }

    pub fn locks_survive_forks() -> bool {
        true
    }
}
