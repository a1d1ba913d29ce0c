package api

import "github.com/kontiki-log/kontiki/internal/reactor"

// A session is what a Server remembers of one connection. It belongs to the request that is executing.
type session struct {
	clientID string
	accounts accounts

	stage     stage
	principal string
	login     login
}

func sessionOf(conn *reactor.Conn) *session {
	s, known := conn.Session.(*session)
	if !known {
		s = new(session)
		conn.Session = s
	}
	return s
}

// noteClientID spares a connection a new string for each request.
func (s *session) noteClientID(raw []byte) string {
	if s.clientID != string(raw) {
		s.clientID = string(raw)
	}
	return s.clientID
}
