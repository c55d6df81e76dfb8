package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// folder is a directory that is locked for as long as a process that works in it lives.
// A runner and its attempt share one lock, so it comes free only when both are gone.
type folder struct {
	dir  string
	file *os.File
}

// lockFolder returns nil if the directory is in use, or no longer there.
func lockFolder(dir string) (*folder, error) {
	regain(dir)
	file, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	f := &folder{dir: dir, file: file}
	switch err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK), err == nil && f.gone():
		return nil, file.Close()
	case err != nil:
		return nil, errors.Join(fmt.Errorf("locking %s: %w", dir, err), file.Close())
	}
	return f, nil
}

// createFolder makes and locks a directory. It waits while one of that name is in use, and has an abandoned one cleared.
func createFolder(ctx context.Context, dir string, clear func(*folder) error) (*folder, error) {
	regain(filepath.Dir(dir))
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return nil, err
	}
	for pause := backoff(0); ; {
		made := os.Mkdir(dir, 0o700)
		if made != nil && !errors.Is(made, fs.ErrExist) {
			return nil, made
		}
		f, err := lockFolder(dir)
		switch {
		case err != nil:
			return nil, err
		case f == nil:
			if !pause.wait(ctx) {
				return nil, fmt.Errorf("%s is still in use", dir)
			}
		case made == nil:
			return f, nil
		default:
			err := clear(f)
			if f.release(); err != nil {
				return nil, err
			}
		}
	}
}

// abandoned calls visit with each directory in parent that nobody works in, locked.
func abandoned(parent string, visit func(*folder) error) (err error) {
	regain(parent)
	entries, _ := os.ReadDir(parent) // not there before the first attempt
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		f, failure := lockFolder(filepath.Join(parent, entry.Name()))
		if f != nil {
			failure = visit(f)
			f.release()
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (f *folder) path(parts ...string) string {
	return filepath.Join(append([]string{f.dir}, parts...)...)
}

// gone reports whether the directory has been removed. Its name may be another's by now.
func (f *folder) gone() bool {
	ours, err := f.file.Stat()
	if err != nil {
		return true
	}
	regain(filepath.Dir(f.dir))
	named, err := os.Stat(f.dir)
	return err != nil || !os.SameFile(ours, named)
}

func (f *folder) release() { _ = f.file.Close() }

// regain gives us back our access to a path of ours. The sandbox cannot keep an agent from changing
// modes, with which it would hold its calls back from the log, or the credentials on the disk.
func regain(path string) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrPermission) {
		regain(filepath.Dir(path))
		info, err = os.Lstat(path)
	}
	if err != nil {
		return
	}
	needed := fs.FileMode(0o600)
	if info.IsDir() {
		needed = 0o700
	}
	if info.Mode()&needed != needed {
		_ = os.Chmod(path, info.Mode()|needed) // whatever needs the access reports its lack
	}
}

// regainAll is regain for the folder, what lies directly in it, and its parent.
func (f *folder) regainAll() {
	regain(filepath.Dir(f.dir))
	regain(f.dir)
	entries, _ := os.ReadDir(f.dir)
	for _, entry := range entries {
		regain(f.path(entry.Name()))
	}
}

// removeAll also removes what an agent has made read-only, as Go does with its module cache.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	regain(filepath.Dir(dir))
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
