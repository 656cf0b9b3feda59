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

function makeSearchable(section, { columns, spans, find }) {
  const [input, output, body] = ["input", "output", "tbody"].map((tag) => section.querySelector(tag))
  const pattern = body.rows[0]
  const [total, atOnce] = [columns[0].length, Number(section.dataset.atOnce)]
  const number = (count) => count.toLocaleString("en")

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
    const rows = find(input.value)
    body.replaceChildren(...rows.slice(0, atOnce).map(drawn))
    section.querySelector(".rows").scrollTop = 0
    tell(rows.length)
  }

  input.addEventListener("input", search)
  if (input.value) search()
  else tell(total)
}

async function loadTable(section) {
  const table = await unpacked(section.dataset.rows)
  let lowered
  table.find = (query) => {
    lowered ??= table.columns.map((column) => column.map((cell) => cell.toLowerCase()))
    return matches(lowered, query.trim().toLowerCase())
  }
  if (section.querySelector("input")) makeSearchable(section, table)
  if (table.graph) offerJobs(table, section.querySelector(".caption").textContent)
}

async function enliven(part) {
  const tables = [part, ...part.querySelectorAll("[data-rows]")].filter((it) => it.dataset?.rows)
  const loaded = tables.map(loadTable)
  // One at a time, so that the top of the page can be read while the rest is drawn.
  for (const holder of part.querySelectorAll("[data-figure]")) {
    const views = await Bokeh.embed.embed_item(await unpacked(holder.dataset.figure), holder)
    holder.view = views.roots[0]
    for (const model of modelsOf(holder)) {
      // On a touch screen a drag scrolls the page, until the reader turns the zoom on.
      if (model.type === "BoxZoomTool" && matchMedia("(any-pointer: coarse)").matches) model.active = false
      if (model.type.endsWith("Axis") && innerWidth < 600) model.major_label_text_font_size = "10px"
    }
    mark(holder)
  }
  await Promise.all(loaded)
}

// Nothing is redrawn for paper, so each figure keeps its width and the browser scales the page.
addEventListener("beforeprint", () => {
  for (const holder of document.querySelectorAll(".figure")) {
    holder.style.setProperty("--drawn", `${holder.offsetWidth}px`)
  }
})
