//! The records of a pack: a 64-byte header, then zstd frames. `docs/format.md` has the layout.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;

use pyo3::prelude::*;
use rustix::fs::{Mode, OFlags, openat};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};
use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer, ResetDirective};

use crate::batch::{DAMAGED, During, Fault, Progress};
use crate::rooted::borrow;

pub type Id = [u8; 32];
pub const HEADER: usize = 64;
/// The one type of record whose ID is the plain BLAKE3 of its bytes.
pub const ARTIFACT: u8 = 0;
/// An artifact that is stored in parts. Its frames hold a list, and its size is the artifact's.
pub const PARTED: u8 = 10;
const LONGEST_LIST: u64 = 64 << 20;
const MAGIC: &[u8; 4] = b"AIPR";
const CHECKED: usize = HEADER - 8;
const BUFFER: usize = 1 << 20;
const CHUNKS_PER_READ: usize = 16;
const WINDOW_LOG_MAX: u32 = 23;

/// Where a record lies. `length` counts its frames, and `size` what they unpack to.
#[derive(Clone, Copy)]
pub struct Place {
    pub id: Id,
    pub kind: u8,
    pub pack: u32,
    pub offset: u64,
    pub length: u64,
    pub size: u64,
}

/// A `Place` as Python holds it.
pub type Row = (Id, u8, u32, u64, u64, u64);

impl<'a, 'py> FromPyObject<'a, 'py> for Place {
    type Error = PyErr;

    fn extract(row: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        let (id, kind, pack, offset, length, size): Row = row.extract()?;
        Ok(Self { id, kind, pack, offset, length, size })
    }
}

impl Place {
    pub fn row(&self) -> Row {
        (self.id, self.kind, self.pack, self.offset, self.length, self.size)
    }

    pub fn is_artifact(&self) -> bool {
        matches!(self.kind, ARTIFACT | PARTED)
    }

    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.length).saturating_add(HEADER as u64)
    }

    /// The header of this record, given a checksum that has already taken in its frames.
    pub fn header(&self, mut frames: Xxh3Default) -> [u8; HEADER] {
        let mut header = [0; HEADER];
        header[..4].copy_from_slice(MAGIC);
        header[4] = self.kind;
        header[8..40].copy_from_slice(&self.id);
        header[40..48].copy_from_slice(&self.size.to_le_bytes());
        header[48..CHECKED].copy_from_slice(&self.length.to_le_bytes());
        frames.update(&header[..CHECKED]);
        header[CHECKED..].copy_from_slice(&frames.digest().to_le_bytes());
        header
    }

    fn parse(header: &[u8], pack: u32, offset: u64) -> Option<Self> {
        let number = |at: usize| Some(u64::from_le_bytes(*header.get(at..)?.first_chunk()?));
        let id = *header.strip_prefix(MAGIC)?.get(4..)?.first_chunk()?;
        Some(Self { id, kind: header[4], pack, offset, size: number(40)?, length: number(48)? })
    }
}

thread_local! {
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    static DECODER: RefCell<(DCtx<'static>, Vec<u8>)> =
        RefCell::new((DCtx::create(), Vec::with_capacity(BUFFER)));
}

type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), Fault>;

/// Reads records from the packs in one directory, holding a single descriptor at a time.
pub struct Reader<'a> {
    directory: RawFd,
    open: Option<(u32, File)>,
    progress: &'a Progress,
    buffer: Vec<u8>,
    /// The pack, and the part of it, that `buffer` holds.
    held: (u32, Range<u64>),
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.buffer));
    }
}

impl<'a> Reader<'a> {
    pub fn new(directory: RawFd, progress: &'a Progress) -> Self {
        Self { directory, open: None, progress, buffer: SPARE.take(), held: (0, 0..0) }
    }

    fn pack(&mut self, number: u32) -> Result<&File, Fault> {
        let open = match self.open.take().filter(|(open, _)| *open == number) {
            Some(open) => open,
            None => {
                let (name, flags) = (pack_name(number), OFlags::RDONLY | OFlags::CLOEXEC);
                match openat(borrow(self.directory), name, flags, Mode::empty()) {
                    Err(rustix::io::Errno::NOENT) => return Err(DAMAGED),
                    opened => (number, opened.during("open pack")?.into()),
                }
            }
        };
        Ok(&self.open.insert(open).1)
    }

    fn bytes(&mut self, pack: u32, part: Range<u64>) -> Result<&[u8], Fault> {
        let (length, held) = ((part.end - part.start) as usize, &self.held.1);
        if self.held.0 != pack || part.start < held.start || part.end > held.end {
            let mut buffer = std::mem::take(&mut self.buffer);
            buffer.resize(buffer.len().max(length), 0);
            self.held = (pack, 0..0);
            match self.pack(pack)?.read_exact_at(&mut buffer[..length], part.start) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(DAMAGED),
                read => read.during("read pack"),
            }?;
            (self.buffer, self.held.1) = (buffer, part.clone());
        }
        Ok(&self.buffer[(part.start - self.held.1.start) as usize..][..length])
    }

    /// Takes in records with one read, if they are small and lie close together.
    pub fn expect<'p>(&mut self, mut places: impl Iterator<Item = &'p Place>) {
        let Some(first) = places.next() else { return };
        let (mut span, mut wanted) = (first.offset..first.end(), first.end() - first.offset);
        for place in places.filter(|place| place.pack == first.pack) {
            span = span.start.min(place.offset)..span.end.max(place.end());
            wanted = wanted.saturating_add(place.end() - place.offset);
        }
        if span.end - span.start <= wanted.saturating_mul(2).min(BUFFER as u64) {
            // A failure is met again by the record that it concerns.
            let _ = self.bytes(first.pack, span);
        }
    }

    /// Feeds the record's frames to `sink`, and fails unless header and checksum match `place`.
    pub fn frames(&mut self, place: &Place, sink: Sink) -> Result<[u8; HEADER], Fault> {
        let (mut at, mut header, mut sum) = (place.offset, [0; HEADER], Xxh3Default::new());
        while at < place.end() {
            self.progress.advance(0)?;
            let part = self.bytes(place.pack, at..at + (place.end() - at).min(BUFFER as u64))?;
            let skipped = if at == place.offset { HEADER } else { 0 };
            header[..skipped].copy_from_slice(&part[..skipped]);
            at += part.len() as u64;
            sum.update(&part[skipped..]);
            sink(&part[skipped..])?;
        }
        if header == place.header(sum) { Ok(header) } else { Err(DAMAGED) }
    }

    /// Feeds the unpacked bytes to `sink`, never more than the stated size. With `rehash`, an
    /// artifact must also hash to its ID.
    pub fn content(&mut self, place: &Place, rehash: bool, sink: Sink) -> Result<(), Fault> {
        let mut hasher = (rehash && place.kind == ARTIFACT).then(blake3::Hasher::new);
        let is_list = place.kind == PARTED;
        let mut left = if is_list { place.size.min(LONGEST_LIST) } else { place.size };
        let (progress, mut inside_frame) = (self.progress, false);
        DECODER.with_borrow_mut(|(decoder, buffer)| {
            decoder.reset(ResetDirective::SessionOnly).or(Err(DAMAGED))?;
            decoder.set_parameter(DParameter::WindowLogMax(WINDOW_LOG_MAX)).or(Err(DAMAGED))?;
            self.frames(place, &mut |frames| {
                let mut input = InBuffer::around(frames);
                let mut filled = false;
                while input.pos() < frames.len() || (filled && inside_frame) {
                    progress.advance(0)?;
                    buffer.clear();
                    let mut output = OutBuffer::around(buffer);
                    let wanted = decoder.decompress_stream(&mut output, &mut input);
                    inside_frame = wanted.or(Err(DAMAGED))? != 0;
                    filled = buffer.len() == buffer.capacity();
                    left = left.checked_sub(buffer.len() as u64).ok_or(DAMAGED)?;
                    hasher.as_mut().map(|hasher| hasher.update(buffer));
                    sink(buffer)?;
                }
                Ok(())
            })
        })?;
        let forged = hasher.is_some_and(|hasher| hasher.finalize() != place.id);
        if (left > 0 && !is_list) || inside_frame || forged { Err(DAMAGED) } else { Ok(()) }
    }

    /// The same, for an artifact that is made of these chunks.
    pub fn joined(
        &mut self,
        place: &Place,
        chunks: &[Place],
        rehash: bool,
        sink: Sink,
    ) -> Result<(), Fault> {
        // BLAKE3 is several times quicker on long runs of bytes.
        let mut hasher = BufWriter::with_capacity(BUFFER, blake3::Hasher::new());
        for some in chunks.chunks(CHUNKS_PER_READ) {
            self.expect(some.iter());
            for chunk in some {
                self.content(chunk, false, &mut |part| {
                    hasher.write_all(if rehash { part } else { &[] }).or(Err(DAMAGED))?;
                    sink(part)
                })?;
            }
        }
        let hash = hasher.into_inner().or(Err(DAMAGED))?.finalize();
        if chunks.is_empty() || (rehash && hash != place.id) { Err(DAMAGED) } else { Ok(()) }
    }
}

#[pyfunction]
pub fn pack_name(number: u32) -> String {
    format!("{number:08}.pack")
}

#[pyfunction]
pub fn checksum(data: &[u8], start: usize) -> [u8; 8] {
    xxh3_64(data.get(start..).unwrap_or_default()).to_le_bytes()
}

/// Every sound record of a pack, in order. After damage it looks for the next sound header.
#[pyfunction]
pub fn survey(py: Python<'_>, packs: RawFd, pack: u32, tick: Py<PyAny>) -> PyResult<Vec<Row>> {
    let found = crate::batch::run(py, &tick, |progress| -> Result<Vec<Row>, Fault> {
        let mut reader = Reader::new(packs, progress);
        let end = reader.pack(pack)?.metadata().during("stat")?.len();
        let (mut rows, mut at, mut window) = (Vec::new(), 0, [0; 4096]);
        while at + HEADER as u64 <= end {
            progress.advance(0)?;
            let read = reader.pack(pack)?.read_at(&mut window, at).during("read pack")?;
            let place = Place::parse(&window[..read], pack, at).filter(|place| place.end() <= end);
            match place.map(|place| (place, reader.frames(&place, &mut |_| Ok(())))) {
                Some((place, Ok(_))) => {
                    rows.push(place.row());
                    at = place.end();
                }
                Some((_, Err(fault))) if fault.1 != 0 => return Err(fault),
                _ => {
                    let next = window[..read].iter().skip(1).position(|&byte| byte == MAGIC[0]);
                    at += next.map_or(read.max(1), |skipped| skipped + 1) as u64;
                }
            }
        }
        Ok(rows)
    })?;
    Ok(found?)
}
