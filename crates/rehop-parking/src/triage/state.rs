//! The files in which triage remembers something of a lot.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{Error, Place, error::Result, local::create_folder_of, message::hash};

pub(super) const READ: &str = "read the triage state in";

pub(super) fn path(folder: &Path, kind: &str, place: &Place) -> PathBuf {
    let cluster = place.cluster.as_ref().unwrap_or(&place.broker);
    let name = hash(&[cluster, &place.vhost, &place.lot]);
    folder.join(kind).join(format!("{name:032x}"))
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::file(READ, path)(error)),
    }
}

/// Replaces the file whole.
pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(create_folder_of(path)?)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(Error::file("write the triage state to", path))
}
