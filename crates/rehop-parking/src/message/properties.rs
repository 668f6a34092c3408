//! A message's properties as JSON, in its details and in archives.

use lapin::{BasicProperties, types::ShortString};
use serde::{Deserialize, Serialize};

macro_rules! properties {
    (texts: $($(#[$meta:meta])* $text:ident => $set_text:ident),+;
     numbers: $($number:ident: $type:ty => $set_number:ident),+) => {
        /// The properties other than the headers.
        #[derive(Default, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct Properties {
            $($(#[$meta])* #[serde(skip_serializing_if = "Option::is_none")]
            $text: Option<ShortString>,)+
            $(#[serde(skip_serializing_if = "Option::is_none")]
            $number: Option<$type>,)+
        }

        impl Properties {
            pub(crate) fn of(all: &BasicProperties) -> Self {
                Self {
                    $($text: all.$text().clone(),)+
                    $($number: *all.$number(),)+
                }
            }

            pub(crate) fn map_texts(mut self, change: impl Fn(&str) -> String) -> Self {
                $(self.$text = self.$text.map(|it| ShortString::truncated(change(it.as_str())));)+
                self
            }

            pub(crate) fn restore(self) -> Result<BasicProperties, String> {
                let mut all = BasicProperties::default();
                $(if let Some(text) = self.$text {
                    let text = sendable(text.as_str())
                        .map_err(|why| format!("the property {:?} {why}", text.as_str()))?;
                    all = all.$set_text(text);
                })+
                $(if let Some(number) = self.$number {
                    all = all.$set_number(number);
                })+
                Ok(all)
            }
        }
    };
}

properties! {
    texts:
        message_id => with_message_id, correlation_id => with_correlation_id,
        content_type => with_content_type, content_encoding => with_content_encoding,
        reply_to => with_reply_to, expiration => with_expiration,
        #[serde(rename = "type")] kind => with_type,
        user_id => with_user_id, app_id => with_app_id, cluster_id => with_cluster_id;
    numbers:
        delivery_mode: u8 => with_delivery_mode, priority: u8 => with_priority,
        timestamp: u64 => with_timestamp
}

/// The text as a short string that lapin will send, or why it is none.
pub(crate) fn sendable(text: &str) -> Result<ShortString, &'static str> {
    if text.contains('\0') {
        return Err("has a NUL character, which cannot be sent");
    }
    ShortString::try_new(text).map_err(|_| "is longer than 255 bytes")
}
