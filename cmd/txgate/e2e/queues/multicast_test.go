package queues_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// checkDatagrams sends to a group with the address, at which all sockets listen.
func checkDatagrams(t *testing.T, address string, sockets ...*net.UDPConn) {
	g := start(t, gatewaytest.Anyone+fmt.Sprintf("queues: {q: {max_depth: 2}}\ngroups: {plant: {queues: [q], topics: [all], udp: %q}, air: {udp: %[1]q}}", address))
	d, watcher := g.Device("d"), g.connect().Subscribe(1, "all")
	d.Expect("multicast tx=A begin id=1 group=plant body=second", "ok state=open")
	d.Expect("multicast tx=B begin id=1 group=plant body=backed out", "ok state=open")
	d.Expect("backout tx=B", "ok")
	d.Expect("multicast id=1 group=plant body=first", "ok state=committed")
	d.Expect("multicast id=1 group=plant body=first", "ok duplicate=true")
	d.Expect("commit tx=A", "ok state=committed")
	d.Expect("multicast id=2 group=plant body=no room", "error code=QUEUE_FULL")
	d.Expect("multicast id=3 group=air body="+strings.Repeat("x", 65508), "error code=TOO_LARGE")
	d.Expect("multicast id=4 group=air body=last", "ok state=committed")

	watcher.Gets("first", "second")
	equal(t, "the queue", d.Drain("q"), []string{"first", "second"})
	for _, socket := range sockets {
		socket.SetReadDeadline(time.Now().Add(servertest.Patience / 2))
		for _, want := range []string{"first", "second", "last"} {
			datagram := make([]byte, 100)
			n, err := socket.Read(datagram)
			if err != nil || string(datagram[:n]) != want {
				t.Fatalf("got %q (%v), want %q", datagram[:n], err, want)
			}
		}
	}
}

func TestAGroupsDatagramLeavesOnceAfterTheCommit(t *testing.T) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	checkDatagrams(t, socket.LocalAddr().String(), socket)
}

func TestAGroupWithOnlyAnAddressNeedsTheRightToItsName(t *testing.T) {
	g := start(t, fmt.Sprintf("users: {anonymous: {put: [open]}}\ngroups: {open: {udp: %q}, closed: {udp: %[1]q}}", servertest.FreeAddr()))
	d := g.Device("d")
	d.Expect("multicast group=open body=x", "ok state=committed")
	d.Expect("multicast group=closed body=x", "error code=SECURITY_ERROR_PUT_NOT_ALLOWED")
}

// It runs again in a network namespace that has only loopback, so that nothing
// reaches a real network. Not every machine lets a test make one.
func TestRealMulticastReachesEveryMember(t *testing.T) {
	const inside = "TXGATE_TEST_IN_NAMESPACE"
	if os.Getenv(inside) == "" {
		t.Parallel()
		const setUp = "ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo"
		isolated := []string{"--map-root-user", "--net", "sh", "-c", setUp + ` && exec "$@"`, "sh"}
		if out, err := exec.Command("unshare", append(isolated, "true")...).CombinedOutput(); err != nil {
			t.Skipf("it needs unshare, ip and the right to make a network namespace: %v: %s", err, out)
		}
		cmd := exec.CommandContext(t.Context(), "unshare", append(isolated, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")...)
		cmd.Env = append(os.Environ(), inside+"=1", "TXGATE_TEST_BINARY="+gatewaytest.Binary(t))
		if result := gatewaytest.Finish(t, cmd); result.Status != 0 || !strings.Contains(result.Stdout, "--- PASS") {
			t.Fatalf("%+v", result)
		}
		return
	}
	group := &net.UDPAddr{IP: net.IPv4(239, 1, 2, 3), Port: 5000}
	var members []*net.UDPConn
	for range 2 {
		socket, err := net.ListenMulticastUDP("udp4", nil, group)
		if err != nil {
			t.Fatal(err)
		}
		defer socket.Close()
		members = append(members, socket)
	}
	checkDatagrams(t, group.String(), members...)
}
