//! Keeps Python from freeing a daemon thread's frames while that thread is reading them.
//!
//! Asking whether Python is finalising leaves a gap between the answer and the read. So the first time that
//! a thread other than the main one reads its frames, an `atexit` function is registered. That function
//! runs before Python frees anything: it turns new readers away, and waits for the others. It is
//! registered by a pending call, which the main thread runs when it next holds the GIL anyway.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use crate::os;

/// A forked child may count a reader that it does not have.
const MAX_WAIT: Duration = Duration::from_secs(1);
const METH_NOARGS: c_int = 4;

type Object = usize;

/// Functions of Python's stable ABI.
pub struct Api {
    add_pending_call: unsafe extern "C" fn(unsafe extern "C" fn(usize) -> c_int, usize) -> c_int,
    import_module: unsafe extern "C" fn(*const c_char) -> Object,
    new_function: unsafe extern "C" fn(*const Method, Object, Object) -> Object,
    get_attribute: unsafe extern "C" fn(Object, *const c_char) -> Object,
    call: unsafe extern "C" fn(Object, ...) -> Object,
    new_bool: unsafe extern "C" fn(i64) -> Object,
    release: unsafe extern "C" fn(Object),
    clear_error: unsafe extern "C" fn(),
}

/// `PyMethodDef`.
#[repr(C)]
struct Method {
    name: &'static u8,
    function: extern "C" fn() -> Object,
    flags: c_int,
    doc: usize,
}

static API: OnceLock<Api> = OnceLock::new();
static READERS: AtomicUsize = AtomicUsize::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
static IS_QUEUED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_MAIN_THREAD: Cell<Option<bool>> = const { Cell::new(None) };
}

/// # Safety
///
/// `find` must give the addresses of Python's exports.
pub unsafe fn prepare(find: impl Fn(&str) -> Option<usize>) -> Option<()> {
    macro_rules! api {
        ($($field:ident = $name:literal,)*) => {
            // SAFETY: Each field has the signature of the function with that name.
            Api { $($field: unsafe { std::mem::transmute_copy(&find($name)?) },)* }
        };
    }
    let api = api! {
        add_pending_call = "Py_AddPendingCall",
        import_module = "PyImport_ImportModule",
        new_function = "PyCFunction_NewEx",
        get_attribute = "PyObject_GetAttrString",
        call = "PyObject_CallFunctionObjArgs",
        new_bool = "PyBool_FromLong",
        release = "Py_DecRef",
        clear_error = "PyErr_Clear",
    };
    API.set(api).ok()
}

/// While it lives, Python does not begin to finalise.
pub struct Reading {
    is_counted: bool,
}

impl Reading {
    /// `None` if Python is about to finalise.
    #[inline]
    pub fn begin() -> Option<Self> {
        let is_main_thread = IS_MAIN_THREAD.get().unwrap_or_else(|| os::thread_id().0 == std::process::id());
        IS_MAIN_THREAD.set(Some(is_main_thread));
        if is_main_thread {
            return Some(Self { is_counted: false });
        }
        READERS.fetch_add(1, SeqCst);
        Some(Self { is_counted: true }).filter(|_| !IS_CLOSED.load(SeqCst))
    }

    /// To be called once the thread is known to have a state, which shows that Python is initialised.
    #[inline]
    pub fn make_finalisation_wait(&self) {
        if self.is_counted && !IS_QUEUED.load(SeqCst) && !IS_QUEUED.swap(true, SeqCst) {
            // SAFETY: This function needs no GIL.
            let is_queued = API.get().is_some_and(|api| unsafe { (api.add_pending_call)(register, 0) } == 0);
            IS_QUEUED.store(is_queued, SeqCst);
        }
    }
}

impl Drop for Reading {
    #[inline]
    fn drop(&mut self) {
        if self.is_counted {
            READERS.fetch_sub(1, SeqCst);
        }
    }
}

/// Python calls this on its main thread, with the GIL.
unsafe extern "C" fn register(_: usize) -> c_int {
    static CLOSE: Method =
        Method { name: &b"vramtrace_at_exit\0"[0], function: close, flags: METH_NOARGS, doc: 0 };
    let Some(api) = API.get() else { return 0 };
    // SAFETY: The GIL is held. No null is passed on, except to `Py_DecRef`, which accepts it.
    unsafe {
        let module = (api.import_module)(c"atexit".as_ptr());
        let register = if module == 0 { 0 } else { (api.get_attribute)(module, c"register".as_ptr()) };
        let function = if register == 0 { 0 } else { (api.new_function)(&CLOSE, 0, 0) };
        let result = if function == 0 { 0 } else { (api.call)(register, function, 0usize) };
        if result == 0 {
            (api.clear_error)();
        }
        [result, function, register, module].into_iter().for_each(|object| (api.release)(object));
    }
    0
}

extern "C" fn close() -> Object {
    IS_CLOSED.store(true, SeqCst);
    let since = Instant::now();
    while READERS.load(SeqCst) > 0 && since.elapsed() < MAX_WAIT {
        std::thread::yield_now();
    }
    // SAFETY: Python calls this with the GIL, and wants some object back.
    API.get().map_or(0, |api| unsafe { (api.new_bool)(1) })
}
