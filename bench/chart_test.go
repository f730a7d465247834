package bench

import (
	"flag"
	"fmt"
	"html"
	"math"
	"os"
	"strings"
	"testing"
)

var chart = flag.String("chart", "", "write an SVG chart of BenchmarkPeers to this file")

type chartGroup struct {
	backend string
	results []result
}

// drawChart draws each speed-up as a bar that starts at 1x, on a log scale.
func drawChart(b *testing.B, groups []chartGroup) {
	const even, doubling, rowHeight = 380.0, 52.0, 22
	x := func(speedUp float64) float64 { return even + doubling*math.Log2(speedUp) }

	var bars strings.Builder
	y := 50
	for _, g := range groups {
		y += 8
		fmt.Fprintf(&bars, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y+14, g.backend)
		for _, r := range g.results {
			colour := "#2b7a78"
			if r.speedUp < 1 {
				colour = "#c05621"
			}
			end := x(r.speedUp)
			fmt.Fprintf(&bars, `<text x="320" y="%d" text-anchor="end">%s</text>`, y+14, html.EscapeString(r.name))
			fmt.Fprintf(&bars, `<rect x="%.0f" y="%d" width="%.0f" height="16" fill="%s"/>`, min(even, end), y+2, math.Abs(end-even), colour)
			fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%.2fx</text>`+"\n", max(even, end)+6, y+14, r.speedUp)
			y += rowHeight
		}
	}

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="820" height="%d" font-family="sans-serif" font-size="12">`+"\n", y+10)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/><text x="10" y="22" font-size="15" font-weight="bold">Speed-up over the best peer in each row</text>` + "\n")
	for mark := 0.5; mark <= 128; mark *= 2 {
		fmt.Fprintf(&svg, `<path d="M%.0f 52V%d" stroke="#ddd"/><text x="%.0f" y="46" text-anchor="middle" fill="#666">%gx</text>`+"\n", x(mark), y, x(mark), mark)
	}
	if err := os.WriteFile(*chart, []byte(svg.String()+bars.String()+"</svg>\n"), 0o644); err != nil {
		b.Fatal(err)
	}
}
