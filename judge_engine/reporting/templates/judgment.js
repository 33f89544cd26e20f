// One judgment: as a line of the list, and in full. It needs judgment-texts.js.

const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const number = (value) => value.toLocaleString("en");
const pageData = () => document.getElementById("data").textContent.trim().split("\n").map((line) => JSON.parse(line));
const fromColumns = (columns) => columns.id.map((_, row) => Object.fromEntries(Object.keys(columns).map((name) => [name, columns[name][row]])));

// Each function takes the judgment `j` and its context: the address's fields, and what the page knows of the run.
const judgmentView = (() => {
  const positions = (j) => j.models.map((_, position) => position);
  const isPortfolio = (j) => j.kind === "portfolio";
  const isStep = (j) => j.kind === "part" || j.kind === "merge";
  const capability = (j, position) => j.anchors?.[position] ?? j.estimates?.[position] ?? -Infinity;
  const bestFirst = (j) => positions(j).sort((a, b) => (j.ranks ? j.ranks[a] - j.ranks[b] : capability(j, b) - capability(j, a) || 0));
  const isChosen = (j, position) => j.ranks && j.ranks[position] === Math.min(...j.ranks) && j.ranks[position] < Math.max(...j.ranks);
  const between = (nodes, separator) => nodes.filter(Boolean).map((node, place) => [place ? separator : "", node]);
  const muted = (...children) => make("span", { className: "muted" }, children);
  const fold = (title, text, id = "") => make("details", { id }, make("summary", {}, title), make("pre", { tabIndex: 0 }, text));

  /** What the judge calls the model at a position. */
  function label(j, position) {
    if (!j.anchors) return isPortfolio(j) ? `${position + 1}` : (LETTERS[position] ?? `${position + 1}`);
    const anchors = j.anchors.filter((value) => value !== null).length;
    return position < anchors ? `Anchor ${position + 1}` : `Model ${position - anchors + 1}`;
  }
  const badge = (j, position) => make("span", { className: "letter" }, label(j, position));

  /** How a model came out of a list or a portfolio. */
  function standing(j, position) {
    if (!j.anchors) return j.ranks && j.models.length > 2 ? `ranked ${j.ranks[position]}` : "";
    return j.anchors[position] !== null ? `known to be ${j.anchors[position]}` : j.estimates[position] === null ? "not estimated" : `estimated ${j.estimates[position]}`;
  }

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
    if (isStep(j)) return j.kind === "part" ? `notes on part ${j.part}` : `notes condensed from part ${j.part} on`;
    if (j.anchors) return j.models.includes(context.model) ? standing(j, j.models.indexOf(context.model)) : `${j.estimates.filter((value) => value !== null).length} estimated`;
    if (!j.ranks) return j.kind;
    return bestFirst(j).map((position, place, order) => [place && (j.ranks[position] === j.ranks[order[place - 1]] ? " = " : " > "), name(j, position, context)]);
  }

  /** Who was judged, where the verdict does not say. */
  function subject(j, context) {
    if (isPortfolio(j)) return j.models.includes(context.model) ? name(j, j.models.indexOf(context.model), context) : `Portfolios of ${j.models.length} models`;
    return j.ranks ? null : between(positions(j).map((position) => name(j, position, context)), ", ");
  }

  const reason = (j, { model }) => j.anchors && j.reasons[j.models.indexOf(model)];

  /** What tells a judgment from others of its item. */
  function setting(j, { menus }) {
    const varies = (each) => menus.get(each).filter(Boolean).length > 1;
    return [varies("judge") && `judge ${j.judge}`, j.variant !== "full" && j.variant, varies("period") && j.period, j.repeat && `repeat ${j.repeat + 1}`];
  }

  /** Names are long, so a ranking takes two lines: the best, and the other of a pair or the model in focus. */
  function rankingLines(j, context) {
    const order = bestFirst(j), focus = j.models.indexOf(context.model), other = focus < 0 || focus === order[0] ? order[1] : focus;
    const place = (position) => muted(order.length > 2 ? `${j.ranks[position]} of ${order.length} ` : j.ranks[0] === j.ranks[1] ? "tie " : position === other ? "lost " : "won ");
    return [make("strong", {}, place(order[0]), name(j, order[0], context)), make("span", {}, place(other), name(j, other, context))];
  }

  function line(j, context) {
    const facts = [`${j.benchmark} ${j.item_id}`.trim() || j.domain, ...setting(j, context), j.id];
    const said = j.ranks ? rankingLines(j, context) : [make("strong", {}, subject(j, context)), make("span", {}, verdict(j, context))];
    return [said, reason(j, context) && make("span", { className: "reason" }, reason(j, context)), muted(between(facts, " · "))];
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

  /** The two that are read side by side: as the address says, or else the model in focus beside the best or the nearest anchor. */
  function pairOf(j, { pair, model }) {
    if (j.models.length <= 2) return positions(j);
    const asked = pair?.split("-").map((each) => each - 1) ?? [], order = bestFirst(j), focus = j.models.indexOf(model);
    const distance = (position) => Math.abs(capability(j, position) - capability(j, focus));
    const anchors = focus < 0 ? [] : positions(j).filter((position) => Number.isFinite(j.anchors?.[position])).sort((a, b) => distance(a) - distance(b));
    return [...new Set([...asked, focus, ...anchors, order[0], order.at(-1)].filter((position) => position in j.models))].slice(0, 2);
  }

  function sideTitle(j, position, context) {
    const cut = j.cut_chars?.[position];
    const facts = [standing(j, position), j.kind === "part" && `part ${j.part} of ${j.parts}`, cut && `${number(cut)} characters cut`];
    const chosen = isChosen(j, position) && make("span", { className: "badge" }, "Chosen");
    return between([j.models.length > 1 && badge(j, position), name(j, position, context), chosen, muted(between(facts, ", "))], " ");
  }

  /** The texts, two at a time. `show` brings one into view. */
  function sides(j, context, draw) {
    const node = make("div", { className: "sides" });
    let pair = pairOf(j, context);

    function side(position, place) {
      const options = bestFirst(j).map((each) => new Option([`${label(j, each)}: ${j.models[each]}`, standing(j, each)].filter(Boolean).join(", "), each, false, each === position));
      const picker = j.models.length > 2 && make("select", { ariaLabel: `The ${place ? "right" : "left"} side`, onchange: () => show(Number(picker.value), place) }, options);
      return make("div", { className: isChosen(j, position) ? "side chosen" : "side" }, picker, make("h3", {}, sideTitle(j, position, context)), draw(position));
    }

    function show(position, place = 1) {
      pair = pair.map((each, at) => (at === place ? position : each === position ? pair[place] : each));
      if (!context.pinned) history.replaceState(null, "", context.link({ pair: pair.map((each) => each + 1).join("-") }));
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
  function conflictsOf(j, related, { criterion, head }) {
    const ranking = (each) => positions(each).map((position) => [each.models[position], each.ranks[position]]).sort();
    const said = (each) => JSON.stringify(each.ranks ? ranking(each) : each.answers?.filter((_, place) => !criterion || head.criteria[place][0] === criterion));
    return related.filter((other) => said(j) && said(other) && other.variant === j.variant && other.kind === j.kind && said(other) !== said(j));
  }

  /** The quotations that were checked when the run was made. One from a part leads to that part. */
  function evidence(j, { link }) {
    const own = j.quotes?.filter(({ judgment }) => judgment === j.id) ?? [];
    const entry = ({ quote, invented, turn, shown_in, start }) => {
      if (invented) return [make("s", {}, quote), " ", make("strong", { className: "failed" }, "Not in the transcript")];
      const marked = make("mark", { className: "quote", keys: [quote] }, quote);
      return [shown_in && shown_in !== j.id ? make("a", { href: link({ id: shown_in, quote: start }) }, marked) : marked, turn !== null && muted(` turn ${turn}`)];
    };
    return own.length && make("ul", { className: "evidence" }, own.map((each) => make("li", {}, entry(each))));
  }

  /** A portfolio's models from the highest down, with the judge's reasons. */
  function estimates(j, context) {
    const row = (position) =>
      make(
        "tr",
        { className: j.models[position] === context.model ? "focus" : j.anchors[position] === null ? "" : "muted" },
        make("td", {}, badge(j, position), " ", name(j, position, context)),
        make("td", { className: "number" }, standing(j, position)),
        make("td", {}, j.reasons[position]),
      );
    return [
      make("h3", {}, "The estimates"),
      make("p", { className: "muted" }, "They are on the judge's scale, where the references have a mean of 50 and a standard deviation of 10. The report converts and calibrates them."),
      make("table", { className: "estimates" }, make("tbody", {}, bestFirst(j).map(row))),
    ];
  }

  /** The judgments by which one judge read one long transcript. */
  const readingOf = (j, { related }) => (j.parts ? related.filter((other) => ["judge", "variant", "repeat", "domain"].every((each) => other[each] === j[each])) : []);

  function steps(j, context) {
    const order = (each) => ["part", "merge", "rubric"].indexOf(each.kind) * j.parts + (each.part ?? 0);
    const words = (each) => (each.kind === "part" ? `part ${each.part}` : each.kind === "merge" ? `notes from ${each.part} on` : "the verdict");
    const step = (each) => (each === j ? make("strong", {}, words(each)) : make("a", { href: context.link({ id: each.id }) }, words(each)));
    const all = [j, ...readingOf(j, context)].sort((a, b) => order(a) - order(b));
    return make("p", { className: "steps" }, `This transcript was read in ${j.parts} parts, and judged on the notes: `, between(all.map(step), " · "));
  }

  /** The judge's reply, beside those that contradict it and above a list of the others on the same transcripts. */
  function replies(j, context, marks) {
    const { related, conflicts, unlisted, link } = context, seen = new Set([...conflicts, ...readingOf(j, context)].map(({ id }) => id));
    const rest = related.filter((other) => !seen.has(other.id) && !isStep(other));
    const key = (each) => each.models.length > 1 && !each.anchors && between(positions(each).map((position) => [badge(each, position), "\u00a0", name(each, position, context)]), "  ");
    const facts = (each) => between([make("a", { href: link({ id: each.id, pair: null }) }, each.id), ...setting(each, context)], " · ");
    const heading = (each) => conflicts.length && make("p", {}, make("strong", {}, verdict(each, context)), make("br", {}), muted(facts(each)));
    const card = (each, limits) => make("div", { className: "card" }, heading(each), make("p", { className: "key" }, key(each)), reply(each, marks, limits), evidence(each, context));
    const more = unlisted > 0 && make("li", { className: "muted" }, `And ${number(unlisted)} more that are not listed here.`);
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
    const shown = whole ? j.shown.map((id) => texts.get(id)) : [], task = whole && !isPortfolio(j) && taskOf(texts.get(j.frame));
    const hits = search ? [viewer.hit(search)] : [];
    const quotes = [j, ...context.conflicts].flatMap((each) => shownView.quotations(prose(each.reply ?? ""), shown)), marks = [...hits, ...quotes];
    const { node: both, show } = sides(j, context, (position) => whole && shownView.draw(j, position, context, marks));
    const focus = j.anchors && j.models.includes(context.model) ? [{ pattern: new RegExp(`\\b${label(j, j.models.indexOf(context.model))}\\b`, "gi"), kind: "hit" }] : [];
    const { stretches, schema } = whole ? JSON.parse(texts.get(j.frame)) : {};
    const item = j.item_id && make("a", { href: `#${new URLSearchParams({ benchmark: j.benchmark, item: j.item_id })}`, title: "Every judgment of this item" }, `${j.benchmark} ${j.item_id}`);
    const facts = [
      make("a", { href: link({ id: j.id }), title: "A link to this judgment" }, j.id),
      item || j.domain,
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
      reason(j, context) && make("p", { className: "answer" }, reason(j, context)),
      j.parts && steps(j, context),
      j.anchors && estimates(j, context),
      replies(j, context, [...marks, ...focus]),
      j.shown && !whole && make("p", { className: "notice warning" }, "This file had no room for the transcripts of this judgment. judge-engine view DIR shows them."),
      task && [make("h3", {}, "The task"), make("div", { className: "turn user" }, viewer.passage(task, hits, viewer.SHORT))],
      both,
      whole && fold("The whole request, exactly as sent", stretches.map((stretch, position) => stretch + (texts.get(j.shown[position]) ?? "")).join(""), "sent"),
      j.reply && prose(j.reply) !== j.reply && fold("The reply, exactly as given", j.reply),
      schema && fold("The schema that the reply had to follow", JSON.stringify(schema, null, 2)),
    );
    node.dataset.id = j.id;

    // A quotation in the reply leads to its place in the transcript, and so does an address with its `quote`.
    function reveal(sought) {
      const place = () => [...both.querySelectorAll("mark.quote")].find(({ keys }) => keys.some((key) => key && sought.includes(key)));
      const quote = quotes.find(({ key }) => sought.includes(key));
      if (quote && !place() && shown.length > 2) show(shown.findIndex((text) => text.search(quote.pattern) >= 0));
      place()?.scrollIntoView({ block: "center" });
      place()?.animate({ background: ["#ffe27a", "#d6ebfa"] }, 1500);
    }
    node.addEventListener("click", ({ target }) => target.matches(".card :not(a) > mark.quote") && reveal(target.keys));
    const asked = j.quotes?.filter(({ shown_in, start }) => shown_in === j.id && `${start}` === context.quote);
    node.onshown = () => asked?.length && reveal(asked.map(({ quote }) => quote));
    return node;
  }

  return { line, article, conflictsOf };
})();
