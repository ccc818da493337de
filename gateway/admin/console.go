package admin

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed console
var consoleFiles embed.FS

// consoleTypes does not ask the system, whose table may not know a module as JavaScript.
var consoleTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

func serveConsole(c *call) error {
	name := strings.TrimPrefix(c.URL.Path, "/")
	if name == "" {
		name = "console/index.html"
	}
	file, err := consoleFiles.ReadFile(name)
	if err != nil {
		return problemf(http.StatusNotFound, "The console has no such file. It is at /.")
	}
	write(c.w, http.StatusOK, consoleTypes[path.Ext(name)], file)
	return nil
}
