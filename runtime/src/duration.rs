//! Durations as flags take them: `500ms`, `90s`, `5m`, `1h30m`.

use std::time::Duration;

use jiff::SignedDuration;

/// Keeps every sum of a flag and an instant far from overflow.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Text that is not a duration.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It has no unit, an unknown unit or a minus sign.
    #[error("expected a duration such as 500ms, 90s, 5m or 1h30m")]
    Unreadable,
    /// It is longer than a century.
    #[error("the duration is too long")]
    TooLong,
    /// It is zero where that has no meaning.
    #[error("the duration must be more than zero")]
    Zero,
}

/// A clap `value_parser`. Zero needs no unit.
pub fn parse(text: &str) -> Result<Duration, Error> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let signed: SignedDuration = text.parse().map_err(|_| Error::Unreadable)?;
    let duration = Duration::try_from(signed).map_err(|_| Error::Unreadable)?;
    if duration > LONGEST { Err(Error::TooLong) } else { Ok(duration) }
}

/// As [`parse`], but reads `never` as the longest duration that protobuf allows.
pub fn parse_or_never(text: &str) -> Result<Duration, Error> {
    if text == "never" { Ok(Duration::from_secs(315_576_000_000)) } else { parse(text) }
}

/// As [`parse`], but rejects zero.
pub fn parse_positive(text: &str) -> Result<Duration, Error> {
    Some(parse(text)?).filter(|duration| !duration.is_zero()).ok_or(Error::Zero)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_programs_take() {
        let cases = [("0", 0), ("250ms", 250), ("1.5s", 1500), ("5m", 300_000), ("1h30m", 5_400_000)];
        for (text, millis) in cases {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn rejects_what_could_be_misread() {
        for text in ["", "90", "-5s", "1d", "soon"] {
            assert_eq!(parse(text), Err(Error::Unreadable), "{text}");
        }
        assert_eq!(parse("9999999h"), Err(Error::TooLong));
        assert_eq!(parse_positive("0s"), Err(Error::Zero));
    }
}
