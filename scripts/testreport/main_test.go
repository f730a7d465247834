package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func TestReport(t *testing.T) {
	logged := event{"output", "p", "TestA", "detail\n"}
	passed := event{"output", "p", "TestA", "--- PASS: TestA (0.00s)\n"}
	for _, tc := range []struct {
		name    string
		events  []event
		want    string
		wantErr bool
	}{
		{"a pass shows only the package line", []event{logged, {"pass", "p", "TestA", ""}, {"output", "p", "", "ok p\n"}}, "ok p\n", false},
		{"a failure shows its log once", []event{logged, {"fail", "p", "TestA", ""}, {"fail", "p", "", ""}}, "detail\n", false},
		{"an unfinished test shows its log", []event{logged, {"fail", "p", "", ""}}, "detail\n", false},
		{"a timeout after a pass is shown", []event{logged, passed, {"output", "p", "TestA", "panic\n"}, {"pass", "p", "TestA", ""}, {"fail", "p", "", ""}}, "panic\n", false},
		{"a build error is shown", []event{{"build-output", "", "", "undefined: x\n"}}, "undefined: x\n", false},
		{"a skipped test is an error", []event{logged, {"skip", "p", "TestA", ""}}, "detail\n", true},
		{"a package without tests is not", []event{{"skip", "p", "", ""}}, "", false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var in bytes.Buffer
			for _, e := range tc.events {
				if err := json.NewEncoder(&in).Encode(e); err != nil {
					t.Fatal(err)
				}
			}
			var out strings.Builder
			err := report(&in, &out, false)
			if out.String() != tc.want || (err != nil) != tc.wantErr {
				t.Errorf("printed %q with error %v; want %q, error %v", out.String(), err, tc.want, tc.wantErr)
			}
		})
	}
}
