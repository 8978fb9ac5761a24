//! The shell's private engine: batch hashing with the system calls fused to it, and pipe capture.
//! It knows nothing of states, rules, JSON or SQLite. `_native.pyi` documents each function.

mod append;
mod artifacts;
mod batch;
mod capture;
mod names;
mod parts;
mod read;
mod record;
mod removal;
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
        capture::Capture,
        names::unlisted,
        read::read_files,
        record::{checksum, pack_name, survey},
        removal::{sweep_files, try_remove},
        rooted::{add_watches, open_dir, rename},
        stamps::{Check, Clock, list_dirs},
        unpack::{Audit, load_records, stream_record, unpack_files},
    };

    #[pymodule_export]
    const ARTIFACT_CODE: u8 = crate::record::ARTIFACT;
    #[pymodule_export]
    const RECORD_HEADER: usize = crate::record::HEADER;
    #[pymodule_export]
    const STAMP_BYTES: usize = size_of::<crate::stamps::Stamp>();
    #[pymodule_export]
    const STAMP_TRUSTED: u8 = crate::stamps::TRUSTED;
    #[pymodule_export]
    const STAMP_LINKED: u8 = crate::stamps::LINKED;
    #[pymodule_export]
    const STAMP_NOT_FOR_GROUP: u8 = crate::stamps::NOT_FOR_GROUP;
    #[pymodule_export]
    const STAMP_NOT_FOR_OTHERS: u8 = crate::stamps::NOT_FOR_OTHERS;
    #[pymodule_export]
    const STAMP_ODDLY_EXECUTABLE: u8 = crate::stamps::ODDLY_EXECUTABLE;
    #[pymodule_export]
    const PARTED_CODE: u8 = crate::record::PARTED;
    #[pymodule_export]
    const LARGEST_PART: usize = crate::parts::LARGEST_PART;
    #[pymodule_export]
    const LINK_MODE: u16 = crate::unpack::LINK_MODE;
    #[pymodule_export]
    const OPENING: &str = crate::batch::OPENING;
    #[pymodule_export]
    const WRITING_PACK: &str = crate::batch::WRITING_PACK;
}
