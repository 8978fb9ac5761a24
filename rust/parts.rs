//! Stores a large file as chunks that are cut by content, so that its versions share most of them.
//! Pages list the chunks, and the file's own record lists the pages.

use fastcdc::v2020::FastCDC;
use rayon::prelude::*;

use crate::append::Appender;
use crate::batch::Fault;
use crate::record::{ARTIFACT, Id, PARTED};

/// The least, the usual and the most bytes of a chunk. Far into a huge file they are larger, which
/// bounds the rows of the index.
const FINE: [usize; 3] = [8 << 10, 16 << 10, 32 << 10];
const COARSE: [usize; 3] = [32 << 10, 64 << 10, 128 << 10];
pub const LARGEST_PART: usize = COARSE[2];
const FINE_UP_TO: u64 = 256 << 20;
/// The last chunk is cut into pieces of this size, so that an append stores little of it again.
const PIECE: usize = 2 << 10;
const PAGE_USUAL: u8 = 32;
const PAGE_MOST: usize = 256;
const CHUNKS_PER_TASK: usize = 16;

pub struct Cutter<'a> {
    appender: &'a Appender,
    size: u64,
    uncut: Vec<u8>,
    chunks: Vec<Id>,
}

impl<'a> Cutter<'a> {
    pub fn new(appender: &'a Appender) -> Self {
        Self { appender, size: 0, uncut: Vec::new(), chunks: Vec::new() }
    }

    pub fn write(&mut self, window: &[u8]) -> Result<(), Fault> {
        let [least, usual, most] = if self.size < FINE_UP_TO { FINE } else { COARSE };
        self.size += window.len() as u64;
        self.uncut.extend_from_slice(window);
        let cuts = FastCDC::new(&self.uncut, least, usual, most);
        let mut chunks: Vec<_> = cuts.map(|cut| &self.uncut[cut.offset..][..cut.length]).collect();
        // Only the end of the window has ended this one.
        let rest = chunks.pop().unwrap_or_default().len();
        self.chunks.extend(store(self.appender, &chunks)?);
        self.uncut.drain(..self.uncut.len() - rest);
        Ok(())
    }

    pub fn finish(mut self, id: Id) -> Result<(), Fault> {
        self.chunks.extend(store(self.appender, &self.uncut.chunks(PIECE).collect::<Vec<_>>())?);
        let runs = self.chunks.split_inclusive(|chunk| chunk[0] % PAGE_USUAL == 0);
        let pages = runs.flat_map(|run| run.chunks(PAGE_MOST)).map(<[Id]>::as_flattened);
        let pages = store(self.appender, &pages.collect::<Vec<_>>())?;
        let mut batch = self.appender.batch();
        batch.add_sized(id, PARTED, pages.as_flattened(), self.size)?;
        batch.flush()
    }
}

/// Appends those that are not stored yet, and gives the IDs of all.
fn store(appender: &Appender, parts: &[&[u8]]) -> Result<Vec<Id>, Fault> {
    let ids: Vec<Id> = parts.par_iter().map(|part| blake3::hash(part).into()).collect();
    let stored = appender.stored_among(&ids);
    let new: Vec<_> = ids.iter().zip(parts).filter(|(id, _)| !stored.contains(*id)).collect();
    new.par_chunks(CHUNKS_PER_TASK).try_for_each(|some| {
        let mut batch = appender.batch();
        some.iter().try_for_each(|(id, part)| batch.add(**id, ARTIFACT, part))?;
        batch.flush()
    })?;
    Ok(ids)
}
