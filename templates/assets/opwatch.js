// @ts-check
// Every page works without this file. It adds copy buttons, refreshes what is still changing, lets
// the arrow keys move through a heatmap, and keeps a double click from sending a form twice.

const REFRESH_MS = 3000;
/** A slow page waits this many times as long as it took, so that open tabs can't keep a server busy. */
const REST = 20;

/** @param {ParentNode} root */
function showCopyButtons(root) {
  if (navigator.clipboard) {
    root.querySelectorAll("[data-copy]").forEach((button) => button.removeAttribute("hidden"));
  }
}

/** @param {MouseEvent} event */
async function copy(event) {
  const button = event.target;
  if (button instanceof HTMLElement && button.hasAttribute("data-copy")) {
    await navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "");
    button.textContent = "Copied";
  }
}

/**
 * Whether a node holds a form that somebody has begun to fill in.
 * @param {Node} node
 */
function holdsDraft(node) {
  return node instanceof Element && (node.matches("[data-draft]") || node.querySelector("[data-draft]") !== null);
}

/**
 * What an element has in common with its successor on a refreshed page.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const form = node.matches("li, details") ? node.querySelector("form") : node;
  const heading = node.matches("details") ? node.firstElementChild?.textContent?.replace(/\d/g, "") : "";
  const kind = node.matches("ul, div, section, pre") ? node.classList[0] : "";
  return [node.nodeName, node.id, kind, heading, form?.getAttribute("action")].join(" ");
}

/**
 * Makes a node like its successor by changing only what differs, which keeps the focus, the scroll
 * positions and the open details. A draft is left alone, with the hidden fields that say what its writer saw.
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-draft], output, [data-copy]") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || (name === "tabindex" && old.matches(".heatmap a"))) continue;
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  const follows = old.matches(".log") && old.scrollHeight - old.scrollTop - old.clientHeight < 4;
  const waiting = [...old.childNodes];
  const names = waiting.map(identity);
  /** @type {Node | null} */
  let previous = null;
  for (const child of [...fresh.childNodes]) {
    const at = names.indexOf(identity(child));
    /** @type {Node} */
    const own = at < 0 ? child : waiting.splice(at, 1)[0];
    if (at >= 0) names.splice(at, 1);
    const inOrder = at >= 0 && (!previous || previous.compareDocumentPosition(own) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (!inOrder) old.insertBefore(own, previous ? previous.nextSibling : old.firstChild);
    if (at >= 0) update(own, child);
    previous = own;
  }
  waiting.filter((child) => !holdsDraft(child)).forEach((child) => child.remove());
  if (follows) old.scrollTop = old.scrollHeight;
}

async function refresh() {
  const main = document.querySelector("main:not([data-refused])");
  if (!main || !document.querySelector("[data-live]")) return;
  const started = performance.now();
  const isSelecting = () => !(window.getSelection()?.isCollapsed ?? true) && !document.activeElement?.matches("input, textarea");
  if (!document.hidden && !isSelecting()) {
    const response = await fetch(location.href).catch(() => null);
    const text = response?.ok ? await response.text().catch(() => "") : "";
    const page = new DOMParser().parseFromString(text, "text/html");
    const fresh = page.querySelector("main");
    if (response && fresh && !isSelecting()) {
      if (response.redirected) history.replaceState(null, "", response.url);
      document.title = page.title;
      showCopyButtons(fresh);
      update(main, fresh);
      prepareHeatmaps();
    }
  }
  setTimeout(refresh, Math.min(Math.max(REFRESH_MS, REST * (performance.now() - started)), REST * REFRESH_MS));
}

/**
 * Makes one link of a heatmap its only stop for the Tab key.
 * @param {Element} table
 * @param {Element | null} stop
 */
function setTabStop(table, stop) {
  table.querySelectorAll("a").forEach((link) => link.setAttribute("tabindex", link === stop ? "0" : "-1"));
}

function prepareHeatmaps() {
  for (const table of document.querySelectorAll(".heatmap")) {
    const stops = ['a[tabindex="0"]', "td:last-child a", "a"].map((selector) => table.querySelector(selector));
    setTabStop(table, stops.find(Boolean) ?? null);
  }
}

/**
 * The heatmap's cell that an event happened in, with its table and the number of its row.
 * @param {Event} event
 */
function squareOf(event) {
  const cell = event.target instanceof Element ? event.target.closest(".heatmap :is(td, th)") : null;
  const [table, row] = [cell?.closest("table"), cell?.closest("tr")];
  return cell instanceof HTMLTableCellElement && table && row ? { cell, table, row: row.rowIndex } : null;
}

/** @param {FocusEvent} event */
function describeSquare(event) {
  const at = squareOf(event);
  if (!at) return;
  const link = at.cell.querySelector("a");
  setTabStop(at.table, link);
  const [opcode, column] = [at.table.rows[at.row].cells[0], at.table.rows[0].cells[at.cell.cellIndex]];
  const output = at.table.parentElement?.nextElementSibling;
  if (output) output.textContent = at.cell.matches("td") ? `${opcode.textContent} at ${column.textContent}: ${link?.title}` : "";
}

/** @param {KeyboardEvent} event */
function moveInHeatmap(event) {
  const at = squareOf(event);
  if (!at || event.altKey || event.ctrlKey || event.metaKey) return;
  const [row, column] = [at.row, at.cell.cellIndex];
  /** @type {Record<string, number[] | undefined>} */
  const targets = {
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    Home: [row, 0],
    End: [row, at.table.rows[row].cells.length - 1],
  };
  const target = targets[event.key];
  if (!target) return;
  event.preventDefault();
  at.table.rows[target[0]]?.cells[target[1]]?.querySelector("a")?.focus();
}

/** @param {Event} event */
function markDraft(event) {
  if (event.target instanceof Element) event.target.closest("form")?.setAttribute("data-draft", "");
}

/** @param {SubmitEvent} event */
function sendOnce(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.hasAttribute("data-sent")) event.preventDefault();
  form.setAttribute("data-sent", "");
  setTimeout(() => form.removeAttribute("data-sent"), REFRESH_MS);
}

document.addEventListener("click", copy);
document.addEventListener("submit", sendOnce);
document.addEventListener("input", markDraft);
document.addEventListener("focusin", describeSquare);
document.addEventListener("keydown", moveInHeatmap);
showCopyButtons(document);
prepareHeatmaps();
setTimeout(refresh, REFRESH_MS);
