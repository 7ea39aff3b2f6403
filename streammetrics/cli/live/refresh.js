// The browser's own reload loses the place, so the new page is fetched and swapped in under the reader.
const every = 1000 * document.querySelector("meta[name=seconds]").content;
const lost = Object.assign(document.createElement("div"), {id: "lost", className: "banner bad", role: "alert", hidden: true});
addEventListener("DOMContentLoaded", () => document.body.prepend(lost));
let title = document.title, shown = new Date();
const parts = () => [...document.querySelectorAll("main > div > *")];
const nameOf = part => part.tagName + (part.querySelector("figcaption, thead") ?? part).textContent;
function keyed() {
  const uses = {};
  return new Map(parts().map(part => [(uses[nameOf(part)] = (uses[nameOf(part)] ?? 0) + 1) + nameOf(part), part]));
}
function swap(fresh) {
  const before = [...keyed()].map(([key, part]) => [key, part.getBoundingClientRect(), part.scrollLeft]);
  const offset = scrollY, focused = document.activeElement?.getAttribute("href");
  document.querySelector("main").replaceWith(fresh.querySelector("main"));
  const after = keyed(), kept = before.filter(([key]) => after.has(key));
  for (const [key, , left] of kept) after.get(key).scrollLeft = left;
  const anchor = offset > 0 && kept.find(([, box]) => box.bottom > 0);
  scrollTo(scrollX, anchor ? scrollY + after.get(anchor[0]).getBoundingClientRect().top - anchor[1].top : offset);
  [...document.links].find(link => link.getAttribute("href") === focused)?.focus({preventScroll: true});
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
