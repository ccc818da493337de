package systems

import (
	"strings"

	"github.com/txgate/txgate/queueside/servertest"
)

// RemoteSite is a broker's site that txgate can have as a remote.
type RemoteSite interface {
	// Remote returns the url of such a remote, and the names of its queues.
	Remote() (url string, queues []string)
}

func (s *rabbitSite) Remote() (url string, queues []string) {
	return s.server.URL(servertest.Admin, servertest.AdminPassword), s.queues
}

func (s *activeMQSite) Remote() (url string, queues []string) {
	for _, queue := range s.queues {
		queues = append(queues, strings.TrimPrefix(queue, "/queue/"))
	}
	return s.server.URL(servertest.Admin, servertest.AdminPassword), queues
}
