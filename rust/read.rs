//! Hashes files, and stores the very bytes that were hashed: open, fstat, read, fstat.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, RawFd};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBytes, PyList, PyString};
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Stat, fstat, readlinkat, statat};

use crate::append::{Appender, Batch};
use crate::batch::{self, CHANGED, CHUNK, During, Fault, MANY_FILES, OPENING, Progress, Threads};
use crate::parts::Cutter;
use crate::record::{ARTIFACT, Id};
use crate::rooted::{self, SEARCH, borrow};
use crate::stamps::{Clock, Stamp, kind, remembered, stamp};

/// The most of a file that is in memory at once. A larger file is streamed.
const WINDOW: usize = 4 << 20;
/// A larger file is stored in parts. Among many files, as in a first snapshot, only a streamed one
/// is: most of those will never change.
const WHOLE_UP_TO: usize = 256 << 10;
/// Not a failure: a file that is stored in parts, one such at a time to bound the memory.
const DEFERRED: Fault = Fault("deferred", -1);

thread_local! {
    /// A buffer whose pages are mapped already.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Clone, Copy)]
enum Kind {
    File,
    Exec,
    Link,
}

#[derive(Clone, Copy)]
struct Seen {
    stamp: Stamp,
    kind: Kind,
    id: Id,
    size: u64,
}

struct Context<'a> {
    clock: Option<&'a Clock>,
    appender: Option<&'a Appender>,
    whole_up_to: u64,
    progress: &'a Progress,
}

type Reading = Result<Seen, Fault>;

#[pyfunction]
pub fn read_files<'py>(
    py: Python<'py>,
    root: RawFd,
    jobs: Vec<(PyBackedStr, Vec<PyBackedStr>)>,
    clock: Option<&Clock>,
    appender: Option<&Appender>,
    tick: Py<PyAny>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let open =
        |path: &str| rooted::directory(borrow(root), path.as_bytes(), SEARCH).during(OPENING);
    let count = jobs.iter().map(|(_, names)| names.len()).sum();
    let whole_up_to = if count > MANY_FILES { WINDOW } else { WHOLE_UP_TO } as u64;
    let readings = batch::run_on(py, Threads::for_files(count), &tick, |progress| {
        let context = Context { clock, appender, whole_up_to, progress };
        let each = jobs.par_iter().with_max_len(1).map(|(path, names)| {
            let parts = names.par_chunks(CHUNK).with_max_len(1);
            parts.flat_map_iter(|part| match open(path) {
                Ok(dir) => context.read_all(dir.as_fd(), part),
                Err(fault) => vec![Err(fault); part.len()],
            })
        });
        let mut readings: Vec<Vec<Reading>> = each.map(ParallelIterator::collect).collect();
        for ((path, names), readings) in jobs.iter().zip(&mut readings) {
            for (name, reading) in names.iter().zip(readings) {
                if reading.is_err_and(|fault| fault.1 == DEFERRED.1) {
                    *reading = open(path)
                        .and_then(|dir| context.read(dir.as_fd(), name, &mut Vec::new(), None));
                }
            }
        }
        readings
    })?;
    readings.into_iter().map(|each| columns(py, &each)).collect()
}

/// One directory's readings as columns, which Python can zip without a loop of its own.
fn columns<'py>(py: Python<'py>, readings: &[Reading]) -> PyResult<Bound<'py, PyAny>> {
    let nothing = Seen { stamp: Stamp::default(), kind: Kind::File, id: Id::default(), size: 0 };
    let seen = || readings.iter().map(|reading| reading.unwrap_or(nothing));
    let stamps: Vec<Stamp> = seen().map(|seen| seen.stamp).collect();
    let kinds = seen().map(|seen| match seen.kind {
        Kind::File => intern!(py, "file"),
        Kind::Exec => intern!(py, "exec"),
        Kind::Link => intern!(py, "link"),
    });
    let ids = seen().map(|seen| PyString::new(py, &blake3::Hash::from(seen.id).to_hex()));
    let faults = readings.iter().enumerate().filter_map(|(at, reading)| Some((at, reading.err()?)));
    let columns = (
        PyBytes::new(py, stamps.as_flattened()),
        PyList::new(py, kinds)?,
        PyList::new(py, ids)?,
        PyList::new(py, seen().map(|seen| seen.size))?,
        faults.collect::<Vec<_>>(),
    );
    Ok(columns.into_pyobject(py)?.into_any())
}

impl Context<'_> {
    fn read_all(&self, dir: BorrowedFd, names: &[PyBackedStr]) -> Vec<Reading> {
        let (mut buffer, mut batch) = (SPARE.take(), self.appender.map(Appender::batch));
        let each = names.iter().map(|name| self.read(dir, name, &mut buffer, batch.as_mut()));
        let readings = each.collect();
        SPARE.set(buffer);
        match batch.as_mut().map(Batch::flush) {
            Some(Err(fault)) => vec![Err(fault); names.len()],
            _ => readings,
        }
    }

    fn read(
        &self,
        dir: BorrowedFd,
        name: &str,
        buffer: &mut Vec<u8>,
        batch: Option<&mut Batch>,
    ) -> Reading {
        self.progress.advance(0)?;
        let file: File = match rooted::file(dir, name) {
            Err(rustix::io::Errno::LOOP) => return self.read_link(dir, name, batch),
            opened => opened.during(OPENING)?.into(),
        };
        let before = fstat(&file).during("stat")?;
        let size = before.st_size as u64;
        if kind(&before) != FileType::RegularFile {
            return Err(CHANGED);
        }
        if size > self.whole_up_to && batch.is_some() {
            return Err(DEFERRED);
        }
        let stamp = remembered(self.clock, &before, file.as_fd());
        let id = if size <= WINDOW as u64 && (batch.is_some() || self.appender.is_none()) {
            let content = fill(&file, buffer, size)?;
            unchanged(&before, fstat(&file))?;
            let id = *blake3::hash(content).as_bytes();
            batch.map_or(Ok(()), |batch| batch.add(id, ARTIFACT, content)).map(|()| id)?
        } else {
            self.stream(&file, &before)?
        };
        self.progress.advance(1)?;
        let kind = if before.st_mode & 0o111 == 0 { Kind::File } else { Kind::Exec };
        Ok(Seen { stamp, kind, id, size })
    }

    /// A pipeline of two stages: one window is read while the one before it is hashed or stored.
    fn stream(&self, file: &File, before: &Stat) -> Result<Id, Fault> {
        let size = before.st_size as u64;
        let (mut hasher, mut cutter) = (blake3::Hasher::new(), self.appender.map(Cutter::new));
        let (mut buffers, mut left, mut ready) = ([Vec::new(), Vec::new()], size, 0);
        while left > 0 || ready > 0 {
            self.progress.advance(0)?;
            let [next, current] = &mut buffers;
            let current = &current[..ready];
            let read = || fill(file, next, left).map(<[u8]>::len);
            let store = || cutter.as_mut().map_or(Ok(()), |cutter| cutter.write(current));
            let (stored, (read, _)) = rayon::join(store, || {
                rayon::join(read, || {
                    hasher.update_rayon(current);
                })
            });
            ready = stored.and(read)?;
            left -= ready as u64;
            buffers.swap(0, 1);
        }
        unchanged(before, fstat(file))?;
        let id = *hasher.finalize().as_bytes();
        cutter.map_or(Ok(()), |cutter| cutter.finish(id)).map(|()| id)
    }

    fn read_link(&self, dir: BorrowedFd, name: &str, batch: Option<&mut Batch>) -> Reading {
        let stat = || statat(dir, name, AtFlags::SYMLINK_NOFOLLOW);
        let before = stat().during("stat")?;
        // A link is never deferred, so without a batch this was a large file a moment ago.
        if kind(&before) != FileType::Symlink || batch.is_none() != self.appender.is_none() {
            return Err(CHANGED);
        }
        let target = readlinkat(dir, name, Vec::new()).during("read")?.into_bytes();
        unchanged(&before, stat())?;
        let id = *blake3::hash(&target).as_bytes();
        batch.map_or(Ok(()), |batch| batch.add(id, ARTIFACT, &target))?;
        self.progress.advance(1)?;
        let stamp = remembered(self.clock, &before, dir);
        Ok(Seen { stamp, kind: Kind::Link, id, size: target.len() as u64 })
    }
}

/// Reads the next window of a file that has `left` bytes to go.
fn fill<'a>(mut file: &File, buffer: &'a mut Vec<u8>, left: u64) -> Result<&'a [u8], Fault> {
    let wanted = left.min(WINDOW as u64) as usize;
    buffer.resize(buffer.len().max(wanted), 0);
    match file.read_exact(&mut buffer[..wanted]) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(CHANGED),
        read => read.during("read").map(|()| &buffer[..wanted]),
    }
}

fn unchanged(before: &Stat, after: rustix::io::Result<Stat>) -> Result<(), Fault> {
    if stamp(before) == stamp(&after.during("stat")?) { Ok(()) } else { Err(CHANGED) }
}
