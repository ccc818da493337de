package main

import (
	"errors"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside/forward"
)

// soapRemote returns the driver for another txgate.
func (s *server) soapRemote(string, *configs.Remote) (forward.Driver, error) {
	return nil, errors.New("an http or https remote is unsupported; use amqp or stomp")
}
