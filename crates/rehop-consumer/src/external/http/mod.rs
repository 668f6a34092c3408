//! A service that gets each message as a POST.

mod address;
mod connection;
mod request;
mod response;
mod socket;
mod token;

use std::{
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use rehop_broker::Tls;
use tokio::{sync::RwLock, time::sleep};

use self::{
    address::Address,
    connection::{Break, Broken, Connection, Connector},
    token::Token,
};
use super::{Call, Care, External, Reply, answer::failure};
use crate::Message;

/// Within this time, a service that ends breaks all its connections, and a proxy that finds no
/// service breaks a new one.
const BREAKING_TIME: Duration = Duration::from_millis(100);

/// What the queues of one consumer know of their service.
#[derive(Debug)]
pub struct HttpService {
    url: String,
    tls: Tls,
    token: Option<Token>,
    /// A call that must be alone has this to itself.
    turn: RwLock<()>,
    /// How many calls have lost their connection.
    breaks: AtomicU64,
}

/// The service, as the handler of one queue.
pub struct HttpHandler {
    service: Arc<HttpService>,
    address: Address,
    connector: Connector,
    /// The last was used last.
    idle: Mutex<Vec<Connection>>,
    timeout: Duration,
}

impl HttpService {
    /// Reaches nothing yet. An error says what is wrong with the token's file.
    pub fn new(url: &str, tls: Tls, token_file: Option<&Path>) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self {
            url: url.to_owned(),
            tls,
            token: token_file.map(Token::open).transpose()?,
            turn: RwLock::default(),
            breaks: AtomicU64::default(),
        }))
    }

    /// `timeout` is the queue's. An error says what is wrong with the URL, and does not repeat it.
    pub fn handler(
        self: &Arc<Self>,
        queue: &str,
        timeout: Duration,
    ) -> Result<HttpHandler, String> {
        let address = Address::parse(&self.url, queue)?;
        Ok(HttpHandler {
            connector: Connector::new(&address.endpoint, &self.tls)?,
            service: self.clone(),
            address,
            idle: Mutex::default(),
            timeout,
        })
    }
}

impl External for HttpHandler {
    fn prepare(&self, care: Care) -> BoxFuture<'_, Result<Call<'_>, String>> {
        async move {
            let turn = match care {
                Care::Usual => (Some(self.service.turn.read().await), None),
                Care::Alone => (None, Some(self.service.turn.write().await)),
            };
            let connection = self.connect(care).await;
            let connection = connection
                .map_err(|error| format!("cannot connect to {}: {error}", self.address.endpoint))?;
            let call: Call<'_> = Box::new(move |message| {
                self.post(connection, message, care)
                    .inspect(|_| drop(turn))
                    .boxed()
            });
            Ok(call)
        }
        .boxed()
    }
}

impl HttpHandler {
    async fn connect(&self, care: Care) -> std::io::Result<Connection> {
        if care == Care::Usual {
            while let Some(mut connection) = self.take_idle() {
                if connection.is_usable() {
                    return Ok(connection);
                }
            }
        }
        let mut connection = self.connector.connect().await?;
        if care == Care::Alone {
            sleep(BREAKING_TIME).await;
            if !connection.is_usable() {
                return Err(std::io::Error::other("it closes each connection at once"));
            }
        }
        Ok(connection)
    }

    async fn post(&self, mut connection: Connection, message: Message, care: Care) -> Reply {
        let token = self.service.token.as_ref().map(Token::header);
        let request = request::of(&message, &self.address, token);
        let breaks = &self.service.breaks;
        let breaks_before = breaks.load(Ordering::Relaxed);
        let Broken { cause, how } = match connection.exchange(request, self.timeout).await {
            Ok((head, body)) => {
                self.idle().push(connection);
                return response::judge(&head, &body);
            }
            Err(broken) => broken,
        };
        let lost = Reply::Outcome(Err(failure(
            "ConnectionLost",
            &format!("the service gave no answer: {cause}"),
        )));
        match care {
            Care::Alone if how != Break::Unsent => return lost,
            Care::Alone => {
                return Reply::Unreached(format!(
                    "{} closes each connection: {cause}",
                    self.address.endpoint
                ));
            }
            Care::Usual if how == Break::Unsent => return Reply::Interrupted,
            Care::Usual => {}
        }
        breaks.fetch_add(1, Ordering::Relaxed);
        sleep(BREAKING_TIME).await;
        let has_company = breaks.load(Ordering::Relaxed) > breaks_before + 1;
        match has_company || how == Break::Reset || connection.was_reset() {
            true => Reply::Interrupted,
            false => lost,
        }
    }

    fn take_idle(&self) -> Option<Connection> {
        self.idle().pop()
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
