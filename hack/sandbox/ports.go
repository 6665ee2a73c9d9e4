package main

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Ports come from below the range of outgoing connections, one of which could
// otherwise take the API server's port while it restarts.
const firstPort, lastPort = 20000, 29999

type ports struct {
	Etcd              int `json:"etcd"`
	EtcdGRPC          int `json:"etcdGRPC"`
	EtcdPeer          int `json:"etcdPeer"`
	APIServer         int `json:"apiServer"`
	ControllerManager int `json:"controllerManager"`
	Scheduler         int `json:"scheduler"`
}

func freePorts() (ports, error) {
	var free ports
	unset := []*int{&free.Etcd, &free.EtcdGRPC, &free.EtcdPeer, &free.APIServer, &free.ControllerManager, &free.Scheduler}
	var err error
	for _, offset := range rand.Perm(lastPort - firstPort + 1) {
		if err = checkPortFree(firstPort + offset); err != nil {
			continue
		}
		*unset[0] = firstPort + offset
		if unset = unset[1:]; len(unset) == 0 {
			return free, nil
		}
	}
	return ports{}, fmt.Errorf("too few free ports from %d to %d: %w", firstPort, lastPort, err)
}

func checkPortFree(port int) error {
	listener, err := net.Listen("tcp", address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func address(port int) string {
	return net.JoinHostPort(loopback, strconv.Itoa(port))
}

func localURL(port int) string {
	return "https://" + address(port)
}
