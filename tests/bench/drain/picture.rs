//! Draws the README's picture: each request during one `kubectl drain` of a single replica, without Sluice and with it.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use sluice_tests::nodes::{App, Client, RealNodes, Workload};

/// The picture begins this long before the drain.
const LEAD: Duration = Duration::from_secs(2);
const SECONDS: usize = 20;
const BARS_PER_SECOND: usize = 4;
/// In pixels. A request is one pixel high.
const BAR: usize = 8;
const ROW: usize = 76;
const MARGIN: usize = 16;
const KINDS: [(&str, &str); 3] =
    [("answered by the old pod", "#8fb3d9"), ("by the new pod", "#1f5fa6"), ("lost", "#d1342f")];

/// How many requests of each of [`KINDS`] were sent during each bar.
type Bars = [[usize; 3]; SECONDS * BARS_PER_SECOND];

pub(crate) async fn draw(nodes: &RealNodes) -> String {
    let (width, height) = (2 * MARGIN + SECONDS * BARS_PER_SECOND * BAR, 2 * ROW + 48);
    let text = |x, y, words: &str| format!(r#"<text x="{x}" y="{y}">{words}</text>"#);
    let rect = |x, y, width, height, fill| {
        format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#)
    };
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">"#
        ),
        rect(0, 0, width, height, "white"),
    ];
    for (row, (name, has_sluice)) in
        [("Without Sluice", false), ("With Sluice", true)].into_iter().enumerate()
    {
        let (bars, base) = (drain(nodes, has_sluice).await, (row + 1) * ROW - 6);
        let (lost, sent) = (bars.iter().map(|it| it[2]).sum::<usize>(), bars.iter().flatten().sum::<usize>());
        parts.push(text(MARGIN, base - 46, &format!("{name}: {lost} of {sent} requests lost")));
        for (at, counts) in bars.iter().enumerate() {
            let mut top = base;
            for (count, (_, color)) in counts.iter().zip(KINDS).filter(|(count, _)| **count > 0) {
                top = top.saturating_sub(*count);
                parts.push(rect(MARGIN + at * BAR, top, BAR - 1, *count, color));
            }
        }
    }
    for second in (0..SECONDS - 2).step_by(5) {
        let x = MARGIN + (second + LEAD.as_secs() as usize) * BARS_PER_SECOND * BAR;
        let label = if second == 0 { "kubectl drain".into() } else { format!("{second} s") };
        parts.extend([rect(x, 2 * ROW - 4, 1, 16, "black"), text(x + 4, 2 * ROW + 10, &label)]);
    }
    for (x, (meaning, color)) in [MARGIN, MARGIN + 190, MARGIN + 320].into_iter().zip(KINDS) {
        parts.extend([rect(x, height - 22, 10, 10, color), text(x + 14, height - 13, meaning)]);
    }
    parts.join("\n") + "\n</svg>\n"
}

async fn drain(nodes: &RealNodes, has_sluice: bool) -> Bars {
    nodes.reset().await;
    let _slices = nodes.controller_manager("endpointslice-controller", &[]);
    let _sluice = if has_sluice { Some(nodes.sluice_with_admission(&[]).await) } else { None };
    let app = App::deploy(nodes, Workload::OneReplica).await;
    let (old, start) = (app.pods().await[0].name_any(), Timestamp::now());
    let (traffic, end) =
        (app.traffic(Client::NewConnections), tokio::time::sleep(Duration::from_secs(SECONDS as u64)));
    tokio::time::sleep(LEAD).await;
    nodes.kubectl(&["drain", "n1"]).stdout().await;
    end.await;

    let mut bars = [[0; 3]; SECONDS * BARS_PER_SECOND];
    for (sent, result) in traffic.into_log().await {
        let at = (sent.duration_since(start).as_secs_f64() * BARS_PER_SECOND as f64) as usize;
        let kind = result.map_or(2, |pod| usize::from(pod != old));
        assert!(at < bars.len() || kind != 2, "a request was lost after the picture's end");
        bars.get_mut(at).into_iter().for_each(|bar| bar[kind] += 1);
    }
    bars
}
