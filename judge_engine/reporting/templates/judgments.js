// The filters and the list. The address is the only state, so Back, reload and a copied link all keep it.
(() => {
  const PAGE = 100;
  const MOST_RELATED = 500;
  const MOST_CONFLICTS = 8;
  const TYPING_MS = 200;
  const $ = (selector) => document.querySelector(selector);
  const { head } = source;
  const menus = new Map(head.menus);
  const form = $("#filters");
  const fields = [...form.elements];
  const ONLY = new Map([
    ["rare", "Rarer answers"],
    ["lowest", "Lowest scores first"],
    ["highest", "Highest scores first"],
    ["disputed", "Disputed"],
    ["orders", "Orders disagree"],
    ["invented", "Invented quotations"],
    ["failed", "Failed"],
  ]);
  let listed = null;
  let limit = PAGE;
  let first = null;
  let turn = 0;
  let typing = null;
  let drawn = null;

  /** The address's fields. One that is a bare id, as in `#main-12`, names that judgment. */
  function state() {
    const hash = location.hash.slice(1);
    return Object.fromEntries(
      [...new URLSearchParams(hash && !hash.includes("=") ? `id=${hash}` : hash)].filter(([, value]) => value),
    );
  }
  const address = (given) => `#${new URLSearchParams(Object.entries(given).filter(([, value]) => value))}`;
  const filtersOf = (given) => Object.fromEntries(fields.map(({ name }) => [name, given[name]]));

  /** The terms that browser/index.py defines. The first gives the list its order. */
  function termsOf({ only, model, outcome, criterion, label, ...rest }) {
    const narrowed = (name) =>
      criterion && !["orders", "invented", "failed"].includes(name) ? `${name}:${criterion}` : name;
    const plain = ["domain", "period", "benchmark", "judge", "variant", "kind", "verdict", "failure", "item"];
    const others = [
      [outcome ?? "model", model],
      [narrowed("label"), label],
      ...plain.map((name) => [name, rest[name]]),
    ];
    return [
      ...(only ? [[narrowed(only), ""]] : []),
      ...(model || only ? [] : [["all", ""]]),
      ...others.filter(([, value]) => value),
    ];
  }

  /** A menu's values, each with its words. */
  function choices(name, { model, criterion }) {
    const { compare } = new Intl.Collator("en", { numeric: true });
    const plain = (values) =>
      [...new Set(values)]
        .filter(Boolean)
        .sort(compare)
        .map((value) => [value, value]);
    const several = (values) => (values.length > 1 ? values : []);
    const criteria = head.criteria.map(([each]) => each);
    switch (name) {
      case "outcome":
        return model && head.most_ranked
          ? [
              ["won", "This model won"],
              ["lost", "This model lost"],
            ]
          : [];
      case "criterion":
        return several(criteria.map((each) => [each, each]));
      case "label":
        return plain((criterion ? [criterion] : criteria).flatMap((each) => menus.get(`label:${each}`) ?? []));
      case "only":
        return [...ONLY].filter(([only]) => head.filters.includes(termsOf({ only, criterion })[0][0]));
      case "verdict":
        return head.most_ranked
          ? [...[...LETTERS.slice(0, head.most_ranked)].map((each) => [each, `${each} wins`]), ["tie", "Tie"]]
          : [];
      case "failure":
        return plain(menus.get(name));
      default:
        return several(plain(menus.get(name)));
    }
  }

  /** A menu that would change nothing is hidden. A value that the run lacks is shown, as the reason for an empty list. */
  function drawFilters(given) {
    for (const field of fields) {
      const value = given[field.name] ?? "";
      if (field.options) {
        const own = choices(field.name, given);
        if (value && !own.some(([each]) => each === value)) own.push([value, value]);
        field.replaceChildren(new Option("All", ""), ...own.map(([each, words]) => new Option(words, each)));
        field.parentElement.hidden = !own.length;
      }
      if (field.value.trim() !== value) field.value = value;
      field.classList.toggle("set", Boolean(value));
    }
    $("#clear").hidden = !fields.some((field) => field.value);
  }

  function drawList({ count, judgments, searched, outside, exact }, given) {
    $("#count").textContent =
      `${number(count)} of ${number(source.held)} judgments${searched === null ? "" : " so far"}`;
    Object.assign($("progress"), { hidden: searched === null, value: searched ?? 1 });
    const more = exact
      ? `${number(outside)} more ${outside === 1 ? "lies" : "lie"}`
      : `Up to ${number(outside)} more may lie`;
    $("#outside").hidden = !outside;
    $("#outside").replaceChildren(`${more} outside this file.`, ...seeView());
    $("#list").replaceChildren(
      ...judgments.map((j) => make("li", {}, make("a", { judgment: j.id }, brief.line(j, { ...given, head, menus })))),
    );
    $("#more").hidden = judgments.length >= count;
    first = {
      id: judgments[0]?.id,
      none: searched !== null ? "Searching…" : outside ? "This file holds none that match." : "No judgment matches.",
    };
  }

  /** One judgment, with the others on the same transcripts. */
  async function article(id, given, pinned) {
    const {
      judgments: [j],
      texts,
    } = await source.read([id]);
    if (!j)
      return make(
        "article",
        {},
        make(
          "p",
          { className: "muted" },
          source.held < head.total ? [`This file does not hold ${id}.`, seeView()] : `The run has no judgment ${id}.`,
        ),
      );
    const same = await source.list({ terms: [["subject", j.subject]], limit: MOST_RELATED });
    const related = same.judgments.filter((each) => each.id !== id);
    const opposed = judgmentView.conflictsOf(j, related, { ...given, head }).slice(0, MOST_CONFLICTS);
    const conflicts = opposed.length ? (await source.read(opposed.map((each) => each.id))).judgments : [];
    const link = (changes) => address({ ...given, id: given.id ?? first.id, quote: null, ...changes });
    const unlisted = same.count + same.outside - 1 - related.length;
    return judgmentView.article(j, {
      ...given,
      pair: pinned ? null : given.pair,
      head,
      menus,
      texts,
      related,
      conflicts,
      unlisted,
      link,
      pinned,
    });
  }

  async function drawJudgment(given, current) {
    const id = given.id ?? first.id;
    const key = address({ ...given, id, none: !id && first.none });
    for (const link of $("#list").querySelectorAll("a")) {
      link.href = address({ ...given, id: link.judgment, pair: null, quote: null });
      link.ariaCurrent = link.judgment === id ? "true" : null;
    }
    if (key === drawn) return;
    const chosen = id ? article(id, given, false) : make("p", { className: "muted" }, first.none);
    const articles = await Promise.all(
      given.beside && given.beside !== id ? [article(given.beside, given, true), chosen] : [chosen],
    );
    if (!current()) return;
    const moved = !$(`#reading article[data-id="${CSS.escape(id)}"]`);
    $("#reading").replaceChildren(...articles);
    drawn = key;
    if (moved && $(".panes").getBoundingClientRect().top < 0) $(".panes").scrollIntoView();
    articles.at(-1).onshown?.();
  }

  /** Draws what the address says. A later call overtakes one that still waits for the server. */
  async function draw() {
    const given = state();
    const own = ++turn;
    const current = () => own === turn;
    const filters = address(filtersOf(given));
    $(".panes").ariaBusy = "true";
    $("#trouble").hidden = true;
    drawFilters(given);
    if (listed?.filters !== filters) [limit, $(".rows").scrollTop] = [PAGE, 0];
    try {
      do {
        if (listed?.filters !== filters || listed.limit !== limit || !listed.done) {
          const found = await source.list({ terms: termsOf(given), search: given.search, limit });
          if (!current()) return;
          listed = { filters, limit, done: found.searched === null };
          drawList(found, given);
        }
        await drawJudgment(given, current);
        if (current()) $(".panes").ariaBusy = "false";
      } while (current() && !listed.done);
    } catch (error) {
      Object.assign($("#trouble"), { hidden: false, textContent: error.message });
      $(".panes").ariaBusy = "false";
    }
  }

  /** The letters of one word make one step of the history. */
  function refilter({ name }) {
    const given = {
      ...Object.fromEntries(fields.map((field) => [field.name, field.options ? field.value : field.value.trim()])),
      beside: state().beside,
    };
    if (name === "criterion") {
      if (!choices("label", given).some(([value]) => value === given.label)) given.label = "";
      if (!choices("only", given).some(([value]) => value === given.only)) given.only = "";
    }
    if (!given.model) given.outcome = "";
    const typed = ["search", "item"].includes(name) ? name : null;
    history[typed && history.state === typed ? "replaceState" : "pushState"](typed, "", address(given));
    draw();
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    turn += 1;
    $(".panes").ariaBusy = "true";
    if (target.options) refilter(target);
    else typing = setTimeout(refilter, TYPING_MS, target);
  });
  $("#more").addEventListener("click", () => {
    limit += PAGE;
    draw();
  });
  addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
    if (target.matches("input, select") || ctrlKey || metaKey || altKey) return;
    const row = $("#list [aria-current]")?.parentElement;
    const next = (key === "j" ? row?.nextSibling : key === "k" ? row?.previousSibling : null)?.firstChild;
    next?.focus();
    next?.click();
  });
  addEventListener("hashchange", draw);
  draw();
})();
