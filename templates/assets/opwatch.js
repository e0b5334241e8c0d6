// @ts-check
// Every page works without this file. It adds copy buttons, refreshes what is still changing, and
// keeps a double click from sending a form twice.

const REFRESH_MS = 3000;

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

/** @param {Element} region */
function inUse(region) {
  const selecting = !(window.getSelection()?.isCollapsed ?? true);
  return selecting || region.querySelector("details[open], :focus-visible") !== null;
}

async function refresh() {
  const region = document.querySelector("#live[data-live]");
  if (!region) return;
  if (!document.hidden && !inUse(region)) {
    const response = await fetch(location.href).catch(() => null);
    const page = response?.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
    const fresh = page?.querySelector("#live");
    if (fresh && !inUse(region)) {
      showCopyButtons(fresh);
      if (!fresh.isEqualNode(region)) region.replaceWith(fresh);
    }
  }
  setTimeout(refresh, REFRESH_MS);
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
showCopyButtons(document);
setTimeout(refresh, REFRESH_MS);
