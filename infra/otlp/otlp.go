// Package otlp sends spans to an OpenTelemetry endpoint, as protobuf over HTTP, under the standard variables.
//
// The spans are whole before they get here, so the SDK has nothing to add but its start-up time.
package otlp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/toolcrib/toolcrib/domain/refuse"
)

// Exporter sends to one endpoint.
type Exporter struct {
	url      string
	header   http.Header
	resource *resource.Resource
	client   *http.Client
}

// setting reads OTEL_EXPORTER_OTLP_NAME, or its form for traces alone.
func setting(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}

// FromEnvironment returns nil unless an endpoint is configured. No error repeats a value, which may hold a key.
func FromEnvironment(version string) (*Exporter, error) {
	address := setting("ENDPOINT")
	if address == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || !strings.Contains(cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), "otlp"), "otlp") {
		return nil, nil
	}
	if setting("PROTOCOL") == "grpc" {
		return nil, errors.New("spans go over HTTP, not gRPC: set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT as in http://HOST:4318/v1/traces")
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("the OTLP endpoint is malformed: write it as http://HOST:4318")
	}
	if os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		u = u.JoinPath("v1", "traces")
	}
	headers, badHeaders := pairs("OTEL_EXPORTER_OTLP_HEADERS", setting("HEADERS"))
	attributes, err := pairs("OTEL_RESOURCE_ATTRIBUTES", os.Getenv("OTEL_RESOURCE_ATTRIBUTES"))
	if err := cmp.Or(badHeaders, err); err != nil {
		return nil, err
	}
	e := &Exporter{url: u.String(), header: http.Header{"Content-Type": {"application/x-protobuf"}}, resource: &resource.Resource{}, client: &http.Client{
		Timeout:       10 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // the headers are for this address alone
	}}
	for name, value := range headers {
		e.header.Set(name, value)
	}
	attributes["service.name"] = cmp.Or(os.Getenv("OTEL_SERVICE_NAME"), attributes["service.name"], "toolcrib")
	attributes["service.version"] = version
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		e.resource.Attributes = append(e.resource.Attributes, Attributes(name, attributes[name])...)
	}
	return e, nil
}

func pairs(variable, list string) (map[string]string, error) {
	all := map[string]string{}
	for pair := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		name, escaped, ok := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if name = strings.TrimSpace(name); !ok || err != nil || name == "" || strings.ContainsAny(name, " :") || strings.ContainsAny(value, "\r\n") {
			return nil, fmt.Errorf("%s is malformed: write it as name=value,name=value", variable)
		}
		all[name] = value
	}
	return all, nil
}

// Attribute is a name with its value.
type Attribute = common.KeyValue

// Number returns an attribute whose value is a whole number.
func Number(name string, n int64) *Attribute {
	return &Attribute{Key: name, Value: &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: n}}}
}

// Attributes turns names and values, in turn, into attributes. It leaves out the empty ones.
func Attributes(namesAndValues ...string) (all []*Attribute) {
	for pair := range slices.Chunk(namesAndValues, 2) {
		if pair[1] != "" {
			all = append(all, &Attribute{Key: pair[0], Value: &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: pair[1]}}})
		}
	}
	return all
}

// Send fails with refuse.KindUnavailable if the same spans may be taken later.
func (e *Exporter) Send(ctx context.Context, spans []*trace.Span) error {
	// The request has the same fields as this message, which needs no package for services.
	body, err := proto.Marshal(&trace.TracesData{ResourceSpans: []*trace.ResourceSpans{{
		Resource: e.resource, ScopeSpans: []*trace.ScopeSpans{{Scope: &common.InstrumentationScope{Name: "toolcrib"}, Spans: spans}},
	}}})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = e.header
	reply, err := e.client.Do(request)
	if err != nil {
		return refuse.Unavailable("no answer from the OTLP endpoint: %v", errors.Unwrap(err))
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, 64<<10) // so that the connection is kept
	switch status := reply.StatusCode; {
	case status < 300:
		return nil
	case status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		return refuse.Unavailable("the OTLP endpoint answered %d", status)
	default:
		return fmt.Errorf("the OTLP endpoint answered %d: check its address and OTEL_EXPORTER_OTLP_HEADERS", status)
	}
}
