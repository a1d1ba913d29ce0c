package ctl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	maxBundledBytes = 64 << 20
	// scrapePatience has room for a broker that waits for a silent leader's offsets.
	scrapePatience = 5 * time.Second
)

// bundle is the files of a bug report.
type bundle struct {
	patience, cpu time.Duration
	http          *http.Client

	mu      sync.Mutex
	files   map[string][]byte
	missing []string
}

func gatherBundle(ctx context.Context, s *clusterSurvey, cpu time.Duration) *bundle {
	b := &bundle{patience: s.patience, cpu: cpu, files: map[string][]byte{}, http: &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	b.addJSON("health.json", s.verdict(), nil)
	b.addJSON("survey.json", s.Facts, nil)
	// A fenced broker that still runs may be the very subject of the report.
	brokers := slices.Concat(s.Brokers, s.askBrokers(ctx, true))
	var asking sync.WaitGroup
	for role, nodes := range map[config.Role][]health.Contact{config.RoleBroker: brokers, config.RoleController: s.Voters} {
		for _, node := range nodes {
			asking.Go(func() { b.addNode(toRole(ctx, string(role)), role, node) })
		}
	}
	b.addPartitions(ctx, s.Brokers)
	asking.Wait()
	slices.Sort(b.missing)
	b.files["missing.txt"] = []byte(strings.Join(b.missing, ""))
	return b
}

func (b *bundle) add(name string, content []byte, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		b.missing = append(b.missing, name+": "+printable(plainCause(err))+"\n")
	} else {
		b.files[name] = content
	}
}

func (b *bundle) addJSON(name string, v any, err error) {
	var content []byte
	if err == nil {
		content, err = json.MarshalIndent(v, "", "  ")
	}
	b.add(name, content, err)
}

func (b *bundle) addPartitions(ctx context.Context, brokers []health.Contact) {
	i := slices.IndexFunc(brokers, func(c health.Contact) bool { return c.Failure == "" })
	if i < 0 {
		b.add("partitions.json", nil, errors.New("no broker answered"))
		return
	}
	ctx, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	resp, err := request[*kmsg.MetadataResponse](ctx, brokers[i].Address, kmsg.NewPtrMetadataRequest())
	b.addJSON("partitions.json", resp, err)
}

func (b *bundle) addNode(ctx context.Context, role config.Role, node health.Contact) {
	dir := fmt.Sprintf("%s-%d/", role, node.ID)
	if node.Failure != "" {
		b.add(dir, nil, errors.New(node.Failure))
		return
	}
	settings, err := b.settingsOf(ctx, node)
	b.add(dir+"settings.txt", settings, err)
	address, err := httpAddress(role, node)
	if err != nil {
		b.add(dir+"metrics and profiles", nil, err)
		return
	}
	fetch := func(name, path string, wait time.Duration) {
		content, err := b.get(ctx, "http://"+address+path, wait)
		b.add(dir+name, content, err)
	}
	fetch("metrics.txt", "/metrics", scrapePatience)
	fetch("goroutines.txt", "/debug/pprof/goroutine?debug=1", 0)
	fetch("heap.pprof", "/debug/pprof/heap", 0)
	if b.cpu > 0 {
		fetch("cpu.pprof", fmt.Sprintf("/debug/pprof/profile?seconds=%.0f", b.cpu.Seconds()), b.cpu)
	}
}

func (b *bundle) settingsOf(ctx context.Context, node health.Contact) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(node.ID))}}
	resp, err := request[*kmsg.DescribeConfigsResponse](ctx, node.Address, req)
	if err != nil {
		return nil, err
	}
	resource, err := only(resp.Resources)
	if err != nil {
		return nil, err
	}
	rows := table{{"NAME", "SOURCE", "VALUE"}}
	for _, setting := range resource.Configs {
		value := orAbsent(setting.Value)
		if setting.IsSensitive {
			value = "(hidden)"
		}
		rows = append(rows, []any{setting.Name, setting.Source, value})
	}
	var text bytes.Buffer
	err = errors.Join(wire.ErrorFor(resource.ErrorCode, resource.ErrorMessage), rows.write(&text))
	return text.Bytes(), err
}

// httpAddress is where a node's HTTP listener is, as seen from here.
func httpAddress(role config.Role, node health.Contact) (string, error) {
	host, port, err := net.SplitHostPort(node.Report.HTTP)
	if err != nil {
		return "", fmt.Errorf("%s is not set", config.HTTPListenerOf(role).Name)
	}
	nodeHost, _, _ := net.SplitHostPort(node.Address)
	switch {
	case host == "" || net.ParseIP(host).IsUnspecified():
		host = nodeHost
	case isLoopbackHost(host) && !isLoopbackHost(nodeHost):
		return "", fmt.Errorf("%s can be reached only from the node itself", node.Report.HTTP)
	}
	return net.JoinHostPort(host, port), nil
}

func isLoopbackHost(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (b *bundle) get(ctx context.Context, url string, wait time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, b.patience+wait)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := b.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, resp.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxBundledBytes))
}
