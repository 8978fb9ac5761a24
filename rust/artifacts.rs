//! Where artifacts lie. A state has one for each file, too many to look up one by one in Python.

use std::collections::HashMap;
use std::os::fd::RawFd;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::record::{Id, PARTED, Place, Row};
use crate::unpack::Audit;

#[pyclass]
#[derive(Default)]
pub struct Artifacts {
    known: Vec<(Place, bool)>,
    numbers: HashMap<Id, usize>,
    chunks: HashMap<Id, Vec<Place>>,
    reached: Vec<usize>,
    audited: usize,
}

#[pymethods]
impl Artifacts {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, places: &Bound<'_, PyAny>) -> PyResult<()> {
        for place in places.try_iter()? {
            let (place, next) = (place?.extract::<Place>()?, self.known.len());
            if place.is_artifact() && *self.numbers.entry(place.id).or_insert(next) == next {
                self.known.push((place, false));
            }
        }
        Ok(())
    }

    fn reach(&mut self, ids: Vec<PyBackedStr>) -> Vec<Option<u64>> {
        ids.iter().map(|id| Some(self.mark(self.number(id)?))).collect()
    }

    fn reach_all(&mut self) -> usize {
        for number in 0..self.known.len() {
            self.mark(number);
        }
        self.known.len()
    }

    fn reached(&self) -> Vec<Row> {
        self.reached.iter().map(|&number| self.known[number].0.row()).collect()
    }

    fn parted(&self) -> Vec<Row> {
        let places = self.reached.iter().map(|&number| self.known[number].0);
        places.filter(|place| place.kind == PARTED).map(|place| place.row()).collect()
    }

    fn set_chunks(&mut self, id: Id, chunks: Vec<Place>) {
        self.chunks.insert(id, chunks);
    }

    fn audit(&mut self, packs: RawFd, rehash: bool) -> PyResult<Audit> {
        let new = &self.reached[std::mem::replace(&mut self.audited, self.reached.len())..];
        Audit::new(packs, new.iter().map(|&number| self.known[number].0).collect(), rehash)
    }
}

impl Artifacts {
    pub fn place(&self, id: &str) -> Option<&Place> {
        Some(&self.known[self.number(id)?].0)
    }

    pub fn chunks(&self, place: &Place) -> &[Place] {
        self.chunks.get(&place.id).map_or(&[], Vec::as_slice)
    }

    fn number(&self, id: &str) -> Option<usize> {
        let mut bytes = Id::default();
        faster_hex::hex_decode(id.as_bytes(), &mut bytes).ok()?;
        self.numbers.get(&bytes).copied()
    }

    fn mark(&mut self, number: usize) -> u64 {
        let (place, reached) = &mut self.known[number];
        if !std::mem::replace(reached, true) {
            self.reached.push(number);
        }
        place.size
    }
}
