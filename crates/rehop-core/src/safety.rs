//! What is known before an ack, a nack, a look, a move or a delete.

/// Whether a step is safe. Only [`Verified`](Self::Verified) allows it: what cannot be seen leads
/// to a slower way that needs no knowledge, or to a refusal before the first step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Safety<Why> {
    /// It was checked, and loses nothing.
    Verified,
    /// It could not be checked.
    Unknown(Why),
    /// It was checked, and can lose a message.
    Unsafe(Why),
}

impl<Why> Safety<Why> {
    /// Whether the step is allowed.
    pub fn is_verified(&self) -> bool {
        matches!(self, Self::Verified)
    }

    /// The worse of the two; of equals, the first.
    pub fn and(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Verified, _) | (Self::Unknown(_), Self::Unsafe(_)) => other,
            _ => self,
        }
    }

    /// Why the step is not allowed, as an error.
    pub fn require(self) -> Result<(), Why> {
        match self {
            Self::Verified => Ok(()),
            Self::Unknown(why) | Self::Unsafe(why) => Err(why),
        }
    }
}

/// The worst of all checks.
impl<Why> FromIterator<Self> for Safety<Why> {
    fn from_iter<I: IntoIterator<Item = Self>>(checks: I) -> Self {
        checks.into_iter().fold(Self::Verified, Self::and)
    }
}

#[cfg(test)]
mod tests {
    use super::Safety::{self, Unknown, Unsafe, Verified};

    #[test]
    fn the_worst_check_decides_and_unknown_allows_nothing() {
        let worst = |checks: &[Safety<u8>]| checks.iter().copied().collect::<Safety<u8>>();
        assert_eq!(worst(&[Verified, Verified]).require(), Ok(()));
        assert_eq!(worst(&[Verified, Unknown(1), Unknown(2)]).require(), Err(1));
        assert_eq!(worst(&[Unknown(1), Unsafe(2), Unsafe(3)]), Unsafe(2));
    }
}
