// Every judgment of the run, from `judge-engine view`.
const source = (() => {
  const [head] = pageData();

  async function ask(path, body) {
    const reply = await fetch(path, { method: "POST", body: JSON.stringify(body) }).catch(() => {
      throw new Error("The server has stopped. Start judge-engine view again, and open the address that it prints.");
    });
    if (!reply.ok) throw new Error(await reply.text());
    const { columns, texts, ...rest } = await reply.json();
    return { outside: 0, ...rest, judgments: fromColumns(columns), texts: new Map(texts) };
  }

  return { head, list: (query) => ask("list", query), read: (ids) => ask("judgments", ids), held: head.total };
})();
