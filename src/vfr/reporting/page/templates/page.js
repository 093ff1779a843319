// Search, links to runs, and the threshold preview. Stories are already rendered and escaped: see packing.py.
const PAGE_SIZE = 50;
const LIST_FIELDS = ["state", "verdict", "rule", "op", "gate", "checker", "reviewer"];
const getElement = (id) => document.getElementById(id);
const formatNumber = (value) => value.toLocaleString("en");
const form = getElement("search"), list = getElement("list"), bundles = document.querySelectorAll(".bundle");
let entries = [], matches = [], latestRenderId = 0;

async function decodeJson(element) {
  const text = atob(element.textContent), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

async function loadStories(runs) {
  const decodedBundles = new Map();
  return Promise.all(runs.map(async ({ at: [bundle, offset] }) => {
    if (!decodedBundles.has(bundle)) decodedBundles.set(bundle, decodeJson(bundles[bundle]));
    return (await decodedBundles.get(bundle))[offset];
  }));
}

/** Render one page of matches from index `start`. Returns false if a later call has superseded this one. */
async function renderPage(start, describe = describeMatches) {
  const renderId = ++latestRenderId;
  list.setAttribute("aria-busy", "true");
  const stories = await loadStories(matches.slice(start, start + PAGE_SIZE));
  if (renderId !== latestRenderId) return false;
  if (!start) list.replaceChildren();
  list.insertAdjacentHTML("beforeend", stories.join(""));
  if (matches.length === 1) list.firstElementChild.open = true;
  getElement("found").textContent = describe();
  getElement("more").hidden = list.children.length === matches.length;
  getElement("clear").hidden = matches.length === entries.length;
  list.setAttribute("aria-busy", "false");
  return true;
}

function describeMatches() {
  const [listedCount, matchCount, totalCount] = [list.children.length, matches.length, entries.length];
  const totalText = `${formatNumber(totalCount)} run${totalCount === 1 ? "" : "s"}`;
  return (matchCount === totalCount ? `${totalText}.` : `Found ${formatNumber(matchCount)} of ${totalText}.`)
    + (listedCount < matchCount ? ` The first ${formatNumber(listedCount)} are listed.` : "");
}

function applySearch() {
  const filters = Object.fromEntries(new FormData(form)), text = filters.text.trim().toLowerCase();
  matches = entries.filter((run) => run.searchText.includes(text)
    && LIST_FIELDS.every((name) => !filters[name] || run[name]?.includes(filters[name]))
    && (!filters.from || run.date >= filters.from) && (!filters.to || run.date <= filters.to));
  // An exact id match sorts before substring matches.
  matches.sort((a, b) => (b.name.toLowerCase() === text) - (a.name.toLowerCase() === text));
  clearRunLink();
  return renderPage(0);
}

function clearRunLink() {
  document.body.classList.remove("one-run");
  if (getLinkedRunName() !== null) history.pushState(null, "", "#runs");
}

function filterBy(query) {
  form.reset();
  for (const [name, value] of new URLSearchParams(query)) form.elements[name].value = value;
  return applySearch();
}

const getLinkedRunName = () => new URLSearchParams(location.hash.slice(1)).get("run");

async function showLinkedRun() {
  const name = getLinkedRunName();
  if (name === null) return document.body.classList.contains("one-run") && applySearch();
  form.reset();
  matches = entries.filter((run) => run.name === name);
  document.body.classList.add("one-run");
  const describe = () => matches.length === 1 ? `The run ${name}.`
    : `${matches.length ? formatNumber(matches.length) + " runs in this report have" : "No run in this report has"} the id ${name}.`;
  if (!await renderPage(0, describe)) return;
  getElement("found").focus({ preventScroll: true });
  getElement("found").scrollIntoView();
}

function populateSelects() {
  for (const select of form.querySelectorAll("[data-fill]")) {
    const names = [...new Set(entries.flatMap((run) => run[select.name] ?? []))];
    for (const name of names.sort(new Intl.Collator("en", { numeric: true }).compare)) select.add(new Option(name, name));
    select.parentElement.hidden = !names.length;
  }
}

/** Parse "0.25" or "1/3" as [numerator, denominator], since float rounding could change a comparison. */
function parseRatio(text) {
  const fraction = /^(\d+)\/(0*[1-9]\d*)$/.exec(text), decimal = /^(?=.*\d)(\d*)(?:[.,](\d*))?$/.exec(text);
  if (fraction) return [BigInt(fraction[1]), BigInt(fraction[2])];
  return decimal && [BigInt(decimal[1] + (decimal[2] ?? "")), 10n ** BigInt(decimal[2]?.length ?? 0)];
}

function formatPercent(runCount, totalCount) {
  const rounded = Math.round(100 * runCount / totalCount);
  return runCount && !rounded ? "<1%" : rounded === 100 && runCount < totalCount ? ">99%" : `${rounded}%`;
}

function previewThreshold(figure, { operator, threshold }) {
  const text = threshold.value.trim(), thresholdRatio = parseRatio(text);
  const compare = { ">": (a, b) => a > b, ">=": (a, b) => a >= b, "<": (a, b) => a < b, "<=": (a, b) => a <= b }[operator.value];
  figure.querySelector("output").textContent = thresholdRatio || !text ? "" : "Give a number such as 0.3 or 1/3.";
  for (const cell of figure.querySelectorAll("table .tried")) cell.hidden = !thresholdRatio;
  const position = thresholdRatio && 1000n * thresholdRatio[0] / thresholdRatio[1];
  figure.querySelector("path.tried").setAttribute("d", thresholdRatio && position <= 1000 ? `M${position} 0V1000` : "M0 0");
  if (!thresholdRatio) return;
  figure.querySelector("th.tried").textContent = `Tried: ${operator.value} ${text}`;
  for (const cell of figure.querySelectorAll("td.tried")) {
    let firedCount = 0, totalCount = 0;
    for (const [score, runs] of cell.dataset.scores.split(" ").map((pair) => pair.split(":"))) {
      const value = parseRatio(score);
      totalCount += Number(runs);
      if (!value || compare(value[0] * thresholdRatio[1], thresholdRatio[0] * value[1])) firedCount += Number(runs);
    }
    const [share, count] = ["b", "small"].map((tag) => document.createElement(tag));
    share.textContent = formatPercent(firedCount, totalCount);
    count.textContent = `${formatNumber(firedCount)} of ${formatNumber(totalCount)}`;
    cell.replaceChildren(share, " ", count);
  }
}

for (const previewForm of document.querySelectorAll(".try")) {
  previewForm.hidden = false;
  previewForm.addEventListener("input", () => previewThreshold(previewForm.closest("figure"), previewForm.elements));
}
document.addEventListener("submit", (event) => event.preventDefault());

entries = await decodeJson(getElement("entries"));
for (const run of entries) {
  run.searchText = [run.name, ...["op", "gate", "rule", "checker", "reviewer", "tag"].flatMap((name) => run[name] ?? [])]
    .join("\n").toLowerCase();
}
populateSelects();
form.hidden = getElement("actions").hidden = false;
form.addEventListener("input", applySearch);
getElement("more").addEventListener("click", () => renderPage(list.children.length));
getElement("clear").addEventListener("click", () => filterBy(""));
getElement("open").addEventListener("click", () => { for (const run of list.children) run.open = true; });
getElement("print").addEventListener("click", () => print());
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  if (link?.dataset.filter !== undefined) filterBy(link.dataset.filter);
  else if (link && link.hash === location.hash) showLinkedRun();
});
addEventListener("hashchange", showLinkedRun);
await (getLinkedRunName() === null ? applySearch() : showLinkedRun());
