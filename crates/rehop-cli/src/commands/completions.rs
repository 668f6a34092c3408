use std::io::Write;

use clap::CommandFactory;

use crate::{
    Cli,
    exit::{Exit, Result},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop completions bash > ~/.local/share/bash-completion/completions/rehop
  rehop completions fish > ~/.config/fish/completions/rehop.fish")]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        std::io::stdout().write_all(&self.script())?;
        Ok(Exit::Done)
    }

    /// Made in memory, since the generator panics where it cannot write.
    fn script(&self) -> Vec<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "rehop", &mut script);
        script
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn every_shell_learns_the_commands_and_their_flags() {
        for &shell in clap_complete::Shell::value_variants() {
            let script = String::from_utf8(Args { shell }.script()).unwrap();
            assert!(
                script.contains("consume") && script.contains("shutdown-timeout"),
                "{shell}"
            );
        }
    }
}
