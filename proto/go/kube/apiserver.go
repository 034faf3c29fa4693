package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	plannerv1 "sluice.dev/sluice/proto/go/gen/sluice/planner/v1"
)

const requestTimeout = 30 * time.Second

// apiServer sends each request once. Retries belong to the next plan.
type apiServer struct {
	client *http.Client
	host   string
}

type request struct {
	method, path, contentType string
	body                      any
}

func (s apiServer) send(ctx context.Context, request *request) (code int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if request.body != nil {
		if body, err = json.Marshal(request.body); err != nil {
			return 0, nil, err
		}
	}
	call, err := http.NewRequestWithContext(ctx, request.method, s.host+request.path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	call.Header.Set("Accept", "application/json")
	call.Header.Set("Content-Type", request.contentType)
	response, err := s.client.Do(call)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// get reads from the API server itself, not from a cache.
func (s apiServer) get(ctx context.Context, path string, into any) error {
	code, body, err := s.send(ctx, &request{method: http.MethodGet, path: path})
	if err != nil {
		return err
	}
	if code != http.StatusOK {
		return fmt.Errorf("reading %s: status %d", path, code)
	}
	return json.Unmarshal(body, into)
}

// write returns the answer, and the resourceVersion that it names.
func (s apiServer) write(ctx context.Context, request *request) (*plannerv1.Answer, string) {
	code, body, err := s.send(ctx, request)
	if err != nil {
		// Only a failure to connect proves that the API server has not seen the request.
		var failure *net.OpError
		return &plannerv1.Answer{Message: err.Error(), NotSent: errors.As(err, &failure) && failure.Op == "dial"}, ""
	}
	var status struct {
		Metadata metav1.ListMeta
		Message  string
		Details  metav1.StatusDetails
	}
	// A proxy in between may answer with something other than JSON. The code is then all that is known.
	_ = json.Unmarshal(body, &status)
	return &plannerv1.Answer{
		Code:              uint32(code),
		Message:           status.Message,
		Causes:            each(status.Details.Causes, func(cause metav1.StatusCause) string { return string(cause.Type) }),
		RetryAfterSeconds: uint32(max(status.Details.RetryAfterSeconds, 0)),
	}, status.Metadata.ResourceVersion
}

// verdict is what became of a write.
type verdict int

const (
	accepted verdict = iota
	// Somebody looked at it and said no. Only this can make a plan give up on a replacement or a withdrawal.
	refused
	// The object has changed or gone since the snapshot.
	conflict
	// It was not sent, was throttled, or met a server error.
	failed
)

// classify reads an answer as the planner will.
func classify(answer *plannerv1.Answer) verdict {
	switch code := answer.Code; {
	case answer.NotSent:
		return failed
	case code/100 == 2:
		return accepted
	// A webhook picks its own code, so only the API server's prefix tells it apart.
	case strings.HasPrefix(answer.Message, "admission webhook "),
		slices.Contains(answer.Causes, "DisruptionBudget"),
		slices.Contains(answer.Causes, "NamespaceTerminating"):
		return refused
	case code == http.StatusNotFound, code == http.StatusConflict:
		return conflict
	case code == http.StatusUnauthorized, code == http.StatusRequestTimeout, code == http.StatusTooManyRequests:
		return failed
	case code/100 == 4:
		return refused
	default:
		return failed
	}
}
