//! The token in the webhooks' path, and its rotation. The API server logs that path whenever a call fails.
//!
//! The Secret holds three tokens, and every replica accepts them all. The next one is there for a whole period before
//! it is registered, so every replica knows it by then. The previous one stays for a period after, so every API server
//! has stopped using it by then.

use sluice_runtime::tls;

use super::credentials::{Error, Stored, TOKEN};

const NEXT: &str = "token.next";
const PREVIOUS: &str = "token.previous";
/// When the next token was made, in Unix seconds.
const SINCE: &str = "token.since";
const PERIOD_SECONDS: u64 = 300;
const BYTES: usize = 24;

impl Stored {
    /// Makes the tokens that are missing or unusable, and returns the one to register.
    pub(super) fn token(&mut self, now: i64) -> Result<String, Error> {
        let token = self.usable(TOKEN).map_or_else(random, Ok)?;
        self.0.insert(TOKEN.into(), token.clone());
        if self.usable(NEXT).is_none() || self.age(now).is_none() {
            self.0.extend([(NEXT.into(), random()?), (SINCE.into(), now.to_string())]);
        }
        Ok(token)
    }

    pub(super) fn accepted_tokens(&self) -> Vec<String> {
        [PREVIOUS, TOKEN, NEXT].into_iter().filter_map(|key| self.usable(key)).collect()
    }

    /// Moves each token on by one, if the period is over. Call it only once [`Self::token`] is registered.
    pub(super) fn rotate(&mut self, now: i64) -> Result<(), Error> {
        if let (Some(token), Some(next), Some(PERIOD_SECONDS..)) =
            (self.usable(TOKEN), self.usable(NEXT), self.age(now))
        {
            let entries = [(PREVIOUS, token), (TOKEN, next), (NEXT, random()?), (SINCE, now.to_string())];
            self.0.extend(entries.map(|(key, value)| (key.into(), value)));
        }
        Ok(())
    }

    /// `None` if the time is unreadable, or further ahead than another replica's clock could be.
    fn age(&self, now: i64) -> Option<u64> {
        let since: i64 = self.0.get(SINCE)?.parse().ok()?;
        let distance = now.abs_diff(since);
        if since <= now { Some(distance) } else { (distance < PERIOD_SECONDS).then_some(0) }
    }

    /// A token must be long enough, and fit in a path.
    fn usable(&self, key: &str) -> Option<String> {
        let is_hex = |token: &str| token.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        self.0.get(key).filter(|token| token.len() == 2 * BYTES && is_hex(token)).cloned()
    }
}

fn random() -> Result<String, Error> {
    let mut random = [0; BYTES];
    let filled = tls::provider().secure_random.fill(&mut random);
    filled.map_err(|_| Error::Make("the system gives no random numbers".into()))?;
    Ok(random.iter().map(|byte| format!("{byte:02x}")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The leader's round at that second. Returns the token that it registers next.
    fn round(stored: &mut Stored, now: i64) -> String {
        stored.token(now).unwrap();
        stored.rotate(now).unwrap();
        stored.token(now).unwrap()
    }

    #[test]
    fn a_token_is_known_a_period_before_it_is_registered_and_refused_a_period_after() {
        // All that a release without rotation stored.
        let first = "a".repeat(48);
        let mut stored = Stored([("token".into(), first.clone())].into());
        assert_eq!(round(&mut stored, 0), first);
        let known_at_first = stored.accepted_tokens();
        assert_eq!(round(&mut stored, 299), first);

        let second = round(&mut stored, 300);
        assert_eq!(known_at_first, [first.clone(), second]);
        round(&mut stored, 599);
        assert!(stored.accepted_tokens().contains(&first));
        round(&mut stored, 600);
        assert!(!stored.accepted_tokens().contains(&first));
    }

    #[test]
    fn damaged_entries_are_replaced_and_do_not_stop_the_rotation() {
        for since in ["soon", "99999999999"] {
            let entries = [(TOKEN, "a/b"), (NEXT, &"b".repeat(48)), (PREVIOUS, ""), (SINCE, since)];
            let mut stored = Stored(entries.map(|(key, value)| (key.into(), value.into())).into());
            let token = round(&mut stored, 0);
            assert_eq!(Vec::from_iter(stored.accepted_tokens().iter().map(String::len)), [48, 48]);
            assert_ne!(round(&mut stored, 300), token);
        }
    }
}
