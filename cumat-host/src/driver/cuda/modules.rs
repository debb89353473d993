//! Loaded kernels. Each is a module of its own, and the driver compiles cumat's at their first use.
//!
//! The modules' context must be current for every call.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::CString;
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};

use cumat_kernels::{MODULE_COUNT, Module};

use super::api::Handle;
use super::assemble::{assemble, error_log};
use super::decompress::decompress;
use super::specialise::{specialise, specialise_users};
use super::{Status, code};
use crate::base::{Fault, lock};
use crate::driver::{UserCode, UserKernel};

/// `CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK`.
const MAX_THREADS: u32 = 0;

/// `CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES`, which is what a kernel declares itself.
const STATIC_SHARED_BYTES: u32 = 1;

/// `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES`, which is 48 KiB until it is raised.
const MAX_SHARED_BYTES: u32 = 8;

const EMPTY_KERNEL: &[u8] =
    b".version 7.8\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }\0";

enum Code {
    /// It compiles while other threads go on, but needs CUDA 12.
    Library(Handle),
    Module(Handle),
}

impl Code {
    /// # Safety
    /// Its kernel is not queued, and is never launched again.
    unsafe fn unload(&self) {
        // SAFETY: the handle is live, and nothing runs its code. A failure leaks it.
        let _ = unsafe {
            match *self {
                Self::Library(library) => call!(optional cuLibraryUnload(library)),
                Self::Module(module) => call!(cuModuleUnload(module)),
            }
        };
    }
}

pub(super) struct Modules {
    /// For each of cumat's own modules, its code and its function.
    loaded: Vec<OnceLock<(Code, Handle)>>,
    /// The same for the kernels of users' functions, by the addresses of their PTX.
    functions: RwLock<BTreeMap<usize, (Code, Handle)>>,
    /// By name and PTX. They stay loaded, since queued work and graphs outlive a `Function`.
    users: Mutex<BTreeMap<(CString, CString), (Code, UserKernel)>>,
    /// A module with an empty kernel, for [`Modules::when_idle`], and the binary to load it from.
    decoy: Mutex<Option<Handle>>,
    decoy_binary: Vec<u8>,
    /// The GPU's compute capability.
    capability: (i32, i32),
    /// The most that the GPU gives one block.
    shared_bytes: u32,
}

impl Modules {
    pub fn new(capability: (i32, i32), shared_bytes: u32) -> Result<Self, Status> {
        let loaded = (0..MODULE_COUNT).map(|_| OnceLock::new()).collect();
        let modules = Self {
            loaded,
            functions: RwLock::default(),
            users: Mutex::default(),
            decoy: Mutex::default(),
            decoy_binary: assemble(EMPTY_KERNEL)?,
            capability,
            shared_bytes,
        };
        modules.when_idle(|| ());
        Ok(modules)
    }

    /// Waits for all work on the GPU, and then makes a driver call that would wait for it too.
    ///
    /// Loading code and unlocking pages wait inside the driver's own lock, which stalls every other
    /// thread's launches. Unloading a module waits outside it, and unlike `cuCtxSynchronize` it does
    /// not ruin a graph that some thread is capturing. So a decoy is kept to be unloaded.
    pub fn when_idle<R>(&self, call: impl FnOnce() -> R) -> R {
        let mut decoy = lock(&self.decoy);
        if let Some(module) = decoy.take() {
            // SAFETY: the decoy's kernel is never launched.
            unsafe { Code::Module(module).unload() };
        }
        let result = call();
        // With no memory for a decoy, the next such call is still right, and merely stalls others.
        *decoy = load_module(&self.decoy_binary).ok();
        result
    }

    #[inline]
    pub fn function(&self, module: Module) -> Option<Handle> {
        if let Some(ptx) = module.of_function {
            let functions = self.functions.read().unwrap_or_else(PoisonError::into_inner);
            return functions.get(&ptr::from_ref(ptx).addr()).map(|&(_, function)| function);
        }
        let (position, _) = module.embedded?;
        self.loaded[position].get().map(|&(_, function)| function)
    }

    pub fn load(&self, Module { name, embedded, of_function }: Module) -> Result<(), Fault> {
        let duplicate = if let Some(ptx) = of_function {
            let stale = || {
                format!(
                    "the PTX of `{name}` is stale, since another version of cumat built it; build it again"
                )
            };
            let loaded =
                self.load_text(name, ptx.text().ok_or_else(|| Fault::InvalidPtx(stale()))?)?;
            let mut functions = self.functions.write().unwrap_or_else(PoisonError::into_inner);
            match functions.entry(ptr::from_ref(ptx).addr()) {
                Entry::Vacant(place) => {
                    place.insert(loaded);
                    None
                }
                Entry::Occupied(_) => Some(loaded),
            }
        } else {
            let missing = || Fault::Device(format!("no PTX for {name}; run `cargo xtask ptx`"));
            let (position, ptx) = embedded.ok_or_else(missing)?;
            self.loaded[position].set(self.load_text(name, &decompress(ptx))?).err()
        };
        if let Some((code, _)) = duplicate {
            // SAFETY: another thread was first, so nobody has seen this copy.
            unsafe { code.unload() };
        }
        Ok(())
    }

    fn load_text(&self, name: &str, ptx: &str) -> Result<(Code, Handle), Fault> {
        let ptx = specialise(ptx, self.capability);
        let [name, ptx] = [name, &ptx].map(|it| CString::new(it).unwrap_or_default());
        let loaded = self.compile(&name, ptx.as_bytes_with_nul()).and_then(|(code, function)| {
            // SAFETY: the function is live, and nobody has seen it, so its code can be unloaded.
            unsafe {
                call!(cuFuncSetAttribute(function, MAX_SHARED_BYTES, self.shared_bytes as i32))
                    .inspect_err(|_| code.unload())?;
            }
            Ok((code, function))
        });
        loaded.map_err(|status| refusal(status, ptx.as_bytes_with_nul()))
    }

    pub fn load_user(&self, name: &str, ptx: &str) -> Result<UserKernel, Fault> {
        // The driver tells binaries by their first bytes, and would follow their offsets past the end.
        if !ptx.trim_start().starts_with(['.', '/', '#']) || !ptx.contains(".version") {
            return Err(Fault::InvalidPtx(
                "the text is not PTX, which starts with `.version`".into(),
            ));
        }
        let ptx = specialise_users(ptx.trim_end_matches('\0'), self.capability);
        let (Ok(name), Ok(ptx)) = (CString::new(name), CString::new(&*ptx)) else {
            return Err(Fault::InvalidPtx(
                "the PTX or the name has a NUL within it; pass text".into(),
            ));
        };
        let (mut users, key) = (lock(&self.users), (name, ptx));
        if let Some(&(_, kernel)) = users.get(&key) {
            return Ok(kernel);
        }
        let (name, ptx) = (&key.0, key.1.as_bytes_with_nul());
        let (code, function) = self.compile(name, ptx).map_err(|status| refusal(status, ptx))?;
        // SAFETY: nobody has seen the function, so its code can be unloaded.
        let kernel = self.with_limits(function).inspect_err(|_| unsafe { code.unload() })?;
        users.insert(key, (code, kernel));
        Ok(kernel)
    }

    /// Lets a live function have all the shared memory that it does not declare itself.
    fn with_limits(&self, function: Handle) -> Result<UserKernel, Status> {
        let (mut threads, mut declared) = (0, 0);
        // SAFETY: the function is live, and the pointers are to live variables.
        unsafe {
            call!(cuFuncGetAttribute(&raw mut threads, MAX_THREADS, function))?;
            call!(cuFuncGetAttribute(&raw mut declared, STATIC_SHARED_BYTES, function))?;
            let max_shared_bytes = self.shared_bytes.saturating_sub(declared as u32);
            call!(cuFuncSetAttribute(function, MAX_SHARED_BYTES, max_shared_bytes as i32))?;
            Ok(UserKernel {
                code: UserCode::Cuda(function),
                max_threads: threads as u32,
                max_shared_bytes,
            })
        }
    }

    fn compile(&self, name: &CString, ptx: &[u8]) -> Result<(Code, Handle), Status> {
        let (mut library, mut kernel, mut function) = (0, 0, 0);
        // SAFETY: the strings end in NUL, and the other pointers are to live variables. Code is
        // unloaded only if its function was not found.
        unsafe {
            match call!(optional cuLibraryLoadData(&raw mut library, ptx.as_ptr(), 0, 0, 0, 0, 0, 0)) {
                Err(Status { code: code::NOT_FOUND, .. }) => self.when_idle(|| {
                    let module = load_module(ptx)?;
                    call!(cuModuleGetFunction(&raw mut function, module, name.as_ptr()))
                        .inspect_err(|_| Code::Module(module).unload())?;
                    Ok((Code::Module(module), function))
                }),
                compiled => compiled.and_then(|()| {
                    self.when_idle(|| {
                        call!(optional cuLibraryGetKernel(&raw mut kernel, library, name.as_ptr()))?;
                        call!(optional cuKernelGetFunction(&raw mut function, kernel))
                    })
                    .inspect_err(|_| Code::Library(library).unload())?;
                    Ok((Code::Library(library), function))
                }),
            }
        }
    }

    /// # Safety
    /// No kernel of these modules is queued, and none is launched again.
    pub unsafe fn unload(&self) {
        let decoy = lock(&self.decoy).take().map(Code::Module);
        let (own, users) =
            (self.loaded.iter().filter_map(|it| Some(&it.get()?.0)), lock(&self.users));
        let functions = self.functions.read().unwrap_or_else(PoisonError::into_inner);
        let own = own.chain(functions.values().map(|(code, _)| code));
        for code in decoy.iter().chain(own).chain(users.values().map(|(code, _)| code)) {
            // SAFETY: the caller has finished with every kernel.
            unsafe { code.unload() };
        }
    }
}

/// Why PTX, which ends in NUL, did not load.
fn refusal(status: Status, ptx: &[u8]) -> Fault {
    match error_log(ptx) {
        Some(log) => Fault::InvalidPtx(format!("the driver cannot compile the PTX:\n{log}")),
        None => status.needing(0, "device memory for a kernel"),
    }
}

/// `image` is a binary, or PTX that ends in NUL.
fn load_module(image: &[u8]) -> Result<Handle, Status> {
    let mut module = 0;
    // SAFETY: the driver can find the end of either kind of image, and `module` is live.
    unsafe { call!(cuModuleLoadData(&raw mut module, image.as_ptr())) }.map(|()| module)
}
