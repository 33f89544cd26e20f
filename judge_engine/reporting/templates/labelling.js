// Shows one transcript at a time, takes its labels, and saves them all as CSV. It needs transcript.js.
(() => {
  const $ = (id) => document.getElementById(id);
  const [{ columns, rows, criteria, storage }, ...readings] = $("data").textContent.trim().split("\n").map((line) => JSON.parse(line));
  const records = rows.map((row) => new Map(columns.map((name, place) => [name, row[place]])));
  const lacking = (record) => criteria.filter(({ name }) => record.get(name) === null);
  const slot = (record, name) => `${storage} ${record.get("transcript_key")} ${name}`;
  let at = 0, unsaved = false;

  /** The browser keeps each answer between visits, where it is allowed to. */
  function withStorage(use) {
    try { use(localStorage); } catch {}
  }

  function answer({ name }, value) {
    records[at].set(name, value);
    withStorage((kept) => kept.setItem(slot(records[at], name), JSON.stringify(value)));
    unsaved = true;
    showProgress();
  }

  /** A second press takes the answer back. The last answer on a transcript turns the page. */
  function pick(criterion, value) {
    const before = records[at].get(criterion.name);
    answer(criterion, before === value ? null : value);
    if (before === null && !lacking(records[at]).length && at + 1 < records.length) show(at + 1);
    else showAnswers();
  }

  /** A criterion's possible answers, if they are few. */
  function choices({ labels, scale }) {
    if (labels) return labels;
    const [low, high] = scale, steps = high - low;
    return scale.every(Number.isInteger) && steps > 1 && steps <= 10 ? Array.from({ length: steps + 1 }, (_, step) => low + step) : null;
  }

  function field(criterion) {
    const { name, question, scale } = criterion, given = records[at].get(name);
    const button = (value) => make("button", { type: "button", ariaPressed: `${value === given}`, onclick: () => pick(criterion, value) }, `${value}`);
    const oninput = ({ target }) => answer(criterion, target.value && target.validity.valid ? target.valueAsNumber : null);
    const number = () => make("label", {}, make("input", { type: "number", min: scale[0], max: scale[1], step: "any", value: given ?? "", oninput }), ` from ${scale[0]} to ${scale[1]}`);
    return make("fieldset", {}, make("legend", {}, name), question && make("p", {}, question), choices(criterion)?.map(button) ?? number());
  }

  function showAnswers() {
    $("answers").replaceChildren(...criteria.map(field));
  }

  function showProgress() {
    const done = records.filter((record) => lacking(record).length < criteria.length).length;
    Object.assign($("progress"), { max: records.length, value: done });
    $("done").textContent = `${done} of ${records.length} labelled`;
  }

  function show(place) {
    at = Math.min(Math.max(place, 0), records.length - 1);
    const [parts, prompt] = readings[at];
    const shown = parts.map(({ text, images }, part) => [
      parts.length > 1 && make("h3", {}, `Part ${part + 1} of ${parts.length}`),
      viewer.transcript(text, [], images.map(([offset, src]) => ({ at: offset, node: make("img", { src, alt: "An image in the transcript" }) }))),
    ]);
    $("transcript").replaceChildren(make("div", {}, shown));
    $("prompt").lastElementChild.textContent = prompt;
    $("place").textContent = `Transcript ${at + 1} of ${records.length}`;
    $("previous").disabled = at === 0;
    $("next").disabled = at === records.length - 1;
    showAnswers();
    scrollTo(0, 0);
  }

  /** As io/tables.py writes it: text that a spreadsheet would run as a formula gets an apostrophe. */
  function cell(value) {
    return typeof value === "string" ? `"${value.replace(/^(?='*\s*[=+\-@])/, "'").replaceAll('"', '""')}"` : (value ?? "");
  }

  function save() {
    const lines = [columns, ...records.map((record) => [...record.values()])].map((row) => `${row.map(cell).join(",")}\n`);
    make("a", { href: URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" })), download: "labels.csv" }).click();
    unsaved = false;
  }

  function onKey({ key, target, altKey, ctrlKey, metaKey, repeat }) {
    if (altKey || ctrlKey || metaKey || repeat || target.matches("input")) return;
    if (key === "ArrowLeft" || key === "ArrowRight") return show(at + (key === "ArrowLeft" ? -1 : 1));
    if (!/^\d$/.test(key)) return;
    const criterion = lacking(records[at])[0] ?? criteria.at(-1);
    const value = criterion.scale ? choices(criterion)?.find((each) => `${each}` === key) : criterion.labels[key - 1];
    if (value !== undefined) pick(criterion, value);
  }

  withStorage((kept) => {
    for (const record of records) for (const { name } of lacking(record)) record.set(name, JSON.parse(kept.getItem(slot(record, name))));
  });
  $("prompt").open = criteria.some(({ question }) => !question);
  $("previous").onclick = () => show(at - 1);
  $("next").onclick = () => show(at + 1);
  $("open").onclick = () => show(records.findIndex((record) => lacking(record).length));
  $("save").onclick = save;
  $("answers").onsubmit = (event) => {
    event.preventDefault();
    show(at + 1);
  };
  addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
  showProgress();
  $("open").click();
})();
