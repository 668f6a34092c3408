//! A lock is an exclusive queue, which the broker deletes when its connection ends. A killed
//! apply therefore leaves none behind.

use std::time::{Duration, SystemTime};

use lapin::{
    Channel,
    options::QueueDeclareOptions,
    types::{FieldTable, ShortString},
};
use rehop_broker::{RefusalKind, management::Management};
use rehop_model::{
    names,
    objects::{Arguments, QueueKind},
};
use tokio::time::{Instant, sleep};

use super::{
    AdminSession, ErrorContext,
    wire::{short, table},
};
use crate::{ApplyProgress, ProvisionError, progress::Listener};

const HOLDER: &str = "x-rehop-holder";
const TOKEN: &str = "x-rehop-token";
/// How long another node of the cluster may take to learn of the lock.
const VISIBILITY_LIMIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Lock {
    name: String,
    token: String,
    channel: Channel,
    _consumer: lapin::Consumer,
}

impl Lock {
    pub(crate) async fn acquire(
        session: &AdminSession,
        name: &str,
        patience: Duration,
        management: Option<&Management>,
        listener: &Listener,
    ) -> Result<Self, ProvisionError> {
        let started = Instant::now();
        let mut holder = None;
        let mut may_be_free = true;
        loop {
            if may_be_free {
                match Self::try_acquire(session, name).await {
                    Err(error) if error.is(RefusalKind::Locked) => {}
                    taken => return taken,
                }
            }
            may_be_free = Self::clear(session, name).await;
            if may_be_free && started.elapsed() < patience {
                continue;
            }
            let holder = match &holder {
                Some(holder) => holder,
                None => {
                    let found = argument(management, name, HOLDER).await.ok().flatten();
                    let holder =
                        holder.insert(found.unwrap_or_else(|| "holder unknown".to_owned()));
                    listener.report(ApplyProgress::WaitingForLock { holder });
                    &*holder
                }
            };
            if started.elapsed() >= patience {
                return Err(ProvisionError::Locked {
                    lock: name.to_owned(),
                    holder: holder.clone(),
                    waited: patience,
                });
            }
            sleep(PAUSE).await;
        }
    }

    /// Whether the lock is worth another try. Each refused try costs a channel's number.
    ///
    /// Federation copies an exclusive queue upstream as an ordinary one, which stays. The broker
    /// lets nobody delete a true lock, so this can remove only such a copy, and only an empty one.
    async fn clear(session: &AdminSession, name: &str) -> bool {
        match session.look_at(name).await {
            Ok(Some(_)) => session.delete_queue(name, QueueKind::Classic).await.is_ok(),
            Ok(None) => true,
            Err(error) => !error.is(RefusalKind::Locked),
        }
    }

    async fn try_acquire(session: &AdminSession, name: &str) -> Result<Self, ProvisionError> {
        let context = ErrorContext {
            verb: "take the lock",
            object: name,
            needs: "the `configure` and `read` permissions on the queue of that name",
        };
        session.broker().identify().await;
        let (user, process) = (session.broker().username(), std::process::id());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let token = format!("{process}-{}", now.as_nanos());
        let host = std::env::var("HOSTNAME")
            .map(|host| format!(" on {host}"))
            .unwrap_or_default();
        let arguments = Arguments::from([
            ("x-queue-type".to_owned(), QueueKind::Classic.name().into()),
            (
                HOLDER.to_owned(),
                format!("user {user}, process {process}{host}").into(),
            ),
            (TOKEN.to_owned(), token.as_str().into()),
            names::unfederated(),
        ]);
        let options = QueueDeclareOptions {
            exclusive: true,
            ..Default::default()
        };
        let channel = session.channel().await?;
        let declaring = channel.queue_declare(short(name)?, options, table(&arguments)?);
        session.answer(context, declaring).await?;

        // Without a consumer, a policy's `expires` could delete it.
        let consuming = channel.basic_consume(
            short(name)?,
            "".into(),
            Default::default(),
            FieldTable::default(),
        );
        let consumer = session.answer(context, consuming).await?;
        Ok(Self {
            name: name.to_owned(),
            token,
            channel,
            _consumer: consumer,
        })
    }

    /// Whether the management API shows this very lock. Then it belongs to the same broker, and
    /// its node also knows all that earlier holders declared.
    pub(crate) async fn is_visible_to(
        &self,
        management: &Management,
    ) -> Result<bool, ProvisionError> {
        let started = Instant::now();
        loop {
            let is_last_try = started.elapsed() >= VISIBILITY_LIMIT;
            let token = argument(Some(management), &self.name, TOKEN).await?;
            if token.as_ref() == Some(&self.token) || is_last_try {
                return Ok(token.as_ref() == Some(&self.token));
            }
            sleep(PAUSE).await;
        }
    }

    /// Frees it at once. If this fails, the end of the connection frees it.
    pub(crate) async fn release(self, session: &AdminSession) {
        let context = ErrorContext {
            verb: "release the lock",
            object: &self.name,
            needs: "",
        };
        let name = ShortString::truncated(&self.name);
        let releasing = async {
            self.channel.queue_delete(name, Default::default()).await?;
            self.channel.close(200, "done".into()).await
        };
        let _ = session.answer(context, releasing).await;
    }
}

async fn argument(
    management: Option<&Management>,
    queue: &str,
    name: &str,
) -> Result<Option<String>, ProvisionError> {
    let Some(management) = management else {
        return Ok(None);
    };
    let queue = management.queue(queue).await?;
    Ok(queue.and_then(|queue| Some(queue.arguments.get(name)?.as_str()?.to_owned())))
}
