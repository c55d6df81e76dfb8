// Package broker gives tests real Apache Kafka, in KRaft mode on loopback.
// A package that uses it names peers.Kafka to peers.Offline in its TestMain.
package broker

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/peers"
)

// Cluster is brokers that are also its controllers.
type Cluster struct {
	Brokers []*Broker
	// Admin is for what an operator, or another system, would do to it.
	Admin *kafkago.Client
}

// Broker is one of them. Its id is its place in the cluster, counted from 1.
type Broker struct {
	Address string
	dir     string
	jars    string
	options Options
	process *exec.Cmd
	exited  chan struct{}
}

// Options changes how brokers start.
type Options struct {
	// Settings returns more lines for server.properties, for a broker whose own listeners are given.
	Settings func(listeners string) string
	// Format holds more arguments for kafka-storage.
	Format []string
}

// Start starts a cluster, which is killed when the test ends.
func Start(t testing.TB, brokers int) *Cluster { return Options{}.Start(t, brokers) }

// Start starts a cluster with these options.
func (o Options) Start(t testing.TB, brokers int) *Cluster {
	t.Helper()
	peers.RequireOffline(t)
	if _, err := exec.LookPath("java"); err != nil {
		peers.Unavailable(t, err)
	}
	c, controllers := &Cluster{}, make([]string, brokers)
	for i := range brokers {
		c.Brokers = append(c.Brokers, &Broker{Address: FreeAddress(t), dir: t.TempDir(), jars: peers.Kafka.BinDir(t), options: o})
		controllers[i] = fmt.Sprintf("%d@%s", i+1, FreeAddress(t))
	}
	transport := &kafkago.Transport{MetadataTTL: time.Second}
	c.Admin = &kafkago.Client{Addr: kafkago.TCP(strings.Split(c.Addresses(), ",")...), Transport: transport, Timeout: 30 * time.Second}
	t.Cleanup(transport.CloseIdleConnections)

	var formatting sync.WaitGroup
	for i, b := range c.Brokers {
		crib.Must(t, os.WriteFile(b.Path("server.properties"), []byte(b.settings(i, controllers)), 0o600))
		formatting.Go(func() {
			args := append([]string{"format", "--cluster-id", "dG9vbGNyaWItdGVzdHMtMQ", "--config", "server.properties"}, o.Format...)
			if out, err := b.Java("kafka.tools.StorageTool", args...).CombinedOutput(); err != nil {
				t.Errorf("formatting a broker: %v\n%s", err, out)
			}
		})
	}
	if formatting.Wait(); t.Failed() {
		t.FailNow()
	}
	for _, b := range c.Brokers {
		b.Start(t)
		t.Cleanup(func() { b.end(t) })
	}
	c.Await(t)
	return c
}

// Await waits until every broker serves, and knows of all the others.
func (c *Cluster) Await(t testing.TB) {
	t.Helper()
	for _, b := range c.Brokers {
		crib.Eventually(t, "Kafka is up", func() bool {
			select {
			case <-b.exited:
				t.Fatal("a broker has ended")
			default:
			}
			return b.sees() == len(c.Brokers)
		})
	}
}

func (b *Broker) sees() int {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := kafkago.DialContext(ctx, "tcp", b.Address)
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second)) // if it is closed, the next call says so
	brokers, _ := conn.Brokers()                      // none, until it answers
	return len(brokers)
}

func (b *Broker) settings(i int, controllers []string) string {
	_, controller, _ := strings.Cut(controllers[i], "@")
	listeners := fmt.Sprintf("PLAINTEXT://%s,CONTROLLER://%s", b.Address, controller)
	session := 4 * time.Second
	if len(controllers) == 1 { // nobody could take over, and a busy machine must not have it fenced
		session = 10 * time.Minute
	}
	settings := fmt.Sprintf(`process.roles=broker,controller
node.id=%d
controller.quorum.voters=%s
controller.listener.names=CONTROLLER
listeners=%s
offsets.topic.replication.factor=%d
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.dirs=data
log.index.size.max.bytes=262144
log.cleaner.dedupe.buffer.size=4194304
log.cleaner.backoff.ms=500
num.network.threads=2
num.io.threads=2
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=%d
`, i+1, strings.Join(controllers, ","), listeners, len(controllers), session.Milliseconds())
	if b.options.Settings != nil {
		settings += b.options.Settings(listeners)
	}
	return settings
}

var addresses struct {
	sync.Mutex
	port int
}

// FreeAddress returns an address on loopback that nothing else will take, even while its server is down.
func FreeAddress(t testing.TB) string {
	peers.RequireOffline(t) // where the ports below the ephemeral ones are all the test's own
	addresses.Lock()
	defer addresses.Unlock()
	addresses.port++
	return net.JoinHostPort("127.0.0.1", fmt.Sprint(20000+addresses.port))
}

// Addresses lists the brokers, with commas between.
func (c *Cluster) Addresses() string {
	var all []string
	for _, b := range c.Brokers {
		all = append(all, b.Address)
	}
	return strings.Join(all, ",")
}

// URL returns the URL of a new installation: each call has another prefix.
func (c *Cluster) URL() string {
	return "kafka://" + c.Addresses() + "?prefix=" + strings.ToLower(rand.Text()[:8])
}

// Path returns a path within the broker's folder. Its partitions lie in "data".
func (b *Broker) Path(parts ...string) string {
	return filepath.Join(append([]string{b.dir}, parts...)...)
}

// Java prepares a program that has Kafka's jars, in the broker's folder. It gets only the quick
// compiler: the other would keep two cores busy for minutes.
func (b *Broker) Java(main string, args ...string) *exec.Cmd {
	flags := []string{"-Xms256m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-Xshare:auto"}
	flags = append(flags, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir="+b.dir, "-cp", filepath.Join(b.jars, "*"), main)
	cmd := exec.Command("java", append(flags, args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = b.dir, []string{"HOME=" + b.dir}, endsWithParent()
	return cmd
}

// Start starts a broker that is not running, and does not wait for it.
func (b *Broker) Start(t testing.TB) {
	t.Helper()
	output, err := os.OpenFile(b.Path("output"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	crib.Must(t, err)
	defer output.Close()
	process, exited := b.Java("kafka.Kafka", "server.properties"), make(chan struct{})
	process.Stdout, process.Stderr = output, output
	crib.Must(t, process.Start())
	b.process, b.exited = process, exited
	go func() {
		defer close(exited)
		_ = process.Wait() // it only ends by being killed
	}()
}

// Signal sends the broker a signal.
func (b *Broker) Signal(signal os.Signal) { _ = b.process.Process.Signal(signal) } // it may have ended

// Kill ends the broker without warning.
func (b *Broker) Kill() {
	b.Signal(syscall.SIGKILL)
	<-b.exited
}

func (b *Broker) end(t testing.TB) {
	b.Kill()
	if output, _ := os.ReadFile(b.Path("output")); t.Failed() {
		t.Logf("the broker at %s said:\n%s", b.Address, output[max(0, len(output)-1500):])
	}
}
