package proxy

import (
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/infra/http1"
	"github.com/toolcrib/toolcrib/infra/jsonrpc"
	"github.com/toolcrib/toolcrib/infra/upstream"
)

// request is one message from the agent. Its values last only as long as its exchange.
type request struct {
	jsonrpc.Message
	method
	text    jsonrpc.Value
	known   bool
	name    string        // of the tool or prompt, or the resource's URI
	meta    jsonrpc.Value // of its params
	modern  bool
	session *session // nil for a modern request, and for a legacy one that names none
	x       *http1.Exchange
	streams bool // the agent takes an event stream in reply
}

// readRequest takes a message apart. If it returns a refusal too, the request holds what could be read.
func readRequest(x *http1.Exchange, text jsonrpc.Value) (*request, *response) {
	r := &request{text: text, x: x}
	var whole bool
	r.Message, whole = jsonrpc.Parse(text)
	r.method, r.known = methodOf(r.Method)
	r.meta = r.Params.Get("_meta")
	if r.target != "" {
		r.name = r.Params.Get(r.target).Text()
	}
	goodID := r.ID == nil || r.ID.IsString() || r.ID.IsNumber()
	switch strict := text.Strict(); {
	case !strict && !text.Valid():
		r.ID = nil
		return r, refusal(http.StatusBadRequest, jsonrpc.ParseError, "the body is not JSON in UTF-8")
	case !goodID:
		r.ID = nil
		return r, invalid("the id must be a string or a number")
	case !strict:
		return r, invalid("an object repeats a name, so two JSON parsers could read it differently")
	case !whole || !text.Get("jsonrpc").Is("2.0") || r.Method != "" && (r.Result != nil || r.Error != nil):
		return r, invalid("this is no JSON-RPC 2.0 message")
	case r.Params.IsSet() && !r.Params.IsObject(), r.meta.IsSet() && !r.meta.IsObject():
		return r, invalid("params and their _meta must be objects")
	}
	if name, found := r.lookalike(); found {
		return r, invalid("two JSON parsers could read the name %.40q differently", name)
	}
	return r, r.settleGeneration()
}

func invalid(format string, args ...any) *response {
	return refusal(http.StatusBadRequest, jsonrpc.InvalidRequest, format, args...)
}

// lookalike finds a name that the server might take for one that a decision here rests on.
func (r *request) lookalike() (name string, found bool) {
	if name, found = r.text.Lookalike("jsonrpc", "id", "method", "params", "result", "error"); found {
		return name, true
	}
	if r.Method == "completion/complete" {
		if name, found = r.Params.Get("ref").Lookalike("type"); found {
			return name, true
		}
	}
	return r.Params.Lookalike("name", "uri", "arguments", "_meta", "ref", "task", "inputResponses", "requestState")
}

// settleGeneration tells which generation the request is in, and checks it against its headers.
func (r *request) settleGeneration() *response {
	header, stamped := r.x.Header.Get(mcp.HeaderProtocolVersion), r.meta.Get(mcp.MetaKeyProtocolVersion)
	r.modern = stamped != nil || r.Method == "server/discover" || header == upstream.Modern && r.Method != "initialize"
	switch {
	case !r.modern && header != "" && !upstream.IsLegacy(header) && r.Method != "initialize":
		return unsupportedVersion(header)
	case !r.modern || !r.IsRequest():
		return r.checkHeaders(false)
	case !stamped.IsString() || !r.meta.Get(mcp.MetaKeyClientCapabilities).IsObject():
		return refusal(http.StatusBadRequest, jsonrpc.InvalidParams, "params._meta needs %s and %s", mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientCapabilities)
	case !stamped.Is(header):
		return mismatch(mcp.HeaderProtocolVersion)
	case header != upstream.Modern:
		return unsupportedVersion(header)
	}
	return r.checkHeaders(true)
}

func (r *request) checkHeaders(required bool) *response {
	agrees := func(header, body string) bool {
		values := r.x.Header[header]
		if len(values) != 1 {
			return len(values) == 0 && !required
		}
		value, ok := mcp.DecodeHeaderValue(values[0])
		return ok && value == body
	}
	switch {
	case r.Method != "" && !agrees(mcp.HeaderMethod, r.Method):
		return mismatch(mcp.HeaderMethod)
	case r.target != "" && !agrees(mcp.HeaderName, r.name):
		return mismatch(mcp.HeaderName)
	}
	return nil
}

func mismatch(header string) *response {
	return refusal(http.StatusBadRequest, jsonrpc.HeaderMismatch, "the header %s is missing or disagrees with the body", header)
}

func unsupportedVersion(requested string) *response {
	r := refusal(http.StatusBadRequest, jsonrpc.UnsupportedVersion, "unsupported protocol version")
	r.fault = r.fault.With("data", jsonrpc.Object("supported", jsonrpc.Strings(upstream.Revisions...)).With("requested", jsonrpc.Quote(requested)))
	return r
}

// capabilities is what the agent has said that it can do.
func (r *request) capabilities() jsonrpc.Value {
	if r.session != nil {
		return r.session.capabilities
	}
	return r.meta.Get(mcp.MetaKeyClientCapabilities)
}

// level is the lowest level of log message that the agent wants, or "" if it has not said.
func (r *request) level() string {
	if r.session != nil {
		return r.session.level()
	}
	return r.meta.Get(mcp.MetaKeyLogLevel).Text()
}

// paramHeaders yields the headers in which a modern agent mirrors arguments.
func (r *request) paramHeaders(yield func(name, value string) bool) {
	for name, values := range r.x.Header {
		if strings.HasPrefix(name, mcp.HeaderParamPrefix) && !yield(name, values[0]) {
			return
		}
	}
}
