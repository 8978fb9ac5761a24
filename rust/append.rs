//! Appends records to the end of a pack, from any number of threads, each ID once.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3Default;
use zstd::zstd_safe::{CCtx, compress_bound};

use crate::batch::{self, CHUNK, During, Fault, WRITING_PACK, lock};
use crate::record::{HEADER, Id, Place, Reader, Row};
use crate::rooted::borrow;

const LEVEL: i32 = 1;
const FLUSH_BYTES: usize = 1 << 20;
const WRITE_BACK_BYTES: u64 = 8 << 20;
#[cfg(target_os = "linux")]
const CACHED_BYTES: u64 = 512 << 20;

thread_local! {
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

/// Adds `data` to `out` as one zstd frame.
fn compress(data: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
    out.reserve(compress_bound(data.len()));
    let start = out.len() as u64;
    let mut tail = std::io::Cursor::new(out);
    tail.set_position(start);
    let frame = ENCODER.with_borrow_mut(|encoder| encoder.compress(&mut tail, data, LEVEL));
    frame.map(drop).or(Err(Fault(WRITING_PACK, libc::ENOMEM)))
}

#[derive(Default)]
struct Tail {
    end: u64,
    held: HashSet<Id>,
    places: Vec<Place>,
}

#[pyclass(frozen)]
pub struct Appender {
    file: File,
    pack: u32,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    start: u64,
    stored_among: Option<Py<PyAny>>,
    tail: Mutex<Tail>,
}

#[pymethods]
impl Appender {
    #[new]
    #[pyo3(signature = (fd, pack, end, stored_among = None))]
    fn new(fd: RawFd, pack: u32, end: u64, stored_among: Option<Py<PyAny>>) -> PyResult<Self> {
        let file = borrow(fd).try_clone_to_owned()?.into();
        let tail = Mutex::new(Tail { end, ..Tail::default() });
        Ok(Self { file, pack, start: end, stored_among, tail })
    }

    #[getter]
    fn end(&self) -> u64 {
        lock(&self.tail).end
    }

    fn skip(&self, ids: Vec<Id>) {
        lock(&self.tail).held.extend(ids);
    }

    fn add(
        &self,
        py: Python<'_>,
        records: Vec<(Id, u8, PyBackedBytes)>,
        tick: Py<PyAny>,
    ) -> PyResult<()> {
        Ok(batch::run(py, &tick, |_| {
            records.par_chunks(CHUNK / 8).try_for_each(|part| {
                let mut batch = self.batch();
                part.iter().try_for_each(|(id, kind, data)| batch.add(*id, *kind, data))?;
                batch.flush()
            })
        })??)
    }

    fn copy(
        &self,
        py: Python<'_>,
        packs: RawFd,
        places: Vec<Place>,
        tick: Py<PyAny>,
    ) -> PyResult<()> {
        Ok(batch::run(py, &tick, |progress| {
            let mut reader = Reader::new(packs, progress);
            places
                .iter()
                .try_for_each(|place| self.copy_one(&mut reader, place).and(progress.advance(1)))
        })??)
    }

    fn take(&self, most: usize) -> Vec<Row> {
        let places = &mut lock(&self.tail).places;
        places.sort_unstable_by_key(|place| std::cmp::Reverse(place.id));
        let rest = places.len().saturating_sub(most);
        places.drain(rest..).rev().map(|place| place.row()).collect()
    }
}

impl Appender {
    /// If the store cannot say, storing them again is safe.
    pub fn stored_among(&self, ids: &[Id]) -> HashSet<Id> {
        let ask = |ask: &Py<PyAny>| {
            Python::attach(|py| ask.call1(py, (ids.as_flattened(),)).ok()?.extract(py).ok())
        };
        self.stored_among.as_ref().and_then(ask).unwrap_or_default()
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { appender: self, bytes: Vec::new(), places: Vec::new() }
    }

    /// Copies a record of any length as it is. Nothing else may append meanwhile.
    fn copy_one(&self, reader: &mut Reader, place: &Place) -> Result<(), Fault> {
        let mut tail = lock(&self.tail);
        if tail.held.insert(place.id) {
            let copy = Place { pack: self.pack, offset: tail.end, ..*place };
            let mut at = copy.offset + HEADER as u64;
            let header = reader.frames(place, &mut |frames| {
                at += frames.len() as u64;
                self.write(frames, at - frames.len() as u64)
            })?;
            self.write(&header, copy.offset)?;
            tail.end = copy.end();
            tail.places.push(copy);
        }
        Ok(())
    }

    fn write(&self, bytes: &[u8], at: u64) -> Result<(), Fault> {
        self.file.write_all_at(bytes, at).during(WRITING_PACK)?;
        let end = at + bytes.len() as u64;
        if at / WRITE_BACK_BYTES != end / WRITE_BACK_BYTES {
            #[cfg(target_os = "linux")]
            self.write_back(at);
        }
        Ok(())
    }

    /// Starts the disk early, so that the final fsync has little left to wait for. Only the end of
    /// a huge write stays in the page cache: reusing pages is quicker than finding new ones.
    #[cfg(target_os = "linux")]
    fn write_back(&self, end: u64) {
        let fd = std::os::fd::AsRawFd::as_raw_fd(&self.file);
        let old = end.saturating_sub(self.start + CACHED_BYTES);
        // SAFETY: the calls take integers, and leave any write error for fsync to report.
        unsafe {
            libc::sync_file_range(fd, 0, end as _, libc::SYNC_FILE_RANGE_WRITE);
            if old > 0 {
                libc::posix_fadvise(fd, self.start as _, old as _, libc::POSIX_FADV_DONTNEED);
            }
        }
    }
}

/// Small records that one thread gathers into a single write.
pub struct Batch<'a> {
    appender: &'a Appender,
    bytes: Vec<u8>,
    places: Vec<Place>,
}

impl Batch<'_> {
    pub fn add(&mut self, id: Id, kind: u8, data: &[u8]) -> Result<(), Fault> {
        self.add_sized(id, kind, data, data.len() as u64)
    }

    pub fn add_sized(&mut self, id: Id, kind: u8, data: &[u8], size: u64) -> Result<(), Fault> {
        if !lock(&self.appender.tail).held.insert(id) {
            return Ok(());
        }
        let start = self.bytes.len();
        self.bytes.resize(start + HEADER, 0);
        compress(data, &mut self.bytes)?;
        let (header, frames) = self.bytes[start..].split_at_mut(HEADER);
        let length = frames.len() as u64;
        let place =
            Place { id, kind, pack: self.appender.pack, offset: start as u64, length, size };
        let mut sum = Xxh3Default::new();
        sum.update(frames);
        header.copy_from_slice(&place.header(sum));
        self.places.push(place);
        if self.bytes.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        let mut tail = lock(&self.appender.tail);
        let at = tail.end;
        tail.end += self.bytes.len() as u64;
        let moved = self.places.drain(..).map(|place| Place { offset: at + place.offset, ..place });
        tail.places.extend(moved);
        drop(tail);
        let written = self.appender.write(&self.bytes, at);
        self.bytes.clear();
        written
    }
}
