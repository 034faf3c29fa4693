//! TLS, mutual TLS and reloading.

use std::fs;

use sluice_tests::{Authority, Credentials, Server, check, eventually, payloads, planner};
use tonic::{
    Code,
    transport::{Certificate, Channel, ClientTlsConfig, Identity},
};

use crate::planner::client::{connect, plan};

const NAME: &str = "sluice-planner";

/// A channel that trusts the authority of `trusted`, and shows `own` if given.
fn dial(planner: &Server, trusted: &Credentials, own: Option<&Credentials>) -> Channel {
    let read = |file| fs::read(file).expect("a PEM file");
    let mut tls =
        ClientTlsConfig::new().domain_name(NAME).ca_certificate(Certificate::from_pem(read(&trusted.ca)));
    if let Some(own) = own {
        tls = tls.identity(Identity::from_pem(read(&own.certificate), read(&own.key)));
    }
    let endpoint = Channel::from_shared(format!("https://{}", planner.address())).expect("a URL");
    endpoint.tls_config(tls).expect("a TLS configuration").connect_lazy()
}

async fn is_served(channel: &Channel) -> bool {
    plan(channel, payloads::new_service(1)).await.is_ok()
}

#[tokio::test]
async fn with_a_certificate_it_serves_tls_only() {
    let own = Authority::named("ca").issue(NAME);
    let planner = planner().flag("tls-cert", &own.certificate).flag("tls-key", &own.key).start().await;
    assert!(is_served(&dial(&planner, &own, None)).await);
    assert!(!is_served(&connect(&planner)).await);
}

#[tokio::test]
async fn mutual_tls_serves_only_clients_of_its_authority() {
    let authority = Authority::named("ca");
    let own = authority.issue(NAME);
    let planner = planner().serving_tls(&own).start().await;
    assert!(is_served(&dial(&planner, &own, Some(&authority.issue("client")))).await);
    assert!(!is_served(&dial(&planner, &own, Some(&Authority::named("ca").issue("client")))).await);
    assert!(!is_served(&dial(&planner, &own, None)).await);
}

#[tokio::test]
async fn the_allow_list_matches_whole_dns_and_uri_names() {
    let authority = Authority::named("ca");
    let own = authority.issue(NAME);
    let allowed = ["actuator", "spiffe://cluster/ns/a/sa/b"];
    let planner = planner().serving_tls(&own).flag("tls-allow-client", allowed.join(",")).start().await;
    for name in allowed {
        assert!(is_served(&dial(&planner, &own, Some(&authority.issue(name)))).await, "{name}");
    }
    let other = dial(&planner, &own, Some(&authority.issue("actuator.other")));
    let refusal = plan(&other, payloads::new_service(1)).await.unwrap_err();
    assert_eq!(refusal.code(), Code::PermissionDenied);
    assert!(refusal.message().contains("actuator.other"), "{refusal:?}");
}

#[tokio::test]
async fn a_new_authority_takes_effect_even_on_open_connections() {
    let (old, new) = (Authority::named("old"), Authority::named("new"));
    let (own, old_client, new_client) = (old.issue(NAME), old.issue("client"), new.issue("client"));
    let planner = planner().serving_tls(&own).start().await;
    let open = dial(&planner, &old_client, Some(&old_client));
    assert!(is_served(&open).await);

    new.reissue(NAME, &own);
    eventually("only the new authority's client is served", async || {
        check!(is_served(&dial(&planner, &new_client, Some(&new_client))).await);
        check!(!is_served(&open).await);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_half_written_change_leaves_the_old_certificate_in_use() {
    let authority = Authority::named("ca");
    let own = authority.issue(NAME);
    let planner = planner().serving_tls(&own).start().await;
    fs::copy(authority.issue(NAME).key, &own.key).unwrap();
    planner.logged("keeping the TLS files that were loaded before").await;
    assert!(is_served(&dial(&planner, &own, Some(&authority.issue("client")))).await);
    assert!(planner.metrics().await.sum("sluice_tls_reloads_total", &[("result", "failed")]) >= 1.0);
}

#[tokio::test]
async fn it_does_not_start_with_an_unusable_file_or_an_allow_list_that_nothing_enforces() {
    let own = Authority::named("ca").issue(NAME);
    fs::write(&own.ca, "not PEM").unwrap();
    let launches = [
        (planner().serving_tls(&own), "ca.crt for TLS: it holds no PEM certificate"),
        (planner().flag("tls-allow-client", "actuator"), "--tls-client-ca"),
    ];
    for (launch, complaint) in launches {
        let planner = launch.spawn();
        assert!(!planner.exit().await.success());
        assert!(planner.log().contains(complaint), "{}", planner.log());
    }
}
