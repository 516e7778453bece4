package main

import (
	"fmt"
	"html"
	"strings"
)

// chart draws a panel of bars for each shape. Each has a scale of its own, as the rates of two
// shapes can be a hundred times apart.
func chart(rows []row, peers []peer) string {
	const columns, panelWidth, nameWidth, barWidth, lineHeight, margin = 2, 430, 115, 240, 17, 16
	panelHeight := (len(peers) + 2) * lineHeight
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#222">`+"\n",
		columns*panelWidth+margin, (len(rows)+columns-1)/columns*panelHeight+2*margin)
	fmt.Fprintf(&svg, `<rect width="100%%" height="100%%" fill="#fff"/><text x="%d" y="%[1]d">Grants a second (pods × callers)</text>`+"\n", margin)
	for i, r := range rows {
		x, y := margin+i%columns*panelWidth, 3*margin+i/columns*panelHeight
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", x, y, html.EscapeString(r.label()))
		fastest := 1.0
		for _, c := range r.cells {
			fastest = max(fastest, c.rate)
		}
		for _, p := range peers {
			c, ran := r.cells[p.name]
			if !ran {
				continue
			}
			y += lineHeight
			width, color := max(1, int(barWidth*c.rate/fastest)), "#aab2bb"
			if p.isOurs() {
				color = "#1f6feb"
			}
			value := fmt.Sprintf("%.0f", c.rate)
			if p.mutexOnly && !r.isMutex() {
				value += " (mutex)"
			}
			fmt.Fprintf(&svg, `<text x="%d" y="%d">%s</text><rect x="%d" y="%d" width="%d" height="12" fill="%s"/><text x="%d" y="%[2]d">%[9]s</text>`+"\n",
				x, y, p.title, x+nameWidth, y-10, width, color, x+nameWidth+width+5, value)
		}
	}
	return svg.String() + "</svg>\n"
}
