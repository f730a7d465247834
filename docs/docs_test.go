// Package docs has only the tests that keep the manual true.
package docs

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/lock/lock"

// preamble is what a snippet may take for granted.
const preamble = `package snippet
import (
	"context"; "errors"; "fmt"; "log"; "log/slog"; "net/http"; "os"; "strings"; "testing"; "testing/synctest"; "time"
	"github.com/jackc/pgx/v5/pgxpool"
	goredis "github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
	"MOD"; "MOD/conformance"; "MOD/driver"; "MOD/etcd"; "MOD/laravel"; "MOD/lockurl"
	"MOD/memory"; "MOD/otellock"; "MOD/postgres"; "MOD/redis"; "MOD/schedule"
)
var (
	ctx    context.Context
	locker *lock.Locker
	pool   *pgxpool.Pool
)
`

// eachPage calls f with the path and text of every page.
func eachPage(t *testing.T, f func(path, text string)) {
	pages, _ := filepath.Glob("*.md")
	top, _ := filepath.Glob("../*.md")
	for _, path := range append(pages, top...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		f(path, string(text))
	}
}

func TestGoSnippetsCompile(t *testing.T) {
	files := token.NewFileSet()
	head := strings.ReplaceAll(preamble, "MOD", module)
	config := types.Config{Importer: compiledImports(t, files, head)}
	config.Error = func(err error) {
		if !regexp.MustCompile(`declared and not used|imported (as \w+ )?and not used`).MatchString(err.Error()) {
			t.Error(err)
		}
	}
	count := 0
	eachPage(t, func(path, text string) {
		for _, at := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatchIndex(text, -1) {
			code := fmt.Sprintf("\n//line %s:%d\n%s", path, strings.Count(text[:at[2]], "\n")+1, text[at[2]:at[3]])
			// A snippet is a program, declarations, or the body of a function.
			var file *ast.File
			var err error
			for _, source := range []string{code, head + code, head + "func _() error {" + code + "return nil }"} {
				if file, err = parser.ParseFile(files, "", source, 0); err == nil {
					break
				}
			}
			if count++; err != nil {
				t.Error(err)
				continue
			}
			_, _ = config.Check("snippet", files, []*ast.File{file}, nil) // config.Error reports
		}
	})
	if count == 0 {
		t.Error("no snippet was found")
	}
}

func compiledImports(t *testing.T, files *token.FileSet, source string) types.Importer {
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}}={{.Export}}")
	for _, quoted := range regexp.MustCompile(`"(.*?)"`).FindAllStringSubmatch(source, -1) {
		list.Args = append(list.Args, quoted[1])
	}
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		for line := range strings.Lines(string(out)) {
			if export, ok := strings.CutPrefix(line, path+"="); ok {
				return os.Open(strings.TrimSpace(export))
			}
		}
		return nil, errors.New("add it to the preamble")
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	eachPage(t, func(path, text string) {
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(text, -1) {
			name, anchor, _ := strings.Cut(link[1], "#")
			target := path
			if name != "" {
				target = filepath.Join(filepath.Dir(path), name)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !hasHeading(target, anchor) {
				t.Errorf("%s: the link %s is broken", path, link[1])
			}
		}
	})
}

func hasHeading(path, anchor string) bool {
	text, _ := os.ReadFile(path)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(string(text), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}
