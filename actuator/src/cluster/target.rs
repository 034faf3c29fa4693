//! Reads `--planner` and `--gauge`.

use std::str::FromStr;

use http::{Uri, uri::Authority};
use sluice_names::Selector;

const FORMS: &str = "expected http://HOST:PORT, https://HOST:PORT or pods://NAMESPACE/SELECTOR";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Target {
    /// The authority always has a port.
    Url {
        authority: Authority,
        tls: bool,
    },
    Pods(Pods),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pods {
    pub(crate) namespace: String,
    pub(crate) selector: String,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(rest) = text.strip_prefix("pods://") {
            return rest.parse().map(Self::Pods);
        }
        let url: Uri = text.parse().map_err(|_| FORMS)?;
        let (tls, usual_port) = match url.scheme_str() {
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            _ => return Err(FORMS.into()),
        };
        let given =
            url.authority().filter(|_| url.path_and_query().is_none_or(|path| path == "/")).ok_or(FORMS)?;
        let authority = match given.port_u16() {
            Some(_) => given.clone(),
            None => format!("{given}:{usual_port}").parse().map_err(|_| FORMS)?,
        };
        if authority.host().is_empty() || authority.as_str().contains('@') {
            return Err(FORMS.into());
        }
        Ok(Self::Url { authority, tls })
    }
}

impl FromStr for Pods {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, selector) = text.split_once('/').ok_or(FORMS)?;
        let in_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if namespace.is_empty() || !namespace.chars().all(in_name) {
            return Err(format!("{namespace:?} is not a namespace's name"));
        }
        // Snapshots must not go to every pod of the namespace.
        if selector.parse::<Selector>().map_err(|error| error.to_string())? == Selector::default() {
            return Err("the selector is empty".into());
        }
        Ok(Self { namespace: namespace.into(), selector: selector.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_keeps_its_own_slashes_and_spaces() {
        let selector = "app.kubernetes.io/name in (planner, canary)";
        let pods = Pods { namespace: "sluice".into(), selector: selector.into() };
        assert_eq!(format!("pods://sluice/{selector}").parse(), Ok(Target::Pods(pods)));
    }

    #[test]
    fn a_url_without_a_port_gets_its_schemes() {
        let authority = Authority::from_static("[::1]:443");
        assert_eq!("https://[::1]/".parse(), Ok(Target::Url { authority, tls: true }));
    }

    #[test]
    fn what_would_be_dialled_wrongly_is_refused() {
        let urls =
            ["planner:50051", "grpc://planner", "http://planner/v1", "http://a:99999", "http://u:p@a:1"];
        for text in
            urls.into_iter().chain(["pods://sluice", "pods://sluice/", "pods:///a=b", "pods://x/a in ("])
        {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
