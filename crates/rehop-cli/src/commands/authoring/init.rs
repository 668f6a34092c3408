use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use crate::{
    exit::{Error, Exit, Result},
    terminal::{note, say},
};

const STARTER: &str = include_str!("starter.yaml");
/// The name that the starter file's first line points to.
const SCHEMA_FILE: &str = "rehop.schema.json";

pub(crate) const EXAMPLES: &str = "\
Examples:
  rehop init > rehop.yaml
  rehop init deploy/rehop.yaml    # also writes deploy/rehop.schema.json";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The file to create, with the schema beside it; without one, standard output
    file: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let Some(file) = self.file.filter(|file| file.as_os_str() != "-") else {
            say!("{}", STARTER.trim_end())?;
            return Ok(Exit::Done);
        };
        if !create(&file, STARTER)? {
            return Err(Error::new(format!("{} exists already", file.display()))
                .help("name a new file; rehop init never overwrites one"));
        }
        create(
            &file.with_file_name(SCHEMA_FILE),
            &rehop_topology::json_schema(),
        )?;
        note!("next: edit it, then run `rehop check {}`", file.display());
        Ok(Exit::Done)
    }
}

/// Writes a new file, and says whether it was new.
fn create(path: &Path, content: &str) -> Result<bool> {
    let failed = |error| Error::new(format!("cannot write {}: {error}", path.display()));
    fs::create_dir_all(path.parent().unwrap_or(path)).map_err(failed)?;
    match File::create_new(path) {
        Ok(mut file) => file.write_all(content.as_bytes()).map_err(failed)?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        Err(error) => return Err(failed(error)),
    }
    note!("wrote {}", path.display());
    Ok(true)
}

#[cfg(test)]
mod tests {
    use rehop_topology::Topology;

    use super::*;

    #[test]
    fn the_starter_loads_with_and_without_its_commented_examples() {
        let plain: Topology = STARTER.parse().unwrap();
        assert_eq!(plain.work_queue("orders").unwrap().retry().attempts(), 4);

        let keys = ["halt:", "parking:", "delays:", "  unpaid-orders:"];
        let uncommented = keys.iter().fold(STARTER.to_owned(), |text, key| {
            text.replace(&format!("# {key}"), key)
        });
        let full: Topology = uncommented.parse().unwrap();
        let orders = full.work_queue("orders").unwrap();
        assert!(orders.halt().is_some() && orders.retention().is_some());
        assert_eq!(full.delays().len(), 1);
    }
}
