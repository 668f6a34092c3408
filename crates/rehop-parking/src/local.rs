//! This machine: its user, and the folders that rehop writes to.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

/// Where rehop keeps its audit log, archives and triage state by default: `$XDG_STATE_HOME/rehop`
/// or `~/.local/state/rehop`.
#[doc(hidden)]
pub fn state_folder() -> Option<PathBuf> {
    let set = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|it| it.is_absolute())
    };
    let base = set("XDG_STATE_HOME").or_else(|| Some(set("HOME")?.join(".local/state")))?;
    Some(base.join("rehop"))
}

/// `user@host`.
pub(crate) fn user() -> String {
    let uid = nix::unistd::getuid();
    let account = nix::unistd::User::from_uid(uid).ok().flatten();
    let user = env::var("SUDO_USER").ok().or(account.map(|it| it.name));
    let host = nix::unistd::gethostname().unwrap_or_default();
    format!(
        "{}@{}",
        user.unwrap_or_else(|| uid.to_string()),
        host.display()
    )
}

pub(crate) fn create_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    match fs::create_dir_all(folder) {
        // What exists is a file in the folder's place, not the file that was asked for.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(io::ErrorKind::NotADirectory.into())
        }
        created => created.map(|()| folder),
    }
}
