//! Opens directories below a root without ever following a link.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};

use pyo3::prelude::*;
use rustix::fs::{Mode, OFlags, openat};

/// Enough access to name the entries of a directory, which is cheaper than opening it to read.
#[cfg(target_os = "linux")]
pub const SEARCH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
pub const SEARCH: OFlags = OFlags::RDONLY;

pub fn borrow(fd: RawFd) -> BorrowedFd<'static> {
    // SAFETY: the shell keeps every descriptor that it passes open until the call returns.
    unsafe { BorrowedFd::borrow_raw(fd) }
}

pub fn directory(root: BorrowedFd, path: &[u8], access: OFlags) -> rustix::io::Result<OwnedFd> {
    let flags = access | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let path = if path.is_empty() { b"." } else { path };
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{ResolveFlags, openat2};
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        // On any failure the walk below decides: it also serves old kernels and long paths.
        if let Ok(found) = openat2(root, path, flags, Mode::empty(), resolve) {
            return Ok(found);
        }
    }
    let mut reached: Option<OwnedFd> = None;
    for name in path.split(|&byte| byte == b'/') {
        if name == b".." {
            return Err(rustix::io::Errno::XDEV);
        }
        let parent = reached.as_ref().map_or(root, AsFd::as_fd);
        reached = Some(openat(parent, name, flags, Mode::empty())?);
    }
    reached.ok_or(rustix::io::Errno::NOENT)
}

#[pyfunction]
pub fn open_dir(root: RawFd, path: &str) -> io::Result<RawFd> {
    Ok(directory(borrow(root), path.as_bytes(), OFlags::RDONLY)?.into_raw_fd())
}
