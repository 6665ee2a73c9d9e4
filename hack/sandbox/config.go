package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	adminKubeconfig = "kubeconfig"
	auditPolicyFile = "config/audit-policy.yaml"
	stagesFile      = "config/kwok-stages.yaml"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
`

const kubeconfigFormat = `apiVersion: v1
kind: Config
current-context: grove-sandbox
contexts:
- name: grove-sandbox
  context:
    cluster: grove-sandbox
    user: %[1]s
clusters:
- name: grove-sandbox
  cluster:
    server: %[2]s
    certificate-authority-data: %[3]s
users:
- name: %[1]s
  user:
    client-certificate-data: %[4]s
    client-key-data: %[5]s
`

func serverKubeconfig(server string) string {
	return "config/" + server + ".kubeconfig"
}

// writeFiles fills the state folder with all that the servers read.
func (c *cluster) writeFiles(p programs) error {
	if err := c.writePKI(); err != nil {
		return err
	}
	stages, err := loadStages(os.DirFS(filepath.Join(p.build, "stages")), fastStages())
	if err != nil {
		return fmt.Errorf("read kwok's stages: %w; remove %s to build it again", err, p.build)
	}
	return errors.Join(
		os.Mkdir(c.path("logs"), 0o700),
		c.linkPrograms(p),
		c.write(stagesFile, []byte(stages)),
		c.write(auditPolicyFile, []byte(auditPolicy)),
		c.writeKubeconfig(adminKubeconfig, adminUser),
		c.writeKubeconfig(serverKubeconfig(controllerManager), controllerManager),
		c.writeKubeconfig(serverKubeconfig(scheduler), scheduler),
		c.writeKubeconfig(serverKubeconfig(kwok), kwok),
	)
}

// linkPrograms also gives the multi-call binary the names by which it chooses a program.
func (c *cluster) linkPrograms(p programs) error {
	if err := os.Mkdir(c.path("bin"), 0o700); err != nil {
		return err
	}
	for _, name := range []string{etcd, apiServer, controllerManager, scheduler, kwok, "kubectl"} {
		if err := os.Symlink(p.path(name), c.programPath(name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) programPath(name string) string {
	return c.path("bin/" + name)
}

// writeKubeconfig embeds the credentials, so that a copy of the file works anywhere.
func (c *cluster) writeKubeconfig(name, user string) error {
	values := []any{user, localURL(c.Ports.APIServer)}
	for _, path := range []string{c.certPath(clusterCA), c.certPath(userPair(user)), c.keyPath(userPair(user))} {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		values = append(values, base64.StdEncoding.EncodeToString(content))
	}
	return c.write(name, fmt.Appendf(nil, kubeconfigFormat, values...))
}
