package daemon

import (
	"errors"
	"strings"
	"testing"
)

func TestBrokerWarnsOfAnOldKernel(t *testing.T) {
	for release, isOld := range map[string]bool{
		"4.18.0-553.el8_10.x86_64": true, "5.4.0-216-generic": true, "5.7.19": true, "": true,
		"5.8.0": false, "5.10.0-35-amd64": false, "6.1.0-rc1": false, "10.0": false,
	} {
		f := newFixture(t)
		f.kernel, f.node.err = release, errors.New("done")
		close(f.node.done)
		f.main([]string{f.file})
		if warned := strings.Contains(f.out.String(), "needs Linux 5.8 or later"); warned != isOld {
			t.Errorf("on %q, it logged:\n%s", release, &f.out)
		}
	}
}
