// Ask again and again whether the page has changed, and replace the parts of it that have changed.
const [INTERVAL, PATIENCE] = [500, 10000]
const main = document.querySelector("main")
const sources = new Map()
const queries = new Map()
main.addEventListener("input", ({ target }) => queries.set(target.ariaLabel, target.value))
let latest = document.cloneNode(true)
const UNKNOWN = '"unknown"'
let version = UNKNOWN

// Carry over what the reader has typed or zoomed in on, and free the old figure.
async function replace(old, part) {
  const [before, after] = [old, part].map((it) => it?.querySelector("input"))
  const hadFocus = before && before === document.activeElement
  const scrolled = old?.querySelector(".rows")?.scrollTop
  if (after) after.value = queries.get(after.ariaLabel) ?? ""
  if (old) part.style.minHeight = `${old.offsetHeight}px`
  old ? old.replaceWith(part) : main.append(part)
  if (hadFocus) after?.focus({ preventScroll: true })
  await enliven(part)
  part.style.minHeight = ""
  part.querySelector(".rows")?.scrollTo(0, scrolled)
  const [was, is] = [old, part].map((it) => it?.querySelector("[data-figure]")?.view?.model.x_range)
  if (was?.have_updated_interactively && is) {
    is.have_updated_interactively = true
    is.setv({ start: was.start, end: was.end })
  }
  discard(old)
}

function discard(part) {
  const view = part?.querySelector("[data-figure]")?.view
  if (view) {
    Bokeh.documents.splice(Bokeh.documents.indexOf(view.model.document), 1)
    view.model.document.clear()
  }
  sources.delete(part)
  part?.remove()
}

async function show(isSilent) {
  const silence = isSilent && latest.querySelector("#silence")?.content
  const parts = [...(silence || latest.querySelector("main")).children]
  const shown = [...main.children]
  if (silence) pick(undefined)
  document.title = silence ? "No longer heard from" : latest.title
  const [links, newLinks] = [document, latest].map((it) => it.querySelector("nav"))
  if (links.innerHTML !== newLinks.innerHTML) links.innerHTML = newLinks.innerHTML
  for (const [at, part] of parts.entries()) {
    if (sources.get(shown[at]) === part.outerHTML) continue
    const copy = document.importNode(part, true)
    sources.set(copy, part.outerHTML)
    await replace(shown[at], copy)
  }
  shown.slice(parts.length).forEach(discard)
}

// The server sends nothing while the version that we have is its latest.
async function renewed() {
  const headers = { "If-None-Match": version }
  const reply = await fetch(location.href, { headers, signal: AbortSignal.timeout(PATIENCE) })
  if (reply.status === 304) return false
  if (!reply.ok) throw new Error(reply.statusText)
  latest = new DOMParser().parseFromString(await reply.text(), "text/html")
  version = reply.headers.get("ETag")
  return true
}

let [isNew, isLost] = [true, false]
for (;;) {
  if (isNew) await show(isLost || latest.querySelector("nav[data-silent]")).catch(console.error)
  document.body.removeAttribute("aria-busy")
  await new Promise((resume) => setTimeout(resume, INTERVAL))
  try {
    isNew = await renewed()
    isLost = false
  } catch {
    version = UNKNOWN
    isNew = isLost = true
  }
}
