package panel

import "strconv"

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
