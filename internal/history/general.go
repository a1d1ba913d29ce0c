package history

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	hidden = "(hidden)"
	// A longer list is only counted, and a struct that lies deeper is left out.
	maxItems = 8
	maxDepth = 3
)

// general words a record that has no wording of its own, from its type and fields: "set
// quota: node 1, rate 500". Any text or bytes may be a secret, so none are shown.
func (d *describer) general(record any) (c Change) {
	v := reflect.ValueOf(record)
	c.Text = words(v.Type().Name())
	if fields := d.fields(&c, v, 0); fields != "" {
		c.Text += ": " + fields
	}
	return c
}

func (d *describer) fields(c *Change, v reflect.Value, depth int) string {
	var parts []string
	for i := range v.NumField() {
		// The record's own fields show even when zero, since that is often the news.
		if field := v.Type().Field(i); field.IsExported() && (depth == 0 || !v.Field(i).IsZero()) {
			parts = append(parts, words(field.Name)+" "+d.value(c, v.Field(i), depth+1))
		}
	}
	return strings.Join(parts, ", ")
}

// value also notes in c the nodes and topics that it comes across.
func (d *describer) value(c *Change, v reflect.Value, depth int) string {
	switch x := v.Interface().(type) {
	case metadata.BrokerID:
		c.Nodes = withNodes(c.Nodes, x)
	case metadata.UUID:
		t := d.findTopic(x)
		if t == nil {
			return x.String()
		}
		if !slices.ContainsFunc(c.Topics, func(known Target) bool { return known.Topic == t.Name }) {
			c.Topics = append(c.Topics, Target{Topic: t.Name})
		}
		return t.Name
	}
	switch kind := v.Kind(); {
	case kind == reflect.Bool, v.CanInt(), v.CanUint(), v.CanFloat():
		return fmt.Sprint(v.Interface())
	case v.IsZero():
		return "none"
	case kind == reflect.Pointer:
		return d.value(c, v.Elem(), depth)
	case kind == reflect.Struct && depth <= maxDepth:
		return "(" + d.fields(c, v, depth) + ")"
	case kind == reflect.Map:
		return "(" + count(v.Len(), "item") + ")"
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		return d.items(c, v, depth)
	}
	return hidden
}

func (d *describer) items(c *Change, v reflect.Value, depth int) string {
	if v.Len() == 0 || v.Len() > maxItems || depth > maxDepth {
		return "(" + count(v.Len(), "item") + ")"
	}
	items := make([]string, v.Len())
	for i := range items {
		items[i] = d.value(c, v.Index(i), depth+1)
	}
	return strings.Join(items, ",")
}

var wordPattern = regexp.MustCompile(`[A-Z]{2,}s$|[A-Z][a-z0-9]+|[A-Z]`)

// words turns LastKnownELR into "last known ELR".
func words(name string) string {
	var out []string
	inInitials := false
	for _, word := range wordPattern.FindAllString(name, -1) {
		initial := len(word) == 1
		switch {
		case initial && inInitials:
			out[len(out)-1] += word
		case initial || word[1] <= 'Z':
			out = append(out, word)
		default:
			out = append(out, strings.ToLower(word))
		}
		inInitials = initial
	}
	return strings.Join(out, " ")
}
