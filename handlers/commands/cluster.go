package commands

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/toolcrib/toolcrib/infra/topics"
)

// Topics are those that other systems can reach. The nodes of a cluster share what they subscribe to.
type Topics interface {
	PubSub
	message.SubscribeInitializer
	// Lead does a job on one node at a time, until ctx ends.
	Lead(ctx context.Context, job string, work topics.Work)
}
