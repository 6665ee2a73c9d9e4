// Package cloudinit writes what a machine reads at its first boot.
package cloudinit

import (
	"fmt"
	"strconv"
	"strings"
)

// Login is who may enter a machine.
type Login struct {
	// AuthorizedKeys is the file of that name, for the user cloud-admin.
	AuthorizedKeys string
	// RootPassword may be empty.
	RootPassword string
}

// MetalUserData is the cloud-config of one bare-metal host.
func MetalUserData(fqdn string, login Login) []byte {
	return []byte("#cloud-config\nfqdn: " + quote(fqdn) + "\n" + login.users())
}

// VMUserData is the cloud-config that a set's machines share. It is a template, in which cloud-init fills in each one's name.
func VMUserData(domain string, login Login, tripleO bool) []byte {
	text := "## template: jinja\n#cloud-config\nfqdn: \"{{ v1.local_hostname }}." + quote(domain)[1:] + "\n" + login.users()
	if tripleO {
		text += `bootcmd:
  - [mkdir, -p, /mnt/fencing]
  - [mount, -o, ro, /dev/disk/by-id/virtio-fencingdisk, /mnt/fencing]
  - [install, -m, "0600", /mnt/fencing/kubeconfig, /root/kubeconfig]
  - [umount, /mnt/fencing]
  - [sysctl, -w, net.ipv6.conf.all.autoconf=0, net.ipv6.conf.default.autoconf=0]
`
	}
	return []byte(text)
}

func (l Login) users() string {
	var text strings.Builder
	text.WriteString("users:\n  - name: cloud-admin\n    shell: /bin/bash\n    sudo: \"ALL=(ALL) NOPASSWD:ALL\"\n")
	heading := "    ssh_authorized_keys:\n"
	for line := range strings.Lines(strings.TrimPrefix(l.AuthorizedKeys, "\ufeff")) {
		if key := strings.TrimSpace(line); key != "" && key[0] != '#' {
			fmt.Fprintf(&text, "%s      - %s\n", heading, quote(key))
			heading = ""
		}
	}
	// A Secret made from a file or by echo ends in a line break that nobody means to type.
	if password := strings.TrimRight(l.RootPassword, "\r\n"); password != "" {
		fmt.Fprintf(&text, "  - name: root\n    lock_passwd: false\n    plain_text_passwd: %s\n", quote(password))
	}
	return text.String()
}

// quote makes a YAML string in which Jinja finds nothing either. An encoder would leave braces as they are. Go's escapes are all YAML's.
func quote(text string) string {
	return strings.ReplaceAll(strconv.QuoteToASCII(text), "{", `\u007b`)
}
