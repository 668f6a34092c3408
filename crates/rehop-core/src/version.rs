use std::{fmt, str::FromStr};

/// A RabbitMQ release, such as 3.13.7.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BrokerVersion {
    /// The first number.
    pub major: u32,
    /// The second number.
    pub minor: u32,
    /// The third number; 0 where none was given.
    pub patch: u32,
}

/// The text is not a RabbitMQ version.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected a RabbitMQ version, such as 3.13 or 4.2.5")]
#[non_exhaustive]
pub struct VersionError;

impl BrokerVersion {
    /// What a command without a broker judges by, unless a flag or a definitions file says more.
    #[doc(hidden)]
    pub const OFFLINE_DEFAULT: Self = Self::new(4, 2, 0);

    /// The first release with a delayed retry of its own, in which a requeue is no failed
    /// delivery, and a quorum queue's byte limit counts properties too.
    #[doc(hidden)]
    pub const V4_3: Self = Self::new(4, 3, 0);

    /// The version with these numbers.
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch,
        }
    }

    /// The releases that a live broker must be judged by, oldest first. No release is the safe
    /// guess, so a broker that reports none is judged by one of each behaviour, and the worst counts.
    #[doc(hidden)]
    pub fn possible(reported: Option<Self>) -> Vec<Self> {
        match reported {
            Some(version) => vec![version],
            None => vec![Self::new(3, 13, 0), Self::new(4, 2, 0), Self::V4_3],
        }
    }

    /// Whether a live broker may be this release or a later one.
    #[doc(hidden)]
    pub fn may_be_reached_by(self, reported: Option<Self>) -> bool {
        reported.is_none_or(|version| version >= self)
    }

    /// The first two numbers, such as `4.2`.
    #[doc(hidden)]
    pub fn series(self) -> String {
        format!("{}.{}", self.major, self.minor)
    }
}

impl FromStr for BrokerVersion {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        let release = text.trim().split(['-', '+']).next().unwrap_or_default();
        let mut numbers = release
            .split('.')
            .map(|part| part.parse().map_err(|_| VersionError));
        Ok(Self {
            major: numbers.next().ok_or(VersionError)??,
            minor: numbers.next().ok_or(VersionError)??,
            patch: numbers.next().transpose()?.unwrap_or(0),
        })
    }
}

impl fmt::Display for BrokerVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_and_previews_are_read() {
        assert_eq!("3.13".parse(), Ok(BrokerVersion::new(3, 13, 0)));
        assert_eq!("4.3.1-rc.2+7".parse(), Ok(BrokerVersion::new(4, 3, 1)));
        assert_eq!("4".parse::<BrokerVersion>(), Err(VersionError));
    }
}
