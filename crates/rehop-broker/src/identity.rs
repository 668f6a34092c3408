//! Finds whom the broker takes a connection for.
//!
//! Its settings decide which part of a certificate, or which claim of a token, names the user.
//! AMQP gives that name only in a refusal.

use std::time::Duration;

use lapin::{
    BasicProperties,
    options::{BasicPublishOptions, ConfirmSelectOptions},
};

use crate::{Connection, Refusal};

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// `None` where the user may publish as anyone, or the broker does not answer.
pub(crate) async fn ask(connection: &Connection) -> Option<String> {
    let answer = tokio::time::timeout(TIME_LIMIT, publish_as_another(connection)).await;
    let refusal = Refusal::of(&answer.ok()?.err()?)?;
    user_in(&refusal.text).map(str::to_owned)
}

/// No queue has an empty name, so the message reaches none even where it is accepted.
async fn publish_as_another(connection: &Connection) -> Result<(), lapin::Error> {
    let channel = connection.channel().await?;
    channel
        .confirm_select(ConfirmSelectOptions::default())
        .await?;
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
