// Testreport prints the output of "go test -json" much as plain "go test" would,
// and fails if a test was skipped: a skip would hide a backend that never ran.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

func main() {
	verbose := flag.Bool("v", false, "print the output of passing tests too")
	flag.Parse()
	if err := report(os.Stdin, os.Stdout, *verbose); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

type event struct{ Action, Package, Test, Output string }

func report(in io.Reader, out io.Writer, verbose bool) error {
	// Output by package and test, held until the test's result is known.
	held := map[string]map[string][]string{}
	var skipped []string
	for events := json.NewDecoder(in); ; {
		var e event
		if err := events.Decode(&e); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if held[e.Package] == nil {
			held[e.Package] = map[string][]string{}
		}
		tests := held[e.Package]

		var show []string
		switch {
		case e.Output != "" && verbose:
			show = []string{e.Output}
		case e.Output == "PASS\n", strings.HasPrefix(e.Output, "=== "):
		case strings.HasPrefix(strings.TrimSpace(e.Output), "--- PASS: "):
			// Not on the "pass" event: go test files a timeout's stack dump under
			// the test that reported last, between this line and that event.
			delete(tests, e.Test)
		case e.Output != "" && e.Test != "":
			tests[e.Test] = append(tests[e.Test], e.Output)
		case e.Output != "":
			show = []string{e.Output}
		case e.Action == "fail" && e.Test == "":
			// A panic or a timeout leaves tests with no result.
			for _, name := range slices.Sorted(maps.Keys(tests)) {
				show = append(show, tests[name]...)
			}
		case e.Action == "fail", e.Action == "skip" && e.Test != "":
			show = tests[e.Test]
			delete(tests, e.Test)
			if e.Action == "skip" {
				skipped = append(skipped, e.Package+" "+e.Test)
			}
		}
		if _, err := io.WriteString(out, strings.Join(show, "")); err != nil {
			return err
		}
	}
	if len(skipped) > 0 {
		return fmt.Errorf("skipped tests count as failures:\n\t%s", strings.Join(skipped, "\n\t"))
	}
	return nil
}
