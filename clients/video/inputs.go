package video

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// The extensions of the files that a folder stands for.
var (
	VideoTypes = []string{".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
	PhotoTypes = []string{".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)

var streamURL = regexp.MustCompile(`^(rtsps?|https?)://`)

// HasType reports whether a path has one of the extensions, in any case.
func HasType(path string, types []string) bool {
	return slices.Contains(types, strings.ToLower(filepath.Ext(path)))
}

// Expand replaces each folder and glob with its files of the given types, in order.
func Expand(inputs, types []string) (paths []string, err error) {
	for _, input := range inputs {
		var found []string
		switch info, err := os.Stat(input); {
		case err == nil && info.IsDir():
			entries, err := os.ReadDir(input)
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				found = append(found, filepath.Join(input, entry.Name()))
			}
		case err != nil && !streamURL.MatchString(input) && strings.ContainsAny(input, "*?["):
			found, _ = filepath.Glob(input) // a bad pattern matches nothing
		default:
			paths = append(paths, input)
			continue
		}
		if found = slices.DeleteFunc(found, func(path string) bool { return filepath.Base(path)[0] == '.' || !HasType(path, types) }); len(found) == 0 {
			return nil, fmt.Errorf("%s has no files of the types %s", input, strings.Join(types, " "))
		}
		paths = append(paths, found...)
	}
	return paths, nil
}

// Jobs gives each input a name of its own in the folder, with the given extension or else its own.
// The empty folder stands for no output.
func Jobs(inputs []string, folder, extension string) []Job {
	jobs, taken := make([]Job, len(inputs)), map[string]int{}
	for i, input := range inputs {
		if jobs[i] = (Job{Input: input, Source: redact(input)}); folder == "" {
			continue
		}
		base := filepath.Base(jobs[i].Source)
		stem, ext := strings.TrimSuffix(base, filepath.Ext(base)), cmp.Or(extension, filepath.Ext(base))
		name := stem + ext
		for wanted := strings.ToLower(name); taken[strings.ToLower(name)] > 0; {
			taken[wanted]++
			name = fmt.Sprintf("%s-%d%s", stem, taken[wanted], ext)
		}
		taken[strings.ToLower(name)], jobs[i].Output = 1, filepath.Join(folder, name)
	}
	return jobs
}

// CheckPaths refuses an output that is also an input or another output, under any name.
func CheckPaths(jobs []Job, inputs []string, outputs ...string) error {
	for _, job := range jobs {
		inputs, outputs = append(inputs, job.Input), append(outputs, job.Output)
	}
	seen := map[fileID]string{}
	for i, path := range slices.Concat(inputs, outputs) {
		if other, ok := seen[identify(path)]; ok && path != "" && i >= len(inputs) {
			return fmt.Errorf("the output %s would overwrite %s", path, other)
		}
		seen[identify(path)] = path
	}
	return nil
}

// A fileID is the nearest part of a path that exists, and the rest.
type fileID struct {
	device, inode uint64
	rest          string
}

func identify(path string) (id fileID) {
	if path == "" {
		return id
	}
	var stat syscall.Stat_t
	for syscall.Stat(path, &stat) != nil && path != filepath.Dir(path) {
		path, id.rest = filepath.Dir(path), filepath.Join(filepath.Base(path), id.rest)
	}
	return fileID{stat.Dev, stat.Ino, id.rest}
}
