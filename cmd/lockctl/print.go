package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// say writes a line to stderr: stdout belongs to the command.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "lockctl:", clean(fmt.Sprintf(format, args...)))
}

// clean makes one safe line of a message. It may quote a server, or a URL that was
// typed where something else belongs.
func clean(message string) string {
	message = regexp.MustCompile(`(?s)(://[^:/@\s]*:).*@`).ReplaceAllString(message, "${1}xxxxx@")
	message = regexp.MustCompile(`(?i)(password=)\S+`).ReplaceAllString(message, "${1}xxxxx")
	return escape(regexp.MustCompile(`\s*\n\s*`).ReplaceAllString(strings.TrimSpace(message), " "))
}

// escape spells out whatever a terminal might act on.
func escape(s string) string {
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(unquoted(strconv.Quote(s)))
}

func unquoted(s string) string { return s[1 : len(s)-1] }

// printJSON also escapes the control characters that encoding/json lets through.
func printJSON[T statusJSON | []runJSON](value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var out strings.Builder
	for _, r := range string(data) {
		if r == '\n' || strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err = fmt.Println(out.String())
	return err
}
