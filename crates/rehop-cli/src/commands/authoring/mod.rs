//! Writing a topology file, and publishing.

pub(super) mod init;
pub(super) mod publish;
