//! The text form of a selector, as `kubectl -l` takes it.

use super::requirement::{Requirement, SelectorError, Test};
use crate::syntax::{is_label_key, is_label_value, quoted};

pub(super) fn requirements(text: &str) -> Result<Vec<Requirement>, SelectorError> {
    let mut input = Input(text);
    let mut requirements = Vec::new();
    while !input.is_done() {
        if !requirements.is_empty() {
            input.expect(",")?;
        }
        requirements.push(input.requirement()?);
    }
    Ok(requirements)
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
