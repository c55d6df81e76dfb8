package connections_test

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
)

// The package tide is an MCP server in each language. Its tool gives its version, UNITS, and the length of TIDE_KEY.
var (
	npmPackage = map[string]string{
		"package/package.json": `{"name":"tide","version":"VERSION","bin":"tide.js"}`,
		"package/tide.js": `#!/usr/bin/env node
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method} = JSON.parse(line), {UNITS, TIDE_KEY} = process.env
  const answers = JSON.parse('` + tideAnswers + `'.replace("TEXT", ["VERSION", UNITS, TIDE_KEY.length].join(" ")))
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...answers[method] ?? answers.other}))
})`,
	}
	wheel = map[string]string{
		"tide-VERSION.dist-info/METADATA":         "Metadata-Version: 2.1\nName: tide\nVersion: VERSION\n",
		"tide-VERSION.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"tide-VERSION.dist-info/RECORD":           "",
		"tide-VERSION.dist-info/entry_points.txt": "[console_scripts]\ntide = tide:main\n",
		"tide.py": `import json, os, sys
def main():
    answers = json.loads('` + tideAnswers + `'.replace("TEXT", f"VERSION {os.environ['UNITS']} {len(os.environ['TIDE_KEY'])}"))
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answers.get(message["method"], answers["other"])}), flush=True)
`,
	}
)

const tideAnswers = `{"initialize":{"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"tide","version":"1"}}},` +
	`"tools/list":{"result":{"tools":[{"name":"about","inputSchema":{"type":"object"}}]}},` +
	`"tools/call":{"result":{"content":[{"type":"text","text":"TEXT"}]}},"other":{"error":{"code":-32601,"message":"no such method"}}}`

// servePackages is an index from which both npx and uvx can fetch tide. The last version is the latest.
func servePackages(t *testing.T, versions ...string) string {
	mux := http.NewServeMux()
	index := httptest.NewServer(mux)
	t.Cleanup(index.Close)
	var releases, links []string
	for _, version := range versions {
		tarball, wheelFile := "/tide-"+version+".tgz", "/tide-"+version+"-py3-none-any.whl"
		releases = append(releases, fmt.Sprintf(`%q:{"name":"tide","version":%[1]q,"bin":{"tide":"tide.js"},"dist":{"tarball":%q}}`, version, index.URL+tarball))
		links = append(links, fmt.Sprintf(`<a href=%q>%s</a>`, wheelFile, wheelFile[1:]))
		mux.HandleFunc(tarball, func(w http.ResponseWriter, _ *http.Request) {
			compressed := gzip.NewWriter(w)
			defer compressed.Close()
			pack(t, tar.NewWriter(compressed), npmPackage, version)
		})
		mux.HandleFunc(wheelFile, func(w http.ResponseWriter, _ *http.Request) { pack(t, zip.NewWriter(w), wheel, version) })
	}
	mux.HandleFunc("/tide", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"name":"tide","dist-tags":{"latest":%q},"versions":{%s}}`, versions[len(versions)-1], strings.Join(releases, ","))
	})
	mux.HandleFunc("/simple/tide/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>", strings.Join(links, "")) })
	return index.URL
}

func pack(t *testing.T, archive interface {
	io.Closer
	AddFS(fs.FS) error
}, files map[string]string, version string) {
	tree, fill := fstest.MapFS{}, strings.NewReplacer("VERSION", version).Replace
	for name, content := range files {
		tree[fill(name)] = &fstest.MapFile{Data: []byte(fill(content)), Mode: 0o755}
	}
	if err := errors.Join(archive.AddFS(tree), archive.Close()); err != nil {
		t.Log(err) // a client may hang up once it has what it wants
	}
}
