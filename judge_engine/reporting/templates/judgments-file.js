// The judgments that this file holds. It answers as judgments-served.js does.
const source = (() => {
  const [head, { columns, terms }, ...parts] = pageData();
  const judgments = fromColumns(columns);
  const texts = new Map(parts.flat());
  const [byRow, byId] = ["row", "id"].map((name) => new Map(judgments.map((j) => [j[name], j])));
  const known = new Map(terms.map(([name, value, total, rows]) => [JSON.stringify([name, value]), { total, rows }]));

  /** An item that the file lacks altogether was not counted, so any judgment outside may have it. */
  const lookUp = (term) => known.get(JSON.stringify(term)) ?? { total: term[0] === "item" ? Infinity : 0, rows: [] };

  function searcher(words) {
    const { pattern } = viewer.hit(words);
    const seen = new Map();
    const holds = (text) => (text ?? "").search(pattern) >= 0;
    // A text is searched once, however many judgments share it.
    const inText = (id, part) => texts.has(id) && (seen.get(id) ?? seen.set(id, holds(part(texts.get(id)))).get(id));
    return (j) =>
      j.id === words ||
      holds(j.reply) ||
      holds(j.detail) ||
      j.shown?.some((id) => inText(id, String)) ||
      inText(j.frame, taskOf);
  }

  /** `outside` is the most that can match beyond this file, and `exact` whether just so many do. */
  async function list({ terms, search, limit }) {
    const found = terms.map(lookUp);
    const others = found.slice(1).map(({ rows }) => new Set(rows));
    const having = found[0].rows.filter((row) => others.every((rows) => rows.has(row))).map((row) => byRow.get(row));
    const matching = search ? having.filter(searcher(search)) : having;
    const unsearched = search
      ? having.filter((j) => !isWhole(j, texts)).length - matching.filter((j) => !isWhole(j, texts)).length
      : 0;
    const beyond = found.map(({ total, rows }) => total - rows.length);
    const lacking = head.total - judgments.length;
    const exact = !search && beyond.every(Number.isFinite) && beyond.filter((count) => count < lacking).length < 2;
    return {
      count: matching.length,
      judgments: matching.slice(0, limit),
      searched: null,
      outside: Math.min(...beyond) + unsearched,
      exact,
    };
  }

  const read = async (ids) => ({ judgments: ids.map((id) => byId.get(id)).filter(Boolean), texts });

  return { head, list, read, held: judgments.length };
})();
