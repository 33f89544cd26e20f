// One judgment: as a line of the list, and in full. It needs transcript.js.

const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const number = (value) => value.toLocaleString("en");
const pageData = () => document.getElementById("data").textContent.trim().split("\n").map((line) => JSON.parse(line));
const fromColumns = (columns) => columns.id.map((_, row) => Object.fromEntries(Object.keys(columns).map((name) => [name, columns[name][row]])));
const taskOf = (frame) => JSON.parse(frame).stretches.join("").match(/<task-[0-9a-f]{8}>\n([^]*)\n<\/task-[0-9a-f]{8}>/)?.[1];
const isWhole = (j, texts) => !j.shown || [j.frame, ...j.shown].every((id) => texts.has(id));

// Each function takes the judgment `j` and its context: the address's fields, and what the page knows of the run.
const judgmentView = (() => {
  const QUOTED = /“([^”]+)”|"([^"]+)"|`([^`]+)`|‘([^\n]+?)’(?!\w)|(?<!\w)'([^\n]+?)'(?!\w)|^> ?(.+)/gm;
  const SHORTEST_QUOTE = 10, MOST_QUOTES = 100;

  const positions = (j) => j.models.map((_, position) => position);
  const letter = (position) => LETTERS[position] ?? `${position + 1}`;
  const byRank = (j) => positions(j).sort((a, b) => (j.ranks ? j.ranks[a] - j.ranks[b] : 0));
  const isChosen = (j, position) => j.ranks && j.ranks[position] === Math.min(...j.ranks) && j.ranks[position] < Math.max(...j.ranks);
  const between = (nodes, separator) => nodes.filter(Boolean).map((node, place) => [place ? separator : "", node]);
  const muted = (...children) => make("span", { className: "muted" }, children);
  const unsealed = (text) => text.match(/^<([a-z]+-[0-9a-f]{8})>\n([^]*)\n<\/\1>$/)?.[2] ?? text;
  const fold = (title, text, id = "") => make("details", { id }, make("summary", {}, title), make("pre", { tabIndex: 0 }, text));

  function name(j, position, { model, head }) {
    const attempt = head.retried && j.attempts?.[position];
    return [make("span", { className: j.models[position] === model ? "model focus" : "model" }, j.models[position]), attempt && muted(` attempt ${attempt}`)];
  }

  /** The answers by name. The criterion in focus comes first. */
  function answers(j, { head, criterion }) {
    const named = j.answers.map((answer, place) => [head.criteria[place]?.[0], answer]).sort((a, b) => (b[0] === criterion) - (a[0] === criterion));
    return between(named.map(([each, answer]) => make("span", { className: each === criterion ? "answered focus" : "answered" }, each && muted(`${each} `), answer)), " ");
  }

  function verdict(j, context) {
    if (j.failure) return make("span", { className: "failed" }, `Failed: ${j.failure}`);
    if (j.answers) return answers(j, context);
    return byRank(j).map((position, place, order) => [place && (j.ranks[position] === j.ranks[order[place - 1]] ? " = " : " > "), name(j, position, context)]);
  }

  /** Who was judged, where the verdict does not say. */
  const subject = (j, context) => (j.ranks ? null : between(positions(j).map((position) => name(j, position, context)), ", "));

  /** What tells a judgment from others of its item. */
  function setting(j, { menus }) {
    const varies = (each) => menus.get(each).filter(Boolean).length > 1;
    return [varies("judge") && `judge ${j.judge}`, j.variant !== "full" && j.variant, varies("period") && j.period, j.repeat && `repeat ${j.repeat + 1}`];
  }

  /** Names are long, so a ranking takes two lines: the best, and the other of a pair or the model in focus. */
  function rankingLines(j, context) {
    const order = byRank(j), focus = j.models.indexOf(context.model), other = focus < 0 || focus === order[0] ? order[1] : focus;
    const place = (position) => muted(order.length > 2 ? `${j.ranks[position]} of ${order.length} ` : j.ranks[0] === j.ranks[1] ? "tie " : position === other ? "lost " : "won ");
    return [make("strong", {}, place(order[0]), name(j, order[0], context)), make("span", {}, place(other), name(j, other, context))];
  }

  function line(j, context) {
    const facts = [`${j.benchmark} ${j.item_id}`.trim(), ...setting(j, context), j.id];
    const said = j.ranks ? rankingLines(j, context) : [make("strong", {}, subject(j, context)), make("span", {}, verdict(j, context))];
    return [said, muted(between(facts, " · "))];
  }

  /** A structured reply is easier to read as a paragraph for each field. */
  function prose(reply) {
    const lines = (value, path) => (value && typeof value === "object" ? Object.entries(value).flatMap(([key, each]) => lines(each, Array.isArray(value) ? path : [...path, key])) : [`${path.join(" ")}: ${value}`]);
    try {
      return reply.trimStart().startsWith("{") ? lines(JSON.parse(reply), []).join("\n") : reply;
    } catch {
      return reply;
    }
  }

  /** Marks for the passages that a reply puts in quotation marks and that one of the texts holds. */
  function quotations(reply, texts) {
    const passages = [...reply.matchAll(QUOTED)].flatMap((found) => found.slice(1).find(Boolean).split(/\[?(?:…|\.\.\.)\]?/));
    const trimmed = passages.map((each) => each.replace(/^[\s"“]+|[\s.,;"”]+$/g, "")).filter((each) => each.length >= SHORTEST_QUOTE);
    const marks = [...new Set(trimmed)].slice(0, MOST_QUOTES).map((each) => viewer.quote(each));
    return marks.filter(({ pattern }) => texts.some((text) => text.search(pattern) >= 0));
  }

  /** The two of a list that are read side by side: as the address says, or else the model in focus and the best, or the best and the worst. */
  function pairOf(j, { pair, model }) {
    if (j.models.length <= 2) return positions(j);
    const asked = (pair ?? "").split("-").map((each) => LETTERS.indexOf(each)), order = byRank(j);
    const wanted = [...(pair ? asked : []), j.models.indexOf(model), order[0], order.at(-1)];
    return [...new Set(wanted.filter((position) => position >= 0 && position < j.models.length))].slice(0, 2);
  }

  function sideTitle(j, position, context) {
    const cut = j.cut_chars?.[position];
    return [
      j.models.length > 1 && [make("span", { className: "letter" }, letter(position)), " "],
      name(j, position, context),
      isChosen(j, position) && [" ", make("span", { className: "badge" }, "Chosen")],
      j.ranks && j.models.length > 2 && muted(` ranked ${j.ranks[position]}`),
      cut && muted(` ${number(cut)} characters cut`),
    ];
  }

  /** The texts, two at a time. `show` brings one into view. */
  function sides(j, context, draw) {
    const node = make("div", { className: "sides" });
    let pair = pairOf(j, context);

    function side(position, place) {
      const options = byRank(j).map((each) => new Option(`${letter(each)}: ${j.models[each]}${j.ranks ? `, ranked ${j.ranks[each]}` : ""}`, each, false, each === position));
      const picker = j.models.length > 2 && make("select", { ariaLabel: `The ${place ? "right" : "left"} side`, onchange: () => show(Number(picker.value), place) }, options);
      return make("div", { className: isChosen(j, position) ? "side chosen" : "side" }, picker, make("h3", {}, sideTitle(j, position, context)), draw(position));
    }

    function show(position, place = 1) {
      pair = pair.map((each, at) => (at === place ? position : each === position ? pair[place] : each));
      if (!context.pinned) history.replaceState(null, "", context.link({ pair: pair.map(letter).join("-") }));
      node.replaceChildren(...pair.map(side));
    }

    node.append(...pair.map(side));
    return { node, show };
  }

  function reply(j, marks, limits) {
    if (j.reply) return make("div", { className: "reply" }, viewer.passage(prose(j.reply), marks, limits));
    return make("p", { className: "muted" }, j.shown ? "There was no reply." : "This ranking was recorded elsewhere, so there is no request or reply to show.");
  }

  /** The other judgments of the same transcripts, in the same view, that came out differently. */
  function conflictsOf(j, { related, criterion, head }) {
    const ranking = (each) => positions(each).map((position) => [each.models[position], each.ranks[position]]).sort();
    const said = (each) => JSON.stringify(each.ranks ? ranking(each) : each.answers?.filter((_, place) => !criterion || head.criteria[place][0] === criterion));
    return related.filter((other) => said(j) && said(other) && other.variant === j.variant && said(other) !== said(j));
  }

  /** The judge's reply, beside those that contradict it and above a list of the others on the same transcripts. */
  function replies(j, context, conflicts, marks) {
    const { related, unlisted, link } = context;
    const rest = related.filter((other) => !conflicts.includes(other));
    const key = (each) => each.models.length > 1 && between(positions(each).map((position) => [make("span", { className: "letter" }, letter(position)), " ", name(each, position, context)]), "  ");
    const facts = (each) => between([make("a", { href: link({ id: each.id, pair: null }) }, each.id), ...setting(each, context)], " · ");
    const heading = (each) => conflicts.length && make("p", {}, make("strong", {}, verdict(each, context)), make("br", {}), muted(facts(each)));
    const card = (each, limits) => make("div", { className: "card" }, heading(each), make("p", { className: "key" }, key(each)), reply(each, marks, limits));
    const more = unlisted > 0 && make("li", { className: "muted" }, `And ${number(unlisted)} more.`);
    return [
      make("h3", { className: conflicts.length ? "failed" : "" }, conflicts.length ? "The verdicts conflict" : "The judge's reply"),
      make("div", { className: "cards" }, card(j), conflicts.map((each) => card(each, conflicts.length > 2 ? viewer.SHORT : undefined))),
      (rest.length || more) &&
        make(
          "details",
          { className: "related" },
          make("summary", {}, `${number(rest.length + unlisted)} more on the same ${j.models.length > 1 ? "transcripts" : "transcript"}`),
          make("ul", {}, rest.map((each) => make("li", {}, facts(each), ": ", verdict(each, context))), more),
        ),
    ];
  }

  function article(j, context) {
    const { texts, head, link, search, pinned } = context, whole = j.shown && isWhole(j, texts);
    const shown = whole ? j.shown.map((id) => unsealed(texts.get(id))) : [], task = whole && taskOf(texts.get(j.frame));
    const hits = search ? [viewer.hit(search)] : [];
    const conflicts = conflictsOf(j, context);
    const quotes = [j, ...conflicts].flatMap((each) => quotations(prose(each.reply ?? ""), shown)), marks = [...hits, ...quotes];
    const { node: both, show } = sides(j, context, (position) => whole && viewer.transcript(shown[position], marks));
    const { stretches, schema } = whole ? JSON.parse(texts.get(j.frame)) : {};
    const item = j.item_id && make("a", { href: `#${new URLSearchParams({ benchmark: j.benchmark, item: j.item_id })}`, title: "Every judgment of this item" }, `${j.benchmark} ${j.item_id}`);
    const facts = [
      make("a", { href: link({ id: j.id }), title: "A link to this judgment" }, j.id),
      item,
      `judge ${j.judge}${j.answered_by ? `, ${j.answered_by}` : ""}`,
      j.kind,
      ...setting(j, context).slice(1),
      j.cost_usd !== null && `$${j.cost_usd.toFixed(4)}`,
      make("a", { href: link({ beside: context.beside === j.id ? null : j.id }), className: "pin" }, context.beside === j.id ? "Unpin" : "Pin beside the next"),
    ];
    const node = make(
      "article",
      { className: pinned ? "pinned" : "" },
      make("h2", {}, between([subject(j, context), verdict(j, context)], ": ")),
      make("p", { className: "muted facts" }, between(facts, " · ")),
      j.failure && make("p", {}, new Map(head.failures).get(j.failure)),
      j.failure && j.detail && make("div", { className: "failed" }, viewer.passage(j.detail, hits)),
      replies(j, context, conflicts, marks),
      j.shown && !whole && make("p", { className: "notice warning" }, "This file had no room for the transcripts of this judgment. judge-engine view DIR shows them."),
      task && [make("h3", {}, "The task"), make("div", { className: "turn user" }, viewer.passage(task, hits, viewer.SHORT))],
      both,
      whole && fold("The whole request, exactly as sent", stretches.map((stretch, position) => stretch + (texts.get(j.shown[position]) ?? "")).join(""), "sent"),
      j.reply && prose(j.reply) !== j.reply && fold("The reply, exactly as given", j.reply),
      schema && fold("The schema that the reply had to follow", JSON.stringify(schema, null, 2)),
    );
    node.dataset.id = j.id;

    // A quotation in the reply leads to its place in the transcript.
    node.addEventListener("click", ({ target }) => {
      const quote = target.matches(".reply mark.quote") && quotes.find(({ key }) => target.keys.includes(key));
      if (!quote) return;
      const place = () => [...both.querySelectorAll("mark.quote")].find(({ keys }) => keys.includes(quote.key));
      if (!place()) show(shown.findIndex((text) => text.search(quote.pattern) >= 0));
      place()?.scrollIntoView({ block: "center" });
      place()?.animate({ background: ["#ffe27a", "#d6ebfa"] }, 1500);
    });
    return node;
  }

  return { line, article };
})();
