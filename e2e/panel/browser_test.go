// Package panel_test drives the panel in real Chromium, against the built binary.
package panel_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/peers"
)

var axeCore = peers.NPM("axe-core", "4.14.1")

func TestMain(m *testing.M) { os.Exit(peers.Offline(m.Run, axeCore)) }

// browser is one Chromium with an empty profile.
type browser struct {
	t    testing.TB
	ctx  context.Context
	base string
}

// newBrowser starts one. A script's exception, or anything that the page's policy blocks, fails the test.
func newBrowser(t testing.TB, base string) *browser {
	t.Helper()
	peers.RequireOffline(t)
	program, err := exec.LookPath("chromium")
	if err != nil {
		peers.Unavailable(t, fmt.Errorf("this test needs Chromium: %w", err))
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1360, 900),
		chromedp.NoInheritEnv, chromedp.Env("PATH="+os.Getenv("PATH"), "HOME="+t.TempDir(), "TZ=UTC"), chromedp.WSURLReadTimeout(2*time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	console, heard := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(heard)
		for m, err := range console {
			if err != nil {
				return
			}
			if m.IsException() || strings.Contains(m.Text, "Content Security Policy") || strings.Contains(m.Text, "Trusted") {
				t.Errorf("the browser's console says: %s", m)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); stop(); <-heard })
	return &browser{t, ctx, base}
}

// signedIn starts a browser, and follows the link that 'toolcrib open' prints.
func signedIn(t testing.TB, c *crib.Crib) *browser {
	t.Helper()
	b := newBrowser(t, c.URL())
	b.do(chromedp.Navigate(c.Run("open")))
	b.see("h1", "Servers")
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute) // only to end a test that would hang
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v; the page reads:\n%s", err, eval[string](b, "(document.querySelector(`dialog[open]`) ?? document.querySelector(`main`) ?? document.body).innerText"))
	}
}

func try[T any](b *browser, script string, args ...any) (T, error) {
	for i, arg := range args {
		encoded, _ := json.Marshal(arg)
		script = strings.ReplaceAll(script, fmt.Sprint("$", i+1), string(encoded))
	}
	return chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

// eval runs a script, in which $1 and $2 stand for the arguments.
func eval[T any](b *browser, script string, args ...any) T {
	b.t.Helper()
	value, err := try[T](b, script, args...)
	crib.Must(b.t, err)
	return value
}

// until waits for a script to give true, also across a navigation.
func (b *browser) until(script string, args ...any) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if holds, _ := try[bool](b, script, args...); holds {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s with %q; the page reads:\n%s", script, args, eval[string](b, "(document.querySelector(`dialog[open]`) ?? document.querySelector(`main`) ?? document.body).innerText"))
		}
	}
}

// see waits until something that the selector picks has the text.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll($1)].some(e => e.textContent.includes($2))`, selector, text)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return eval[string](b, `[...document.querySelectorAll($1)].map(e => e.innerText.replace(/\s+/g, " ").trim()).join(" | ")`, selector)
}

func (b *browser) want(selector, text string) {
	b.t.Helper()
	if got := b.text(selector); got != text {
		b.t.Errorf("%s reads %q, want %q", selector, got, text)
	}
}

func (b *browser) visit(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
	b.see("h1", "")
}

// click uses the mouse, so whatever is hidden or covered cannot be clicked.
func (b *browser) click(selector string) {
	b.t.Helper()
	b.until(`document.querySelector($1)?.checkVisibility() === true`, selector)
	at := eval[[2]float64](b, `{ const e = document.querySelector($1); e.scrollIntoView({block: "center"});
		const box = e.getClientRects()[0]; [box.x + box.width / 2, box.y + box.height / 2] }`, selector)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
}

// fill sets fields of a form, by name and value in turn.
func (b *browser) fill(form string, fields ...string) {
	b.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		b.until(`{ const e = document.querySelector($1); e?.checkVisibility() && (e.value = $2, e.value === $2) }`, fmt.Sprintf(`%s [name=%q]`, form, fields[i]), fields[i+1])
	}
}

// download clicks a link, and returns the file that the browser saves.
func (b *browser) download(selector string) string {
	b.t.Helper()
	dir := b.t.TempDir()
	_, err := chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir})
	crib.Must(b.t, err)
	b.click(selector)
	path, saved := filepath.Join(dir, eval[string](b, `document.querySelector($1).download`, selector)), []byte(nil)
	crib.Eventually(b.t, "the file is saved", func() bool {
		saved, _ = os.ReadFile(path)
		return len(saved) > 0
	})
	return string(saved)
}
