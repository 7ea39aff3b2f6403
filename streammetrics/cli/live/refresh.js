// A reload would lose the reader's place, selection and focus. So the new page is fetched, and only what differs changes.
const every = 1000 * document.querySelector("meta[name=seconds]").content;
const lost = Object.assign(document.createElement("div"), {id: "lost", className: "banner bad", hidden: true});
let title = document.title, shown = new Date();
lost.setAttribute("role", "alert");
addEventListener("DOMContentLoaded", () => document.body.prepend(lost));

// What tells a node from its siblings, and stays the same while its numbers and times change.
function keyOf(node) {
  if (!node.matches) return node.nodeName;
  if (node.matches("tr")) return `TR ${node.firstChild?.textContent}`;
  if (node.matches("a")) return `A ${node.getAttribute("href")}`;
  const name = node.matches("h2, p") ? node : node.matches("figure, nav, details, .banner") &&
    node.querySelector("figcaption, thead, nav > span, summary, strong");
  return `${node.nodeName} ${name ? name.textContent.replace(/\d+/g, "") : ""}`;
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.matches) {
    old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;  // The reader has opened or closed it.
    fresh.hasAttribute(name) ? old.setAttribute(name, fresh.getAttribute(name)) : old.removeAttribute(name);
  }
  const spare = new Map();
  for (const node of old.childNodes) spare.set(keyOf(node), [...(spare.get(keyOf(node)) ?? []), node]);
  const pairs = [...fresh.childNodes].map(node => [spare.get(keyOf(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  pairs.forEach(([kept, node], at) => {
    if (kept) patch(kept, node);
    if (old.childNodes[at] !== (kept ?? node)) old.insertBefore(kept ?? node, old.childNodes[at] ?? null);
  });
}

// A node that moves, as a row does when the ranks change, loses the focus and the selection.
function swap(fresh) {
  const focused = document.activeElement, selection = getSelection();
  const {anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed} = selection;
  const inView = [...document.querySelectorAll("main > div > *")]
    .map(part => [part, part.getBoundingClientRect()]).filter(([, box]) => scrollY > 0 && box.bottom > 0);
  patch(document.querySelector("main"), fresh.querySelector("main"));
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({preventScroll: true});
  if (!isCollapsed && anchorNode.isConnected && focusNode.isConnected) {
    const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
    selection.setBaseAndExtent(anchorNode, within(anchorNode, anchorOffset), focusNode, within(focusNode, focusOffset));
  }
  const [anchor, box] = inView.find(([part]) => part.isConnected) ?? [];
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - box.top);
}

async function refresh() {
  try {
    const answer = await fetch(location.href, {cache: "no-store", signal: AbortSignal.timeout(every + 30000)});
    const text = await answer.text(), fresh = new DOMParser().parseFromString(text, "text/html");
    if (!answer.headers.get("Content-Type")?.startsWith("text/html") || !fresh.querySelector("main")) {
      throw new Error(text.slice(0, 300));
    }
    swap(fresh);
    [document.title, title, shown, lost.hidden] = [fresh.title, fresh.title, new Date(), true];
  } catch (error) {
    const cause = error.name === "Error" ? error.message : "The server does not answer.";
    lost.textContent = `Out of date: this page is from ${shown.toISOString().slice(0, 19)} UTC. ${cause}`;
    [document.title, lost.hidden] = [`OUT OF DATE: ${title}`, false];
  }
  setTimeout(refresh, every);
}
setTimeout(refresh, every);
