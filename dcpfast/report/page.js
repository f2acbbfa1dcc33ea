"use strict";
// The controls of the map. Users' text only ever becomes a node's textContent.
const MOST_MATCHES = 30;
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [level, coloring, find, ring] = ["level", "coloring", "find", "ring"].map(byId);
const dots = [...document.querySelectorAll(".cloud circle")];  // the first nodes of the data
let matches = [], picked, keys;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), {textContent: text, className});
}

function chip(text, color) {
  const made = element("span", text, "chip");
  made.style.setProperty("--color", color);
  return made;
}

const clusterOf = node => data.levels[level.value].clusters[node];
const describe = node => data.levels[level.value].described[clusterOf(node)];
const textsOf = node => [data.titles[node], data.ids[node], data.texts[node]];
const folded = text => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().trim();

function paint() {
  const shown = data.colorings[coloring.value];
  dots.forEach((dot, node) => {
    dot.style.fill = shown ? shown.legend[parseInt(shown.codes[node], 36)][1] : describe(node)[1];
  });
  byId("key").hidden = !shown;
  byId("key").replaceChildren(...(shown?.legend ?? []).map(entry => chip(...entry)));
}

function showLevel() {
  for (const part of document.querySelectorAll("[data-level]")) {
    part.toggleAttribute("hidden", part.dataset.level !== level.value);
  }
  byId("overview").classList.toggle("many", level.value > 16);
  byId("overview").classList.toggle("few", level.value < 6);
  paint();
  list();
}

function list() {
  byId("matches").replaceChildren(...matches.slice(0, MOST_MATCHES).map(node => {
    const [name, color] = describe(node), item = element("li", ""), button = element("button", "");
    const [first, ...others] = textsOf(node).filter(Boolean);
    button.append(element("b", first), " ", element("bdi", others.join(" · "), "muted"));
    button.append(chip(clusterOf(node), color), element("bdi", name));
    button.setAttribute("aria-pressed", node === picked);
    button.onclick = () => pick(node);
    item.append(button);
    return item;
  }));
}

function pick(node) {
  picked = node;
  ring.toggleAttribute("hidden", node === undefined);
  ring.setAttribute("cx", data.x[node] ?? 0);
  ring.setAttribute("cy", data.y[node] ?? 0);
  byId("matches").querySelectorAll("button").forEach((button, at) => {
    button.setAttribute("aria-pressed", matches[at] === node);
  });
}

function answer(nodes, tally) {
  matches = nodes;
  byId("answers").hidden = !nodes.length && !tally;
  byId("tally").textContent = tally;
  list();
  pick(nodes[0]);
}

// A whole name or id comes first, then one that begins so, and then any that holds the words.
function search() {
  const wanted = folded(find.value).replace(/^row (?=\d+$)/, ""), ranked = [[], [], []];
  if (!wanted) return answer([], "");
  keys ??= data.ids.map((_, node) => textsOf(node).map(text => folded(text ?? "")));
  keys.forEach((texts, node) => {
    const rank = [text => text === wanted, text => text.startsWith(wanted), text => text.includes(wanted)]
      .findIndex(fits => texts.some(fits));
    ranked[rank]?.push(node);
  });
  const nodes = ranked.flat(), n = nodes.length;
  const more = n > MOST_MATCHES ? `; these are the first ${MOST_MATCHES}` : "";
  answer(nodes, n ? `${n.toLocaleString("en")} found${more}.` : "None found.");
}

function highlight(cluster) {
  dots.forEach((dot, node) => dot.classList.toggle("dim", cluster !== undefined && clusterOf(node) !== cluster));
}

for (const link of document.querySelectorAll("[data-cluster]")) {
  link.onmouseenter = link.onfocus = () => highlight(Number(link.dataset.cluster));
  link.onmouseleave = link.onblur = () => highlight();
}
dots.forEach((dot, node) => dot.onclick = () => answer([node], ""));
level.onchange = showLevel;
coloring.onchange = paint;
find.oninput = search;
byId("controls").hidden = false;
