//! `rehop parked groups`, `list` and `show`.

use std::io::{self, BufWriter, Write};

use rehop_parking::{Listing, ParkedMessage};

use super::{Interrupt, args::MessageArgs, explain, print};
use crate::{
    exit::{Error, Exit, Result},
    terminal::{json_line, note, print_json},
};

/// Count parked messages by cause
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop parked groups orders
  rehop parked groups orders --since 2h --json
  rehop parked groups --from legacy.dlq")]
pub(crate) struct Groups {
    #[command(flatten)]
    look: Look,
}

/// List parked messages, in parked order
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop parked list orders --group 5d41402a --limit 20
  rehop parked list orders --header tenant=acme --json | jq -r .id")]
pub(crate) struct List {
    #[command(flatten)]
    look: Look,
}

/// Show parked messages whole: error, history, headers and body
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  rehop parked show orders order-1042
  rehop parked show orders --class Timeout --limit 1
  rehop parked show orders order-1042 --json | jq -r .body")]
pub(crate) struct Show {
    #[command(flatten)]
    look: Look,

    /// Message ids or fingerprints, as with --id
    #[arg(value_name = "ID", help_heading = None)]
    named: Vec<String>,
}

#[derive(Debug, clap::Args)]
struct Look {
    /// Print JSON; `list` and `show` print one line for each message
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    messages: MessageArgs,
}

impl Groups {
    pub(super) async fn run(self) -> Result {
        let (lot, filter) = self.look.messages.open()?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        let groups = lot.groups(&filter).await.map_err(explain)?;
        interrupt.check()?;
        if self.look.json {
            print_json(&groups)?;
            return Ok(Exit::Done);
        }
        if let Some(largest) = groups.groups.first() {
            print::groups(&mut io::stdout().lock(), &groups.groups)?;
            let words = self.look.messages.lot.words();
            note!(
                "\nSee one with: rehop parked show {words} --group {} --limit 1",
                largest.id
            );
        }
        if groups.ungrouped > 0 {
            note!(
                "{} more are in groups past the first {}",
                groups.ungrouped,
                groups.groups.len()
            );
        }
        note!("{} of {} parked message(s)", groups.matched, groups.depth);
        Ok(Exit::Done)
    }
}

impl List {
    pub(super) async fn run(self) -> Result {
        let (lot, filter) = self.look.messages.open()?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        let listing = lot.list(&filter).await.map_err(explain)?;
        interrupt.check()?;
        let (matched, depth) = (listing.len(), listing.depth());
        let mut out = BufWriter::new(io::stdout().lock());
        let mut summaries = messages(listing).map(|it| it.map(|it| it.summary()));
        if self.look.json {
            summaries.try_for_each(|summary| json_line(&mut out, &summary?))?;
        } else if matched > 0 {
            let mut read = Ok(());
            print::list(
                &mut out,
                summaries.map_while(|it| it.map_err(|error| read = Err(error)).ok()),
            )?;
            read?;
        }
        out.flush()?;
        note!("{matched} of {depth} parked message(s)");
        Ok(Exit::Done)
    }
}

impl Show {
    pub(super) async fn run(mut self) -> Result {
        self.named.extend(self.look.messages.lot.take_spare_word());
        let (lot, mut filter) = self.look.messages.open()?;
        filter.ids.extend(self.named);
        let (lot, interrupt) = Interrupt::guard(lot)?;
        let listing = lot.list(&filter).await.map_err(explain)?;
        interrupt.check()?;
        let (matched, depth) = (listing.len(), listing.depth());
        let mut out = BufWriter::new(io::stdout().lock());
        for (index, message) in messages(listing).enumerate() {
            let message = message?;
            filter.ids.remove(&*message.id());
            if self.look.json {
                json_line(&mut out, &message.details())?;
                continue;
            }
            if index > 0 {
                writeln!(out)?;
            }
            print::details(&mut out, &message.details())?;
        }
        out.flush()?;
        let which = match filter
            .ids
            .first()
            .filter(|_| matched == 0 || filter.limit.is_none())
        {
            Some(id) => format!(" with id {id:?}"),
            None if matched == 0 => String::new(),
            None => return Ok(Exit::Done),
        };
        Err(Error::new(format!(
            "none of the {depth} parked message(s) matches{which}"
        ))
        .help(format!(
            "`rehop parked list {}` shows them",
            self.look.messages.lot.words()
        )))
    }
}

fn messages(listing: Listing) -> impl Iterator<Item = Result<ParkedMessage>> {
    listing.map(|message| message.map_err(explain))
}
