package audit

import (
	"slices"
	"strings"
	"time"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Filter picks events. An empty field picks all.
type Filter struct {
	Run    string
	Server string
	Types  []string // exact; see ExpandTypes
	Since  time.Time
}

// ExpandTypes returns the event types that the patterns stand for: a type, a glob, or a first word such as "call".
func ExpandTypes(patterns []string) ([]string, error) {
	var types []string
	for _, pattern := range patterns {
		found := slices.DeleteFunc(event.Types(), func(t string) bool {
			return !registry.Match(pattern, t) && !strings.HasPrefix(t, pattern+".")
		})
		if len(found) == 0 {
			return nil, refuse.Invalid("there is no event type %.40q: use one of %s", pattern, strings.Join(event.Types(), ", "))
		}
		types = append(types, found...)
	}
	slices.Sort(types)
	return slices.Compact(types), nil
}

// Matches reports whether the filter picks an event.
func (f *Filter) Matches(r *event.Record) bool {
	if f.Run != "" && runOf(r.Stream) != f.Run || len(f.Types) > 0 && !slices.Contains(f.Types, r.Type) || r.Time.Before(f.Since) {
		return false
	}
	about := f.Server == ""
	if !about {
		eachServer(r, func(name []byte) { about = about || string(name) == f.Server })
	}
	return about
}

// Indexed reports whether Commits can narrow the search. If not, every commit must be read.
func (f *Filter) Indexed() bool { return f.Run != "" || f.Server != "" || len(f.Types) > 0 }

// Start returns a position before which the filter picks nothing. If it picks nothing yet, that is past head.
func (f *Filter) Start(q rows.Querier, tenant string, head int64) (first int64, err error) {
	if f.Since.IsZero() {
		return 1, nil
	}
	err = q.QueryRow(`SELECT coalesce(min(first), ?) FROM minutes WHERE tenant = ? AND minute >= ?`, head+1, tenant, f.Since.Unix()/60).Scan(&first)
	return first, err
}

// The commits with one facet, and with one of a list of others unless that is null.
const selectCommits = `SELECT last FROM facets f WHERE tenant = ?1 AND facet = ?2 AND last BETWEEN ?3 AND ?4 AND (?5 = 'null' OR EXISTS (
	SELECT 1 FROM json_each(?5) CROSS JOIN facets g WHERE g.tenant = ?1 AND g.facet = value AND g.last = f.last)) `

// Commits returns the last positions of commits in which the filter may pick something:
// the oldest of those from first to last, or the newest, in that order.
func (f *Filter) Commits(q rows.Querier, tenant string, first, last int64, newest bool, limit int) ([]int64, error) {
	var types []string
	for _, t := range f.Types {
		types = append(types, typeFacet+t)
	}
	lead, also := types, []string(nil)
	switch {
	case f.Run != "":
		lead, also = []string{runFacet + f.Run}, types
	case f.Server != "":
		lead, also = []string{serverFacet + f.Server}, types
	}
	query := selectCommits + `ORDER BY last LIMIT ?6`
	if newest {
		query = selectCommits + `ORDER BY last DESC LIMIT ?6`
	}
	var all []int64
	for _, facet := range lead {
		found, err := rows.Column[int64](q, query, tenant, facet, first, last, rows.JSON(&also), limit)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	if slices.Sort(all); newest {
		slices.Reverse(all)
	}
	all = slices.Compact(all)
	return all[:min(len(all), limit)], nil
}
