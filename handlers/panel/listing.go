package panel

import (
	"slices"
	"strconv"
	"strings"
)

// pageSize is how many rows a long list shows at a time.
const pageSize = 50

// listing is one page of a list that is newest first, with the addresses of the first page and of the next, if they are others.
type listing[T any] struct {
	Items         []T
	Newest, Older string
}

// listingOf takes up to one item more than a page holds.
func listingOf[T any](r request, items []T, position func(T) int64) listing[T] {
	page, query := listing[T]{Items: items}, r.URL.Query()
	if query.Has("before") {
		query.Del("before")
		page.Newest = "?" + query.Encode()
	}
	if len(items) > pageSize {
		query.Set("before", strconv.FormatInt(position(items[pageSize-1]), 10))
		page.Items, page.Older = items[:pageSize], "?"+query.Encode()
	}
	return page
}

// maxServerRows keeps a list of servers quick to draw. A part of a name narrows a longer one.
const maxServerRows = 200

// narrowed is the part of a list of registrations that a page shows.
type narrowed[T any] struct {
	Rows        []T
	More, Total int // those that match and are left out, and all
}

func narrow[T any](r request, all []T, name func(T) string) (n narrowed[T]) {
	part := strings.ToLower(r.text("name"))
	n.Total = len(all)
	all = slices.DeleteFunc(all, func(row T) bool { return !strings.Contains(name(row), part) })
	n.Rows, n.More = all[:min(len(all), maxServerRows)], max(len(all)-maxServerRows, 0)
	return n
}
