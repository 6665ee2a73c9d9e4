//go:build e2e && unix

package node

import (
	"bufio"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

//go:embed guest
var guestFiles embed.FS

// kernelModules are loaded in this order, each after those that it needs.
const kernelModules = "virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci failover net_failover virtio_net " +
	"overlay veth libcrc32c nf_defrag_ipv4 nf_defrag_ipv6 nf_conntrack nf_nat x_tables ip_tables iptable_nat xt_tcpudp xt_nat xt_MASQUERADE"

// File types, as the kernel's archive format gives them.
const (
	typeFolder = 0o040000
	typeFile   = 0o100000
	typeLink   = 0o120000
)

// isNeeded leaves out the bulk that the guest never reads, since an emulated CPU copies it twice.
func isNeeded(name string) bool {
	dir, base := path.Split(name)
	switch {
	case name == "boot", name == "usr/share":
		return false
	case strings.HasSuffix(base, ".ko"):
		return slices.Contains(strings.Fields(kernelModules), strings.TrimSuffix(base, ".ko"))
	case dir == "usr/lib/cni/":
		return base == "ptp" || base == "host-local" || base == "loopback"
	}
	return true
}

// writeInitramfs packs the guest's whole filesystem. Later entries replace
// earlier ones: first the packages, then the folder guest, then this run's files.
func writeInitramfs(output, packages string, runFiles map[string][]byte) error {
	own, err := fs.Sub(guestFiles, "guest")
	if err != nil {
		return err
	}
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	archive := cpio{bufio.NewWriter(file)}
	err = errors.Join(archive.addTree(os.DirFS(packages)), archive.addTree(own))
	for _, name := range slices.Sorted(maps.Keys(runFiles)) {
		archive.add(path.Dir(name), typeFolder, nil)
		archive.add(name, typeFile, runFiles[name])
	}
	archive.add("TRAILER!!!", 0, nil)
	return errors.Join(err, archive.out.Flush(), file.Close())
}

// cpio writes the "newc" format. Write errors surface when out is flushed.
type cpio struct {
	out *bufio.Writer
}

func (c cpio) addTree(tree fs.FS) error {
	return fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case !isNeeded(name) && entry.IsDir():
			return fs.SkipDir
		case !isNeeded(name):
		case entry.IsDir():
			c.add(name, typeFolder, nil)
		case entry.Type() == fs.ModeSymlink:
			var target string
			target, err = fs.ReadLink(tree, name)
			c.add(name, typeLink, []byte(target))
		default:
			var content []byte
			content, err = fs.ReadFile(tree, name)
			c.add(name, typeFile, content)
		}
		return err
	})
}

// add makes everything root's and executable, since embedded files have no mode to keep.
func (c cpio) add(name string, fileType int, content []byte) {
	// Inode, mode, user, group, links, time, size, four device numbers, the name's size, checksum.
	header := []byte("070701")
	for _, field := range []int{0, fileType | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
		header = fmt.Appendf(header, "%08x", field)
	}
	for _, part := range [][]byte{append(header, name+"\x00"...), content} {
		_, _ = c.out.Write(part)
		_, _ = c.out.Write(make([]byte, -len(part)&3))
	}
}
