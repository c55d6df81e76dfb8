package api

import "net/http"

// Decline answers that nothing of a request was done, so that its sender may take it to another node.
func Decline(w http.ResponseWriter, unavailable error) {
	w.Header().Set("Retry-After", "1")
	new(server).writeProblem(w, unavailable)
}
