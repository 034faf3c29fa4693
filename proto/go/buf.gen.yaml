# `make generate` runs this. The plugins are the tools that go.mod pins.
version: v2
clean: true
inputs:
  - directory: ../..
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: sluice.dev/sluice/proto/go/gen
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
