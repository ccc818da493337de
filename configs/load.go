package configs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFile bounds a config, password, ACL or PEM file; a million users fit.
const maxFile = 256 * MiB

// Load reads and checks a config file. What is wrong inside it is reported as Problems.
func Load(path string) (*Config, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	return ParseFile(text, path)
}

// Parse is Load for a config held in memory, whose relative paths start at dir.
func Parse(data []byte, dir string) (*Config, error) {
	root, err := parseYAML(data, "config")
	if err != nil {
		return nil, err
	}
	return decodeConfig(root, len(data), "config", dir)
}

// ParseFile is Load for what the file at path holds, or is about to hold.
func ParseFile(data []byte, path string) (*Config, error) {
	return parseFile(data, path, func(*yaml.Node) {})
}

// ParseAccess is ParseFile for only the settings that decide logins and rights.
// Managing users thus needs none of the secrets that the rest takes from the environment.
func ParseAccess(data []byte, path string) (*Config, error) {
	return parseFile(data, path, func(root *yaml.Node) {
		keepKeys(root, "users", "roles", "password_file", "acl_file", "mqtt", "<<")
		if _, mqtt := findKey(root, "mqtt"); mqtt != nil {
			keepKeys(mqtt, "prefix")
		}
	})
}

func keepKeys(mapping *yaml.Node, keys ...string) {
	if mapping.Kind != yaml.MappingNode {
		return
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		if slices.Contains(keys, pair[0].Value) {
			kept = append(kept, pair...)
		}
	}
	mapping.Content = kept
}

func parseFile(data []byte, path string, prune func(root *yaml.Node)) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("finding the directory of %s: %w", path, err)
	}
	root, err := parseYAML(data, path)
	if err != nil {
		return nil, err
	}
	prune(root)
	return decodeConfig(root, len(data), path, dir)
}

func decodeConfig(root *yaml.Node, fileBytes int, file, dir string) (*Config, error) {
	c := &Config{File: file, Data: filepath.Join(dir, defaultData)}
	d := &decoder{file: file, dir: dir, budget: 100_000 + 4*fileBytes}
	at := &spot{decoder: d, line: root.Line}
	d.prepare(reflect.ValueOf(c).Elem(), at)
	d.decode(root, field{value: reflect.ValueOf(c).Elem()}, at)
	c.index()
	for _, check := range d.checks {
		if d.budget > 0 && !d.problems.Full() {
			check(c)
		}
	}
	if err := d.problems.Err(); err != nil {
		return nil, err
	}
	return c, nil
}

// parseYAML returns the root of the file's one document.
func parseYAML(data []byte, file string) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	for documents, seen := yaml.NewDecoder(bytes.NewReader(data)), false; ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, Problems{syntaxProblem(err, data, file)}
		case isNull(document.Content[0]):
		case seen:
			return nil, Problems{{Place{file, document.Line}, "a second YAML document starts here; remove the --- line"}}
		default:
			root, seen = document.Content[0], true
		}
	}
}

var (
	syntaxError   = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func syntaxProblem(err error, data []byte, file string) Problem {
	line, cause := 1, err.Error()
	if m := syntaxError.FindStringSubmatch(cause); m != nil {
		line, _ = strconv.Atoi(m[1])
		cause = m[2]
	}
	if m := unknownAnchor.FindStringSubmatch(cause); m != nil {
		// The name is not repeated: it may be a password that starts with *.
		before, _, _ := bytes.Cut(data, []byte("*"+m[1]))
		line, cause = bytes.Count(before, []byte("\n"))+1, "a value starts with *, and no anchor has that name"
	}
	remedy := `indent with spaces, and put quotes around values that hold *, #, %, ": " or ${NAME}`
	if strings.Contains(cause, "UTF-") || strings.Contains(cause, "control characters") {
		remedy = "save the file as UTF-8 text"
	} else if bytes.Contains(data, []byte(noBreakSpace)) {
		remedy = "replace the file's no-break spaces with ordinary ones, " + remedy
	}
	return Problem{Place{file, max(line, 1)}, "not valid YAML at or after this line (" + cause + "); " + remedy}
}

// DecodeText reads text as UTF-8, without a byte order mark.
func DecodeText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadText returns a file's text, as DecodeText reads it.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(DecodeText(file), int64(maxFile)+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; check the path, and that this user may read it", path, err)
	}
	if Size(len(text)) > maxFile {
		return nil, fmt.Errorf("%s is larger than %s; check that it is the right file", path, maxFile)
	}
	return text, nil
}
