//! Removes files in bulk.

use std::os::fd::RawFd;
use std::path::PathBuf;

use pyo3::prelude::*;
use rustix::fs::{AtFlags, Dir, FileType, statat, unlinkat};

use crate::batch::{During, Fault};
use crate::rooted::borrow;
use crate::stamps::kind;

#[pyfunction]
pub fn sweep_files(
    py: Python,
    directory: RawFd,
    remove: bool,
    measure: bool,
) -> PyResult<(u64, Vec<Vec<u8>>)> {
    let sweep = || -> Result<_, Fault> {
        let fd = borrow(directory);
        let listing = Dir::new(fd.try_clone_to_owned().during("list")?).during("list")?;
        let mut entries = listing.collect::<Result<Vec<_>, _>>().during("list")?;
        entries.retain(|entry| ![c".", c".."].contains(&entry.file_name()));
        // Neighbouring inodes share their blocks on disk.
        entries.sort_unstable_by_key(|entry| entry.ino());
        let (mut space, mut below) = (0, Vec::new());
        for entry in entries {
            let (name, mut found, mut blocks) = (entry.file_name(), entry.file_type(), 0);
            if measure || found == FileType::Unknown {
                let stat = statat(fd, name, AtFlags::SYMLINK_NOFOLLOW).during("stat")?;
                (found, blocks) = (kind(&stat), stat.st_blocks as u64);
            }
            if found == FileType::Directory {
                below.push(name.to_bytes().to_vec());
                continue;
            }
            space += blocks * 512;
            if remove {
                unlinkat(fd, name, AtFlags::empty()).during("remove")?;
            }
        }
        Ok((space, below))
    };
    Ok(py.detach(sweep)?)
}

/// Removes as much of a directory as comes away without a fault. It follows no link.
#[pyfunction]
pub fn try_remove(py: Python, path: PathBuf) -> bool {
    py.detach(|| std::fs::remove_dir_all(path).is_ok())
}
