// Package task is the contract between a reconciler and the Job that it starts:
// what is mounted where, the settings, and how a failure comes back.
//
// A Job's body is a subcommand of the agent. It runs in the user's tool image,
// into which an init container copies it.
package task

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/podspec"
)

const (
	// PodRoot is the Root in a pod.
	PodRoot = "/mnt/grove"
	// SettingsVariable holds the body's settings, as JSON.
	SettingsVariable = "GROVE_TASK"
	// User is cloud-admin in TripleO's client image.
	User = 42401

	binDir, workDir, inputDir, failureFile = "bin", "work", "inputs", "failure"
)

// Input names a mounted ConfigMap or Secret.
type Input string

// Mount puts a ConfigMap or a Secret, by name, at an Input.
type Mount struct {
	Input             Input
	ConfigMap, Secret string
}

// Pod describes the pod of a Job.
type Pod struct {
	// Body is the subcommand of agent openstack, and the container's name.
	Body string
	// AgentImage supplies the body, and ToolImage the programs that it runs.
	AgentImage, ToolImage string
	Account               string
	// Settings reach the body as JSON. Whoever can read the pod can read them.
	Settings any
	Mounts   []Mount
	// UID and GID default to User.
	UID, GID *int64
}

// Template meets the restricted Pod Security level.
func (p Pod) Template() (corev1.PodTemplateSpec, error) {
	settings, err := json.Marshal(p.Settings)
	if err != nil {
		return corev1.PodTemplateSpec{}, fmt.Errorf("encode the settings of %s: %w", p.Body, err)
	}
	agent, work := path.Join(PodRoot, binDir, "agent"), path.Join(PodRoot, workDir)
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	volumes := []corev1.Volume{{Name: binDir, VolumeSource: scratch}, {Name: workDir, VolumeSource: scratch}}
	mounts := []corev1.VolumeMount{{Name: binDir, MountPath: path.Dir(agent), ReadOnly: true}, {Name: workDir, MountPath: work}}
	for _, mount := range p.Mounts {
		volume := mount.volume()
		volumes = append(volumes, volume)
		mounts = append(mounts, corev1.VolumeMount{Name: volume.Name, MountPath: path.Join(PodRoot, inputDir, string(mount.Input)), ReadOnly: true})
	}

	requests := func(cpu, memory string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}}
	}
	install := corev1.Container{
		Name: "agent", Image: p.AgentImage, Args: []string{"openstack", "copy", agent},
		VolumeMounts: []corev1.VolumeMount{{Name: binDir, MountPath: path.Dir(agent)}},
		Resources:    requests("10m", "32Mi"), SecurityContext: podspec.RestrictedContext(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	body := corev1.Container{
		Name: p.Body, Image: p.ToolImage, Command: []string{agent, "openstack", p.Body, "--root=" + PodRoot},
		Env: []corev1.EnvVar{
			{Name: "HOME", Value: work},
			{Name: SettingsVariable, Value: strings.ReplaceAll(string(settings), "$", "$$")}, // Kubernetes would expand $(NAME)
		},
		WorkingDir: work, VolumeMounts: mounts, Resources: requests("100m", "256Mi"), SecurityContext: podspec.RestrictedContext(),
		TerminationMessagePath: path.Join(PodRoot, failureFile), TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	// The tools write to /tmp and to the user's home in the image.
	body.SecurityContext.ReadOnlyRootFilesystem = nil

	uid, gid := cmp.Or(p.UID, ptr.To[int64](User)), cmp.Or(p.GID, ptr.To[int64](User))
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: p.Account, EnableServiceLinks: ptr.To(false),
		NodeSelector:    map[string]string{corev1.LabelOSStable: "linux"},
		SecurityContext: &corev1.PodSecurityContext{RunAsUser: uid, RunAsGroup: gid, FSGroup: gid},
		InitContainers:  []corev1.Container{install}, Containers: []corev1.Container{body}, Volumes: volumes,
	}}, nil
}

func (m Mount) volume() corev1.Volume {
	volume := corev1.Volume{Name: "input-" + string(m.Input)}
	if m.Secret != "" {
		volume.Secret = &corev1.SecretVolumeSource{SecretName: m.Secret, DefaultMode: ptr.To[int32](0o440)}
	} else {
		volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: m.ConfigMap}}
	}
	return volume
}

// Root is the folder under which a body finds all that its pod mounts.
type Root string

// Work is an empty folder that the body may fill, and its home.
func (r Root) Work() string { return filepath.Join(string(r), workDir) }

// Dir is where an input is mounted.
func (r Root) Dir(input Input) string { return filepath.Join(string(r), inputDir, string(input)) }

// Files are the keys and values of a ConfigMap or Secret.
type Files map[string][]byte

// FilesOf returns what a mount of the ConfigMap holds. A nil one holds nothing.
func FilesOf(config *corev1.ConfigMap) Files {
	files := Files{}
	if config == nil {
		return files
	}
	for name, text := range config.Data {
		files[name] = []byte(text)
	}
	for name, data := range config.BinaryData {
		files[name] = data
	}
	return files
}

// Read returns an input's files. An input that is not mounted has none.
func (r Root) Read(input Input) (Files, error) {
	entries, err := os.ReadDir(r.Dir(input))
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	files := Files{}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "..") { // the kubelet's own; no key may begin so
			continue
		}
		if files[entry.Name()], err = os.ReadFile(filepath.Join(r.Dir(input), entry.Name())); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// ReadSettings decodes what Pod.Settings held.
func ReadSettings[T any]() (settings T, err error) {
	text := os.Getenv(SettingsVariable)
	if text == "" {
		return settings, fmt.Errorf("%s is not set; this command is the body of a Job, which the OpenStack plugin starts", SettingsVariable)
	}
	if err := json.Unmarshal([]byte(text), &settings); err != nil {
		return settings, fmt.Errorf("read %s: %w", SettingsVariable, err)
	}
	return settings, nil
}
