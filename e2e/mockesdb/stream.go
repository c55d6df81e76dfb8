package mockesdb

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/EventStore/EventStore-Client-Go/v4/protos/streams"
)

type recorded = streams.ReadResp_ReadEvent_RecordedEvent

// stream is the events that are on the disk, in order.
type stream struct{ events []*recorded }

// revision is that of the last event, or -1.
func (s *Server) revision(name string) int64 {
	if st := s.streams[name]; st != nil {
		return int64(st.events[len(st.events)-1].StreamRevision)
	}
	return -1
}

// visible returns the events that the stream's metadata does not hide.
func (s *Server) visible(name string) []*recorded {
	st := s.streams[name]
	if st == nil {
		return nil
	}
	var settings struct {
		TruncateBefore int64 `json:"$tb"`
		MaxCount       int64 `json:"$maxCount"`
	}
	if meta := s.streams["$$"+name]; meta != nil {
		_ = json.Unmarshal(meta.events[len(meta.events)-1].Data, &settings) // else there are none
	}
	first := settings.TruncateBefore
	if settings.MaxCount > 0 {
		first = max(first, s.revision(name)+1-settings.MaxCount)
	}
	return from(st.events, first)
}

// from returns the events from a revision on.
func from(events []*recorded, revision int64) []*recorded {
	if len(events) == 0 {
		return nil
	}
	return events[min(max(revision-int64(events[0].StreamRevision), 0), int64(len(events))):]
}

// Scavenge takes hidden events off the disk, but never a stream's last.
func (s *Server) Scavenge() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, st := range s.streams {
		st.events = st.events[len(st.events)-max(len(s.visible(name)), 1):]
	}
}

// Holds reports whether some bytes are on the disk.
func (s *Server) Holds(data []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.streams {
		if slices.ContainsFunc(st.events, func(e *recorded) bool { return bytes.Contains(e.Data, data) }) {
			return true
		}
	}
	return false
}

// Forget takes a stream's newest events away, as restoring an old backup does. The server must be stopped.
func (s *Server) Forget(name string, events int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.streams[name]; events < len(st.events) {
		st.events = slices.Clone(st.events[:len(st.events)-events])
	} else {
		delete(s.streams, name)
	}
}
