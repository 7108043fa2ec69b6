// The case × fault matrix of an audit, for routes and for questions.
(() => {
  const { h, words } = drivebench;
  const { badge } = drivebench.parts;
  const MARKS = new Map([
    ["caught", ["●", "it passes without the fault, and fails with it"]],
    ["missed", ["○", "the fault took effect, and it still passed"]],
    ["undecided", ["?", "its trials disagree, or were unscored"]],
    ["not_delivered", ["–", "the fault changed nothing"]],
    ["set_aside", ["×", "it fails without a fault"]],
  ]);

  /** A verdict in a sentence. */
  drivebench.auditStory = (row) =>
    row.verdict === "caught"
      ? `Caught${row.n_trials ? ` in ${row.n_failed} of ${row.n_trials} trials` : ""}` +
        (row.checks.length ? `, by ${row.checks.join(", ")}` : "") +
        (row.actor ? `; it hit ${row.actor}.` : ".")
      : `${words(row.verdict).replace(/^./, (first) => first.toUpperCase())}: ` +
        (row.reason?.replace(/^./, (first) => first.toLowerCase()) ?? `${MARKS.get(row.verdict)[1]}.`);

  /** Cases are {id, label?, about?, badges?}, verdicts rows of `audit_verdicts`, and `picked` one of them. */
  drivebench.auditMatrix = ({ faults, cases, verdicts, caseTitle, onpick, href, picked }) => {
    const byPair = new Map(verdicts.map((row) => [JSON.stringify([row.case_id, row.fault]), row]));
    const mark = (verdict, tag = "span", more = {}) =>
      h(tag, { class: `verdict ${verdict}`, ...more }, MARKS.get(verdict)[0]);

    function cell(id, fault) {
      const row = byPair.get(JSON.stringify([id, fault]));
      if (!row) return h("td");
      const title = `${id}, ${fault}. ${drivebench.auditStory(row)}`;
      if (!onpick) return h("td", null, mark(row.verdict, "span", { title, role: "img", "aria-label": title }));
      const onclick = (event) => {
        matrix.querySelector("[aria-pressed=true]")?.setAttribute("aria-pressed", false);
        event.currentTarget.setAttribute("aria-pressed", true);
        onpick(row);
      };
      const button = { type: "button", title, "aria-label": title, "aria-pressed": row === picked, onclick };
      return h("td", null, mark(row.verdict, "button", button));
    }

    const name = ({ id, label = id, about, badges = [] }) =>
      h(
        "th",
        { scope: "row" },
        href ? h("a", { href: href(id) }, label) : h("span", null, label),
        about && h("span", { class: "muted small" }, about),
        badges.map(([text, tone]) => badge(text, tone)),
      );
    const head = faults.map((fault) => h("th", { scope: "col" }, h("span", null, fault)));
    const rows = cases.map((one) =>
      h(
        "tr",
        null,
        name(one),
        faults.map((fault) => cell(one.id, fault)),
      ),
    );
    const matrix = h(
      "table",
      { class: "audit-matrix" },
      h("thead", null, h("tr", null, h("th", { scope: "col" }, caseTitle), head)),
      h("tbody", null, rows),
    );
    const legend = [...MARKS].map(([verdict, [, title]]) =>
      h("span", { class: "audit-key small", title }, mark(verdict), words(verdict)),
    );
    return h(
      "div",
      { class: "stack" },
      h("div", { class: "row" }, legend),
      h("div", { class: "scroll" }, matrix),
    );
  };
})();
