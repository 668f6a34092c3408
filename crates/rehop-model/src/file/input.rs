//! Finding the files, and turning their bytes into text.

use std::{
    collections::BTreeSet,
    fs, io,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use rehop_core::encoding;

use super::{Mistake, limits, location::Source, report::Report};

#[derive(Clone)]
pub(super) enum Input {
    Path(PathBuf),
    Bytes { name: String, bytes: Vec<u8> },
}

#[derive(Default)]
struct Collector {
    sources: Vec<Arc<Source>>,
    mistakes: Vec<Mistake>,
    // A file that is named twice is read once, and a folder that links to itself ends.
    seen: BTreeSet<PathBuf>,
    files: usize,
    bytes: usize,
}

/// The text of each file, and whether all of them could be read.
pub(super) fn read(inputs: &[Input], report: &mut Report) -> (Vec<Arc<Source>>, bool) {
    let mut all = Collector::default();
    if inputs.is_empty() {
        all.mistakes
            .push(Mistake::new("no topology file was given"));
    }
    let within_limits = inputs.iter().try_for_each(|input| match input {
        Input::Path(path) => all.argument(path),
        Input::Bytes { name, bytes } => all.content(name.clone(), bytes),
    });
    if let Err(mistake) = within_limits {
        all.mistakes.push(mistake);
        all.sources.clear();
    }
    let whole = all.mistakes.is_empty();
    for mistake in all.mistakes {
        report.push(mistake);
    }
    (all.sources, whole)
}

/// An `Err` is a limit that was passed, and ends the reading.
impl Collector {
    fn argument(&mut self, path: &Path) -> Result<(), Mistake> {
        if !path.is_dir() {
            return self.file(path);
        }
        let progress = |all: &Self| (all.files, all.mistakes.len());
        let before = progress(self);
        let already_read = path
            .canonicalize()
            .is_ok_and(|real| self.seen.contains(&real));
        self.folder(path)?;
        if !already_read && progress(self) == before {
            let message = format!("the folder {} has no .yaml or .yml file", path.display());
            self.mistakes
                .push(Mistake::new(message).with_help("`rehop init` writes a starter file"));
        }
        Ok(())
    }

    fn folder(&mut self, path: &Path) -> Result<(), Mistake> {
        if !self.first_visit(path) {
            return Ok(());
        }
        let listing = fs::read_dir(path).and_then(|entries| {
            entries
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<BTreeSet<_>>>()
        });
        for entry in self.readable(path, listing).unwrap_or_default() {
            // Editors' lock files and the `..data` folder of a Kubernetes volume are hidden.
            if entry
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            {
                continue;
            }
            let is_yaml = entry.extension().is_some_and(|end| {
                end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml")
            });
            if entry.is_dir() {
                self.folder(&entry)?;
            } else if is_yaml {
                self.file(&entry)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<(), Mistake> {
        if !self.first_visit(path) {
            self.files += 1;
            return Ok(());
        }
        let room = (limits::INPUT_BYTES - self.bytes + 1) as u64;
        let mut bytes = Vec::new();
        let read = fs::File::open(path).and_then(|file| file.take(room).read_to_end(&mut bytes));
        match self.readable(path, read) {
            Some(_) => self.content(path.display().to_string(), &bytes),
            None => Ok(()),
        }
    }

    fn content(&mut self, name: String, bytes: &[u8]) -> Result<(), Mistake> {
        self.files += 1;
        self.bytes += bytes.len();
        let passed = if self.bytes > limits::INPUT_BYTES {
            format!("{} MiB", limits::INPUT_BYTES >> 20)
        } else if self.files > limits::FILES {
            format!("{} files", limits::FILES)
        } else {
            match source_of(name, bytes) {
                Ok(source) => self.sources.push(source),
                Err(mistake) => self.mistakes.push(mistake),
            }
            return Ok(());
        };
        Err(Mistake::new(format!(
            "{name} takes the topology past the limit of {passed}"
        ))
        .with_help("check the path, or split the topology by vhost or owner"))
    }

    fn first_visit(&mut self, path: &Path) -> bool {
        path.canonicalize()
            .map_or(true, |real| self.seen.insert(real))
    }

    fn readable<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        result
            .map_err(|error| {
                let help = match error.kind() {
                    io::ErrorKind::NotFound => "check the path; `rehop init` writes a starter file",
                    _ => "check the path and its permissions",
                };
                self.mistakes.push(
                    Mistake::new(format!("cannot read {}: {error}", path.display()))
                        .with_help(help),
                );
            })
            .ok()
    }
}

/// A file's text with `\n` line ends. U+FFFD stands for what is invalid, and its reader refuses that.
pub(crate) fn source_of(name: String, bytes: &[u8]) -> Result<Arc<Source>, Mistake> {
    let mut utf8 = Vec::new();
    (encoding::decode(bytes).read_to_end(&mut utf8))
        .map_err(|error| Mistake::new(format!("cannot read {name}: {error}")))?;
    // A legacy encoding is harmless in a comment, so the YAML reader judges those bytes.
    let mut text = String::from_utf8_lossy(&utf8)
        .trim_start_matches('\u{feff}')
        .trim_end_matches('\u{1a}')
        .to_owned();
    if text.contains('\r') {
        text = text
            .replace("\r\r\n", "\n")
            .replace("\r\n", "\n")
            .replace('\r', "\n");
    }
    let source = Source::new(name, text);
    match source.text().find('\0') {
        None => Ok(source),
        Some(at) => Err(Mistake::at_byte(&source, at, "this is not a text file")
            .with_help(format!("check the path, or {}", encoding::CONVERT))),
    }
}
