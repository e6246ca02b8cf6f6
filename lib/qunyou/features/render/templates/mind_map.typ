// A tree from left to right. All that people wrote arrives as JSON strings.
#let data = json(bytes(sys.inputs.data))
#let colours = ("#2f7ed8", "#e8773a", "#2fa36b", "#9a5fd0", "#d9486f", "#1fa2b0", "#b8901a").map(rgb)
#let (reach, widest) = (30pt, 190pt)

#set page(width: auto, height: auto, margin: 22pt, fill: white)
#set text(font: data.font, lang: "zh", fill: rgb("#1f2329"))
#set smartquote(enabled: false)
#show regex("[!-~]{24,}"): it => it.text.clusters().intersperse(sym.zws).join()

#let card(words, depth, colour) = {
  let (size, inset) = ((17pt, 12pt), (14pt, 9pt)).at(depth, default: (12pt, 7pt))
  let label = text(size: size, words)
  if depth < 2 { label = text(fill: white, weight: "bold", label) }
  box(
    width: calc.min(measure(label).width + 0.5pt, widest) + 2 * inset + 4pt,
    inset: (x: inset + 2pt, y: inset), radius: 7pt, label,
    fill: if depth < 2 { colour } else { colour.lighten(if depth == 2 { 85% } else { 94% }) },
  )
}

// A topic with all below it: its drawing, its size, and the height at which a branch meets it.
#let tree(topic, depth, colour) = {
  let own = card(topic.text, depth, colour)
  let size = measure(own)
  let gap = (16pt, 7pt).at(depth, default: 5pt)
  let (branches, y) = ((), 0pt)
  for (index, child) in topic.children.enumerate() {
    let shade = if depth == 0 { colours.at(calc.rem(index, colours.len())) } else { colour }
    let branch = tree(child, depth + 1, shade)
    branches.push(branch + (top: y, colour: shade))
    y += branch.height + gap
  }
  if branches == () { return (body: own, ..size, joint: size.height / 2) }
  let middle = (branches.first(), branches.last()).map(each => each.top + each.joint).sum() / 2
  let shift = calc.max(size.height / 2 - middle, 0pt)
  let (joint, x) = (middle + shift, size.width + reach * if depth == 0 { 1.6 } else { 1 })
  let width = x + calc.max(..branches.map(each => each.width))
  let height = calc.max(y - gap + shift, joint + size.height / 2)
  let body = box(width: width, height: height, {
    for each in branches {
      let (bend, end) = ((size.width + x) / 2, shift + each.top + each.joint)
      place(curve(
        stroke: (paint: each.colour, thickness: if depth == 0 { 2.2pt } else { 1.2pt }),
        curve.move((size.width, joint)), curve.cubic((bend, joint), (bend, end), (x, end)),
      ))
      place(dx: x, dy: shift + each.top, each.body)
    }
    place(dy: joint - size.height / 2, own)
  })
  (body: body, width: width, height: height, joint: joint)
}

#context tree(data.root, 0, rgb("#2b3445")).body
