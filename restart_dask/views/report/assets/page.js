async function unpacked(text) {
  const binary = atob(text)
  const bytes = new Uint8Array(binary.length)
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at)
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json()
}

// Exact names first, then names that hold the query, then rows that hold it elsewhere.
function matches(lowered, query) {
  const [names, ...others] = lowered
  const found = [[], [], []]
  names.forEach((name, row) => {
    if (name.includes(query)) found[name === query ? 0 : 1].push(row)
    else if (others.some((column) => column[row].includes(query))) found[2].push(row)
  })
  return found.flat()
}

async function makeSearchable(section) {
  const { columns, spans } = await unpacked(section.dataset.rows)
  const [input, output, body] = ["input", "output", "tbody"].map((tag) => section.querySelector(tag))
  const pattern = body.rows[0]
  const [total, atOnce] = [columns[0].length, Number(section.dataset.atOnce)]
  const number = (count) => count.toLocaleString("en")
  let lowered

  function drawn(row) {
    const line = pattern.cloneNode(true)
    columns.forEach((column, at) => (line.cells[at].textContent = column[row]))
    const bar = line.querySelector("i")
    if (spans?.[row]) bar.style.cssText = `--from:${spans[row][0]};--to:${spans[row][1]}`
    else bar?.removeAttribute("style")
    return line
  }

  function tell(count) {
    const found = count === total ? `${number(total)} rows` : `${number(count)} of ${number(total)} match`
    output.textContent = count > atOnce ? `${found}; the first ${atOnce} are shown` : found
  }

  function search() {
    lowered ??= columns.map((column) => column.map((cell) => cell.toLowerCase()))
    const rows = matches(lowered, input.value.trim().toLowerCase())
    body.replaceChildren(...rows.slice(0, atOnce).map(drawn))
    section.querySelector(".rows").scrollTop = 0
    tell(rows.length)
  }

  input.addEventListener("input", search)
  if (input.value) search()
  else tell(total)
}

async function enliven(part) {
  const tables = [part, ...part.querySelectorAll("[data-rows]")].filter((it) => it.dataset?.rows)
  const searchable = tables.map(makeSearchable)
  // One at a time, so that the top of the page can be read while the rest is drawn.
  for (const holder of part.querySelectorAll("[data-figure]")) {
    const views = await Bokeh.embed.embed_item(await unpacked(holder.dataset.figure), holder)
    holder.view = views.roots[0]
  }
  await Promise.all(searchable)
}
