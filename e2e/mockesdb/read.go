package mockesdb

import (
	"github.com/EventStore/EventStore-Client-Go/v4/protos/streams"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Read implements the service, for one event of a stream or a subscription to it.
func (s *Server) Read(request *streams.ReadReq, call streams.Streams_ReadServer) error {
	if err := s.admit(call.Context()); err != nil {
		return err
	}
	options := request.Options
	at, backwards := options.GetStream(), options.ReadDirection == streams.ReadReq_Options_Backwards
	if at == nil || backwards != (at.GetEnd() != nil) || options.GetCount() > 1 {
		return status.Error(codes.Unimplemented, "such a read")
	}
	name := string(at.StreamIdentifier.StreamName)
	if options.GetSubscription() != nil {
		if at.GetStart() != nil {
			return s.subscribe(name, 0, call)
		}
		return s.subscribe(name, int64(at.GetRevision())+1, call) // a read includes its revision, and a subscription does not
	}
	s.mu.Lock()
	exists, events := s.revision(name) >= 0, s.visible(name)
	s.mu.Unlock()
	if !exists {
		return call.Send(&streams.ReadResp{Content: &streams.ReadResp_StreamNotFound_{
			StreamNotFound: &streams.ReadResp_StreamNotFound{StreamIdentifier: at.StreamIdentifier},
		}})
	}
	if events = from(events, int64(at.GetRevision())); len(events) == 0 {
		return nil
	}
	if backwards {
		return send(call, events[len(events)-1])
	}
	return send(call, events[0])
}

// subscribe passes over hidden events in silence, and waits for a stream or a revision that does not exist yet.
func (s *Server) subscribe(name string, next int64, call streams.Streams_ReadServer) error {
	err := call.Send(&streams.ReadResp{Content: &streams.ReadResp_Confirmation{Confirmation: &streams.ReadResp_SubscriptionConfirmation{SubscriptionId: name}}})
	for live := false; err == nil; live = true {
		s.mu.Lock()
		events, grew := from(s.visible(name), next), s.grew
		s.mu.Unlock()
		for _, e := range events {
			if err := send(call, e); err != nil {
				return err
			}
			next = int64(e.StreamRevision) + 1
		}
		if !live {
			err = call.Send(&streams.ReadResp{Content: &streams.ReadResp_CaughtUp_{CaughtUp: &streams.ReadResp_CaughtUp{}}})
		}
		select {
		case <-grew:
		case <-call.Context().Done():
			return nil
		}
	}
	return err
}

func send(call streams.Streams_ReadServer, e *recorded) error {
	return call.Send(&streams.ReadResp{Content: &streams.ReadResp_Event{Event: &streams.ReadResp_ReadEvent{
		Event: e, Position: &streams.ReadResp_ReadEvent_CommitPosition{CommitPosition: e.CommitPosition},
	}}})
}
