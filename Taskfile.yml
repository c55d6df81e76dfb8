# Go alone runs these: go tool -modfile=.tools/task.mod task NAME
version: "3"

env:
  CGO_ENABLED: "0"

tasks:
  build:
    desc: Build ./toolcrib
    cmd: go build -trimpath -o toolcrib ./cmd/toolcrib

  test:
    desc: Run every test
    cmd: go test -count=1 -timeout 18m ./...

  lint:
    desc: Run golangci-lint and go vet
    cmds:
      - go tool -modfile=.tools/lint.mod golangci-lint run ./...
      - go vet ./...

  bench:
    desc: Run the benchmarks, or those that match the pattern after --
    cmd: go test -p 1 -count=1 -timeout 2h -run '^$' -bench {{.CLI_ARGS | default "."}} ./e2e/...

  cluster:
    desc: Fetch Kafka, start it on loopback and run the cluster's tests
    cmd: go test -count=1 ./e2e/cluster {{.CLI_ARGS}}

  simulate:
    desc: Simulate a million steps from a fresh seed, or pass other flags after --
    cmd: go test -count=1 -timeout 2h -v ./e2e/simulation -seed 0 -steps 1000000 {{.CLI_ARGS}}

  crash:
    desc: Kill the control plane, the runner or the proxy under load, 200 times
    cmd: go test -count=1 -timeout 30m -v ./e2e/runner -run Crashes -rounds 200 {{.CLI_ARGS}}

  dist:
    desc: Build the release archives and their checksums into dist/
    cmd: .ci/dist
