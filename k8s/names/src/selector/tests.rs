//! What selectors pick, and what that costs.

use std::{cell::Cell, collections::BTreeMap};

use sluice_proto::planner::v1::{LabelRequirement, LabelSelector};

use super::Selector;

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

#[test]
fn terms_mean_together_what_each_means_alone_in_short_and_long_selectors() {
    let terms = [
        "a",
        "!a",
        "a=1",
        "a in (3,2)",
        "a in (1,2)",
        "a!=2",
        "a notin (3,1)",
        "a>1",
        "a>2",
        "a<3",
        "a<2",
        "b",
    ];
    let padding: String = (0..20).map(|number| format!(",!pad{number}")).collect();
    for value in [None, Some("1"), Some("2"), Some("3"), Some("x")] {
        let labels = BTreeMap::from_iter(value.map(|value| ("a".to_owned(), value.to_owned())));
        let picks = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for (first, second) in terms.iter().flat_map(|first| terms.iter().map(move |second| (first, second)))
        {
            let expected = picks(first) && picks(second);
            assert_eq!(picks(&format!("{first},{second}")), expected, "{first},{second} on {value:?}");
            assert_eq!(
                picks(&format!("{first}{padding},{second}")),
                expected,
                "{first},{second} on {value:?}"
            );
        }
    }
}

#[test]
fn a_long_selector_costs_an_ordinary_pod_no_more_than_its_labels() {
    let text: String = (0..30_000).map(|number| format!(",!k{number},app!=v{number}")).collect();
    let selector: Selector = format!("app{text}").parse().unwrap();
    let steps = Cell::new(0);
    let step = || steps.set(steps.get() + 1);
    let all = [("app", "web")].into_iter().inspect(|_| step());
    assert!(selector.matches_set(all, |key| {
        step();
        (key == "app").then_some("web")
    }));
    assert_eq!(steps.get(), 2);
}

#[test]
fn an_error_quotes_only_the_start_of_a_long_text() {
    let long = "%".repeat(250_000);
    let expression = LabelRequirement { operator: long.clone(), ..Default::default() };
    let message = LabelSelector { match_expressions: vec![expression], ..Default::default() };
    let texts = [long.clone(), format!("a={long}"), format!("a {long}"), format!("a in ({long})")];
    for result in texts.iter().map(|text| text.parse()).chain([Selector::try_from(&message)]) {
        assert!(result.unwrap_err().to_string().len() < 200);
    }
}
