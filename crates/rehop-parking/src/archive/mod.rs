//! Archives: JSON Lines with one message on each line, and a last line that marks the end.

mod read;
mod record;
mod value;

use std::{
    fs::{File, OpenOptions},
    io::{BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use rehop_core::text::escape_json;
use serde::Serialize;
use tempfile::TempPath;

pub(crate) use self::read::read;
use self::record::Record;
use crate::{Error, ParkedMessage, error::Result, local::create_folder_of};

const WRITE: &str = "write the archive to";

pub(crate) struct ArchiveWriter<W: Write> {
    to: BufWriter<W>,
    path: PathBuf,
}

/// A new file, which is removed again unless it is finished.
pub(crate) struct ArchiveFile {
    writer: ArchiveWriter<File>,
    unfinished: TempPath,
}

impl<W: Write> ArchiveWriter<W> {
    pub(crate) fn new(to: W, path: &Path) -> Self {
        Self {
            to: BufWriter::with_capacity(256 << 10, to),
            path: path.to_owned(),
        }
    }

    pub(crate) fn add(&mut self, message: &ParkedMessage) -> Result<()> {
        let record = Record::of(message).map_err(Error::file(WRITE, &self.path))?;
        self.line(&record)
    }

    pub(crate) fn finish(mut self) -> Result<W> {
        self.line(&Record::end())?;
        let flushed = self.to.into_inner().map_err(|error| error.into_error());
        flushed.map_err(Error::file(WRITE, &self.path))
    }

    fn line(&mut self, line: &impl Serialize) -> Result<()> {
        serde_json::to_string(line)
            .map_err(Into::into)
            .and_then(|json| writeln!(self.to, "{}", escape_json(json)))
            .map_err(Error::file(WRITE, &self.path))
    }
}

impl ArchiveFile {
    /// Never replaces a file, which may be the only copy of other messages.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        let create = || {
            create_folder_of(path)?;
            Ok(Self {
                writer: ArchiveWriter::new(options.open(path)?, path),
                unfinished: TempPath::try_from_path(path)?,
            })
        };
        create().map_err(Error::file("create the archive", path))
    }

    pub(crate) fn add(&mut self, message: &ParkedMessage) -> Result<()> {
        self.writer.add(message)
    }

    pub(crate) async fn finish_in_background(self) -> Result<()> {
        let syncing = tokio::task::spawn_blocking(|| self.finish());
        syncing.await.unwrap_or(Err(Error::CutShort))
    }

    /// Returns once the content and the name are on disk.
    pub(crate) fn finish(mut self) -> Result<()> {
        let path = self.writer.path.clone();
        let file = self.writer.finish()?;
        file.sync_all()
            .and_then(|()| File::open(create_folder_of(&path)?)?.sync_all())
            .map_err(Error::file(WRITE, &path))?;
        self.unfinished.disable_cleanup(true);
        Ok(())
    }
}

#[cfg(test)]
mod tests;
