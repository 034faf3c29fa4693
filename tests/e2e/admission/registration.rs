//! The Secret and the two configurations, from the first start to `--uninstall`.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration as Mutating, ValidatingWebhookConfiguration as Validating,
};
use k8s_openapi::api::core::v1::Secret;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use sluice_tests::webhook::{Endpoint, NAME};
use sluice_tests::{Authority, Cluster, check, eventually, object, planner};

/// The Secret's entries for a certificate that has so many days left.
fn old_certificate(days: i64) -> anyhow::Result<Value> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "old");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let (mut leaf, key) = (CertificateParams::new(["127.0.0.1".to_owned()])?, KeyPair::generate()?);
    let end = Timestamp::now().as_second() + days * 24 * 3600;
    leaf.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(end.try_into()?);
    let leaf = leaf.signed_by(&key, &authority)?;
    Ok(json!({"old.crt": leaf.pem(), "old.key": key.serialize_pem(), "old.ca": authority.pem()}))
}

async fn is_absent(cluster: &Cluster) -> [bool; 3] {
    [
        cluster.find::<Validating>(NAME).await.is_none(),
        cluster.find::<Mutating>(NAME).await.is_none(),
        cluster.within("default").find::<Secret>(NAME).await.is_none(),
    ]
}

#[tokio::test]
async fn the_webhooks_are_registered_only_if_asked_for_then_repaired_and_at_last_uninstalled() {
    let cluster = Cluster::start().await;
    let plain = cluster.sluice(&[]).await;
    plain.actuator.terminate().await;
    assert!(cluster.calls().iter().all(|call| call.name != NAME), "admission is off by default");

    let sluice = cluster.sluice_with_admission(&[]).await;
    let (endpoint, mutating) = (Endpoint::of(&cluster).await.unwrap(), cluster.get::<Mutating>(NAME).await);
    let mut changed = json!(mutating.webhooks);
    changed[0]["failurePolicy"] = "Fail".into();
    cluster.patch::<Mutating>(NAME, json!({"webhooks": changed})).await;
    cluster.delete::<Validating>(NAME).await;
    eventually("the changes are undone", async || {
        check!(Endpoint::of(&cluster).await? == endpoint);
        check!(cluster.get::<Mutating>(NAME).await.webhooks == mutating.webhooks);
        Ok(())
    })
    .await;
    cluster.webhooks_answer().await;

    cluster.within("default").delete::<Secret>(NAME).await;
    eventually("a new token is registered", async || {
        check!(Endpoint::of(&cluster).await?.token() != endpoint.token());
        Ok(())
    })
    .await;
    cluster.webhooks_answer().await;

    sluice.actuator.terminate().await;
    assert_eq!(is_absent(&cluster).await, [false; 3]);
    assert!(cluster.actuator().arg("--uninstall").spawn().exit().await.success());
    assert_eq!(is_absent(&cluster).await, [true; 3]);
}

#[tokio::test]
async fn a_successor_is_trusted_before_it_is_shown_so_a_renewal_leaves_no_gap() {
    let cluster = Cluster::start().await;
    let (secrets, old) = (cluster.within("default"), old_certificate(30).unwrap());
    secrets.create(object::<Secret>(NAME).with(json!({"stringData": old}))).await;
    let _sluice = cluster.sluice_with_admission(&[]).await;

    let both = Endpoint::of(&cluster).await.unwrap();
    assert_eq!(both.authorities.matches("BEGIN CERTIFICATE").count(), 2);
    let only_old = Endpoint { authorities: old["old.ca"].as_str().unwrap().into(), ..both.clone() };
    only_old.post("/", "").await.expect("the old certificate is still shown");

    secrets.patch::<Secret>(NAME, json!({"stringData": old_certificate(-1).unwrap()})).await;
    eventually("the expired certificate is dropped", async || {
        both.post("/", "").await.expect("what was trusted before is enough throughout");
        check!(Endpoint::of(&cluster).await?.authorities.matches("BEGIN CERTIFICATE").count() == 1);
        Ok(())
    })
    .await;
    assert!(only_old.post("/", "").await.is_err());
    cluster.webhooks_answer().await;
    let writes = cluster.writes().into_iter().filter(|call| call.name == NAME && call.verb == "update");
    assert!(writes.count() <= 4, "something is rewritten again and again: {:#?}", cluster.writes());
}

#[tokio::test]
async fn a_standby_answers_with_the_given_certificate_files_and_leaves_registering_to_the_leader() {
    let cluster = Cluster::start().await;
    let (planner, files) = (planner().start().await, Authority::named("mine").issue("127.0.0.1"));
    let launch = || {
        let launch = cluster.actuator().planner(&planner).arg("--leader-elect=true");
        launch.flag("webhook-cert", &files.certificate).flag("webhook-key", &files.key)
    };
    let wrong = launch().admission().flag("webhook-ca", &files.key).spawn();
    assert!(!wrong.exit().await.success());
    assert!(wrong.log().contains("it holds a private key"), "{}", wrong.log());

    let leader = launch().admission().flag("webhook-ca", &files.ca).start().await;
    cluster.webhooks_answer().await;
    let first = Endpoint::of(&cluster).await.unwrap();
    assert_eq!(first.authorities, std::fs::read_to_string(&files.ca).unwrap());

    let standby = launch().admission().flag("webhook-ca", &files.ca).start().await;
    let line = standby.logged("serving admission").await;
    let address = line.rsplit('=').next().unwrap().trim();
    let at_standby = Endpoint { url: format!("https://{address}"), ..first.clone() };
    let object = json!({"deleteOptions": {"dryRun": ["All"]}});
    let probe = json!({"request": {"namespace": "a", "name": "sluice-admission-probe", "object": object}});
    eventually("the standby knows that there is a leader", async || {
        let (_, reply) = at_standby.post(&format!("/{}/eviction", first.token()), probe.to_string()).await?;
        let reply: Value = serde_json::from_slice(&reply)?;
        check!(reply["response"]["warnings"][0] == "Sluice's admission webhook answers", "{reply}");
        Ok(())
    })
    .await;
    assert_eq!(Endpoint::of(&cluster).await.unwrap(), first);

    leader.terminate().await;
    cluster.webhooks_answer().await;
    assert!(Endpoint::of(&cluster).await.unwrap().url.contains(address));
}

#[tokio::test]
async fn the_token_is_rotated_with_no_gap_at_either_replica_until_an_old_one_is_refused() {
    let (cluster, planner) = (Cluster::start().await, planner().start().await);
    let (secrets, released) = (cluster.within("default"), "a".repeat(48));
    secrets.create(object::<Secret>(NAME).with(json!({"stringData": {"token": released}}))).await;
    let launch = || cluster.actuator().planner(&planner).arg("--leader-elect=true").admission();
    let _leader = launch().start().await;
    cluster.webhooks_answer().await;
    let standby = launch().start().await;
    let address = standby.logged("serving admission").await.rsplit('=').next().unwrap().trim().to_owned();
    let leader = Endpoint::of(&cluster).await.unwrap();
    assert_eq!(leader.token(), released);

    let replicas = [Endpoint { url: format!("https://{address}"), ..leader.clone() }, leader];
    let statuses = async |token: &str| {
        let path = format!("/{token}/hold");
        [replicas[0].post(&path, "").await.unwrap().0, replicas[1].post(&path, "").await.unwrap().0]
    };
    let end_period = async || {
        secrets.patch::<Secret>(NAME, json!({"stringData": {"token.since": "0"}})).await;
    };
    end_period().await;
    eventually("another token is registered", async || {
        let registered = Endpoint::of(&cluster).await?;
        assert_eq!(statuses(registered.token()).await, [200, 200]);
        assert_eq!(statuses(&released).await, [200, 200]);
        check!(registered.token() != released);
        Ok(())
    })
    .await;
    end_period().await;
    eventually("the first token is refused", async || {
        check!(statuses(&released).await == [404, 404]);
        Ok(())
    })
    .await;
    cluster.webhooks_answer().await;
}
