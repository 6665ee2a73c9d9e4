package podgangset

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	oldLabel = "grove.io/podgangset-replica-index"
	newLabel = "grove.io/podcliqueset-replica-index"

	renamedEverywhere = "GROVE_PCS_NAME and GROVE_PCS_INDEX in place of GROVE_PGS_*, and the label " + newLabel + " in place of " + oldLabel
)

// renameIn follows the renamed variables and label through a clique or a scaling group.
func (c *conversion) renameIn(part mapping) {
	pod := c.child(c.child(part, "spec"), "podSpec")
	for _, container := range slices.Concat(pod.items("initContainers"), pod.items("containers")) {
		c.renameVariable(container, "GROVE_PGS_NAME", "GROVE_PCS_NAME")
		c.renameVariable(container, "GROVE_PGS_INDEX", "GROVE_PCS_INDEX")
	}
	c.renameLabel(part.fields, part.oldPath)
}

// renameVariable rewrites the references that Kubernetes expands. Any other
// mention is some program's to read, so the container gets the old name too.
func (c *conversion) renameVariable(container mapping, oldName, newName string) {
	for _, variable := range container.items("env") {
		if variable.fields["name"] == oldName {
			c.warn(variable.oldPath, oldName+" is no longer set by Grove, so this value applies; Grove's own is in "+newName)
			return
		}
	}
	var mention *field.Path
	editStrings(container.fields, container.oldPath, func(path *field.Path, _, text string) string {
		if renamed := renameReferences(text, oldName, newName); renamed != text && expands(container.oldPath, path) {
			c.warn(path, fmt.Sprintf("$(%s) is rewritten to $(%s), the variable's new name", oldName, newName))
			text = renamed
		}
		if mention == nil && strings.Contains(text, oldName) {
			mention = path
		}
		return text
	})
	if env, isList := container.fields["env"].([]any); mention != nil && (isList || !container.has("env")) {
		// Last, so that the other entries keep their indices.
		container.fields["env"] = append(env, map[string]any{"name": oldName, "value": "$(" + newName + ")"})
		c.warn(mention, fmt.Sprintf("%s is now called %s; this container gets both, and should use the new name", oldName, newName))
	}
}

// expands reports whether a path is in a part of the container where $(NAME) surely is a reference.
func expands(container, path *field.Path) bool {
	inner := strings.TrimPrefix(path.String(), container.String()+".")
	return slices.Contains([]string{"command", "args", "env", "volumeMounts"}, inner[:strings.IndexAny(inner+".", ".[")])
}

// renameReferences leaves alone $$(NAME), which is an escape.
func renameReferences(text, oldName, newName string) string {
	return strings.NewReplacer("$$", "$$", "$("+oldName+")", "$("+newName+")").Replace(text)
}

// renameLabel rewrites the label where Kubernetes reads it: in field references and in selectors.
func (c *conversion) renameLabel(part map[string]any, path *field.Path) {
	const rewritten = "the label " + oldLabel + " is rewritten to " + newLabel + ", its new name"
	editStrings(part, path, func(path *field.Path, key, text string) string {
		switch {
		case !strings.Contains(text, oldLabel):
			return text
		case key == "fieldPath" && text == "metadata.labels['"+oldLabel+"']",
			text == oldLabel && slices.Contains([]string{"key", "matchLabels", "matchLabelKeys", "mismatchLabelKeys"}, key):
			c.warn(path, rewritten)
			return strings.Replace(text, oldLabel, newLabel, 1)
		default:
			c.warn(path, "Grove no longer sets the label "+oldLabel+"; write "+newLabel)
			return text
		}
	})
}

// stringEditor is given a string with the key of the field, or of the list, that holds it.
type stringEditor func(path *field.Path, key, text string) string

// editStrings replaces every string value below fields, and the keys of label selectors, in a stable order.
func editStrings(fields map[string]any, path *field.Path, edit stringEditor) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		fields[key] = editValue(fields[key], path.Child(key), key, edit)
	}
}

func editValue(value any, path *field.Path, key string, edit stringEditor) any {
	switch value := value.(type) {
	case string:
		return edit(path, key, value)
	case []any:
		for i := range value {
			value[i] = editValue(value[i], path.Index(i), key, edit)
		}
	case map[string]any:
		switch key {
		case "matchLabels":
			edited := map[string]any{}
			for _, label := range slices.Sorted(maps.Keys(value)) {
				edited[edit(path.Key(label), key, label)] = value[label]
			}
			return edited
		case "labels", "annotations":
			// Their keys are the user's, and may have dots.
			for _, name := range slices.Sorted(maps.Keys(value)) {
				value[name] = editValue(value[name], path.Key(name), key, edit)
			}
		default:
			editStrings(value, path, edit)
		}
	}
	return value
}
