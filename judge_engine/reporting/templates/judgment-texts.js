// What a judge was shown: a transcript, a part of one, the findings on its parts, or a portfolio. It needs transcript.js.

const taskOf = (frame) =>
  JSON.parse(frame)
    .stretches.join("")
    .match(/<task-[0-9a-f]{8}>\n([^]*)\n<\/task-[0-9a-f]{8}>/)?.[1];
const isWhole = (j, texts) => !j.shown || [j.frame, ...j.shown].every((id) => texts.has(id));

const shownView = (() => {
  const SEALED = /^<(transcript-[0-9a-f]{8})>\n([^]*)\n<\/\1>$/;
  const FINDING = /(?:^|\n\n)\[notes on (parts? [\d to]+)\]\n<(notes-[0-9a-f]{8})>\n([^]*?)\n<\/\2>/g;
  const ATTEMPT = /(?:^|\n\n)\[(task \d+|attempt \d+[^\]\n]*)\]\n/;
  const QUOTED = /“([^”]+)”|"([^"]+)"|`([^`]+)`|‘([^\n]+?)’(?!\w)|(?<!\w)'([^\n]+?)'(?!\w)|^> ?(.+)/gm;
  const SHORTEST_QUOTE = 10;
  const MOST_QUOTES = 100;

  const unsealed = (text) => text.match(SEALED)?.[2] ?? text;

  /** Marks for the passages that a reply puts in quotation marks and that one of the texts holds. */
  function quotations(reply, texts) {
    const passages = [...reply.matchAll(QUOTED)].flatMap((found) =>
      found
        .slice(1)
        .find(Boolean)
        .split(/\[?(?:…|\.\.\.)\]?/),
    );
    const trimmed = passages
      .map((each) => each.replace(/^[\s"“]+|[\s.,;"”]+$/g, ""))
      .filter((each) => each.length >= SHORTEST_QUOTE);
    const marks = [...new Set(trimmed)].slice(0, MOST_QUOTES).map((each) => viewer.quote(each));
    return marks.filter(({ pattern }) => texts.some((text) => text.search(pattern) >= 0));
  }

  /** The pairs of a heading and a text in a portfolio, or in its list of tasks. */
  function sections(text) {
    const [, ...rest] = text.split(ATTEMPT);
    return rest.flatMap((heading, at) => (at % 2 ? [] : [[heading, rest[at + 1]]]));
  }

  const notes = (heading, text, marks) =>
    make("div", { className: "turn finding" }, make("h4", {}, heading), viewer.passage(text, marks));

  /** One without tasks holds notes in place of attempts. */
  function portfolio(text, tasks, marks) {
    return sections(text).map(([heading, own]) =>
      make(
        "details",
        { open: true, className: "attempt" },
        make("summary", {}, heading),
        tasks.has(heading) &&
          make(
            "div",
            { className: "turn user" },
            make("h4", {}, "Task"),
            viewer.passage(tasks.get(heading), marks, viewer.SHORT),
          ),
        tasks.size ? viewer.transcript(own, marks) : notes("The judge's notes", own, marks),
      ),
    );
  }

  /** The text at a position of `j`. Stored offsets count characters from the opening tag, and JavaScript counts halves. */
  function draw(j, position, { texts, conflicts }, marks) {
    const sealed = texts.get(j.shown[position]);
    const text = unsealed(sealed);
    if (j.kind === "portfolio") return portfolio(text, new Map(sections(taskOf(texts.get(j.frame)) ?? "")), marks);
    let characters;
    const offset = (at) => (characters ??= [...sealed]).slice(0, at).join("").length - sealed.indexOf("\n") - 1;
    const found = [j, ...conflicts.filter((other) => other.shown[0] === j.shown[0])].flatMap(
      ({ id, quotes }) => quotes?.filter(({ shown_in }) => shown_in === id) ?? [],
    );
    const checked = found.map(({ quote, start, end }) => ({
      kind: "quote",
      key: quote,
      start: offset(start),
      end: offset(end),
    }));
    const images = JSON.parse(texts.get(j.layout) ?? '{"images": []}').images.map(([at, name]) => ({
      at: offset(at),
      node: texts.has(name)
        ? make("img", { src: texts.get(name), alt: "An image that the judge was sent" })
        : make("p", { className: "muted" }, "The judge was sent an image that this page lacks."),
    }));
    const findings = j.parts && j.kind !== "part" ? [...text.matchAll(FINDING)] : [];
    const node = viewer.transcript(text.slice(0, findings[0]?.index), [...marks, ...checked], images);
    node.append(...findings.map(([, on, , own]) => notes(`The judge's notes on ${on}`, own, marks)));
    return node;
  }

  return { draw, quotations };
})();
