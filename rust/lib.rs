//! The shell's private engine: batch hashing with the system calls fused to it, and pipe capture.
//! It knows nothing of states, rules, JSON or SQLite. `_native.pyi` documents each function.

mod append;
mod artifacts;
mod batch;
mod capture;
mod read;
mod record;
mod rooted;
mod stamps;
mod unpack;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        append::Appender,
        artifacts::Artifacts,
        capture::{Capture, has_exited},
        read::read_files,
        record::{checksum, survey},
        rooted::open_dir,
        stamps::{Check, Clock, list_dirs},
        unpack::{Audit, load_records, stream_record, unpack_files},
    };
}
