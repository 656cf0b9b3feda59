// The job that the reader has picked: a card with its figures and neighbours, and its marks.
const MOST_NEIGHBOURS = 30
const MOST_SUGGESTIONS = 8
const card = document.querySelector("aside")
let jobs // The table of every job, with its graph.
let picked // A name.

function element(tag, ...children) {
  const made = document.createElement(tag)
  made.append(...children)
  return made
}

function offerJobs(table, caption) {
  jobs = table
  card.querySelector("p").textContent = caption
  pick(picked)
}

function predecessors(node) {
  const { first, before } = jobs.graph
  return before.slice(first[node], first[node + 1])
}

// Jobs only, past any gates. Nodes are in topological order.
function successors(node) {
  const [through, found] = [new Set([node]), []]
  for (let later = node + 1; later < jobs.graph.rows.length; later++) {
    if (!predecessors(later).some((it) => through.has(it))) continue
    jobs.graph.rows[later] < 0 ? through.add(later) : found.push(later)
  }
  return found
}

function link(node) {
  const row = jobs.graph.rows[node]
  if (row >= 0) return element("button", jobs.columns[0][row])
  const gate = jobs.graph.any.includes(node) ? "any" : "all"
  return element("span", `${gate} of (`, ...links(predecessors(node)), ")")
}

function links(nodes) {
  const shown = nodes.slice(0, MOST_NEIGHBOURS).flatMap((node) => [", ", link(node)]).slice(1)
  const more = nodes.length - MOST_NEIGHBOURS
  return more > 0 ? [...shown, ` and ${more.toLocaleString("en")} more`] : shown
}

function pick(name) {
  const row = jobs?.columns[0].indexOf(name) ?? -1
  picked = row < 0 ? undefined : name
  card.hidden = row < 0
  document.querySelectorAll(".figure").forEach(mark)
  if (row < 0) return
  const entry = (term, ...value) => element("div", element("dt", term), element("dd", ...value))
  const cells = jobs.headers.map((header, at) => [header, jobs.columns[at][row]]).slice(1)
  const node = jobs.graph.rows.indexOf(row)
  const sides = node < 0 ? {} : { "waits for": predecessors(node), "needed by": successors(node) }
  card.querySelector("h2").textContent = name
  card.querySelector("dl").replaceChildren(
    ...cells.filter(([, cell]) => cell).map((it) => entry(...it)),
    ...Object.entries(sides).map(([term, nodes]) => {
      const side = entry(term, ...(nodes.length ? links(nodes) : ["no job"]))
      side.className = "neighbours"
      return side
    }),
  )
}

function modelsOf(holder) {
  return holder.view?.model.document?.all_models ?? []
}

// See `add_picking` and `add_picked_span` in figures/theme.py.
function mark(holder) {
  const row = jobs?.columns[0].indexOf(picked) ?? -1
  const process = jobs?.columns[jobs.headers.indexOf("process")]?.[row]
  const subjects = row < 0 ? [] : [`job ${picked}`, process && `process ${process}`]
  const spans = [jobs?.spans?.[row]].filter(Boolean)
  for (const model of modelsOf(holder)) {
    const own = model.data?.subject
    if (own) model.selected.indices = [...own.keys()].filter((at) => own[at] && subjects.includes(own[at]))
    if (model.name === "picked" && (spans.length || model.get_length())) {
      model.data = { start: spans.map((it) => it[0]), end: spans.map((it) => it[1]) }
    }
  }
}

addEventListener("pick", ({ detail }) => pick(detail))
addEventListener("click", ({ target }) => {
  const cell = target.closest("tbody tr")?.cells[0]
  if (target.matches("aside button")) pick(target.ariaLabel ? undefined : target.textContent)
  else if (jobs?.columns[0].includes(cell?.textContent)) pick(cell.textContent)
})
addEventListener("input", ({ target }) => {
  if (!jobs || !target.closest("search")) return
  const names = jobs.find(target.value).slice(0, MOST_SUGGESTIONS).map((row) => jobs.columns[0][row])
  target.list.replaceChildren(...names.map((name) => new Option(name, name)))
  target.setCustomValidity(names.length ? "" : "No job has such a name.")
  if (names[0] === target.value) pick(names[0])
})
addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape") pick(undefined)
  if (key === "Enter" && target.closest("search") && target.reportValidity()) pick(target.list.options[0]?.value)
})
