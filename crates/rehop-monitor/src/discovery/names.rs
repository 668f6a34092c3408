//! What a queue's name says about its job.

/// Whole names, in lower case: those of NServiceBus and Rebus, EasyNetQ, Wolverine, Symfony
/// Messenger and others.
const ERROR_QUEUES: [&str; 6] = [
    "error",
    "errors",
    "failed",
    "failures",
    "easynetq_default_error_queue",
    "wolverine-dead-letter-queue",
];

/// Words that mean an error queue wherever they stand. Two words in a row count as one.
const CERTAIN_WORDS: [&str; 8] = [
    "dlq",
    "deadletter",
    "deadletters",
    "deadletterqueue",
    "errorqueue",
    "parkinglot",
    "poisonqueue",
    "poisonmessages",
];

/// Last words that mean an error queue as a rule, but may also end the name of an event.
const LAST_WORDS: [&str; 12] = [
    "error", "errors", "skipped", "failed", "failures", "dead", "dlx", "dl", "xq", "parked",
    "parking", "poison",
];

const WAITING_WORDS: [&str; 9] = [
    "delay",
    "delayed",
    "wait",
    "waiting",
    "retry",
    "retries",
    "backoff",
    "deferred",
    "scheduled",
];

/// How clearly a name is that of an error queue, least first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    None,
    /// Such as `orders_error`, but also `payment.failed`.
    Likely,
    Certain,
}

pub(super) fn error_queue(name: &str) -> Match {
    let words = words(name);
    let is_certain = |word: &str| CERTAIN_WORDS.contains(&word);
    if ERROR_QUEUES.iter().any(|it| it.eq_ignore_ascii_case(name))
        || words.iter().any(|word| is_certain(word))
        || words.windows(2).any(|two| is_certain(&two.concat()))
    {
        Match::Certain
    } else if words.last().is_some_and(|it| LAST_WORDS.contains(&&**it)) {
        Match::Likely
    } else {
        Match::None
    }
}

pub(super) fn is_of_wait_queue(name: &str) -> bool {
    words(name).iter().any(|it| WAITING_WORDS.contains(&&**it))
}

/// The name without its last word: `orders` for `orders_error`.
pub(super) fn stem(name: &str) -> Option<&str> {
    Some(name.rsplit_once(is_separator)?.0)
}

/// In lower case. A capital starts no word, since `OrderFailed` names a type of message.
fn words(name: &str) -> Vec<String> {
    (name.split(is_separator).filter(|word| !word.is_empty()))
        .map(str::to_ascii_lowercase)
        .collect()
}

fn is_separator(c: char) -> bool {
    matches!(c, '.' | '_' | '-' | ':' | '/' | ' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_by_whole_words() {
        let certain = "error failed dead_letters a.dlq DLQ.a a.parkingLot a.parking-lot \
                       EasyNetQ_Default_Error_Queue wolverine-dead-letter-queue dead_letters:q";
        let likely = "a_error a_skipped a.error a-error default.XQ a.parked payment.failed";
        let none = "error-reports-to-send terror OrderFailed default.DQ deadlines a.dlqs";
        for (names, expected) in [
            (certain, Match::Certain),
            (likely, Match::Likely),
            (none, Match::None),
        ] {
            for name in names.split_whitespace() {
                assert_eq!(error_queue(name), expected, "{name}");
            }
        }
    }
}
