// One judgment in full. It needs judgment-brief.js and judgment-texts.js.
const judgmentView = (() => {
  const { positions, isPortfolio, isStep, capability, bestFirst, isChosen, between, muted } = brief;
  const { label, badge, standing, name, verdict, subject, reason, setting } = brief;
  const fold = (title, text, id = "") =>
    make("details", { id }, make("summary", {}, title), make("pre", { tabIndex: 0 }, text));

  /** A structured reply is easier to read as a paragraph for each field. */
  function prose(reply) {
    const lines = (value, path) =>
      value && typeof value === "object"
        ? Object.entries(value).flatMap(([key, each]) => lines(each, Array.isArray(value) ? path : [...path, key]))
        : [`${path.join(" ")}: ${value}`];
    try {
      return reply.trimStart().startsWith("{") ? lines(JSON.parse(reply), []).join("\n") : reply;
    } catch {
      return reply;
    }
  }

  /** The two that are read side by side: as the address says, or else the model in focus beside the best or the nearest anchor. */
  function pairOf(j, { pair, model }) {
    if (j.models.length <= 2) return positions(j);
    const asked = pair?.split("-").map((each) => each - 1) ?? [];
    const order = bestFirst(j);
    const focus = j.models.indexOf(model);
    const distance = (position) => Math.abs(capability(j, position) - capability(j, focus));
    const anchors =
      focus < 0
        ? []
        : positions(j)
            .filter((position) => Number.isFinite(j.anchors?.[position]))
            .sort((a, b) => distance(a) - distance(b));
    return [
      ...new Set([...asked, focus, ...anchors, order[0], order.at(-1)].filter((position) => position in j.models)),
    ].slice(0, 2);
  }

  function sideTitle(j, position, context) {
    const cut = j.cut_chars?.[position];
    const facts = [
      standing(j, position),
      j.kind === "part" && `part ${j.part} of ${j.parts}`,
      cut && `${number(cut)} characters cut`,
    ];
    const chosen = isChosen(j, position) && make("span", { className: "badge" }, "Chosen");
    return between(
      [j.models.length > 1 && badge(j, position), name(j, position, context), chosen, muted(between(facts, ", "))],
      " ",
    );
  }

  /** The texts, two at a time. `show` brings one into view. */
  function sides(j, context, draw) {
    const node = make("div", { className: "sides" });
    let pair = pairOf(j, context);

    function side(position, place) {
      const options = bestFirst(j).map(
        (each) =>
          new Option(
            [`${label(j, each)}: ${j.models[each]}`, standing(j, each)].filter(Boolean).join(", "),
            each,
            false,
            each === position,
          ),
      );
      const picker =
        j.models.length > 2 &&
        make(
          "select",
          { ariaLabel: `The ${place ? "right" : "left"} side`, onchange: () => show(Number(picker.value), place) },
          options,
        );
      return make(
        "div",
        { className: isChosen(j, position) ? "side chosen" : "side" },
        picker,
        make("h3", {}, sideTitle(j, position, context)),
        draw(position),
      );
    }

    function show(position, place = 1) {
      pair = pair.map((each, at) => (at === place ? position : each === position ? pair[place] : each));
      if (!context.pinned)
        history.replaceState(null, "", context.link({ pair: pair.map((each) => each + 1).join("-") }));
      node.replaceChildren(...pair.map(side));
    }

    node.append(...pair.map(side));
    return { node, show };
  }

  function reply(j, marks, limits) {
    if (j.reply) return make("div", { className: "reply" }, viewer.passage(prose(j.reply), marks, limits));
    return make(
      "p",
      { className: "muted" },
      j.kind === "recorded"
        ? "This ranking was recorded elsewhere, so there is no request or reply to show."
        : "There was no reply.",
    );
  }

  /** The other judgments of the same transcripts, in the same view, that came out differently. */
  function conflictsOf(j, related, { criterion, head }) {
    const ranking = (each) =>
      positions(each)
        .map((position) => [each.models[position], each.ranks[position]])
        .sort();
    const said = (each) =>
      JSON.stringify(
        each.ranks
          ? ranking(each)
          : each.answers?.filter((_, place) => !criterion || head.criteria[place][0] === criterion),
      );
    return related.filter(
      (other) =>
        said(j) && said(other) && other.variant === j.variant && other.kind === j.kind && said(other) !== said(j),
    );
  }

  /** The quotations that were checked when the run was made. One from a part leads to that part. */
  function evidence(j, { link }) {
    const own = j.quotes?.filter(({ judgment }) => judgment === j.id) ?? [];
    const entry = ({ quote, invented, turn, shown_in, start }) => {
      if (invented)
        return [make("s", {}, quote), " ", make("strong", { className: "failed" }, "Not in the transcript")];
      const marked = make("mark", { className: "quote", keys: [quote] }, quote);
      return [
        shown_in && shown_in !== j.id ? make("a", { href: link({ id: shown_in, quote: start }) }, marked) : marked,
        turn !== null && muted(` turn ${turn}`),
      ];
    };
    return (
      own.length &&
      make(
        "ul",
        { className: "evidence" },
        own.map((each) => make("li", {}, entry(each))),
      )
    );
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
      make(
        "p",
        { className: "muted" },
        "They are on the judge's scale, where the references have a mean of 50 and a standard deviation of 10. The report converts and calibrates them.",
      ),
      make("table", { className: "estimates" }, make("tbody", {}, bestFirst(j).map(row))),
    ];
  }

  /** The judgments by which one judge read one long transcript. */
  const readingOf = (j, { related }) =>
    j.parts
      ? related.filter((other) => ["judge", "variant", "repeat", "domain"].every((each) => other[each] === j[each]))
      : [];

  function steps(j, context) {
    const order = (each) => ["part", "merge", "rubric"].indexOf(each.kind) * j.parts + (each.part ?? 0);
    const words = (each) =>
      each.kind === "part" ? `part ${each.part}` : each.kind === "merge" ? `notes from ${each.part} on` : "the verdict";
    const step = (each) =>
      each === j ? make("strong", {}, words(each)) : make("a", { href: context.link({ id: each.id }) }, words(each));
    const all = [j, ...readingOf(j, context)].sort((a, b) => order(a) - order(b));
    return make(
      "p",
      { className: "steps" },
      `This transcript was read in ${j.parts} parts, and judged on the notes: `,
      between(all.map(step), " · "),
    );
  }

  /** The judge's reply, beside those that contradict it and above a list of the others on the same transcripts. */
  function replies(j, context, marks) {
    const { related, conflicts, unlisted, link } = context;
    const seen = new Set([...conflicts, ...readingOf(j, context)].map(({ id }) => id));
    const rest = related.filter((other) => !seen.has(other.id) && !isStep(other));
    const key = (each) =>
      each.models.length > 1 &&
      !each.anchors &&
      between(
        positions(each).map((position) => [badge(each, position), "\u00a0", name(each, position, context)]),
        "  ",
      );
    const facts = (each) =>
      between([make("a", { href: link({ id: each.id, pair: null }) }, each.id), ...setting(each, context)], " · ");
    const heading = (each) =>
      conflicts.length && make("p", {}, make("strong", {}, verdict(each, context)), make("br", {}), muted(facts(each)));
    const card = (each, limits) =>
      make(
        "div",
        { className: "card" },
        heading(each),
        make("p", { className: "key" }, key(each)),
        reply(each, marks, limits),
        evidence(each, context),
      );
    const more =
      unlisted > 0 && make("li", { className: "muted" }, `And ${number(unlisted)} more that are not listed here.`);
    return [
      make(
        "h3",
        { className: conflicts.length ? "failed" : "" },
        conflicts.length ? "The verdicts conflict" : "The judge's reply",
      ),
      make(
        "div",
        { className: "cards" },
        card(j),
        conflicts.map((each) => card(each, conflicts.length > 2 ? viewer.SHORT : undefined)),
      ),
      (rest.length || more) &&
        make(
          "details",
          { className: "related" },
          make(
            "summary",
            {},
            `${number(rest.length + unlisted)} more on the same ${j.models.length > 1 ? "transcripts" : "transcript"}`,
          ),
          make(
            "ul",
            {},
            rest.map((each) => make("li", {}, facts(each), ": ", verdict(each, context))),
            more,
          ),
        ),
    ];
  }

  function article(j, context) {
    const { texts, head, link, search, pinned } = context;
    const whole = j.shown && isWhole(j, texts);
    const shown = whole ? j.shown.map((id) => texts.get(id)) : [];
    const task = whole && !isPortfolio(j) && taskOf(texts.get(j.frame));
    const hits = search ? [viewer.hit(search)] : [];
    const quotes = [j, ...context.conflicts].flatMap((each) => shownView.quotations(prose(each.reply ?? ""), shown));
    const marks = [...hits, ...quotes];
    const { node: both, show } = sides(j, context, (position) => whole && shownView.draw(j, position, context, marks));
    const focus =
      j.anchors && j.models.includes(context.model)
        ? [{ pattern: new RegExp(`\\b${label(j, j.models.indexOf(context.model))}\\b`, "gi"), kind: "hit" }]
        : [];
    const { stretches, schema } = whole ? JSON.parse(texts.get(j.frame)) : {};
    const item =
      j.item_id &&
      make(
        "a",
        {
          href: `#${new URLSearchParams({ benchmark: j.benchmark, item: j.item_id })}`,
          title: "Every judgment of this item",
        },
        `${j.benchmark} ${j.item_id}`,
      );
    const facts = [
      make("a", { href: link({ id: j.id }), title: "A link to this judgment" }, j.id),
      item || j.domain,
      `judge ${j.judge}${j.answered_by ? `, ${j.answered_by}` : ""}`,
      j.kind,
      ...setting(j, context).slice(1),
      j.cost_usd !== null && `$${j.cost_usd.toFixed(4)}`,
      make(
        "a",
        { href: link({ beside: context.beside === j.id ? null : j.id }), className: "pin" },
        context.beside === j.id ? "Unpin" : "Pin beside the next",
      ),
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
      j.shown &&
        !whole &&
        make(
          "p",
          { className: "notice warning" },
          "This file had no room for the transcripts of this judgment.",
          seeView(),
        ),
      task && [
        make("h3", {}, "The task"),
        make("div", { className: "turn user" }, viewer.passage(task, hits, viewer.SHORT)),
      ],
      (whole || j.models.length > 1) && both,
      whole &&
        fold(
          "The whole request, exactly as sent",
          stretches.map((stretch, position) => stretch + (texts.get(j.shown[position]) ?? "")).join(""),
          "sent",
        ),
      j.reply && prose(j.reply) !== j.reply && fold("The reply, exactly as given", j.reply),
      schema && fold("The schema that the reply had to follow", JSON.stringify(schema, null, 2)),
    );
    node.dataset.id = j.id;

    // A quotation in the reply leads to its place in the transcript, and so does an address with its `quote`.
    function reveal(sought) {
      const place = () =>
        [...both.querySelectorAll("mark.quote")].find(({ keys }) => keys.some((key) => key && sought.includes(key)));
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

  return { article, conflictsOf };
})();
