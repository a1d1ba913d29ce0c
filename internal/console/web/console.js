// Keeps the page live: fetches it again, and patches in what has changed. Nodes that stay are never replaced,
// so that selection, focus, scrolling and whatever the user has opened stay too.

/** A little longer than the console allows itself for a page. */
const patienceMillis = 35_000;
/** An answer that takes longer leaves the figures too old to show. */
const staleMillis = 12_000;

/**
 * @param {Node} node
 * @returns {boolean} whether any of it is selected
 */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * @param {Node} node
 * @returns {string} what two nodes share if one can be patched into the other
 */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.id}` : node.nodeName;
}

/**
 * @param {Element} list
 * @returns {boolean} whether the user is reading a list whose rows would otherwise scroll away
 */
function isHeld(list) {
  return list.hasAttribute("data-hold") && (list.querySelector("details[open], :focus-visible") !== null || isSelected(list));
}

/**
 * @param {Node} old
 * @param {Node} next
 */
function patch(old, next) {
  if (!(old instanceof Element && next instanceof Element)) {
    if (old.nodeValue !== next.nodeValue && !isSelected(old)) old.nodeValue = next.nodeValue;
    return;
  }
  if (old instanceof HTMLFormElement || isHeld(old)) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, next);
}

/**
 * @param {Element} old
 * @param {Element} next
 */
function patchChildren(old, next) {
  const spare = Map.groupBy(old.childNodes, keyOf);
  const wanted = [...next.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) patch(kept, child);
    return kept ?? child;
  });
  // A selection keeps its own nodes where they are, but it cannot keep figures that are no longer known.
  const holding = isSelected(old) && !wanted.some((child) => child instanceof Element && child.matches(".failure"));
  for (const child of [...spare.values()].flat()) {
    if (!(holding && isSelected(child))) child.remove();
  }
  let place = old.firstChild;
  for (const child of wanted) {
    // Moving a node would take the focus or the selection from it, so the others move around it.
    const fixed = child.contains(document.activeElement) || (holding && child.parentNode === old && isSelected(child));
    if (child === place || fixed) place = child.nextSibling;
    else old.insertBefore(child, place);
  }
}

/** @param {Document} next */
function show(next) {
  const [status, nextStatus] = [document.getElementById("status"), next.getElementById("status")];
  const [view, nextView] = [document.getElementById("view"), next.getElementById("view")];
  if (!status || !nextStatus || !view || !nextView) throw new Error("the answer is not a page of the console");
  patch(status, nextStatus);
  if (!nextView.dataset.kind) return; // The view is one that does not change.
  if (view.dataset.kind === nextView.dataset.kind) patch(view, nextView);
  else view.replaceWith(nextView);
  document.title = next.title;
  Object.assign(document.body.dataset, next.body.dataset);
}

/** @param {boolean} lost */
function setLost(lost) {
  document.body.classList.toggle("lost", lost);
  document.getElementById("lost")?.toggleAttribute("hidden", !lost);
}

async function refresh() {
  const stale = setTimeout(setLost, staleMillis, true);
  try {
    // The origin leaves out any password in the address, which fetch would refuse.
    const response = await fetch(location.origin + document.body.dataset.source, { signal: AbortSignal.timeout(patienceMillis) });
    show(new DOMParser().parseFromString(await response.text(), "text/html"));
    setLost(false);
  } catch {
    setLost(true);
  } finally {
    clearTimeout(stale);
  }
}

/** @returns {Promise<unknown>} when the next update is due. None is while the page is hidden. */
function due() {
  return new Promise((resolve) => {
    const wake = () => {
      if (document.hidden) return;
      document.removeEventListener("visibilitychange", wake);
      resolve(undefined);
    };
    document.addEventListener("visibilitychange", wake);
    setTimeout(wake, Number(document.body.dataset.rest));
  });
}

document.addEventListener("selectionchange", () => {
  const view = document.getElementById("view");
  document.body.classList.toggle("selecting", view !== null && isSelected(view));
});

async function follow() {
  for (;;) {
    await due();
    await refresh();
  }
}

follow();
