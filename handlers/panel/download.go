package panel

import (
	"net/http"

	"github.com/toolcrib/toolcrib/domain/access"
)

// download adds a file that any viewer may save. The script fetches it, as only that has the key.
func (p *panel) download(path, contentType string, write func(http.ResponseWriter, request) error) {
	p.mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		body := &watchedWriter{ResponseWriter: w}
		req, err := p.admit(r, access.Viewer)
		if err == nil {
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("Content-Disposition", "attachment")
			err = write(body, req)
		}
		switch {
		case err == nil:
		case body.begun:
			panic(http.ErrAbortHandler) // half a file must not pass for a whole one
		default:
			p.refuse(w, err)
		}
	})
}

type watchedWriter struct {
	http.ResponseWriter
	begun bool
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	w.begun = true
	return w.ResponseWriter.Write(data)
}
