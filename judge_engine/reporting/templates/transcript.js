// The transcript viewer, for any page. It needs transcript.css. Text enters the page only as text nodes.

/** An element. Children that are false, null or empty are left out, and arrays are flattened. */
function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const viewer = (() => {
  // The labels of transcripts/parts.py, each with its class and its heading.
  const KINDS = new Map([
    ["system", ["system", "System"]],
    ["instructions", ["system", "Instructions"]],
    ["user", ["user", "User"]],
    [
      "task as shown to this model; wording and option letters may differ between transcripts",
      ["user", "Task as shown to this model"],
    ],
    ["assistant reasoning", ["reasoning", "Reasoning"]],
    ["assistant", ["message", "Assistant"]],
    ["assistant tool call", ["call", "Tool call"]],
    ["tool output", ["output", "Tool output"]],
    ["tool error", ["error", "Tool error"]],
  ]);
  const LABEL = new RegExp(`(?:^|\\n\\n)\\[(?:sub-agent ([^\\]:\\n]+): )?(${[...KINDS.keys()].join("|")})\\]\\n`, "g");
  const CUT = { pattern: /\[… [\d,]+ characters cut …\]/g, kind: "cut" };
  // How many lines and characters of a block are shown before it folds.
  const SHORT = [8, 700];
  const LONG = [60, 6000];
  const CONTEXT = 160;
  const MOST_MARKS = 300;

  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

  /** A mark for each occurrence of `words`, in any case. */
  const hit = (words) => ({ pattern: new RegExp(literal(words), "giu"), kind: "hit" });

  /** A mark for a quoted passage, whatever its case, spacing and style of quotation marks. */
  function quote(passage, kind = "quote") {
    const source = literal(passage.trim().slice(0, 2000))
      .replace(/\s+/g, "\\s+")
      .replace(/['‘’]/g, "['‘’]")
      .replace(/["“”]/g, '\\\\?["“”]');
    return { pattern: new RegExp(source, "gi"), kind, key: passage };
  }

  /** The blocks of a rendered transcript, each with the `start` of its text. */
  function blocks(text) {
    const labels = [...text.matchAll(LABEL)];
    const before = text.slice(0, labels[0]?.index);
    const labelled = labels.map(({ 0: label, 1: agent, 2: name, index }, place) => {
      const [kind, heading] = KINDS.get(name);
      const start = index + label.length;
      return { kind, heading, agent, start, text: text.slice(start, labels[place + 1]?.index) };
    });
    return before ? [{ kind: "message", start: 0, text: before }, ...labelled] : labelled;
  }

  /** A mark has a `pattern`, or else a `start` and an `end` in a longer text, in which this one stands at `offset`. */
  function spansOf(text, marks, offset) {
    return marks.flatMap((mark) => {
      if (!mark.pattern)
        return mark.end > offset && mark.start < offset + text.length
          ? [{ start: mark.start - offset, end: mark.end - offset, mark }]
          : [];
      const spans = [];
      for (const found of text.matchAll(mark.pattern)) {
        if (spans.push({ start: found.index, end: found.index + found[0].length, mark }) === MOST_MARKS) break;
      }
      return spans;
    });
  }

  /** The nodes of `text` from `start` to `end`. Where spans overlap, a piece has the classes of all. */
  function marked(text, spans, start, end) {
    const inside = spans.filter((span) => span.start < end && span.end > start);
    const edges = [...new Set([start, end, ...inside.flatMap((span) => [span.start, span.end])])]
      .filter((at) => at >= start && at <= end)
      .sort((a, b) => a - b);
    return edges.slice(1).map((to, place) => {
      const piece = text.slice(edges[place], to);
      const marks = inside.filter((span) => span.start < to && span.end >= to).map((span) => span.mark);
      return marks.length
        ? make(
            "mark",
            { className: marks.map((mark) => mark.kind).join(" "), keys: marks.map((mark) => mark.key) },
            piece,
          )
        : piece;
    });
  }

  /** Text with its marks. Past `[lines, characters]` it folds, but for the marked passages and their surroundings. */
  function passage(text, marks = [], [lines, characters] = LONG, offset = 0) {
    const spans = spansOf(text, marks, offset);
    const node = make("div", { className: "text" });
    const head = text.slice(0, characters).split("\n").slice(0, lines).join("\n").length;
    const open = [
      [0, head],
      ...spans.map((span) => [span.start - CONTEXT, span.end + CONTEXT]).sort((a, b) => a[0] - b[0]),
      [text.length, text.length],
    ];
    // An edge must not part the halves of a character.
    const whole = (edge) => (text.codePointAt(edge - 1) > 0xffff ? edge + 1 : Math.min(edge, text.length));
    let from = 0;
    let to = 0;
    for (const [start, end] of open.map((edges) => edges.map(whole))) {
      if (start - to > 2 * CONTEXT) {
        const hidden = [to, start];
        const fold = make(
          "button",
          { className: "fold", type: "button" },
          `Show ${(start - to).toLocaleString("en")} more characters`,
        );
        fold.onclick = () => fold.replaceWith(...marked(text, spans, ...hidden));
        node.append(...marked(text, spans, from, to), fold);
        from = start;
      }
      to = Math.max(to, end);
    }
    node.append(...marked(text, spans, from, to));
    return node;
  }

  /** A transcript as `rendering.render` words it. `marks` come from `hit` and `quote`. `images` are `{at, node}`, each put under its block. */
  function transcript(text, marks = [], images = []) {
    const turns = blocks(text).map(({ kind, heading, agent, start, text }) =>
      make(
        "div",
        { className: `turn ${kind}${agent ? " delegated" : ""}` },
        heading && make("h4", {}, heading, agent && make("span", {}, ` · sub-agent ${agent}`)),
        passage(text, [CUT, ...marks], ["message", "reasoning", "user"].includes(kind) ? LONG : SHORT, start),
        images.filter(({ at }) => at > start && at <= start + text.length).map(({ node }) => node),
      ),
    );
    return make("div", { className: "transcript" }, turns);
  }

  return { transcript, passage, hit, quote, SHORT };
})();
