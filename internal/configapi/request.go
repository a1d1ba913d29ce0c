package configapi

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Alteration is a request of either API that changes settings.
type Alteration struct {
	Changes []Change
	// Replaces says that each change gives all of its resource's settings, as in AlterConfigs.
	Replaces     bool
	ValidateOnly bool
}

// Change is what a request asks of one resource.
type Change struct {
	Resource
	Edits []config.Edit

	malformed error
}

// FromAlter reads an AlterConfigs request.
func FromAlter(req *kmsg.AlterConfigsRequest) Alteration {
	a := Alteration{Replaces: true, ValidateOnly: req.ValidateOnly}
	for _, r := range req.Resources {
		c := Change{Resource: Resource{r.ResourceType, r.ResourceName}}
		for _, s := range r.Configs {
			c.add(s.Name, kmsg.IncrementalAlterConfigOpSet, s.Value)
		}
		a.Changes = append(a.Changes, c)
	}
	return a
}

// FromIncremental reads an IncrementalAlterConfigs request.
func FromIncremental(req *kmsg.IncrementalAlterConfigsRequest) Alteration {
	a := Alteration{ValidateOnly: req.ValidateOnly}
	for _, r := range req.Resources {
		c := Change{Resource: Resource{r.ResourceType, r.ResourceName}}
		for _, s := range r.Configs {
			c.add(s.Name, s.Op, s.Value)
		}
		a.Changes = append(a.Changes, c)
	}
	return a
}

func (c *Change) add(name string, op kmsg.IncrementalAlterConfigOp, value *string) {
	e := config.Edit{Name: name, Op: op}
	switch {
	case c.malformed != nil:
		return
	case op < kmsg.IncrementalAlterConfigOpSet || op > kmsg.IncrementalAlterConfigOpSubtract:
		c.malformed = wire.Errorf(kerr.InvalidRequest, "operation %d on %.200q is unknown: use 0 (SET), 1 (DELETE), 2 (APPEND) or 3 (SUBTRACT)", op, name)
	case value != nil:
		e.Value = *value
	case op != kmsg.IncrementalAlterConfigOpDelete:
		c.malformed = wire.Errorf(kerr.InvalidRequest, "the value of %.200q is null: give one, or delete the setting", name)
	}
	c.Edits = append(c.Edits, e)
}

// checkForm finds what is wrong with a change whatever its resource holds.
func (c *Change) checkForm() error {
	named := map[string]bool{}
	for _, e := range c.Edits {
		if named[e.Name] {
			return cmp.Or(c.malformed, wire.Errorf(kerr.InvalidRequest, "%.200q appears twice for one resource: give it once", e.Name))
		}
		named[e.Name] = true
	}
	return c.malformed
}

// Request is a as it goes to the controller.
func (a Alteration) Request() kmsg.Request {
	if a.Replaces {
		req := &kmsg.AlterConfigsRequest{ValidateOnly: a.ValidateOnly}
		for _, c := range a.Changes {
			r := kmsg.AlterConfigsRequestResource{ResourceType: c.Type, ResourceName: c.Name}
			for _, e := range c.Edits {
				r.Configs = append(r.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: e.Name, Value: &e.Value})
			}
			req.Resources = append(req.Resources, r)
		}
		return req
	}
	req := &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: a.ValidateOnly}
	for _, c := range a.Changes {
		r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: c.Type, ResourceName: c.Name}
		for _, e := range c.Edits {
			r.Configs = append(r.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: e.Name, Op: e.Op, Value: &e.Value})
		}
		req.Resources = append(req.Resources, r)
	}
	return req
}

// Results reads the controller's reply to Request: an error or nil for each change.
func (a Alteration) Results(resp kmsg.Response) (results []error, err error) {
	switch resp := resp.(type) {
	case *kmsg.AlterConfigsResponse:
		for _, r := range resp.Resources {
			results = append(results, wire.ErrorFor(r.ErrorCode, r.ErrorMessage))
		}
	case *kmsg.IncrementalAlterConfigsResponse:
		for _, r := range resp.Resources {
			results = append(results, wire.ErrorFor(r.ErrorCode, r.ErrorMessage))
		}
	}
	if len(results) != len(a.Changes) {
		return nil, fmt.Errorf("the controller answered for %d of %d resources", len(results), len(a.Changes))
	}
	return results, nil
}

func (a Alteration) reply(results []error) kmsg.Response {
	if a.Replaces {
		resp := kmsg.NewPtrAlterConfigsResponse()
		for i, c := range a.Changes {
			resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource{
				ResourceType: c.Type, ResourceName: c.Name, ErrorCode: wire.Code(results[i]), ErrorMessage: wire.Message(results[i]),
			})
		}
		return resp
	}
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for i, c := range a.Changes {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: c.Type, ResourceName: c.Name, ErrorCode: wire.Code(results[i]), ErrorMessage: wire.Message(results[i]),
		})
	}
	return resp
}
