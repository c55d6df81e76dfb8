package mockesdb

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/EventStore/EventStore-Client-Go/v4/protos/streams"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const maxAppendSize = 1 << 20

// Append implements the service.
func (s *Server) Append(call streams.Streams_AppendServer) error {
	head, err := call.Recv()
	if err != nil {
		return err
	}
	var proposed []*streams.AppendReq_ProposedMessage
	for size := 0; ; {
		next, err := call.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		m := next.GetProposedMessage()
		if size += 2*len(m.Metadata["type"]) + len(m.Data) + len(m.CustomMetadata); size > maxAppendSize {
			return exception(call.Context(), codes.InvalidArgument, "maximum-append-size-exceeded")
		}
		proposed = append(proposed, m)
	}
	if err := s.admit(call.Context()); err != nil {
		return err
	}
	reply, err := s.commit(head.GetOptions(), proposed)
	if err != nil {
		return err
	}
	s.mu.Lock()
	hang := proposed[0].Metadata["type"] == s.hang
	s.mu.Unlock()
	if hang {
		<-call.Context().Done()
	}
	return call.SendAndClose(reply)
}

func (s *Server) commit(options *streams.AppendReq_Options, proposed []*streams.AppendReq_ProposedMessage) (*streams.AppendResp, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := string(options.StreamIdentifier.StreamName)
	current := s.revision(name)
	switch options.ExpectedStreamRevision.(type) {
	case *streams.AppendReq_Options_Any:
	case *streams.AppendReq_Options_NoStream:
		if current >= 0 {
			return wrongVersion(), nil
		}
	case *streams.AppendReq_Options_StreamExists:
		if current < 0 && s.revision("$$"+name) < 0 {
			return wrongVersion(), nil
		}
	default:
		return nil, status.Error(codes.Unimplemented, "an expected revision")
	}
	if len(proposed) == 0 {
		return nil, status.Error(codes.Unimplemented, "an empty append")
	}
	if s.streams[name] == nil {
		s.streams[name] = &stream{}
	}
	st := s.streams[name]
	// The server knows recent events again by their ids, and says where they are.
	for _, e := range slices.Backward(st.events[max(0, len(st.events)-100):]) {
		if proto.Equal(e.Id, proposed[len(proposed)-1].Id) {
			return success(e), nil
		}
	}
	for i, m := range proposed {
		s.position++
		m.Metadata["created"] = strconv.FormatInt(time.Now().UnixNano()/100, 10)
		st.events = append(st.events, &recorded{
			Id: m.Id, StreamIdentifier: options.StreamIdentifier, StreamRevision: uint64(current + 1 + int64(i)),
			PreparePosition: s.position, CommitPosition: s.position, Metadata: m.Metadata, CustomMetadata: m.CustomMetadata, Data: m.Data,
		})
	}
	close(s.grew)
	s.grew = make(chan struct{})
	if s.mute > 0 {
		s.mute--
		return nil, status.Error(codes.Aborted, "the commit timed out")
	}
	return success(st.events[len(st.events)-1]), nil
}

func success(last *recorded) *streams.AppendResp {
	return &streams.AppendResp{Result: &streams.AppendResp_Success_{Success: &streams.AppendResp_Success{
		CurrentRevisionOption: &streams.AppendResp_Success_CurrentRevision{CurrentRevision: last.StreamRevision},
		PositionOption: &streams.AppendResp_Success_Position{
			Position: &streams.AppendResp_Position{CommitPosition: last.CommitPosition, PreparePosition: last.PreparePosition},
		},
	}}}
}

// wrongVersion is an answer, and no failure of the call.
func wrongVersion() *streams.AppendResp {
	return &streams.AppendResp{Result: &streams.AppendResp_WrongExpectedVersion_{WrongExpectedVersion: &streams.AppendResp_WrongExpectedVersion{}}}
}
