//! Asks a planner for the EndpointSlices of two machines. Its argument is the planner's URL.

use sluice_proto::planner::v1::{
    AddressType, Endpoint, EndpointGroup, EndpointPort, PlanEndpointsRequest,
    planner_service_client::PlannerServiceClient,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).unwrap_or_else(|| "http://127.0.0.1:50051".into());
    let machine = |address: &str| Endpoint { addresses: vec![address.into()], ..Default::default() };
    let request = PlanEndpointsRequest {
        namespace: "default".into(),
        service_name: "db".into(),
        managed_by: "machines.example.com".into(),
        groups: vec![EndpointGroup {
            address_type: AddressType::Ipv4.into(),
            ports: vec![EndpointPort { port: Some(5432), ..Default::default() }],
            endpoints: vec![machine("192.0.2.10"), machine("192.0.2.11")],
        }],
        ..Default::default()
    };

    let mut planner = PlannerServiceClient::connect(url).await?;
    let plan = planner.plan_endpoints(request).await?.into_inner().plan.unwrap_or_default();

    for write in &plan.writes {
        let slice = write.slice.as_ref().ok_or("a write has no slice")?;
        let addresses: Vec<_> = slice.endpoints.iter().map(|endpoint| endpoint.addresses.join(",")).collect();
        println!("{} {} {}", write.operation().as_str_name(), slice.name, addresses.join(" "));
    }
    Ok(())
}
