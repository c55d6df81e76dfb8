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
