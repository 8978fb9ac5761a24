//! Runs a batch on worker threads while the calling thread reports progress and hears Ctrl-C.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::{PyOSError, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Files handed to a worker at a time: enough to share one directory descriptor.
pub const CHUNK: usize = 128;
pub const MANY_FILES: usize = 1000;
const MOST_THREADS: usize = 16;
const TICK: Duration = Duration::from_millis(50);

/// A system call that failed, with its errno; or a check that failed, with 0.
#[derive(Clone, Copy, IntoPyObject)]
pub struct Fault(pub &'static str, pub i32);

/// The calls that Python tells apart in a fault.
pub const OPENING: &str = "open";
pub const WRITING_PACK: &str = "write pack";

pub const CHANGED: Fault = Fault("changed", 0);
pub const DAMAGED: Fault = Fault("damaged", 0);

pub trait During<T> {
    fn during(self, call: &'static str) -> Result<T, Fault>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, call: &'static str) -> Result<T, Fault> {
        self.map_err(|error| Fault(call, error.into().raw_os_error().unwrap_or(libc::EIO)))
    }
}

#[derive(Default)]
pub struct Progress {
    done: AtomicU64,
    stopped: AtomicBool,
}

impl Progress {
    /// Counts finished work, and fails once the caller has stopped waiting.
    pub fn advance(&self, count: usize) -> Result<(), Fault> {
        if self.stopped.load(Relaxed) {
            return Err(Fault("stopped", libc::EINTR));
        }
        self.done.fetch_add(count as u64, Relaxed);
        Ok(())
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Copy)]
pub enum Threads {
    OnePerCore = 0,
    /// For a batch that may wait on the disk, so that more requests are in flight.
    FourPerCore = 1,
}

impl Threads {
    pub fn for_files(count: usize) -> Self {
        if count > MANY_FILES { Self::FourPerCore } else { Self::OnePerCore }
    }
}

/// Threads do not survive `fork`, so each process builds pools of its own.
fn pool(threads: Threads) -> PyResult<Arc<ThreadPool>> {
    type Slot = Mutex<Option<(u32, Arc<ThreadPool>)>>;
    static POOLS: [Slot; 2] = [const { Mutex::new(None) }; 2];
    let mut slot = lock(&POOLS[threads as usize]);
    let process = std::process::id();
    if let Some((_, pool)) = slot.as_ref().filter(|(owner, _)| *owner == process) {
        return Ok(pool.clone());
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let count = match threads {
        Threads::OnePerCore => cores,
        Threads::FourPerCore => 4 * cores,
    };
    let builder = ThreadPoolBuilder::new().num_threads(count.min(MOST_THREADS));
    let pool = Arc::new(builder.build().map_err(io::Error::other)?);
    std::mem::forget(slot.replace((process, pool.clone())));
    Ok(pool)
}

/// Waits without the GIL. An exception from a signal handler or from `tick` stops the workers.
fn wait<T>(result: &Receiver<T>, progress: &Progress, tick: &Py<PyAny>) -> PyResult<T> {
    loop {
        match result.recv_timeout(TICK) {
            Ok(value) => return Ok(value),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("the batch ended without a result"));
            }
            Err(RecvTimeoutError::Timeout) => Python::attach(|py| {
                py.check_signals()?;
                tick.call1(py, (progress.done.load(Relaxed),)).map(drop)
            })
            .inspect_err(|_| progress.stopped.store(true, Relaxed))?,
        }
    }
}

pub fn run<T: Send>(
    py: Python<'_>,
    tick: &Py<PyAny>,
    work: impl FnOnce(&Progress) -> T + Send,
) -> PyResult<T> {
    run_on(py, Threads::OnePerCore, tick, work)
}

pub fn run_on<T: Send>(
    py: Python<'_>,
    threads: Threads,
    tick: &Py<PyAny>,
    work: impl FnOnce(&Progress) -> T + Send,
) -> PyResult<T> {
    let (pool, progress) = (pool(threads)?, &Progress::default());
    py.detach(|| {
        let (sender, result) = channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work(progress))));
            wait(&result, progress, tick)
        })
    })
}

/// A batch that starts at once and runs while Python does something else. Dropping it stops it.
pub struct Background<T> {
    result: Mutex<Receiver<T>>,
    progress: Arc<Progress>,
}

impl<T: Send + 'static> Background<T> {
    pub fn start(work: impl FnOnce(&Progress) -> T + Send + 'static) -> PyResult<Self> {
        let ((sender, result), progress) = (channel(), Arc::<Progress>::default());
        let shared = progress.clone();
        pool(Threads::OnePerCore)?.spawn(move || drop(sender.send(work(&shared))));
        Ok(Self { result: Mutex::new(result), progress })
    }

    pub fn wait(&self, py: Python<'_>, tick: &Py<PyAny>) -> PyResult<T> {
        py.detach(|| wait(&lock(&self.result), &self.progress, tick))
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.progress.stopped.store(true, Relaxed);
    }
}

impl From<Fault> for PyErr {
    fn from(Fault(_, errno): Fault) -> Self {
        // PyO3's own conversion of an `io::Error` drops the errno.
        let errno = if errno == 0 { libc::EBADMSG } else { errno };
        let text = io::Error::from_raw_os_error(errno).to_string();
        PyOSError::new_err((errno, text.split(" (os error").next().map(str::to_owned)))
    }
}
