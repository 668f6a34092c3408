//! A command that lists all parking lots and error queues where it is given none.

use clap::{
    ArgMatches, Args, Command, FromArgMatches, builder::Resettable, error::ErrorKind,
    parser::ValueSource,
};

use crate::commands::monitor::error_queues;

#[derive(Debug)]
pub(crate) enum OneOrAll<T> {
    One(T),
    All(error_queues::Args),
}

impl<T: Args> Args for OneOrAll<T> {
    fn augment_args(command: Command) -> Command {
        T::augment_args(command).mut_arg("queue", |queue| {
            queue
                .required_unless_present(Resettable::Reset)
                .help("The work queue whose parking lot is meant; without one, all are listed")
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: Args> FromArgMatches for OneOrAll<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        if matches.contains_id("queue") || matches.contains_id("from") {
            return T::from_arg_matches(matches).map(Self::One);
        }
        // A filter that was passed over would make the counts look like its matches.
        let one = T::augment_args(Command::new(""));
        let all = error_queues::Args::augment_args(Command::new(""));
        let stray = one.get_arguments().find(|argument| {
            matches.value_source(argument.get_id().as_str()) == Some(ValueSource::CommandLine)
                && !all
                    .get_arguments()
                    .any(|it| it.get_id() == argument.get_id())
        });
        match stray.and_then(clap::Arg::get_long) {
            Some(flag) => Err(clap::Error::raw(
                ErrorKind::MissingRequiredArgument,
                format!("--{flag} needs a QUEUE or --from; `rehop parked` lists them"),
            )),
            None => error_queues::Args::from_arg_matches(matches).map(Self::All),
        }
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
