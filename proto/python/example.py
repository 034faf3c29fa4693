"""Asks a planner for the EndpointSlices of two machines. Its argument is the planner's host and port."""

import sys

import grpc
from sluice.planner.v1 import meta_pb2, objects_pb2, planner_pb2_grpc, slices_pb2


def main(address: str) -> None:
    machines = slices_pb2.EndpointGroup(
        address_type=meta_pb2.ADDRESS_TYPE_IPV4,
        ports=[objects_pb2.EndpointPort(port=5432)],
        endpoints=[objects_pb2.Endpoint(addresses=[ip]) for ip in ("192.0.2.10", "192.0.2.11")],
    )
    request = slices_pb2.PlanEndpointsRequest(
        namespace="default", service_name="db", managed_by="machines.example.com", groups=[machines]
    )

    with grpc.insecure_channel(address) as channel:
        plan = planner_pb2_grpc.PlannerServiceStub(channel).PlanEndpoints(request, timeout=30).plan

    for write in plan.writes:
        addresses = [",".join(endpoint.addresses) for endpoint in write.slice.endpoints]
        print(slices_pb2.SliceOperation.Name(write.operation), write.slice.name, *addresses)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:50051")
