//! Plans a Service's EndpointSlices with no server and no async runtime.

use std::collections::BTreeMap;

use sluice_proto::planner::v1::{PlanSlicesRequest, Pod, Service, ServicePort};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let labels = BTreeMap::from([("app".to_owned(), "web".to_owned())]);
    let pod = |name: &str, ip: &str| Pod {
        namespace: "default".into(),
        name: name.into(),
        uid: format!("uid-of-{name}"),
        labels: labels.clone(),
        ready: true,
        ips: vec![ip.into()],
        ..Default::default()
    };
    let request = PlanSlicesRequest {
        service: Some(Service {
            namespace: "default".into(),
            name: "web".into(),
            uid: "uid-of-web".into(),
            selector: labels.clone(),
            cluster_ip: "10.96.0.10".into(),
            ports: vec![ServicePort { port: 80, ..Default::default() }],
            ..Default::default()
        }),
        pods: vec![pod("web-1", "10.1.0.1"), pod("web-2", "10.1.0.2")],
        ..Default::default()
    };

    let plan = sluice_plan::plan_slices(&request)?;

    for write in &plan.writes {
        let slice = write.slice.as_ref().ok_or("a write has no slice")?;
        let addresses: Vec<_> = slice.endpoints.iter().map(|endpoint| endpoint.addresses.join(",")).collect();
        println!("{} {} {}", write.operation().as_str_name(), slice.name, addresses.join(" "));
    }
    Ok(())
}
