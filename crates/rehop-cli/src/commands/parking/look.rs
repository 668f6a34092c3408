//! `rehop parked groups`, `list` and `show`.

use std::io::{self, BufWriter, Write};

use rehop_parking::{Filter, Listing, ParkedMessage, ParkingLot};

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
  rehop parked groups orders --waiting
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

    /// Look at the messages that wait on the rungs for a retry, in place of the parked ones
    #[arg(long, conflicts_with = "from")]
    waiting: bool,

    #[command(flatten)]
    messages: MessageArgs,
}

impl Look {
    /// The parking lot, or each rung.
    async fn open(&self) -> Result<(Vec<ParkingLot>, Filter, Interrupt)> {
        let (lot, filter) = self.messages.open().await?;
        let (lot, interrupt) = Interrupt::guard(lot)?;
        let lots = match self.waiting {
            true => lot.rungs().await.map_err(explain)?,
            false => vec![lot],
        };
        if lots.is_empty() {
            note!("the queue has no rungs");
        }
        Ok((lots, filter, interrupt))
    }

    fn words(&self) -> String {
        self.messages.lot.words() + if self.waiting { " --waiting" } else { "" }
    }
}

impl Groups {
    pub(super) async fn run(self) -> Result {
        let (lots, mut filter, interrupt) = self.look.open().await?;
        for lot in lots {
            let groups = lot.groups(&filter).await.map_err(explain)?;
            interrupt.check()?;
            filter.limit = filter.limit.map(|limit| limit - groups.matched);
            match (self.look.json, self.look.waiting) {
                (true, false) => print_json(&groups)?,
                (true, true) => json_line(&mut io::stdout(), &print::with_rung(&lot, groups))?,
                (false, _) => self.print(&lot, &groups)?,
            }
        }
        Ok(Exit::Done)
    }

    fn print(&self, lot: &ParkingLot, groups: &rehop_parking::Groups) -> Result<()> {
        if let Some(largest) = groups.groups.first() {
            print::groups(&mut io::stdout().lock(), &groups.groups)?;
            let words = self.look.words();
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
        note!("{}", print::count(lot, groups.matched, groups.depth));
        Ok(())
    }
}

impl List {
    pub(super) async fn run(self) -> Result {
        let (lots, mut filter, interrupt) = self.look.open().await?;
        for lot in lots {
            let listing = lot.list(&filter).await.map_err(explain)?;
            interrupt.check()?;
            let (matched, depth) = (listing.len() as u64, listing.depth());
            filter.limit = filter.limit.map(|limit| limit - matched);
            let mut out = BufWriter::new(io::stdout().lock());
            let mut summaries = messages(listing).map(|it| it.map(|it| it.summary()));
            if self.look.json {
                summaries.try_for_each(|it| json_line(&mut out, &print::with_rung(&lot, it?)))?;
            } else if matched > 0 {
                let mut read = Ok(());
                print::list(
                    &mut out,
                    summaries.map_while(|it| it.map_err(|error| read = Err(error)).ok()),
                )?;
                read?;
            }
            out.flush()?;
            note!("{}", print::count(&lot, matched, depth));
        }
        Ok(Exit::Done)
    }
}

impl Show {
    pub(super) async fn run(mut self) -> Result {
        self.named.extend(self.look.messages.lot.take_spare_word());
        let (lots, mut filter, interrupt) = self.look.open().await?;
        filter.ids.extend(self.named);
        let (mut unseen, mut matched, mut depth) = (filter.ids.clone(), 0, 0);
        for lot in lots {
            let listing = lot.list(&filter).await.map_err(explain)?;
            interrupt.check()?;
            depth += listing.depth();
            filter.limit = filter.limit.map(|limit| limit - listing.len() as u64);
            let mut out = BufWriter::new(io::stdout().lock());
            for message in messages(listing) {
                let details = message?.details();
                unseen.remove(&details.summary.id);
                matched += 1;
                if self.look.json {
                    json_line(&mut out, &print::with_rung(&lot, details))?;
                    continue;
                }
                if matched > 1 {
                    writeln!(out)?;
                }
                print::details(
                    &mut out,
                    &details,
                    lot.lot().as_rung().map(|_| lot.lot().queue()),
                )?;
            }
            out.flush()?;
        }
        let which = match unseen
            .first()
            .filter(|_| matched == 0 || filter.limit.is_none())
        {
            Some(id) => format!(" with id {id:?}"),
            None if matched == 0 => String::new(),
            None => return Ok(Exit::Done),
        };
        let state = if self.look.waiting {
            "waiting"
        } else {
            "parked"
        };
        Err(Error::new(format!(
            "none of the {depth} {state} message(s) matches{which}"
        ))
        .help(format!(
            "`rehop parked list {}` shows them",
            self.look.words()
        )))
    }
}

fn messages(listing: Listing) -> impl Iterator<Item = Result<ParkedMessage>> {
    listing.map(|message| message.map_err(explain))
}
