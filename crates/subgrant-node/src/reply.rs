//! Where a call runs: at once, or on a thread while JavaScript holds a promise.
//!
//! The threads are our own, since a stalled database would otherwise fill the small pool that
//! Node's files and DNS depend on.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use napi::bindgen_prelude::ToNapiValue;
use napi::{Env, JsValue, sys};

use crate::error::Result;

/// Past this many threads, calls wait their turn.
const MOST_THREADS: usize = 256;

/// Where the calls on one run are made. The greater serves wherever the lesser does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    EventLoop,
    /// They may wait on a network, on a disk, or on JavaScript itself.
    Thread,
}

impl Place {
    #[inline]
    pub(crate) fn run<Handle: Clone + Send + 'static, T>(
        self,
        handle: &Handle,
        work: impl FnOnce(&Handle) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        match self {
            Place::EventLoop => Reply::Ready(work(handle)),
            Place::Thread => {
                let handle = handle.clone();
                later(move || work(&handle))
            }
        }
    }
}

/// To JavaScript, a value or a promise of one.
pub enum Reply<T> {
    Ready(Result<T>),
    Later(Box<dyn FnOnce() -> Result<T> + Send>),
}

pub(crate) fn later<T>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Reply<T> {
    Reply::Later(Box::new(work))
}

#[expect(unsafe_code, reason = "the trait's method is declared unsafe; this body has no such step")]
impl<T: ToNapiValue + Send + 'static> ToNapiValue for Reply<T> {
    #[inline]
    unsafe fn to_napi_value(env: sys::napi_env, reply: Self) -> napi::Result<sys::napi_value> {
        let env = Env::from_raw(env);
        match reply {
            Reply::Ready(result) => Ok(result?.into_unknown(&env)?.raw()),
            Reply::Later(work) => {
                let (deferred, promise) = env.create_deferred()?;
                let unstarted = deferred.clone();
                let job = Box::new(move || match catch_unwind(AssertUnwindSafe(work)) {
                    Ok(result) => deferred.resolve(move |_| Ok(result?)),
                    Err(_) => deferred.reject(napi::Error::from_reason("the engine panicked")),
                });
                if let Err(error) = start(job) {
                    unstarted.reject(error.into());
                }
                Ok(promise.raw())
            }
        }
    }
}

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    threads: usize,
    waiting: VecDeque<Job>,
}

fn pool() -> MutexGuard<'static, Pool> {
    static POOL: Mutex<Pool> = Mutex::new(Pool { threads: 0, waiting: VecDeque::new() });
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start(job: Job) -> std::io::Result<()> {
    let mut pool = pool();
    if pool.threads < MOST_THREADS {
        // The new thread cannot look for its job until this lock is free.
        std::thread::Builder::new().name("subgrant".into()).spawn(serve)?;
        pool.threads += 1;
    }
    pool.waiting.push_back(job);
    Ok(())
}

fn serve() {
    loop {
        let mut pool = pool();
        let Some(job) = pool.waiting.pop_front() else {
            pool.threads -= 1;
            return;
        };
        drop(pool);
        job();
    }
}

/// Lets the package's tests see what becomes of a panic, since no input is known to cause one.
#[cfg(debug_assertions)]
#[napi_derive::napi(catch_unwind)]
pub fn panic_for_test(on_thread: bool) -> Reply<()> {
    let place = if on_thread { Place::Thread } else { Place::EventLoop };
    place.run(&(), |()| std::panic::resume_unwind(Box::new("the engine panicked")))
}
