//! Finds whom the broker takes a connection for.
//!
//! Its settings decide which part of a certificate, or which claim of a token, names the user.
//! AMQP gives that name only in a refusal.

use std::time::Duration;

use lapin::{BasicProperties, options::BasicPublishOptions};

use crate::{Broker, Connection, Refusal};

const TIME_LIMIT: Duration = Duration::from_secs(5);

impl Broker {
    /// Where a certificate or a token logs in, asks the broker for the user's name, so that
    /// [`username`](Self::username) gives it here and in every clone. The broker logs one refusal.
    #[doc(hidden)]
    pub async fn identify(&self) {
        let is_unnamed = self.logs_in_by_certificate()
            || self.token_file.is_some()
            || self.token_subject().is_some();
        if is_unnamed
            && self.identity.from_broker.get().is_none()
            && let Ok(connection) = self.connect("rehop asks its user's name").await
        {
            let name = ask(&connection).await;
            let name = name.unwrap_or_else(|| self.username().to_owned());
            let _ = self.identity.from_broker.set(name);
            connection.close().await;
        }
    }
}

/// `None` where the user may publish as anyone, or the broker does not answer.
async fn ask(connection: &Connection) -> Option<String> {
    let answer = tokio::time::timeout(TIME_LIMIT, publish_as_another(connection)).await;
    let refusal = Refusal::of(&answer.ok()?.err()?)?;
    user_in(&refusal.text).map(str::to_owned)
}

/// No queue has an empty name, so the message reaches none even where it is accepted.
async fn publish_as_another(connection: &Connection) -> Result<(), lapin::Error> {
    let channel = connection.confirming_channel().await?;
    let properties = BasicProperties::default().with_user_id("rehop-asks-its-name".into());
    let options = BasicPublishOptions::default();
    let sent = channel.basic_publish("".into(), "".into(), options, &[], properties);
    sent.await?.await.map(drop)
}

fn user_in(refusal: &str) -> Option<&str> {
    let (_, rest) = refusal
        .split_once("authenticated user was '")
        .or_else(|| refusal.split_once("refused for user '"))?;
    rest.strip_suffix('\'')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_refusal_names_the_user_unless_it_was_cut_short() {
        let differs = "user_id property set to 'x' but authenticated user was 'CN=O'Neil,O=shop'";
        assert_eq!(user_in(differs), Some("CN=O'Neil,O=shop"));
        let refused = "write access to exchange 'amq.default' in vhost '/' refused for user 'ann'";
        assert_eq!(user_in(refused), Some("ann"));
        assert_eq!(user_in("refused for user 'an..."), None);
    }
}
