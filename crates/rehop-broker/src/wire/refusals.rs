//! lapin logs each refusal as an error. One that answers a request of rehop's is often the expected
//! answer, so lapin gets a plain close, and the request gets the refusal from here.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use lapin::{protocol::AMQPError, types::ShortString};

const SUCCESS: u16 = 200;

/// By the number of each channel on which a request is under way.
#[derive(Debug, Default)]
pub(crate) struct Refusals(Mutex<BTreeMap<u16, Option<AMQPError>>>);

struct Expecting<'a>(&'a Refusals, u16);

impl Refusals {
    /// Awaits a request that has this channel to itself.
    pub(crate) async fn expect<T>(
        &self,
        channel: u16,
        request: impl Future<Output = lapin::Result<T>>,
    ) -> lapin::Result<T> {
        self.channels().insert(channel, None);
        let _expecting = Expecting(self, channel);
        request
            .await
            .map_err(|error| match self.channels().remove(&channel).flatten() {
                Some(refusal) => lapin::ErrorKind::ProtocolError(refusal).into(),
                None => error,
            })
    }

    /// Takes the refusal out of the arguments of a `channel.close`, if it is expected.
    pub(super) fn take(&self, channel: u16, close: &mut [u8]) -> Option<()> {
        let [high, low, length, rest @ ..] = close else {
            return None;
        };
        let text =
            ShortString::truncated(String::from_utf8_lossy(rest.get(..usize::from(*length))?));
        let refusal = AMQPError::from_id(u16::from_be_bytes([*high, *low]), text)?;
        *self.channels().get_mut(&channel)? = Some(refusal);
        [*high, *low] = SUCCESS.to_be_bytes();
        Some(())
    }

    fn channels(&self) -> MutexGuard<'_, BTreeMap<u16, Option<AMQPError>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Expecting<'_> {
    fn drop(&mut self) {
        self.0.channels().remove(&self.1);
    }
}
