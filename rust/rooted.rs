//! Opens files and directories below a root without ever following a link, and watches them.

use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::path::PathBuf;

use pyo3::prelude::*;
use rustix::fs::{Mode, OFlags, RenameFlags, mkdirat, openat, renameat_with};
use rustix::io::Errno;

use crate::batch::{During, OPENING};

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
            return Err(Errno::XDEV);
        }
        let parent = reached.as_ref().map_or(root, AsFd::as_fd);
        reached = Some(openat(parent, name, flags, Mode::empty())?);
    }
    reached.ok_or(Errno::NOENT)
}

/// Opens a file to read. Its access time is left alone where the kernel allows that, which is to
/// the file's owner: updating it would dirty every inode that a scan reads.
pub fn file(dir: BorrowedFd, name: &str) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    match openat(dir, name, flags | OFlags::NOATIME, Mode::empty()) {
        Err(error) if error != Errno::NOENT && error != Errno::LOOP => {}
        opened => return opened,
    }
    openat(dir, name, flags, Mode::empty())
}

/// Opens a directory, first making it and any that are missing above it.
pub fn make_directory(root: BorrowedFd, path: &[u8]) -> rustix::io::Result<OwnedFd> {
    let missing = |end: &usize| directory(root, &path[..*end], SEARCH).err() == Some(Errno::NOENT);
    let ends = (0..path.len()).filter(|&at| path[at] == b'/').chain([path.len()]);
    let ends: Vec<usize> = ends.rev().take_while(missing).collect();
    for &end in ends.iter().rev() {
        let start = path[..end].iter().rposition(|&byte| byte == b'/').map_or(0, |at| at + 1);
        let parent = directory(root, &path[..start.saturating_sub(1)], SEARCH)?;
        match mkdirat(parent, &path[start..end], Mode::from_raw_mode(0o755)) {
            // Another worker made it. Reading the tree back finds names that collide.
            Err(Errno::EXIST) => {}
            made => made?,
        }
    }
    directory(root, path, SEARCH)
}

#[pyfunction]
pub fn open_dir(root: RawFd, path: &str) -> PyResult<RawFd> {
    Ok(directory(borrow(root), path.as_bytes(), OFlags::RDONLY).during(OPENING)?.into_raw_fd())
}

/// Python has no call for either of these renames.
#[pyfunction]
pub fn rename(source: (RawFd, &[u8]), target: (RawFd, &[u8]), exchange: bool) -> PyResult<()> {
    let flags = if exchange { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
    Ok(renameat_with(borrow(source.0), source.1, borrow(target.0), target.1, flags)
        .during("rename")?)
}

/// Gives each directory's inotify handle, or its errno negated.
#[pyfunction]
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn add_watches(py: Python, inotify: RawFd, paths: Vec<PathBuf>, mask: u32) -> Vec<i32> {
    #[cfg(target_os = "linux")]
    let add = |path: &PathBuf| {
        use rustix::fs::inotify::{WatchFlags, add_watch};
        add_watch(borrow(inotify), path, WatchFlags::from_bits_retain(mask))
    };
    #[cfg(not(target_os = "linux"))]
    let add = |_: &PathBuf| Err::<i32, _>(Errno::NOSYS);
    py.detach(|| paths.iter().map(|path| add(path).unwrap_or_else(|e| -e.raw_os_error())).collect())
}
