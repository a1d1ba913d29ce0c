package docs

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/kontikitest"
)

var update = flag.Bool("update", false, "rewrite the table of docs/apis.md")

const (
	apiReference = root + "/docs/apis.md"
	apiMarker    = "<!-- The rest is generated: go generate ./test/docs -->\n"
)

// The tables of routes are private to the broker and the controller, but each derives ApiVersions from its own.
func TestAPIReferenceIsCurrent(t *testing.T) {
	cluster := kontikitest.Start(t, kontikitest.Options{Brokers: 1})
	want := apiTable(advertised(t, cluster.BootstrapServers()[0]), advertised(t, cluster.BootstrapControllers()[0]))
	page, err := os.ReadFile(apiReference)
	if err != nil {
		t.Fatal(err)
	}
	prose, got, _ := strings.Cut(string(page), apiMarker)
	if *update {
		if err := os.WriteFile(apiReference, []byte(prose+apiMarker+want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("docs/apis.md is stale; run `go generate ./test/docs` (-want +got):\n%s", diff)
	}
}

// advertised gives the versions of each key that a node serves.
func advertised(t *testing.T, address string) map[int16]string {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "docs", "1"
	resp, err := req.RequestWith(t.Context(), client.SeedBrokers()[0])
	if err != nil || len(resp.ApiKeys) == 0 {
		t.Fatalf("ApiVersions of %s: %+v, %v", address, resp, err)
	}
	versions := map[int16]string{}
	for _, api := range resp.ApiKeys {
		versions[api.ApiKey] = fmt.Sprint(api.MinVersion)
		if api.MaxVersion > api.MinVersion {
			versions[api.ApiKey] += fmt.Sprint("-", api.MaxVersion)
		}
	}
	return versions
}

func apiTable(broker, controller map[int16]string) string {
	either := maps.Clone(broker)
	maps.Copy(either, controller)
	var b strings.Builder
	b.WriteString("\n## Versions\n\n| key | API | brokers | controllers |\n|--:|---|---|---|\n")
	for _, key := range slices.Sorted(maps.Keys(either)) {
		fmt.Fprintf(&b, "| %d | %s | %s | %s |\n", key, kmsg.NameForKey(key), cmp.Or(broker[key], "-"), cmp.Or(controller[key], "-"))
	}
	return b.String()
}
