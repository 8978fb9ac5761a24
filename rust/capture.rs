//! Drains a child's pipes in bounded memory, keeping the head and the tail of each.

use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::batch::During;
use crate::rooted::borrow;

#[derive(Default)]
struct Pipe {
    open: Option<RawFd>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

#[pyclass]
pub struct Capture {
    pipes: Vec<Pipe>,
    head: usize,
    tail: usize,
    cap: u64,
}

#[pymethods]
impl Capture {
    #[new]
    fn new(fds: Vec<RawFd>, head: usize, tail: usize, cap: Option<u64>) -> Self {
        let pipes = fds.into_iter().map(|fd| Pipe { open: Some(fd), ..Pipe::default() });
        Self { pipes: pipes.collect(), head, tail, cap: cap.unwrap_or(u64::MAX) }
    }

    #[getter]
    fn closed(&self) -> bool {
        self.pipes.iter().all(|pipe| pipe.open.is_none())
    }

    #[getter]
    fn over_cap(&self) -> bool {
        self.pipes.iter().any(|pipe| pipe.total > self.cap)
    }

    fn pump(&mut self, py: Python<'_>, seconds: f64) -> PyResult<()> {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds.max(0.0));
        py.detach(|| {
            let mut buffer = vec![0; 1 << 16];
            while !self.closed() && !self.over_cap() {
                let left = deadline.saturating_duration_since(Instant::now());
                match self.read_ready(left, &mut buffer) {
                    Err(Errno::INTR) => break,
                    read => read.during("read")?,
                }
                if left.is_zero() {
                    break;
                }
            }
            Ok(())
        })
    }

    fn streams(&self) -> Vec<(Vec<u8>, Vec<u8>, u64)> {
        let each = self.pipes.iter();
        each.map(|pipe| (pipe.head.clone(), pipe.tail.clone().into(), pipe.total)).collect()
    }
}

impl Capture {
    fn read_ready(&mut self, patience: Duration, buffer: &mut [u8]) -> rustix::io::Result<()> {
        let open = self.pipes.iter().filter_map(|pipe| pipe.open);
        let mut polled: Vec<_> =
            open.map(|fd| PollFd::from_borrowed_fd(borrow(fd), PollFlags::IN)).collect();
        poll(&mut polled, Timespec::try_from(patience).ok().as_ref())?;
        let open = self.pipes.iter_mut().filter(|pipe| pipe.open.is_some());
        for (pipe, fd) in open.zip(&polled).filter(|(_, fd)| !fd.revents().is_empty()) {
            let count = rustix::io::read(fd, &mut *buffer)?;
            let (head, rest) = buffer[..count].split_at(count.min(self.head - pipe.head.len()));
            pipe.head.extend(head);
            pipe.tail.extend(rest);
            pipe.tail.drain(..pipe.tail.len().saturating_sub(self.tail));
            pipe.total += count as u64;
            pipe.open = pipe.open.filter(|_| count > 0);
        }
        Ok(())
    }
}
