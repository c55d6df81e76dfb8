// Command toolcrib gives coding agents a team's MCP servers without giving them the credentials.
package main

import (
	"os"

	"github.com/toolcrib/toolcrib/handlers/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
