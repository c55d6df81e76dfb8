package backup

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// ErrNotBackup means that a stream does not begin as a backup does.
var ErrNotBackup = errors.New("it is not a backup made by 'toolcrib backup'")

// Contents is how much a backup holds.
type Contents struct{ Events, Values int64 }

// ReadHeading reads the start of a backup.
func ReadHeading(r io.Reader) error {
	start, err := io.ReadAll(io.LimitReader(r, int64(len(heading))))
	switch {
	case err != nil || string(start) == heading:
		return err
	case len(start) == len(heading) && strings.HasPrefix(string(start), magic):
		return errors.New("it was written by a newer toolcrib: upgrade this one")
	}
	return ErrNotBackup
}

// Read passes a backup's parts to take. Only when it returns nil were they whole and undamaged.
func Read(r io.Reader, take func(*Part) error) (contents Contents, err error) {
	if err := ReadHeading(r); err != nil {
		return contents, err
	}
	unpacked, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return contents, err
	}
	defer unpacked.Close()
	for in := gob.NewDecoder(unpacked); ; {
		var part Part
		if err := in.Decode(&part); err != nil {
			return contents, damaged(err)
		}
		switch {
		case part.Failure != "":
			return contents, errors.New(part.Failure)
		case part.Whole:
			_, err := io.Copy(io.Discard, unpacked) // the checksum comes last
			return contents, damaged(err)
		}
		for _, c := range part.Commits {
			contents.Events += int64(c.Count)
		}
		contents.Values += int64(len(part.Items))
		if err := take(&part); err != nil {
			return contents, err
		}
	}
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the backup is damaged or cut short (%w)", err)
}

// Copy passes a backup on, and checks it on the way.
func Copy(w io.Writer, r io.Reader) (Contents, error) {
	out := bufio.NewWriterSize(w, 256<<10)
	contents, err := Read(io.TeeReader(r, out), func(*Part) error { return nil })
	return contents, cmp.Or(out.Flush(), err) // a failed write would read as damage
}
