//! A selector, and which labels it picks. No question costs the product of its terms and the labels.

use std::{collections::BTreeMap, str::FromStr};

use sluice_proto::planner::v1::{LabelRequirement, LabelSelector, Service};

use super::{
    parse,
    requirement::{self, Requirement, SelectorError, Test},
};
use crate::{keys, syntax::quoted};

/// Up to this many terms, looking each one up is cheaper than counting the labels first.
const FEW_TERMS: usize = 8;

/// A Kubernetes label selector. Parse one from text with [`str::parse`]; the default selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selector {
    /// As [`requirement::merged`] leaves them.
    requirements: Vec<Requirement>,
    /// How many of them fail when their label is missing.
    needing_a_label: usize,
}

impl Selector {
    /// What picks a Service's pods: `spec.selector`, else the `sluice.dev/selector` annotation.
    ///
    /// `None` for a Service that has neither, and for an ExternalName Service.
    pub fn of_service(service: &Service) -> Option<Result<Self, SelectorError>> {
        if service.r#type == "ExternalName" {
            return None;
        }
        if !service.selector.is_empty() {
            return Some(Ok(Self::from(&service.selector)));
        }
        let parsed = service.annotations.get(keys::SELECTOR)?.parse::<Self>();
        // A blank annotation is more likely a templating slip than a wish for the whole namespace.
        Some(parsed.and_then(|selector| match selector.requirements.is_empty() {
            true => Err(SelectorError("the selector is empty".into())),
            false => Ok(selector),
        }))
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        let all = labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        self.matches_set(all, |key| labels.get(key).map(String::as_str))
    }

    /// As [`Self::matches`], for labels kept in any form: `all` yields each once, and `label` finds one.
    ///
    /// It goes through the labels or the terms, whichever are fewer, so that one long selector is cheap to
    /// hold against many ordinary pods.
    pub fn matches_set<'a>(
        &self,
        all: impl Iterator<Item = (&'a str, &'a str)> + Clone,
        label: impl Fn(&str) -> Option<&'a str>,
    ) -> bool {
        let terms = self.requirements.len();
        if terms <= FEW_TERMS || all.clone().nth(terms).is_some() {
            return self.matches_with(label);
        }
        let mut found = 0;
        for (key, value) in all {
            for Requirement { test, .. } in self.about(key) {
                if !test.passes(Some(value)) {
                    return false;
                }
                found += usize::from(!test.passes(None));
            }
        }
        found == self.needing_a_label
    }

    /// As [`Self::matches`], with one call of `label` for each term.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|requirement| requirement.test.passes(label(&requirement.key)))
    }

    /// Whether any requirement looks at this label.
    pub fn reads(&self, key: &str) -> bool {
        self.about(key).next().is_some()
    }

    /// The labels that every selected object has, each with the values that it may take. For indexes.
    pub fn required(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.requirements.iter().filter_map(|requirement| match &requirement.test {
            Test::In(values) => Some((requirement.key.as_str(), values.as_slice())),
            _ => None,
        })
    }

    /// As `matchExpressions`. `None` if those cannot say it: it compares numbers, or can select nothing.
    pub fn expressions(&self) -> Option<Vec<LabelRequirement>> {
        let expression = |Requirement { key, test }: &Requirement| {
            let (operator, values) = match test {
                Test::In(values) if !values.is_empty() => ("In", values.clone()),
                Test::NotIn(values) if !values.is_empty() => ("NotIn", values.clone()),
                Test::Exists => ("Exists", Vec::new()),
                Test::Absent => ("DoesNotExist", Vec::new()),
                _ => return None,
            };
            Some(LabelRequirement { key: key.clone(), operator: operator.into(), values })
        };
        self.requirements.iter().map(expression).collect()
    }

    fn new(requirements: Vec<Requirement>) -> Self {
        let requirements = requirement::merged(requirements);
        let needing_a_label = requirements.iter().filter(|it| !it.test.passes(None)).count();
        Self { requirements, needing_a_label }
    }

    fn about(&self, key: &str) -> impl Iterator<Item = &Requirement> {
        let first = self.requirements.partition_point(|it| it.key.as_str() < key);
        self.requirements[first..].iter().take_while(move |it| it.key == key)
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        parse::requirements(text).map(Self::new)
    }
}

impl From<&BTreeMap<String, String>> for Selector {
    fn from(labels: &BTreeMap<String, String>) -> Self {
        let equals = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            test: Test::In(vec![value.clone()]),
        };
        Self::new(labels.iter().map(equals).collect())
    }
}

impl TryFrom<&LabelSelector> for Selector {
    type Error = SelectorError;

    fn try_from(message: &LabelSelector) -> Result<Self, SelectorError> {
        let mut requirements = Self::from(&message.match_labels).requirements;
        for expression in &message.match_expressions {
            let test = match expression.operator.as_str() {
                "In" => Test::In(expression.values.clone()),
                "NotIn" => Test::NotIn(expression.values.clone()),
                "Exists" => Test::Exists,
                "DoesNotExist" => Test::Absent,
                other => return Err(SelectorError(format!("{} is not a selector operator", quoted(other)))),
            };
            requirements.push(Requirement { key: expression.key.clone(), test });
        }
        Ok(Self::new(requirements))
    }
}
