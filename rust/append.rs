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

thread_local! {
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

/// Adds `data` to `out` as one zstd frame.
pub fn compress(data: &[u8], out: &mut Vec<u8>) -> Result<(), Fault> {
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
    suspect_sizes: HashSet<u64>,
    places: Vec<Place>,
}

#[pyclass(frozen)]
pub struct Appender {
    file: File,
    pack: u32,
    tail: Mutex<Tail>,
}

#[pymethods]
impl Appender {
    #[new]
    fn new(fd: RawFd, pack: u32, end: u64) -> PyResult<Self> {
        let file = borrow(fd).try_clone_to_owned()?.into();
        Ok(Self { file, pack, tail: Mutex::new(Tail { end, ..Tail::default() }) })
    }

    #[getter]
    fn end(&self) -> u64 {
        lock(&self.tail).end
    }

    fn skip(&self, ids: Vec<Id>) {
        lock(&self.tail).held.extend(ids);
    }

    fn suspect(&self, sizes: Vec<u64>) {
        lock(&self.tail).suspect_sizes.extend(sizes);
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
            places.iter().try_for_each(|place| {
                let mut stream = self.stream();
                reader.frames(place, &mut |frames| stream.write(frames))?;
                stream.finish(place.id, place.kind, place.size)?;
                progress.advance(1)
            })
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
    pub fn holds(&self, id: &Id) -> bool {
        lock(&self.tail).held.contains(id)
    }

    pub fn may_hold(&self, size: u64) -> bool {
        lock(&self.tail).suspect_sizes.contains(&size)
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch { appender: self, bytes: Vec::new(), places: Vec::new() }
    }

    /// Starts a record of unknown length. Nothing else may append until it is finished.
    pub fn stream(&self) -> Stream<'_> {
        Stream { appender: self, offset: self.end(), length: 0, sum: Xxh3Default::new() }
    }

    fn write(&self, bytes: &[u8], at: u64) -> Result<(), Fault> {
        self.file.write_all_at(bytes, at).during(WRITING_PACK)?;
        let end = at + bytes.len() as u64;
        if at / WRITE_BACK_BYTES != end / WRITE_BACK_BYTES {
            // Starts the disk early, so that the final fsync has little left to wait for.
            #[cfg(target_os = "linux")]
            // SAFETY: the call takes integers, and leaves any write error for fsync to report.
            unsafe {
                let fd = std::os::fd::AsRawFd::as_raw_fd(&self.file);
                libc::sync_file_range(fd, 0, at as _, libc::SYNC_FILE_RANGE_WRITE);
            }
        }
        Ok(())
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
        if !lock(&self.appender.tail).held.insert(id) {
            return Ok(());
        }
        let start = self.bytes.len();
        self.bytes.resize(start + HEADER, 0);
        compress(data, &mut self.bytes)?;
        let (header, frames) = self.bytes[start..].split_at_mut(HEADER);
        let (length, size) = (frames.len() as u64, data.len() as u64);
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

pub struct Stream<'a> {
    appender: &'a Appender,
    offset: u64,
    length: u64,
    sum: Xxh3Default,
}

impl Stream<'_> {
    pub fn write(&mut self, frames: &[u8]) -> Result<(), Fault> {
        self.appender.write(frames, self.offset + HEADER as u64 + self.length)?;
        self.length += frames.len() as u64;
        self.sum.update(frames);
        Ok(())
    }

    /// Writes the header last. A record that is already held is left to be overwritten.
    pub fn finish(self, id: Id, kind: u8, size: u64) -> Result<(), Fault> {
        let Self { appender, offset, length, sum } = self;
        let mut tail = lock(&appender.tail);
        if tail.held.insert(id) {
            let place = Place { id, kind, pack: appender.pack, offset, length, size };
            appender.write(&place.header(sum), offset)?;
            tail.end = place.end();
            tail.places.push(place);
        }
        Ok(())
    }
}
