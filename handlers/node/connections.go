package node

import "github.com/toolcrib/toolcrib/projections/connections"

func init() { projections = append(projections, connections.Projection{}) }
