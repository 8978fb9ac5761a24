//! Takes records out of packs: to check them, into memory, or into new files.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;
use rayon::prelude::*;
use rustix::fs::{Mode, OFlags, fchmod, fstat, openat, symlinkat};

use crate::artifacts::Artifacts;
use crate::batch::{self, Background, CHUNK, DAMAGED, During, Fault, OPENING, Progress, Threads};
use crate::record::{Id, PARTED, Place, Reader};
use crate::rooted::{self, borrow};

const AUDITS_PER_TASK: usize = 32;
/// Stands for permissions, which a link has none of.
pub const LINK_MODE: u16 = 0;
const LONGEST_LINK: u64 = 1 << 16;
const WRITE_BYTES: usize = 1 << 20;
const BYTES_PER_TASK: u64 = 4 << 20;

/// A check of records under way.
#[pyclass(frozen)]
pub struct Audit {
    work: Background<Vec<(Id, Fault)>>,
    #[pyo3(get)]
    total: usize,
}

#[pymethods]
impl Audit {
    #[new]
    pub fn new(packs: RawFd, mut places: Vec<Place>, rehash: bool) -> PyResult<Self> {
        let (packs, total) = (borrow(packs).try_clone_to_owned()?, places.len());
        let work = move |progress: &Progress| {
            places.sort_unstable_by_key(|place| (place.pack, place.offset));
            let reader = || Reader::new(packs.as_raw_fd(), progress);
            // Few records may be huge ones, which must not share a task.
            let tasks =
                places.par_chunks((total / CHUNK).clamp(1, AUDITS_PER_TASK)).with_max_len(4);
            let each = tasks.map_init(reader, |reader, part| {
                reader.expect(part.iter());
                let faults = part.iter().filter_map(|place| {
                    let checked = match rehash {
                        true => reader.content(place, true, &mut |_| Ok(())),
                        false => reader.frames(place, &mut |_| Ok(())).map(drop),
                    };
                    Some((place.id, checked.and(progress.advance(1)).err()?))
                });
                faults.collect::<Vec<_>>()
            });
            each.flatten_iter().collect()
        };
        Ok(Self { work: Background::start(work)?, total })
    }

    #[staticmethod]
    fn of_wholes(packs: RawFd, wholes: Vec<(Place, Vec<Place>)>) -> PyResult<Self> {
        let (packs, total) = (borrow(packs).try_clone_to_owned()?, wholes.len());
        let work = move |progress: &Progress| {
            let faults = wholes.par_iter().with_max_len(1).filter_map(|(place, chunks)| {
                let mut reader = Reader::new(packs.as_raw_fd(), progress);
                let checked = reader.joined(place, chunks, true, &mut |_| Ok(()));
                Some((place.id, checked.and(progress.advance(1)).err()?))
            });
            faults.collect()
        };
        Ok(Self { work: Background::start(work)?, total })
    }

    fn wait(&self, py: Python<'_>, tick: Py<PyAny>) -> PyResult<Vec<(Id, Fault)>> {
        self.work.wait(py, &tick)
    }
}

fn load(reader: &mut Reader, place: &Place) -> Result<Vec<u8>, Fault> {
    let mut content = Vec::with_capacity(place.size.min(BYTES_PER_TASK) as usize);
    reader.content(place, true, &mut |part| {
        content.extend_from_slice(part);
        Ok(())
    })?;
    Ok(content)
}

#[pyfunction]
pub fn load_records(
    py: Python<'_>,
    packs: RawFd,
    places: Vec<Place>,
    context: &str,
) -> PyResult<Vec<Option<Vec<u8>>>> {
    // On the caller's own thread, so that it never queues behind a long batch.
    let progress = Progress::default();
    let mut reader = Reader::new(packs, &progress);
    let mut keyed = blake3::Hasher::new_derive_key(context);
    let mut is_genuine = |place: &Place, content: &[u8]| {
        place.is_artifact() || keyed.reset().update(content).finalize() == place.id
    };
    let each = places.iter().map(|place| match load(&mut reader, place) {
        Err(Fault(_, 0)) => Ok(None),
        loaded => loaded.map(|content| is_genuine(place, &content).then_some(content)),
    });
    Ok(py.detach(|| each.collect::<Result<_, Fault>>())?)
}

#[pyfunction]
pub fn stream_record(packs: RawFd, place: Place, write: &Bound<'_, PyAny>) -> PyResult<()> {
    let mut raised = None;
    let streamed = Reader::new(packs, &Progress::default()).content(&place, true, &mut |part| {
        let written = write
            .py()
            .check_signals()
            .and_then(|()| write.call1((PyBytes::new(write.py(), part),)));
        raised = written.err();
        if raised.is_some() { Err(Fault("write", libc::EINTR)) } else { Ok(()) }
    });
    raised.map_or_else(|| Ok(streamed?), Err)
}

/// A directory and its files: their names, their permissions or `LINK_MODE`, and their IDs.
type Job = (PyBackedStr, Vec<PyBackedStr>, Vec<u16>, Vec<PyBackedStr>);
/// A file's name, mode and record, and its chunks if it has any.
type Target<'a> = (&'a str, u16, &'a Place, &'a [Place]);

#[pyfunction]
pub fn unpack_files(
    py: Python<'_>,
    packs: RawFd,
    root: RawFd,
    jobs: Vec<Job>,
    artifacts: &Artifacts,
    rehash: bool,
    tick: Py<PyAny>,
) -> PyResult<Option<(String, String, Fault)>> {
    let count = jobs.iter().map(|(_, names, ..)| names.len()).sum();
    batch::run_on(py, Threads::for_files(count), &tick, |progress| {
        let each = jobs.par_iter().with_max_len(1).try_for_each(|(path, names, modes, ids)| {
            let failed = |name: &str, fault| (path.to_string(), name.to_owned(), fault);
            let targets = names.iter().zip(modes).zip(ids).map(|((name, &mode), id)| {
                let place = artifacts.place(id).ok_or_else(|| failed(name, DAMAGED))?;
                Ok((&**name, mode, place, artifacts.chunks(place)))
            });
            let targets: Vec<Target> = targets.collect::<Result<_, _>>()?;
            let bytes = targets.iter().fold(1, |sum: u64, each| sum.saturating_add(each.2.size));
            let share = (targets.len() as u64 * BYTES_PER_TASK / bytes).clamp(1, CHUNK as u64);
            targets.par_chunks(share as usize).with_max_len(1).try_for_each(|part| {
                let dir = rooted::make_directory(borrow(root), path.as_bytes());
                let dir = dir.during(OPENING).map_err(|fault| failed(part[0].0, fault))?;
                let (mut reader, mut unmasked) = (Reader::new(packs, progress), Vec::new());
                reader.expect(part.iter().map(|target| target.2));
                part.iter().try_for_each(|&target| {
                    let made = create(&mut reader, dir.as_fd(), target, rehash, &mut unmasked);
                    made.and(progress.advance(1)).map_err(|fault| failed(target.0, fault))
                })
            })
        });
        each.err()
    })
}

/// `unmasked` lists the modes that files in this directory are known to get without a chmod.
fn create(
    reader: &mut Reader,
    dir: BorrowedFd,
    (name, mode, place, chunks): Target,
    rehash: bool,
    unmasked: &mut Vec<Mode>,
) -> Result<(), Fault> {
    if mode == LINK_MODE {
        if place.size > LONGEST_LINK || place.kind == PARTED {
            return Err(Fault("create", libc::ENAMETOOLONG));
        }
        return symlinkat(load(reader, place)?, dir, name).during("create");
    }
    let mode = Mode::from_raw_mode(mode as _);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file: File = openat(dir, name, flags, mode).during("create")?.into();
    if !unmasked.contains(&mode) {
        if Mode::from_raw_mode(fstat(&file).during("stat")?.st_mode) == mode {
            unmasked.push(mode);
        } else {
            fchmod(&file, mode).during("chmod")?;
        }
    }
    if place.kind != PARTED {
        return reader.content(place, rehash, &mut |part| file.write_all(part).during("write"));
    }
    let mut file = BufWriter::with_capacity(WRITE_BYTES, file);
    reader.joined(place, chunks, rehash, &mut |part| file.write_all(part).during("write"))?;
    file.flush().during("write")
}
