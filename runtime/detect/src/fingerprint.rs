//! Hashes that tell models apart by their contents.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use jetkern_kernels::{sha256, sha256_of_reader};

use crate::Error;

pub(crate) fn of_file(path: &Path) -> Result<String, Error> {
    let hash = File::open(path).map(BufReader::new).and_then(sha256_of_reader);
    hash.map_err(|error| Error::model(format!("cannot read {}: {error}", path.display())).caused_by(error))
}

/// Of these hashes, a line each.
pub(crate) fn of_hashes<'a>(hashes: impl IntoIterator<Item = &'a String>) -> String {
    sha256(hashes.into_iter().flat_map(|hash| [hash, "\n"]).collect::<String>().as_bytes())
}
