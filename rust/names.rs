//! Compares listings of NUL-terminated names, without an object for each file.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

#[pyfunction]
pub fn unlisted(groups: Vec<(PyBackedBytes, PyBackedBytes)>, listing: &[u8]) -> Vec<u8> {
    let mut listed: Vec<&[u8]> = listing.split_inclusive(|&byte| byte == 0).collect();
    listed.sort_unstable();
    let mut found = Vec::new();
    for (prefix, names) in &groups {
        let rest = &listed[listed.partition_point(|&row| row < &**prefix)..];
        let near = &rest[..rest.partition_point(|row| row.starts_with(prefix))];
        for name in names.split_inclusive(|&byte| byte == 0) {
            let start = found.len();
            found.extend_from_slice(prefix);
            found.extend_from_slice(name);
            if near.binary_search(&&found[start..]).is_ok() {
                found.truncate(start);
            }
        }
    }
    found
}
