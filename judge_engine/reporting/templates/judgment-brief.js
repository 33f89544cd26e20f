// A judgment in a few words, as in a line of the list. It needs transcript.js.

const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const number = (value) => value.toLocaleString("en");
const seeView = () => [" ", make("code", {}, "judge-engine view DIR"), " shows the whole run."];
const pageData = () =>
  document
    .getElementById("data")
    .textContent.trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const fromColumns = (columns) =>
  columns.id.map((_, row) => Object.fromEntries(Object.keys(columns).map((name) => [name, columns[name][row]])));

// Each function takes the judgment `j` and its context: the address's fields, and what the page knows of the run.
const brief = (() => {
  const positions = (j) => j.models.map((_, position) => position);
  const isPortfolio = (j) => j.kind === "portfolio";
  const isStep = (j) => j.kind === "part" || j.kind === "merge";
  const capability = (j, position) => j.anchors?.[position] ?? j.estimates?.[position] ?? -Infinity;
  const bestFirst = (j) =>
    positions(j).sort((a, b) => (j.ranks ? j.ranks[a] - j.ranks[b] : capability(j, b) - capability(j, a) || 0));
  const isChosen = (j, position) =>
    j.ranks && j.ranks[position] === Math.min(...j.ranks) && j.ranks[position] < Math.max(...j.ranks);
  const between = (nodes, separator) => nodes.filter(Boolean).map((node, place) => [place ? separator : "", node]);
  const muted = (...children) => make("span", { className: "muted" }, children);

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
    return j.anchors[position] !== null
      ? `known to be ${j.anchors[position]}`
      : j.estimates[position] === null
        ? "not estimated"
        : `estimated ${j.estimates[position]}`;
  }

  function name(j, position, { model, head }) {
    const attempt = head.retried && j.attempts?.[position];
    return [
      make("span", { className: j.models[position] === model ? "model focus" : "model" }, j.models[position]),
      attempt && muted(` attempt ${attempt}`),
    ];
  }

  /** The answers by name. The criterion in focus comes first. */
  function answers(j, { head, criterion }) {
    const named = j.answers
      .map((answer, place) => [head.criteria[place]?.[0], answer])
      .sort((a, b) => (b[0] === criterion) - (a[0] === criterion));
    return between(
      named.map(([each, answer]) =>
        make(
          "span",
          { className: each === criterion ? "answered focus" : "answered" },
          each && muted(`${each} `),
          answer,
        ),
      ),
      " ",
    );
  }

  function verdict(j, context) {
    if (j.failure) return make("span", { className: "failed" }, `Failed: ${j.failure}`);
    if (j.answers) return answers(j, context);
    if (isStep(j)) return j.kind === "part" ? `notes on part ${j.part}` : `notes condensed from part ${j.part} on`;
    if (j.anchors)
      return j.models.includes(context.model)
        ? standing(j, j.models.indexOf(context.model))
        : `${j.estimates.filter((value) => value !== null).length} estimated`;
    if (!j.ranks) return j.kind;
    return bestFirst(j).map((position, place, order) => [
      place && (j.ranks[position] === j.ranks[order[place - 1]] ? " = " : " > "),
      name(j, position, context),
    ]);
  }

  /** Who was judged, where the verdict does not say. */
  function subject(j, context) {
    if (isPortfolio(j))
      return j.models.includes(context.model)
        ? name(j, j.models.indexOf(context.model), context)
        : `Portfolios of ${j.models.length} models`;
    return j.ranks
      ? null
      : between(
          positions(j).map((position) => name(j, position, context)),
          ", ",
        );
  }

  const reason = (j, { model }) => j.anchors && j.reasons[j.models.indexOf(model)];

  /** What tells a judgment from others of its item. */
  function setting(j, { menus }) {
    const varies = (each) => menus.get(each).filter(Boolean).length > 1;
    return [
      varies("judge") && `judge ${j.judge}`,
      j.variant !== "full" && j.variant,
      varies("period") && j.period,
      j.repeat && `repeat ${j.repeat + 1}`,
    ];
  }

  /** Names are long, so a ranking takes two lines: the best, and the other of a pair or the model in focus. */
  function rankingLines(j, context) {
    const order = bestFirst(j);
    const focus = j.models.indexOf(context.model);
    const other = focus < 0 || focus === order[0] ? order[1] : focus;
    const place = (position) =>
      muted(
        order.length > 2
          ? `${j.ranks[position]} of ${order.length} `
          : j.ranks[0] === j.ranks[1]
            ? "tie "
            : position === other
              ? "lost "
              : "won ",
      );
    return [
      make("strong", {}, place(order[0]), name(j, order[0], context)),
      make("span", {}, place(other), name(j, other, context)),
    ];
  }

  function line(j, context) {
    const facts = [`${j.benchmark} ${j.item_id}`.trim() || j.domain, ...setting(j, context), j.id];
    const said = j.ranks
      ? rankingLines(j, context)
      : [make("strong", {}, subject(j, context)), make("span", {}, verdict(j, context))];
    return [
      said,
      reason(j, context) && make("span", { className: "reason" }, reason(j, context)),
      muted(between(facts, " · ")),
    ];
  }

  return {
    line,
    positions,
    isPortfolio,
    isStep,
    capability,
    bestFirst,
    isChosen,
    between,
    muted,
    label,
    badge,
    standing,
    name,
    verdict,
    subject,
    reason,
    setting,
  };
})();
