//! The local log's file.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use crate::local;

/// How far back the file is read.
const TAIL_BYTES: u64 = 16 << 20;

pub(super) fn open(path: &Path) -> io::Result<File> {
    local::create_folder_of(path)?;
    let mut file = OpenOptions::new().append(true).create(true).open(path)?;
    // A full disk may have cut the last line short, which must not spoil the next one.
    let ends_in = |mut file: File| {
        let mut last = [0];
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last).map(|()| last[0])
    };
    let is_regular = file.metadata()?.is_file();
    if is_regular
        && File::open(path)
            .and_then(ends_in)
            .is_ok_and(|last| last != b'\n')
    {
        file.write_all(b"\n")?;
    }
    Ok(file)
}

pub(super) fn read_tail(path: &Path) -> io::Result<Vec<u8>> {
    let length = fs::metadata(path)?.len();
    let mut tail = Vec::new();
    if length > 0 {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    }
    Ok(tail)
}
