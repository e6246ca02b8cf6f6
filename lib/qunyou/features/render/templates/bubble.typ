// A chat bubble. All that people wrote arrives as JSON strings, which Typst never evaluates.
#let data = json(bytes(sys.inputs.data))
#let (accent, rule-colour, tint) = (rgb("#1677d2"), rgb("#d9dee5"), rgb("#f5f7fa"))
#let (narrowest, comfortable, widest-code, widest) = (180pt, 380pt, 560pt, 720pt)

#set page(width: auto, height: auto, margin: 14pt, fill: rgb("#edf0f5"))
#set text(font: data.font, size: 13pt, lang: "zh", fill: rgb("#1f2329"))
#set par(leading: 0.75em, spacing: 1.15em)
#set list(marker: ([•], [–]), spacing: 0.85em, body-indent: 0.5em)
#set enum(spacing: 0.85em)
#set smartquote(enabled: false)
#show raw: set text(font: ("DejaVu Sans Mono", data.font), size: 11pt, cjk-latin-spacing: none)

// A word too long for its line, such as a link, may break anywhere.
#let breakable(body, longest) = {
  show regex("[!-~]{" + str(longest) + ",}"): it => it.text.clusters().intersperse(sym.zws).join()
  body
}

#let code(node) = block(fill: tint, stroke: 0.5pt + rule-colour, radius: 6pt, inset: 10pt, width: 100%, {
  set par(leading: 0.7em)
  breakable(raw(node.text, block: true, lang: node.language), 60)
})

// Columns get the width that they ask for; when there isn't enough, the widest give way.
#let share(wanted, room) = {
  let (left, count, cap) = (room, wanted.len(), room)
  for width in wanted.sorted() {
    if width * count > left { cap = left / count; break }
    left -= width
    count -= 1
  }
  wanted.map(width => calc.min(width, cap))
}

#let draw(node) = {
  let inner() = node.children.map(draw).sum(default: [])
  let kind = node.kind
  if kind == "text" { text(node.text) }
  else if kind == "paragraph" { block(above: 0.95em, below: 0.95em, inner()) }
  else if kind == "heading" {
    let size = (18pt, 15.5pt, 14pt).at(node.level - 1, default: 13pt)
    block(above: 1.4em, below: 1em, text(size: size, weight: "bold", inner()))
  }
  else if kind == "strong" { strong(inner()) }
  else if kind == "em" { text(fill: accent, emph(inner())) }
  else if kind == "s" { strike(inner()) }
  else if kind in ("link", "image") { text(fill: accent, inner() + node.text) }
  else if kind in ("softbreak", "hardbreak") { linebreak() }
  else if kind == "code_inline" {
    highlight(fill: tint, extent: 1.5pt, radius: 2pt, text(fill: rgb("#c7254e"), raw(node.text)))
  }
  else if kind == "fence" { code(node) }
  else if kind == "bullet_list" { list(..node.children.map(draw)) }
  else if kind == "ordered_list" { enum(start: node.start, ..node.children.map(draw)) }
  else if kind == "blockquote" {
    let inset = (left: 10pt, y: 4pt)
    block(stroke: (left: 3pt + rule-colour), inset: inset, text(fill: rgb("#5c6470"), inner()))
  }
  else if kind == "hr" { line(length: 100%, stroke: 0.6pt + rule-colour) }
  else if kind == "th" { strong(inner()) }
  else if kind == "table" {
    set text(size: 11.5pt)
    let rows = node.children.map(row => row.children.map(draw))
    let aligns = node.children.first().children.map(cell => (
      (left: left, center: center, right: right).at(cell.align) + horizon
    ))
    let wanted() = range(aligns.len()).map(x => calc.max(..rows.map(row => measure(row.at(x)).width)) + 17pt)
    let grid-of(widths) = table(
      columns: widths, align: aligns, inset: (x: 8pt, y: 7.5pt), stroke: 0.5pt + rule-colour,
      fill: (_, y) => if y == 0 { rgb("#e6f0fb") } else if calc.even(y) { tint },
      ..rows.map(row => row.enumerate().map(((x, cell)) => layout(room => {
        breakable(cell, if measure(cell).width > room.width { calc.max(int(room.width / 6.5pt), 4) } else { 999 })
      }))).flatten(),
    )
    layout(room => grid-of(share(wanted(), calc.min(room.width, widest))))
  }
  else { inner() }
}

// Prose wraps at a width that reads well on a phone. Code and tables may ask for more.
#let width-for(node) = {
  if node.kind == "fence" { calc.min(measure(raw(node.text, block: true)).width + 22pt, widest-code) }
  else if node.kind == "table" {
    let columns = node.children.first().children.len()
    calc.min(measure(draw(node)).width, calc.max(comfortable, columns * 125pt), widest)
  }
  else if node.kind in ("paragraph", "heading") { calc.min(measure(draw(node)).width + 1pt, comfortable) }
  else { calc.max(0pt, ..node.children.map(width-for)) + 20pt }
}

#let avatar = box(width: 40pt, height: 40pt, radius: 50%, clip: true, fill: accent, {
  if data.avatar != () { image(bytes(data.avatar), width: 100%, height: 100%) }
  else { align(center + horizon, text(fill: white, size: 18pt, data.name.first(default: ""))) }
})

#context grid(
  columns: 2, column-gutter: 10pt, avatar,
  stack(
    spacing: 8pt,
    pad(left: 2pt, top: 2pt, text(size: 11pt, fill: rgb("#7a828e"), data.name)),
    block(
      fill: white, inset: 15pt, radius: (top-left: 3pt, rest: 12pt),
      width: calc.max(narrowest, ..data.blocks.map(width-for)) + 30pt,
      data.blocks.map(node => {
        if node.kind in ("fence", "table") { draw(node) } else { breakable(draw(node), 36) }
      }).sum(),
    ),
  ),
)
