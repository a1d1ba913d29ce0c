package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
)

type recordsPage struct {
	Request request
	Topic   *topicLoad
	// Mistake is what is wrong with the form, if anything is.
	Mistake                string
	Listing                reading[*listing]
	Live, Backward, Single bool
	// Unread counts the partitions with records that one page has no room to read.
	Unread int
}

func (c *console) recordsView(r request) (view, error) {
	name, sampled := r.Get("topic"), c.load.read()
	if !sampled.OK() {
		return absence(name, sampled), nil
	}
	t, err := sampled.Value.find(name)
	if err != nil {
		return view{}, err
	}
	p := recordsPage{Request: r, Topic: t}
	v := view{title: name, template: "records", data: &p, still: true}
	s, err := c.searchOf(r, &p)
	if refused, ok := errors.AsType[refusal](err); ok { // The form stays, to be corrected.
		p.Mistake = refused.reason
		return v, nil
	}
	p.Backward, p.Single = s.backward, s.single
	p.Listing = ask(c.answers, r.With(), func(ctx context.Context) (*listing, error) { return c.list(ctx, s) })
	if v.still = false; p.Listing.OK() {
		v.still = !p.Live && !p.Listing.Value.wanting
		v.rest = spread(p.Listing.Value.bytesRead, 2*bytesFetched)
	}
	return v, nil
}

// searchOf reads the form, or a link to another page of records. Its error is a refusal.
func (c *console) searchOf(r request, p *recordsPage) (s search, err error) {
	t := p.Topic
	s = search{topic: Topic{Name: t.Name, ID: t.ID}, single: r.Get("single") != ""}
	var indexes []int32
	if paged := cmp.Or(r.Get("before"), r.Get("at")); paged != "" {
		if s.cursor, err = parseCursor(paged); err != nil {
			return s, badRequest("The link is damaged: %v.", err)
		}
		indexes, s.backward = slices.Sorted(maps.Keys(s.cursor)), r.Get("before") != ""
		if r.Get("partition") == "" && len(indexes) == listedPartitions {
			_, p.Unread = t.liveliest()
		}
	} else {
		if indexes, p.Unread, err = chosenPartitions(r, t); err != nil {
			return s, err
		}
		if err := c.startOf(strings.TrimSpace(r.Get("from")), indexes, &s); err != nil {
			return s, err
		}
		p.Live = s.backward
	}
	for _, index := range indexes {
		if int(index) >= len(t.Partitions) {
			return s, badRequest("The topic has no partition %d: they run from 0 to %d.", index, len(t.Partitions)-1)
		}
		s.topic.Partitions = append(s.topic.Partitions, t.Partitions[index])
	}
	if s.single && (len(indexes) != 1 || s.backward) {
		return s, badRequest("A single record needs a partition and an offset.")
	}
	return s, nil
}

func chosenPartitions(r request, t *topicLoad) (indexes []int32, unread int, err error) {
	index, err := r.number("partition", -1)
	if index >= 0 {
		return []int32{int32(index)}, 0, err
	}
	indexes, unread = t.liveliest()
	return indexes, unread, err
}

// liveliest chooses the partitions that were last written, and counts the others that have ever been.
func (t *topicLoad) liveliest() (indexes []int32, unread int) {
	partitions := slices.Clone(t.Partitions)
	slices.SortStableFunc(partitions, func(a, b Partition) int {
		return cmp.Or(t.activity[b.Index].grew.Compare(t.activity[a.Index].grew), cmp.Compare(b.End, a.End))
	})
	for i, p := range partitions {
		if i < listedPartitions {
			indexes = append(indexes, p.Index)
		} else if p.End > 0 || p.ReadAt.IsZero() {
			unread++
		}
	}
	slices.Sort(indexes)
	return indexes, unread
}

// startOf takes the words of `kctl consume --offset`, or a time.
func (c *console) startOf(from string, indexes []int32, s *search) error {
	offset, notANumber := strconv.ParseUint(from, 10, 63)
	switch word := strings.ToLower(from); {
	case word == "" || word == "latest" || word == "end":
		s.timestamp, s.backward = Latest, true
	case word == "earliest" || word == "beginning":
		s.timestamp = Earliest
	case notANumber != nil:
		moment, err := c.cluster.Moment(from)
		if err != nil {
			return badRequest("%q is not an offset, an age such as 90m or 7d, or a time with its zone such as 2026-03-01T09:00:00Z.", from)
		}
		s.timestamp = max(moment.UnixMilli(), 0)
	case len(indexes) != 1:
		return badRequest("An offset belongs to one partition. Say which.")
	default:
		s.cursor = cursor{indexes[0]: int64(offset)}
	}
	return nil
}
