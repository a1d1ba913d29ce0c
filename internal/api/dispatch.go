package api

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// handler is the Server as the reactor sees it.
type handler Server

func (h *handler) Admit(size int, head []byte) (bulk bool, err error) {
	route, err := (*Server)(h).route(size, head)
	if err != nil {
		return false, err
	}
	return route.key == kmsg.Produce.Int16(), nil
}

func (h *handler) Handle(r *reactor.Request) { (*Server)(h).handle(r) }

// handle is where each request enters, from the reactor or from a Port.
func (s *Server) handle(r Request) {
	conn := r.Conn()
	session := sessionOf(conn)
	c := &Call{Listener: conn.Listener, Principal: session.principal, Remote: conn.Remote, server: s, session: session, request: r}
	if session.stage != settled {
		if dealt, err := s.checkLogin(c, r.Frame()); dealt {
			return
		} else if err != nil {
			c.Hangup(err)
			return
		}
	}
	if err := s.start(c, r.Frame()); err != nil {
		c.Hangup(err)
	}
}

// route finds who serves a frame of this size that starts with head.
func (s *Server) route(size int, head []byte) (*Route, error) {
	if len(head) < reactor.HeadBytes {
		return nil, wire.Errorf(kerr.InvalidRequest, "a request of %d bytes is too short for a header", size)
	}
	key, version := keyOf(head).Int16(), int16(binary.BigEndian.Uint16(head[2:]))
	route := s.routes[key]
	switch {
	case route == nil:
		return nil, wire.Errorf(kerr.UnsupportedVersion, "API key %d (%s) is not served here", key, kmsg.NameForKey(key))
	case !route.serves(version) && key != kmsg.ApiVersions.Int16():
		return nil, wire.Errorf(kerr.UnsupportedVersion, "%s v%d is not served, only v%d to v%d", route.name, version, route.min, route.max)
	case size > route.maxFrame:
		return nil, wire.Errorf(kerr.InvalidRequest, "a %s request of %d bytes exceeds that API's limit of %d", route.name, size, route.maxFrame)
	}
	return route, nil
}

// start decodes frame and runs its route. If it returns an error, c is still open.
func (s *Server) start(c *Call, frame []byte) error {
	route, err := s.route(len(frame), frame)
	if err != nil {
		return err
	}
	if !route.serves(int16(binary.BigEndian.Uint16(frame[2:]))) {
		return refuseAPIVersions(c, frame)
	}
	header, body, err := wire.ParseRequestHeader(frame)
	if err != nil {
		return wire.Errorf(kerr.InvalidRequest, "malformed header of a %s request: %v", route.name, err)
	}
	c.ClientID, header.ClientID = c.session.noteClientID(header.ClientID), nil
	c.header, c.frame = header, frame
	s.quotas.arrive(c)
	req, err := route.decode(c, body)
	if err != nil {
		return wire.Errorf(kerr.InvalidRequest, "%s v%d from client %.200q: %v", route.name, header.Version, c.ClientID, err)
	}
	if s.meters != nil {
		s.meters.begin(c, req)
	}
	s.quotas.run(route, c, req)
	return nil
}

// keyOf gives -1 for a frame that is too short to have a key.
func keyOf(frame []byte) kmsg.Key {
	if len(frame) < reactor.HeadBytes {
		return -1
	}
	return kmsg.Key(int16(frame[0])<<8 | int16(frame[1]))
}
