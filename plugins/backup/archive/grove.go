package archive

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// readGrove reads our own format, from its header on.
func (r *reader) readGrove() error {
	data, err := r.load()
	if err != nil {
		return err
	}
	if err := r.decodeHeader(data); err != nil {
		return err
	}
	// Each is the hash of the line that SHA256SUMS must have for an entry, which spares keeping the paths.
	lines := [][16]byte{lineHash(headerPath, data)}
	for indexed := false; !indexed; {
		entry, err := r.next()
		switch {
		case err != nil:
			return err
		case entry == nil || entry.Name == sumsPath:
			return damaged("it ends without its index")
		}
		if data, err = r.load(); err != nil {
			return err
		}
		lines = append(lines, lineHash(entry.Name, data))
		if indexed = entry.Name == indexPath; indexed {
			err = r.decodeIndex(data)
		} else {
			err = r.readObject(entry.Name, data)
		}
		if err != nil {
			return err
		}
	}
	if err := r.checkSums(lines); err != nil {
		return err
	}
	entry, err := r.next()
	if entry != nil {
		return damaged("%.200q follows its checksums", entry.Name)
	}
	return err
}

func (r *reader) decodeHeader(data []byte) error {
	// Only this field is sure to keep its type in a later format.
	var version struct{ Format int }
	if err := json.Unmarshal(data, &version); err != nil || version.Format < 1 {
		return damaged("%s states no format", headerPath)
	}
	if version.Format > Format {
		return fmt.Errorf("%w, %d, and this release reads up to format %d; upgrade kubectl grove", ErrNewerFormat, version.Format, Format)
	}
	if err := json.Unmarshal(data, &r.summary.Header); err != nil {
		return damaged("%s: %v", headerPath, err)
	}
	return nil
}

func (r *reader) readObject(path string, data []byte) error {
	rest, ok := strings.CutPrefix(path, objectsDir)
	if !ok {
		return damaged("%.200q does not belong in it", path)
	}
	id, _, _ := strings.Cut(rest, "/")
	item, err := r.decode(path, id, data)
	if err != nil {
		return err
	}
	if pathOf(item.Ref()) != path {
		return damaged("%.200q holds another object than its path names", path)
	}
	repeated, err := r.accept(item, data)
	if repeated {
		return damaged("it holds %.200q twice", path)
	}
	return err
}

func (r *reader) decodeIndex(data []byte) error {
	stated := &r.summary.Index
	if err := json.Unmarshal(data, stated); err != nil {
		return damaged("%s: %v", indexPath, err)
	}
	found := r.tally.index(nil)
	same := func(a, b Count) bool { return a.ID() == b.ID() && a.Version == b.Version && a.Objects == b.Objects }
	if stated.Objects != found.Objects || !slices.EqualFunc(stated.Kinds, found.Kinds, same) || !slices.Equal(stated.Namespaces, found.Namespaces) {
		return damaged("its index does not match its objects (%d listed, %d found)", stated.Objects, found.Objects)
	}
	for _, count := range stated.Kinds {
		r.types[count.ID()+"/"+count.APIVersion()].ShortNames = count.ShortNames
	}
	return nil
}

func (r *reader) checkSums(lines [][16]byte) error {
	entry, err := r.next()
	switch {
	case err != nil:
		return err
	case entry == nil || entry.Name != sumsPath:
		return damaged("it ends without its checksums")
	}
	sums := bufio.NewScanner(r.tar)
	for ; sums.Scan(); lines = lines[1:] {
		if sum := sha256.Sum256(sums.Bytes()); len(lines) == 0 || lines[0] != [16]byte(sum[:]) {
			if sums.Err() != nil {
				break
			}
			_, path, _ := strings.Cut(sums.Text(), "  ")
			return damaged("%.200q does not match its checksum", path)
		}
	}
	switch {
	case sums.Err() != nil:
		return r.broken(sums.Err())
	case len(lines) > 0:
		return damaged("%d entries have no checksum", len(lines))
	}
	return nil
}

func lineHash(path string, data []byte) [16]byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x  %s", sha256.Sum256(data), path))
	return [16]byte(sum[:])
}
