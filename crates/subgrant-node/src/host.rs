//! All that touches Node-API: `operation(json, a, b, c, callback)`.
//!
//! Without a callback an operation runs at once. With one it runs on a thread of its own, since a
//! stalled database would otherwise fill the small pool that Node's files and DNS depend on.
#![expect(unsafe_code, reason = "Node-API is a C interface")]

use std::cell::RefCell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, Once, PoisonError};

use napi_sys::*;

use crate::message::{Given, Handle, Operation, Reply};

/// Makes the garbage collector hurry for a run, whose open file and state it cannot see.
const WEIGHT_OF_A_RUN: i64 = 128 << 10;

thread_local! {
    /// The callback of the operation that this thread was started for.
    static CALLER: RefCell<Option<Callback>> = const { RefCell::new(None) };
}

/// Sends a reply ahead of the current operation's last. It is dropped if nobody can receive it.
pub(crate) fn send(reply: Reply) {
    CALLER.with_borrow(|caller| caller.as_ref().map(|caller| caller.send(reply)));
}

#[unsafe(no_mangle)]
extern "C" fn napi_register_module_v1(env: napi_env, exports: napi_value) -> napi_value {
    static SYMBOLS: Once = Once::new();
    // SAFETY: the library is the process itself, and is never closed.
    SYMBOLS.call_once(|| std::mem::forget(unsafe { setup() }));
    let env = Env(env);
    for (name, operation) in crate::OPERATIONS.into_iter().flatten() {
        let data = *operation as *mut c_void;
        // SAFETY: `enter` reads `data` as the `Operation` that it is.
        let function =
            made(|out| unsafe { napi_create_function(env.0, null(), 0, Some(enter), data, out) });
        if let Some((name, function)) = env.string(name).zip(function) {
            // SAFETY: all three values belong to this call.
            unsafe { napi_set_property(env.0, exports, name, function) };
        }
    }
    exports
}

/// Returns `undefined` where Node-API fails, which the package takes for an error.
extern "C" fn enter(env: napi_env, info: napi_callback_info) -> napi_value {
    let (mut count, mut args, mut data) = (5, [null_mut(); 5], null_mut());
    // SAFETY: `args` has room for `count` values, and Node fills the absent with `undefined`.
    let status = unsafe {
        napi_get_cb_info(env, info, &mut count, args.as_mut_ptr(), null_mut(), &mut data)
    };
    if status != Status::napi_ok {
        return null_mut();
    }
    // SAFETY: registration made `data` from an `Operation`.
    let operation = unsafe { std::mem::transmute::<*mut c_void, Operation>(data) };
    let (env, [json, a, b, c, callback]) = (Env(env), args);
    let Some(json) = env.text(json) else { return null_mut() };
    let handles =
        [(a, 1), (b, 2), (c, 3)].map(|(each, at)| (at < count).then(|| env.handle(each))?);
    let work = move || {
        let done = catch_unwind(AssertUnwindSafe(|| operation(Given::read(&json, handles)?)));
        done.map_or_else(|_| Reply::fault("the engine panicked"), Reply::of)
    };
    let reply = match (count >= 5).then(|| Callback::new(env, callback)) {
        None => work(),
        Some(None) => Reply::fault("its callback cannot be used"),
        Some(Some(callback)) => {
            let started = std::thread::Builder::new().name("subgrant".into()).spawn(move || {
                CALLER.set(Some(callback));
                send(work());
                CALLER.take();
            });
            started.map_or_else(Reply::fault, |_| Reply::none())
        }
    };
    env.reply(reply).unwrap_or(null_mut())
}

/// The value that a Node-API call writes, if it succeeds.
#[inline]
fn made<T>(call: impl FnOnce(*mut *mut T) -> napi_status) -> Option<*mut T> {
    let mut value = null_mut();
    (call(&mut value) == Status::napi_ok).then_some(value)
}

/// The environment of the call that Node is making on this thread.
#[derive(Clone, Copy)]
struct Env(napi_env);

impl Env {
    #[inline]
    fn text(self, value: napi_value) -> Option<Vec<u8>> {
        let mut length = 0;
        // SAFETY: with no buffer it gives only the length, which unlike UTF-8's takes no scan.
        unsafe { napi_get_value_string_utf16(self.0, value, null_mut(), 0, &mut length) };
        let mut bytes = Vec::<u8>::with_capacity(length * 3 + 1);
        let (start, room) = (bytes.as_mut_ptr().cast(), bytes.capacity());
        // SAFETY: Node writes at most `room` bytes, and says how many.
        unsafe {
            let status = napi_get_value_string_utf8(self.0, value, start, room, &mut length);
            (status == Status::napi_ok).then(|| bytes.set_len(length))?;
        }
        Some(bytes)
    }

    #[inline]
    fn string(self, text: &str) -> Option<napi_value> {
        let (start, length) = (text.as_ptr().cast(), text.len().try_into().ok()?);
        // SAFETY: Node copies `length` bytes of UTF-8.
        made(|out| unsafe { napi_create_string_utf8(self.0, start, length, out) })
    }

    #[inline]
    fn handle(self, value: napi_value) -> Option<Arc<Handle>> {
        // SAFETY: the package keeps its handles under a symbol of its own and passes nothing else,
        // so an external came from `external`, and its argument keeps it alive.
        unsafe {
            let handle = made(|out| napi_get_value_external(self.0, value, out))?.cast::<Handle>();
            Arc::increment_strong_count(handle);
            Some(Arc::from_raw(handle))
        }
    }

    fn external(self, handle: Arc<Handle>) -> Option<napi_value> {
        extern "C" fn release(env: napi_env, handle: *mut c_void, _: *mut c_void) {
            // SAFETY: Node finalizes an external once, and this is the count that it held.
            Env(env).weigh(&*unsafe { Arc::from_raw(handle.cast::<Handle>()) }, -1);
        }
        self.weigh(&handle, 1);
        let handle = Arc::into_raw(handle).cast_mut().cast();
        // SAFETY: `release` takes the count back.
        made(|out| unsafe { napi_create_external(self.0, handle, Some(release), null_mut(), out) })
    }

    fn weigh(self, handle: &Handle, sign: i64) {
        if matches!(handle, Handle::Run(_)) {
            // SAFETY: it only moves a counter.
            unsafe { napi_adjust_external_memory(self.0, sign * WEIGHT_OF_A_RUN, &mut 0) };
        }
    }

    /// A plain answer is its JSON, and any other is `[kind, json, handle]`.
    #[inline]
    fn reply(self, Reply { kind, json, handle }: Reply) -> Option<napi_value> {
        let json = self.string(&json)?;
        let Some(kind) = kind else { return Some(json) };
        // SAFETY: it has no precondition.
        let list = made(|out| unsafe { napi_create_array(self.0, out) })?;
        let items = [self.string(kind), Some(json), handle.and_then(|made| self.external(made))];
        for (at, item) in (0..).zip(items.into_iter().map_while(|item| item)) {
            // SAFETY: both values belong to this call.
            unsafe { napi_set_element(self.0, list, at, item) };
        }
        Some(list)
    }
}

/// A JavaScript function that any thread can call. It keeps the process alive until it is dropped.
struct Callback(Arc<Slot>);

/// Emptied when Node frees the function, as it does when a worker ends with a call under way.
struct Slot(Mutex<Option<napi_threadsafe_function>>);

// SAFETY: a thread-safe function is made to be used from any thread, and the lock orders its end.
unsafe impl Send for Slot {}
// SAFETY: as above.
unsafe impl Sync for Slot {}

impl Slot {
    fn lock(&self) -> std::sync::MutexGuard<'_, Option<napi_threadsafe_function>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Callback {
    fn new(env: Env, function: napi_value) -> Option<Callback> {
        extern "C" fn freed(_: napi_env, slot: *mut c_void, _: *mut c_void) {
            // SAFETY: Node finalizes once, and this is the count that it held.
            unsafe { Arc::from_raw(slot.cast::<Slot>()) }.lock().take();
        }
        extern "C" fn deliver(env: napi_env, to: napi_value, _: *mut c_void, reply: *mut c_void) {
            // SAFETY: `send` boxed it, and Node delivers it once.
            let reply = *unsafe { Box::from_raw(reply.cast::<Reply>()) };
            // There is no environment while it is shutting down.
            if let Some(reply) = (!env.is_null()).then(|| Env(env).reply(reply)).flatten() {
                // SAFETY: both values belong to this call.
                unsafe { napi_call_function(env, to, to, 1, &reply, null_mut()) };
            }
        }
        let (slot, name) = (Arc::new(Slot(Mutex::new(None))), env.string("subgrant")?);
        let held = Arc::into_raw(slot.clone()).cast_mut().cast();
        let (freed, deliver, none) = (Some(freed as _), Some(deliver as _), null_mut());
        // SAFETY: `freed` takes the count back. The queue has no bound, and one thread uses it.
        *slot.lock() = Some(made(|out| unsafe {
            napi_create_threadsafe_function(
                env.0,
                function,
                null_mut(),
                name,
                0,
                1,
                held,
                freed,
                none,
                deliver,
                out,
            )
        })?);
        Some(Callback(slot))
    }

    fn send(&self, reply: Reply) {
        let mut slot = self.0.lock();
        let Some(function) = *slot else { return };
        let (reply, mode) =
            (Box::into_raw(Box::new(reply)), ThreadsafeFunctionCallMode::nonblocking);
        // SAFETY: the function is not freed while the slot is locked. A refusal leaves the reply
        // ours, and ends our use of the function.
        unsafe {
            if napi_call_threadsafe_function(function, reply.cast(), mode) != Status::napi_ok {
                drop((Box::from_raw(reply), slot.take()));
            }
        }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        let mut slot = self.0.lock();
        if let Some(function) = slot.take() {
            let mode = ThreadsafeFunctionReleaseMode::release;
            // SAFETY: the function is not freed while the slot is locked.
            unsafe { napi_release_threadsafe_function(function, mode) };
        }
    }
}
