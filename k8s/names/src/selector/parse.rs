//! The text form of a selector, as `kubectl -l` takes it.

use std::str::FromStr;

use super::{Requirement, Selector, SelectorError, Test};
use crate::syntax::{is_label_key, is_label_value, quoted};

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut input = Input(text);
        let mut requirements = Vec::new();
        while !input.is_done() {
            if !requirements.is_empty() {
                input.expect(",")?;
            }
            requirements.push(input.requirement()?);
        }
        Ok(Self { requirements })
    }
}

/// The text that is still to be read.
struct Input<'a>(&'a str);

impl<'a> Input<'a> {
    fn requirement(&mut self) -> Result<Requirement, SelectorError> {
        if self.take("!") {
            return Ok(Requirement { key: self.key()?, test: Test::Absent });
        }
        let key = self.key()?;
        let test = if self.is_done() || self.0.starts_with(',') {
            Test::Exists
        } else if self.take("!=") {
            Test::NotIn(vec![self.value()?])
        } else if self.take("==") || self.take("=") {
            Test::In(vec![self.value()?])
        } else if self.take(">") {
            Test::Above(self.number()?)
        } else if self.take("<") {
            Test::Below(self.number()?)
        } else {
            let no_operator = self.unexpected("one of =, !=, <, >, in, notin");
            match self.word() {
                "in" => Test::In(self.set()?),
                "notin" => Test::NotIn(self.set()?),
                _ => return Err(no_operator),
            }
        };
        Ok(Requirement { key, test })
    }

    fn set(&mut self) -> Result<Vec<String>, SelectorError> {
        self.expect("(")?;
        let mut values = vec![self.value()?];
        while self.take(",") {
            values.push(self.value()?);
        }
        self.expect(")")?;
        values.sort();
        values.dedup();
        Ok(values)
    }

    fn key(&mut self) -> Result<String, SelectorError> {
        let key = self.word();
        match key {
            "" => Err(self.unexpected("a label key")),
            _ if is_label_key(key) => Ok(key.to_owned()),
            _ => Err(SelectorError(format!("{} is not a valid label key", quoted(key)))),
        }
    }

    fn value(&mut self) -> Result<String, SelectorError> {
        match self.word() {
            value if is_label_value(value) => Ok(value.to_owned()),
            value => Err(SelectorError(format!("{} is not a valid label value", quoted(value)))),
        }
    }

    fn number(&mut self) -> Result<i64, SelectorError> {
        let value = self.value()?;
        value.parse().map_err(|_| SelectorError(format!("{} is not a whole number", quoted(&value))))
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_ascii_start();
        let end = text.find(|c: char| c.is_ascii_whitespace() || "!=<>(),".contains(c));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    fn is_done(&mut self) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.is_empty()
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.0.trim_ascii_start().strip_prefix(symbol).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), SelectorError> {
        if self.take(symbol) { Ok(()) } else { Err(self.unexpected(&format!("{symbol:?}"))) }
    }

    fn unexpected(&self, wanted: &str) -> SelectorError {
        match self.0.trim_ascii_start() {
            "" => SelectorError(format!("expected {wanted} at the end")),
            rest => SelectorError(format!("expected {wanted} before {}", quoted(rest))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(selector: &str, labels: &[(&str, &'static str)]) -> bool {
        let selector: Selector = selector.parse().unwrap();
        selector.matches_with(|key| labels.iter().find(|(k, _)| *k == key).map(|(_, value)| *value))
    }

    #[test]
    fn every_operator_selects_as_kubernetes_does() {
        let labels = [("track", "canary"), ("example.com/rank", "7"), ("blank", "")];
        for (selector, expected) in [
            ("", true),
            ("track", true),
            ("!track", false),
            ("!tier", true),
            ("track=canary", true),
            ("track == stable", false),
            ("track!=stable", true),
            ("tier!=web", true),
            ("track in (stable, canary)", true),
            ("track notin(stable,canary)", false),
            ("tier notin (web)", true),
            ("blank=", true),
            ("tier=", false),
            ("example.com/rank>6", true),
            ("example.com/rank<7", false),
            ("track>1", false),
            (" track ,\n blank in (), !tier ", true),
            ("track,tier", false),
        ] {
            assert_eq!(selects(selector, &labels), expected, "{selector:?}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (selector, message) in [
            ("track in stable", r#"expected "(" before "stable""#),
            ("track in (a", r#"expected ")" at the end"#),
            ("a=b,", "expected a label key at the end"),
            ("a=b c=d", r#"expected "," before "c=d""#),
            ("app: web", r#""app:" is not a valid label key"#),
            ("Example.com/a", r#""Example.com/a" is not a valid label key"#),
            ("a like b", r#"expected one of =, !=, <, >, in, notin before "like b""#),
            ("a=\u{1b}[2J", r#""\u{1b}[2J" is not a valid label value"#),
            ("a>b", r#""b" is not a whole number"#),
        ] {
            assert_eq!(selector.parse::<Selector>().unwrap_err().to_string(), message);
        }
    }
}
