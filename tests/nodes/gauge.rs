//! The gauge, on the kernel's real counters. `make test-gauge` has it beside real kubelets.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream, UdpSocket},
};

use sluice_proto::gauge::v1::ReadRequest;
use sluice_tests::{
    check, eventually, gauge,
    nodes::netns::{Netns, connect},
    scratch_dir,
};
use tonic::Code;

#[tokio::test]
async fn it_counts_what_arrives_and_tells_a_cut_request_from_one_that_was_finished() {
    let (_gauge, mut client) = connect(gauge()).await;
    for (name, ip, peer) in [("four", "198.18.0.1", "198.18.0.7"), ("six", "2001:db8::1", "2001:db8::7")] {
        let pod = Netns::add(name, ip).await;
        let (listener, udp) =
            pod.enter(|| Ok((TcpListener::bind((pod.ip, 8080))?, UdpSocket::bind((pod.ip, 53))?)));
        let mut read = async || client.read(pod.request()).await.unwrap().into_inner();
        assert!(read().await.traffic.is_some_and(|it| it.new_connections == 0 && it.connections.is_empty()));

        let ask = async || {
            let mut caller = pod.call_from(peer, 8080).await.into_std().unwrap();
            caller.set_nonblocking(false).unwrap();
            let mut accepted = listener.accept().unwrap().0;
            caller.write_all(&[1; 100]).and_then(|()| accepted.read_exact(&mut [0; 100])).unwrap();
            (caller, accepted)
        };
        let [cut, mut finished] = [ask().await, ask().await];
        // As a proxy in the pod makes it.
        let _own = pod.enter(|| TcpStream::connect((pod.ip, 8080)));
        udp.send_to(b"?", (pod.ip, 53)).and_then(|_| udp.recv(&mut [0])).unwrap();
        let traffic = read().await.traffic.unwrap();
        assert_eq!((traffic.new_connections, traffic.datagrams), (2, 1));
        assert!(
            matches!(&traffic.connections[..], [it, ..] if it.unanswered && it.is_new && it.peer == peer),
            "{traffic:?}"
        );
        assert_eq!(
            traffic.connections.iter().filter(|it| it.unanswered).count(),
            1,
            "the callers' ends do not count"
        );

        // The exit comes between two readings, just after one answer.
        finished.1.write_all(&[2; 500]).and_then(|()| finished.0.read_exact(&mut [0; 500])).unwrap();
        drop((listener, cut.1, finished.1, cut.0, finished.0));
        eventually("the gauge has seen the exit", async || {
            let response = read().await;
            check!(!response.is_listening && response.cut_requests == Some(1), "{response:?}");
            Ok(())
        })
        .await;
        assert_eq!(read().await.cut_requests, Some(1));
    }
}

#[tokio::test]
async fn it_follows_old_connections_while_no_new_one_comes() {
    let (_gauge, mut client) = connect(gauge()).await;
    // The last listens for both families, as Go's and Java's servers do.
    for (name, ip, peer, bound) in [
        ("old-four", "198.18.0.3", "198.18.0.8", "198.18.0.3"),
        ("old-six", "2001:db8::3", "2001:db8::8", "2001:db8::3"),
        ("old-both", "198.18.0.4", "198.18.0.8", "::"),
    ] {
        let pod = Netns::add(name, ip).await;
        let (listener, mut pool) = (pod.enter(|| TcpListener::bind((bound, 8080))), Vec::new());
        for _ in 0..40 {
            let caller = pod.call_from(peer, 8080).await.into_std().unwrap();
            caller.set_nonblocking(false).unwrap();
            pool.push((caller, listener.accept().unwrap().0));
        }
        let mut unanswered = async || {
            let traffic = client.read(pod.request()).await.unwrap().into_inner().traffic.unwrap();
            traffic.connections.iter().any(|it| it.unanswered && !it.is_new && it.peer == peer)
        };
        assert!(!unanswered().await);
        // Some are gone by the next reading, and the server has closed its half of another.
        pool.truncate(36);
        pool[1].1.shutdown(std::net::Shutdown::Write).unwrap();
        let (caller, accepted) = &mut pool[0];
        caller.write_all(&[1; 100]).and_then(|()| accepted.read_exact(&mut [0; 100])).unwrap();
        assert!(unanswered().await, "{name}");
        assert!(unanswered().await, "{name}, with no segment since");
        accepted.write_all(&[2; 500]).and_then(|()| caller.read_exact(&mut [0; 500])).unwrap();
        assert!(!unanswered().await, "{name}");
    }
}

#[tokio::test]
async fn it_takes_no_pod_for_another_and_answers_only_the_token() {
    let (server, mut client) = connect(gauge()).await;
    let first = Netns::add("first", "198.18.0.2").await;
    let request = first.request();
    let mut refusal = async |request: ReadRequest| {
        client.read(request).await.map(drop).map_err(|it| it.message().to_owned())
    };
    assert!(refusal(request.clone()).await.unwrap_err().contains("nothing listens"));
    assert!(
        refusal(ReadRequest { ip: "198.18.0.9".into(), ..request.clone() })
            .await
            .unwrap_err()
            .contains("host's network")
    );
    let listener = first.enter(|| TcpListener::bind((first.ip, 8080)));
    refusal(request.clone()).await.unwrap();

    drop(listener);
    first.delete().await;
    let second = Netns::add("second", "198.18.0.2").await;
    let _listener = second.enter(|| TcpListener::bind((second.ip, 8080)));
    let earlier = request.known_time.map(|it| sluice_proto::Timestamp { seconds: it.seconds - 2, ..it });
    assert!(
        refusal(ReadRequest { uid: "unread".into(), known_time: earlier, ..request.clone() })
            .await
            .unwrap_err()
            .contains("younger")
    );
    assert!(!client.read(ReadRequest { is_last: true, ..request }).await.unwrap().get_ref().is_listening);
    assert_eq!(server.metrics().await.get("sluice_gauge_pods", &[]).map(|it| it < 2.0), Some(true));

    let token = scratch_dir("gauge").join("token");
    std::fs::write(&token, "secret\n").unwrap();
    let (_gauge, mut client) = connect(gauge().flag("token-file", token)).await;
    for (header, code) in
        [("", Code::Unauthenticated), ("Bearer secre", Code::Unauthenticated), ("Bearer secret", Code::Ok)]
    {
        let mut request = tonic::Request::new(second.request());
        request.metadata_mut().insert("authorization", header.parse().unwrap());
        assert_eq!(client.read(request).await.map_or_else(|it| it.code(), |_| Code::Ok), code, "{header}");
    }
}
