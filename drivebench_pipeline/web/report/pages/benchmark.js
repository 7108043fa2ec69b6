(() => {
  const { h, charts, filters, words } = drivebench;
  const {
    DIMENSIONS,
    NONE,
    a,
    badge,
    card,
    count,
    dollars,
    fullName,
    groupBy,
    heading,
    meaning,
    naturally,
    note,
    paged,
    percent,
    plural,
    prose,
    samplesTile,
    table,
    tiles,
  } = drivebench.parts;
  const COLOURS = 8;
  const MEASURED_ON = new Map([
    ["longest_option", ["questions", { answer_format: "mcq" }]],
    ["share_kept", ["dropped"]],
    ["rungs_kept", ["dropped"]],
  ]);

  function checks({ summary, link }) {
    const verdict = ({ passed, blocking, chance }) =>
      passed === null
        ? badge("cannot tell", "warn")
        : passed
          ? badge("passed", "good")
          : badge(blocking ? "failed" : chance === null ? "missed" : "above chance", blocking ? "bad" : "warn");
    const rows = summary.benchmark_checks.map((check) => [
      [h("strong", null, words(check.name)), note(prose(check.detail))],
      verdict(check),
      ...[percent(check.value), percent(check.chance), count(check.n)].map((text) =>
        text === "–" ? text : a(link(...(MEASURED_ON.get(check.name) ?? ["questions"])), text),
      ),
    ]);
    const columns = [
      ["Check", "question"],
      "Result",
      ...["Value", "Chance", "Questions"].map((title) => [title, "number"]),
    ];
    return (
      rows.length > 0 && card("Can it be answered without looking?", null, table(columns, rows, "checks"))
    );
  }

  function composition({ link, summary }, index) {
    return [...DIMENSIONS, ["correct_answer", "Correct answer"]].map(([column, title]) => {
      const groups = [...groupBy(index.questions, (q) => String(q[column] ?? NONE))].sort(([x], [y]) =>
        naturally(x, y),
      );
      const isAnswer = column === "correct_answer";
      const rows = groups.map(([value, questions]) => ({
        label: isAnswer ? value : fullName(summary, column, value),
        n: questions.length,
        href: link("questions", { [isAnswer ? "truth" : column]: value }),
        title: meaning(summary, column, value),
      }));
      return groups.some(([value]) => value !== NONE) && card(title, null, charts.bars(rows));
    });
  }

  function clusters({ link }, samples) {
    const placed = samples.filter((sample) => sample.map_x !== null);
    const families = [...groupBy(placed, (sample) => sample.family)].sort(
      ([, x], [, y]) => y.length - x.length,
    );
    const series = (i) => `series-${i < COLOURS ? i : "none"}`;
    const points = families.flatMap(([, members], i) =>
      members.map((s) => ({
        x: s.map_x,
        y: s.map_y,
        classes: `${series(i)} ${s.selected ? "" : "hollow"}`,
        href: link("sample", { scene: s.scene_id, sample: s.sample_id }),
        title: `${s.scene_id} ${s.sample_id}: ${s.family_label}`,
      })),
    );
    const rows = families.map(([family, members], i) => [
      h("span", { class: `swatch ${series(i)}` }, `${family}: ${members[0].family_label}`),
      a(link("scenes", { family, show: "selected" }), count(members.filter((s) => s.selected).length)),
      a(link("scenes", { family }), count(members.length)),
    ]);
    const legend = h(
      "div",
      { class: "tall" },
      table(["Family", ["Selected", "number"], ["Samples", "number"]], rows, "compact"),
    );
    const about =
      "Samples with similar graphs and surroundings lie close together. Hollow ones were not selected.";
    return (
      placed.length > 0 &&
      card("Cluster map", about, h("div", { class: "grid" }, charts.scatter(points, "Cluster map"), legend))
    );
  }

  function coverage({ link }, rows) {
    const to = (row, text, show) => a(link("scenes", { facet: `${row.dimension}: ${row.value}`, show }), text);
    const cells = (row) => [
      words(row.dimension),
      row.value,
      [to(row, count(row.n_selected), "selected"), " of ", to(row, count(row.n_samples))],
      to(row, percent(row.share, 0), "selected"),
    ];
    const columns = ["By", "Value", ["Selected", "number"], ["Share", "number"]];
    return (
      rows.some((row) => row.n_selected < row.n_samples) &&
      card(
        "What the selection keeps",
        null,
        h("div", { class: "tall" }, table(columns, rows.map(cells), "compact")),
      )
    );
  }

  function spending({ summary: { costs }, link }) {
    const to = (paid, text) => (paid.for_answers ? a(link("questions", { model: paid.model }), text) : text);
    const cells = (paid) => [
      words(paid.stage),
      paid.model,
      to(paid, count(paid.n_requests)),
      paid.n_unpriced === paid.n_requests
        ? "no price"
        : [to(paid, dollars(paid.cost_usd)), paid.n_unpriced > 0 && note(`${count(paid.n_unpriced)} unpriced`)],
    ];
    const columns = ["Stage", ["Model", "name"], ["Requests", "number"], ["Cost", "number"]];
    return costs.length > 0 && card("Spending", null, table(columns, costs.map(cells), "compact"));
  }

  /** Each message once, with what it was said of. An item that starts with a sample leads to it. */
  function problems({ link }, samples, { problems: rows, n_problems: n }) {
    const known = new Set(samples.map((sample) => `${sample.scene_id}/${sample.sample_id}`));
    const place = ({ model, item }) => {
      const [scene, sample, question] = (item ?? "").split("/");
      const text = [model, item].filter(Boolean).join(" · ");
      return note(known.has(`${scene}/${sample}`) ? a(link("sample", { scene, sample, question, model }), text) : text);
    };
    const cells = (same) => [
      badge(same[0].severity, same[0].severity === "error" ? "bad" : "warn"),
      [
        prose(same[0].message),
        same.length === 1
          ? place(same[0])
          : h("details", null, h("summary", { class: "small" }, plural(same.length, "item")), same.map(place)),
      ],
    ];
    const groups = [...groupBy(rows, (p) => `${p.severity} ${p.message}`).values()];
    const about = rows.length < n && `The first ${rows.length}; the problems table has them all.`;
    return (
      n > 0 &&
      card(
        plural(n, "problem"),
        about,
        h("div", { class: "tall" }, table(["Severity", ["Message", "question"]], groups.map(cells), "list problems")),
      )
    );
  }

  drivebench.page({
    id: "benchmark",
    title: "Benchmark",
    order: 6,
    async render(context) {
      const { summary, link, load } = context;
      const [index, scenes, leftOut] = await Promise.all([
        filters.loadIndex(context),
        load("scenes"),
        load("left_out"),
      ]);
      const reasons = [...groupBy(leftOut.dropped, (row) => row.reason)].map(([reason, rows]) => ({
        label: words(reason),
        n: rows.length,
        href: link("dropped", { reason }),
      }));
      return [
        heading(
          "The benchmark",
          summary.datasets.length > 0 &&
            `Made from ${summary.datasets.join(" and ")}, whose terms of use cover this report's scenes.`,
        ),
        tiles(
          [
            count(summary.n_questions),
            `questions, of ${plural(summary.n_candidates, "candidate")}`,
            link("questions"),
          ],
          samplesTile(context),
          [count(summary.n_graphs), "graphs in use", link("scenes", { show: "in_use" })],
          [count(summary.n_verified), "of them verified", link("scenes", { show: "verified" })],
        ),
        checks(context),
        clusters(context, scenes.samples),
        h(
          "div",
          { class: "columns narrow" },
          composition(context, index),
          reasons.length > 0 && card("Dropped candidates", null, charts.bars(reasons)),
        ),
        coverage(context, scenes.coverage),
        spending(context),
        problems(context, scenes.samples, leftOut),
      ];
    },
  });

  drivebench.page({
    id: "dropped",
    title: "Dropped candidates",
    under: "benchmark",
    async render(context) {
      const rows = (await context.load("left_out")).dropped.filter(
        (row) => row.reason === (context.params.reason ?? row.reason),
      );
      const cells = (row) => [
        [
          a(
            context.link("sample", { scene: row.scene_id, sample: row.sample_id }),
            row.question ?? row.question_id,
          ),
          note(row.detail),
        ],
        words(row.reason),
      ];
      const list = (page) => table([["Candidate", "question"], "Reason"], page.map(cells), "list");
      return [
        heading(plural(rows.length, "dropped candidate"), "No model is asked these."),
        card(null, null, paged(context, rows, 50, list)),
      ];
    },
  });
})();
