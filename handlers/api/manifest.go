package api

import (
	"context"

	"github.com/toolcrib/toolcrib/domain/access"
	"github.com/toolcrib/toolcrib/domain/manifest"
)

func init() { subjects = append(subjects, manifestRoutes) }

func manifestRoutes(s *server) {
	answer(s, operation{route: "GET /v1/manifest", level: access.Viewer, summary: "The servers, agents and connections, without secret values"},
		func(_ context.Context, caller access.Caller, _ *none) (manifest.Manifest, error) {
			current, err := s.read.Current(caller.Tenant)
			return current.Manifest(), err
		})
	answer(s, operation{route: "POST /v1/manifest", level: access.Admin, summary: "Make them match a manifest"},
		func(ctx context.Context, caller access.Caller, in *struct{ Body manifest.Apply }) (manifest.Plan, error) {
			return s.ApplyManifest(ctx, caller, in.Body)
		})
}
