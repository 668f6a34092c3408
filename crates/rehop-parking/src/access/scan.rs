//! Taking every message of a lot unacked, and handing the rest back in order.
//!
//! Messages that return to a quorum queue line up in the order of their return. So a scan takes
//! the whole queue, even if it needs one message, and returns it one channel after another. In a
//! classic queue each returns to its place.

use std::{mem::replace, sync::Arc, time::Duration};

use lapin::{
    Channel,
    message::Delivery,
    options::{BasicAckOptions, BasicGetOptions, BasicNackOptions, BasicQosOptions},
};
use tokio::time::{Instant, sleep};

use super::{
    Counts, LotSession, Purpose, Source, ask, fitted,
    safety::Method,
    window::{self, Window},
};
use crate::{Activity, ParkedMessage, error::Result, message::MessageReader};

/// A 3.x broker returns the messages of up to 32 consumers in the order of their tags.
const WINDOWS_PER_CHANNEL: u64 = 30;
const MESSAGES_PER_CHANNEL: u64 = 8_000;
/// Large messages come in small windows, and so take more channels.
const CHANNELS_FOR_LARGE_MESSAGES: u64 = 8;
const HANDBACK_LIMIT: Duration = Duration::from_secs(15);

/// One held message.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tag {
    scan_channel: u32,
    delivery: u32,
}

pub(crate) struct UnackedScan {
    reader: MessageReader,
    has_asked_for_routes: bool,
    scan_channels: Vec<ScanChannel>,
    /// Opened before the first message was taken, and not yet used.
    spare: Vec<Channel>,
    /// A channel that holds this many messages gets no further window.
    per_channel: u64,
    window: Option<Window>,
    next_window: u64,
    /// The depth at the start, less what was taken. Later arrivals stay behind the held ones.
    left: u64,
    taken: u64,
    /// What a look that had seen enough has left in the lot.
    unread: u64,
    acked: u64,
    /// Whether the queue ran out before the depth at the start was reached.
    has_ended_early: bool,
    /// Taken by a get, to learn the depth or while a window was slow, and not yet given out.
    aside: Option<(Tag, Delivery)>,
}

/// A channel and the messages on it, whose delivery tags count from 1.
struct ScanChannel {
    channel: Channel,
    windows: u64,
    is_acked: Vec<bool>,
    /// All messages up to this tag are acked.
    acked_up_to: usize,
}

impl UnackedScan {
    pub(crate) async fn begin(session: &mut LotSession) -> Result<Self> {
        // A look that goes without the lock shows only by its consumer.
        let counts = session.wait_for_other_consumers().await?;
        let per_channel = messages_per_channel(session.purpose, counts.ready);
        let mut scan = Self {
            reader: MessageReader::new(&session.lot.lot, Some(session.lot.broker.vhost())),
            has_asked_for_routes: false,
            scan_channels: Vec::new(),
            spare: session
                .reserve_channels(channels_for(counts.ready, per_channel))
                .await?,
            per_channel,
            window: None,
            next_window: window::FIRST_SIZE,
            left: counts.ready,
            taken: 0,
            unread: 0,
            acked: 0,
            has_ended_early: false,
            aside: None,
        };
        scan.reader.mask.clone_from(&session.lot.known_mask);
        scan.add_channel();
        // Zero is also what a busy quorum queue answers. A get goes through its log.
        if scan.left == 0 || counts.source != Source::Queue {
            scan.left = 0;
            if let Some((delivery, behind)) = scan.get().await? {
                scan.aside = Some(scan.note_delivery(delivery));
                scan.left = behind + 1;
                let more = channels_for(behind, per_channel).saturating_sub(scan.spare.len());
                scan.spare.extend(session.open_channels(more).await?);
                scan.add_channel();
            }
        }
        Ok(scan)
    }

    /// The messages taken so far: the lot's depth, once [`next`](Self::next) has ended.
    pub(crate) fn taken(&self) -> u64 {
        self.taken
    }

    /// The same after [`leave_rest`](Self::leave_rest).
    pub(crate) fn depth(&self) -> u64 {
        self.taken + self.unread
    }

    /// Ends the reading, which only a queue that [keeps its order](LotSession::keeps_order) allows.
    pub(crate) async fn leave_rest(&mut self) -> Result<()> {
        self.unread += std::mem::take(&mut self.left);
        match self.window.take() {
            Some(window) => window.close().await.map(drop),
            None => Ok(()),
        }
    }

    /// Reads a message of this scan again, as the scan did.
    pub(crate) fn reader(&self) -> MessageReader {
        self.reader.clone()
    }

    /// The messages that go back on release.
    pub(crate) fn held(&self) -> u64 {
        self.taken - self.acked
    }

    /// False once the broker has closed a channel, as it does at its consumer timeout.
    pub(crate) fn is_whole(&self) -> bool {
        (self.scan_channels.iter()).all(|scan_channel| scan_channel.channel.status().connected())
    }

    /// The next message, and whether it was delivered before.
    pub(crate) async fn next(
        &mut self,
        session: &LotSession,
    ) -> Result<Option<(Tag, ParkedMessage, bool)>> {
        let Some((tag, delivery)) = self.receive(session).await? else {
            return Ok(None);
        };
        let was_delivered = delivery.redelivered;
        let mut message = self.reader.read(delivery.into());
        if message.findings.depends_on_routes && !replace(&mut self.has_asked_for_routes, true) {
            self.reader.routes = session.routes().await.map(Arc::new);
            message = self.reader.read(message.raw);
        }
        Ok(Some((tag, message, was_delivered)))
    }

    /// Removes these messages from the lot. That is certain only once the release has succeeded.
    pub(crate) async fn ack(&mut self, tags: &[Tag]) -> Result<()> {
        for run in tags.chunk_by(|a, b| a.scan_channel == b.scan_channel) {
            let scan_channel = &mut self.scan_channels[run[0].scan_channel as usize];
            for tag in run {
                scan_channel.is_acked[tag.delivery as usize - 1] = true;
            }
            while scan_channel.is_acked.get(scan_channel.acked_up_to) == Some(&true) {
                scan_channel.acked_up_to += 1;
            }
            self.acked += run.len() as u64;
            let deliveries = run.iter().map(|tag| tag.delivery as usize);
            let (leading, others): (Vec<_>, Vec<_>) =
                deliveries.partition(|&tag| tag <= scan_channel.acked_up_to);
            let leading = leading.into_iter().max().map(|tag| (tag, true));
            let acks = leading
                .into_iter()
                .chain(others.into_iter().map(|tag| (tag, false)));
            let channel = &scan_channel.channel;
            let acks = acks
                .map(|(tag, multiple)| channel.basic_ack(tag as u64, BasicAckOptions { multiple }));
            let all = futures::future::try_join_all(acks);
            ask("remove messages from queue", self.reader.lot.queue(), all).await?;
        }
        Ok(())
    }

    /// Waits until the broker has read the acks so far.
    pub(crate) async fn wait_for_acks(&self) -> Result<()> {
        let round_trips = (self.scan_channels.iter()).map(|scan_channel| {
            scan_channel
                .channel
                .basic_qos(1, BasicQosOptions::default())
        });
        let all = futures::future::try_join_all(round_trips);
        (ask("remove messages from queue", self.reader.lot.queue(), all).await).map(drop)
    }

    /// Takes what is left, makes sure of the acks, and hands the other messages back in order.
    pub(crate) async fn release(mut self, session: &mut LotSession) -> Result<()> {
        let mut outcome = async {
            while self.receive(session).await?.is_some() {}
            if self.acked > 0 {
                self.flush_acks().await?;
            }
            Ok(())
        }
        .await;
        for scan_channel in &self.scan_channels {
            outcome = outcome.and(scan_channel.hand_back(session).await);
        }
        for channel in &self.spare {
            outcome = outcome.and(session.close_channel(channel).await);
        }
        // The messages that never came have expired, unless a consumer that came later has them.
        if outcome.is_ok() && self.has_ended_early && self.acked == 0 {
            return session.wait_for_other_consumers().await.map(drop);
        }
        outcome
    }

    async fn receive(&mut self, session: &LotSession) -> Result<Option<(Tag, Delivery)>> {
        if self.left == 0 {
            return Ok(None);
        }
        // Within a window, an answer could wait behind deliveries that nobody reads.
        if self.window.is_none() {
            let (read, depth) = (self.taken, self.taken + self.left);
            session.lot.tell(Activity::Scanning { read, depth });
            session
                .show_progress(|| format!("{read} of {depth} read"))
                .await;
        }
        // A failure ends the reading, so that the release does not start it again.
        let left = std::mem::take(&mut self.left);
        let next = match self.aside.take() {
            Some(aside) => Some(aside),
            None if session.method == Method::GetAndClose => {
                self.make_room();
                self.get()
                    .await?
                    .map(|(delivery, _)| self.note_delivery(delivery))
            }
            None => self.consume(session, left).await?,
        };
        self.has_ended_early = next.is_none();
        self.left = if next.is_some() { left - 1 } else { 0 };
        Ok(next)
    }

    async fn consume(
        &mut self,
        session: &LotSession,
        left: u64,
    ) -> Result<Option<(Tag, Delivery)>> {
        let mut window = match self.window.take() {
            Some(window) => window,
            None => self.open_window(session, left).await?,
        };
        let next = window
            .next()
            .await?
            .map(|delivery| self.note_delivery(delivery));
        if next.is_some() && left > 1 && !window.is_full() {
            self.window = Some(window);
            return Ok(next);
        }
        let (size, aside) = window.close().await?;
        self.next_window = size;
        self.aside = aside.map(|delivery| self.note_delivery(delivery));
        Ok(next)
    }

    /// Where channels are few, windows grow, so that no channel has too many of them.
    async fn open_window(&mut self, session: &LotSession, left: u64) -> Result<Window> {
        self.make_room();
        let last = self.scan_channels.len() - 1;
        let windows_left = WINDOWS_PER_CHANNEL * self.spare.len().max(1) as u64;
        let windows_left = windows_left.saturating_sub(self.scan_channels[last].windows);
        let size = self.next_window.max(left.div_ceil(windows_left.max(1)));
        let size = u16::try_from(size.min(left)).unwrap_or(u16::MAX);
        self.scan_channels[last].windows += 1;
        Window::open(session, self.last_channel(), size, self.taken).await
    }

    /// A channel keeps acks back while its quorum queue is behind, and drops them if it closes.
    /// A get is answered only when the queue has caught up, and a round trip on each channel then
    /// lets it send what it kept. The gets have the last channel, since one may take a newcomer.
    async fn flush_acks(&mut self) -> Result<()> {
        self.add_channel();
        for _ in 0..3 {
            self.wait_for_acks().await?;
            if let Some((newcomer, _)) = self.get().await? {
                self.note_delivery(newcomer);
            }
        }
        Ok(())
    }

    /// One message, and how many are behind it.
    async fn get(&self) -> Result<Option<(Delivery, u64)>> {
        let queue = self.reader.lot.queue();
        let getting = (self.last_channel()).basic_get(fitted(queue), BasicGetOptions::default());
        let got = ask("read queue", queue, getting).await?;
        Ok(got.map(|got| (got.delivery, got.message_count.into())))
    }

    /// The last spare channel is kept for the gets that follow the acks.
    fn make_room(&mut self) {
        let is_full = |scan_channel: &ScanChannel| {
            scan_channel.windows >= WINDOWS_PER_CHANNEL
                || scan_channel.is_acked.len() as u64 >= self.per_channel
        };
        if self.scan_channels.last().is_some_and(is_full) && self.spare.len() > 1 {
            self.add_channel();
        }
    }

    /// Without a spare channel, the last one stays in use.
    fn add_channel(&mut self) {
        self.scan_channels
            .extend(self.spare.pop().map(|channel| ScanChannel {
                channel,
                windows: 0,
                is_acked: Vec::new(),
                acked_up_to: 0,
            }));
    }

    fn last_channel(&self) -> &Channel {
        &self.scan_channels[self.scan_channels.len() - 1].channel
    }

    /// Notes one more message on the last channel. A get and a consumer share the channel's tags
    /// and are read out of turn, so only the broker's own tag names the message.
    fn note_delivery(&mut self, delivery: Delivery) -> (Tag, Delivery) {
        let index = self.scan_channels.len() - 1;
        let scan_channel = &mut self.scan_channels[index];
        let length = scan_channel
            .is_acked
            .len()
            .max(delivery.delivery_tag as usize);
        scan_channel.is_acked.resize(length, false);
        self.taken += 1;
        let tag = Tag {
            scan_channel: index as u32,
            delivery: delivery.delivery_tag as u32,
        };
        (tag, delivery)
    }
}

impl ScanChannel {
    async fn hand_back(&self, session: &mut LotSession) -> Result<()> {
        let held = self.is_acked.iter().filter(|acked| !**acked).count() as u64;
        if held == 0 {
            return session.close_channel(&self.channel).await;
        }
        let before = session.lot_counts().await?;
        let requeues = session.method == Method::ConsumeAndRequeue;
        if requeues {
            let all = BasicNackOptions {
                multiple: true,
                requeue: true,
            };
            let requeuing = self.channel.basic_nack(0, all);
            ask(
                "hand back the messages of queue",
                session.queue(),
                requeuing,
            )
            .await?;
        } else {
            session.close_channel(&self.channel).await?;
        }
        if before.source == Source::Queue {
            wait_for_return(session, before, held).await?;
        }
        match requeues {
            true => session.close_channel(&self.channel).await,
            false => Ok(()),
        }
    }
}

/// The queue learns of returned messages a moment after the client has let go of them.
async fn wait_for_return(session: &mut LotSession, before: Counts, held: u64) -> Result<()> {
    let start = Instant::now();
    loop {
        let now = session.lot_counts().await?;
        let missing = (before.ready + held).saturating_sub(now.ready);
        let has_left = now.ready > 0 && now.consumers < before.consumers;
        if missing == 0 || has_left {
            return Ok(());
        }
        if start.elapsed() >= HANDBACK_LIMIT {
            let (queue, why) = (
                session.queue(),
                "they have expired, or wait in delayed retry",
            );
            tracing::warn!("{missing} message(s) are not back in {queue:?}: {why}");
            return Ok(());
        }
        sleep(Duration::from_millis(5)).await;
    }
}

/// For each single ack, the broker searches a channel's unacked messages from the start. So a scan
/// that will ack spreads them thinner, unless they fit on one channel, or that takes too many.
fn messages_per_channel(purpose: Purpose, depth: u64) -> u64 {
    match matches!(purpose, Purpose::Replay | Purpose::Discard) && depth > MESSAGES_PER_CHANNEL {
        true => (depth / 32).clamp(MESSAGES_PER_CHANNEL / 6, MESSAGES_PER_CHANNEL),
        false => MESSAGES_PER_CHANNEL,
    }
}

/// The channels for a lot of this depth, with one for the gets that follow the acks.
fn channels_for(depth: u64, per_channel: u64) -> usize {
    let for_large = (depth / WINDOWS_PER_CHANNEL).min(CHANNELS_FOR_LARGE_MESSAGES);
    (depth / per_channel + for_large + 2) as usize
}
