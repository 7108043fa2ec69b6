(() => {
  const { h, replace, charts, filters } = drivebench;
  const {
    FAILURES,
    NONE,
    a,
    badge,
    byRank,
    card,
    choice,
    count,
    groupBy,
    heading,
    mean,
    metres,
    modelName,
    naturally,
    note,
    paged,
    percent,
    plural,
    table,
    titleOf,
  } = drivebench.parts;
  const AXES = [
    ["QA accuracy", (tick) => percent(tick, 0)],
    ["ADE on the logged path (m)", String],
  ];
  const BAND = [
    ["in_band", "In band"],
    ["right_way", "Right way"],
  ];
  const kindName = ({ task, rung, frame }) =>
    task === "bte"
      ? "The logged path"
      : `Counterfactual paths${(rung ?? NONE) === NONE ? "" : `, rung ${rung}`}${frame ? `, from ${frame}` : ""}`;
  const sampleOf = (row) => JSON.stringify([row.scene_id, row.sample_id]);

  function board({ link }, rows) {
    const blind = rows.find((row) => row.baseline && row.model === "constant_velocity")?.penalised_ade_m;
    const plot = charts.intervals(
      [0, ...rows.flatMap((row) => [row.penalised_ade_m, row.ci_high_m])],
      String,
      blind,
    );
    const shares = BAND.filter(([name]) => rows.some((row) => (row[name] ?? null) !== null));
    const cells = (row) => {
      const { model, task, rung, frame } = row;
      const to = (text, status) => a(link("paths", { model, task, rung: rung ?? NONE, frame, status }), text);
      const interval =
        row.ci_low_m !== null && note(to(`${row.ci_low_m.toFixed(2)}–${row.ci_high_m.toFixed(2)}`));
      return [
        row.rank ?? "–",
        [
          modelName(model, row),
          !row.baseline &&
            !row.partial &&
            row.penalised_ade_m >= blind &&
            badge("does not beat constant velocity", "bad"),
        ],
        [h("strong", null, to(metres(row.penalised_ade_m))), interval],
        plot.draw(row.penalised_ade_m, row.ci_low_m, row.ci_high_m, row.partial ? "warn" : "accent"),
        to(metres(row.ade_m), "ok"),
        to(metres(row.fde_m), "ok"),
        ...shares.map(([name]) => to(percent(row[name]))),
        [
          to(`${count(row.n_scored)} of ${count(row.n)}`, "ok"),
          [...FAILURES]
            .filter(([status]) => row[`n_${status}`])
            .map(([status, word]) => note(to(`${count(row[`n_${status}`])} ${word}`, status))),
        ],
      ];
    };
    const columns = [
      ["#", "rank"],
      "Model",
      ["Penalised ADE", "number"],
      [plot.axis, "plot"],
      ...["ADE", "FDE", ...shares.map(([, title]) => title), "Scored"].map((title) => [title, "number"]),
    ];
    return card(
      kindName(rows[0]),
      null,
      table(columns, rows.sort(byRank).map(cells), "leaderboard"),
      rows.flatMap((row) => row.flag_notes).map((text) => note(text)),
    );
  }

  const correlation = ({ summary, link }, across, model) =>
    summary.correlations
      .filter((c) => c.across === across && c.model === model && c.task === "bte")
      .map((c) =>
        note(
          `${c.method === "pearson" ? "Pearson" : "Spearman"} `,
          a(
            model ? link("paths", { model, task: "bte", status: "ok" }) : link("leaderboard"),
            `${c.coefficient.toFixed(2)} over ${count(c.n)} ${across}`,
          ),
          c.ci_low === null
            ? ", too few for an interval."
            : `, 95 % interval ${c.ci_low.toFixed(2)} to ${c.ci_high.toFixed(2)}.`,
          c.partial && [" ", badge("partial", "warn")],
        ),
      );

  function acrossModels({ summary, link }, both) {
    const points = both.map(([{ model, accuracy, baseline, partial }, { ade_m }]) => ({
      x: accuracy,
      y: ade_m,
      label: partial ? `${titleOf(model)} (partial)` : titleOf(model),
      classes: baseline || partial ? "series-none" : "series-0",
      href: link("paths", { model, task: "bte" }),
      title: `${titleOf(model)}: ${percent(accuracy)}, ${metres(ade_m)}`,
    }));
    const about =
      "Each point is a model. Baselines and partial results are grey. They are left out of the correlation.";
    return card(
      "Do better answers go with better paths?",
      about,
      charts.scatter(points, "Models", ...AXES),
      correlation({ summary, link }, "models", null),
    );
  }

  async function acrossSamples(context, models) {
    const [index, { scores }] = await Promise.all([filters.loadIndex(context), context.load("trajectories")]);
    const [asked, chart] = [groupBy(index.questions, sampleOf), h("div")];
    const draw = (model) => {
      const scored = scores.filter((row) => row.model === model && row.task === "bte" && row.status === "ok");
      const points = scored.flatMap((row) => {
        const { n, nCorrect } = filters.tally(index, model, asked.get(sampleOf(row)) ?? []);
        const href = context.link("sample", {
          scene: row.scene_id,
          sample: row.sample_id,
          question: row.question_id,
          model,
        });
        const title = `${row.scene_id} ${row.sample_id}: ${nCorrect} of ${n}, ${metres(row.ade_m)}`;
        return n ? [{ x: nCorrect / n, y: row.ade_m, href, title, classes: "series-0" }] : [];
      });
      replace(
        chart,
        charts.scatter(points, "Samples", ...AXES),
        correlation(context, "samples", model),
      );
    };
    const chosen = context.params.model ?? models[0];
    draw(chosen);
    const menu = choice(
      "Model",
      models.map((model) => [model, titleOf(model)]),
      chosen,
      (model) => {
        context.remember({ model });
        draw(model);
      },
    );
    return card("Answers and paths within one model", "Each point is a sample.", h("div", { class: "row" }, menu), chart);
  }

  drivebench.page({
    id: "trajectories",
    title: "Trajectories",
    order: 4,
    async render(context) {
      const { leaderboard, trajectory_leaderboard: rows } = context.summary;
      const kinds = [...groupBy(rows, kindName)].sort(([x], [y]) => naturally(y[0], x[0]) || naturally(x, y));
      const both = [...leaderboard]
        .sort(byRank)
        .map((row) => [row, rows.find((other) => other.model === row.model && other.task === "bte")])
        .filter(([row, other]) => row.accuracy !== null && (other?.ade_m ?? null) !== null);
      return [
        heading(
          "Trajectories",
          "ADE is the mean distance from the true path, and FDE the final distance. ",
          `Ranks follow the penalised ADE, which caps each path's ADE at ${context.summary.ade_cap_m} m and charges that much for a failure. The dashed line is constant velocity.`,
        ),
        kinds.length
          ? kinds.map(([, own]) => board(context, own))
          : note("No trajectory has been scored on this source."),
        both.length > 0 &&
          h(
            "div",
            { class: "grid halves" },
            both.length > 1 && acrossModels(context, both),
            await acrossSamples(
              context,
              both.map(([row]) => row.model),
            ),
          ),
      ];
    },
  });

  drivebench.page({
    id: "paths",
    title: "Trajectories",
    under: "trajectories",
    async render(context) {
      const { params, link } = context;
      const { scores } = await context.load("trajectories");
      const names = ["model", "task", "rung", "frame", "status"].filter((name) => params[name]);
      const rows = scores.filter((row) => names.every((name) => String(row[name] ?? NONE) === params[name]));
      rows.sort((x, y) => y.penalised_ade_m - x.penalised_ade_m);
      const scored = rows.filter((row) => row.status === "ok");
      const average = (of, name) => metres(mean(of.map((row) => row[name])));
      const cells = (row) => [
        a(
          link("sample", {
            scene: row.scene_id,
            sample: row.sample_id,
            question: row.question_id,
            model: row.model,
          }),
          `${row.scene_id} · ${row.sample_id} · ${row.question_id}`,
        ),
        row.status === "ok" ? metres(row.ade_m) : drivebench.answerBadge(row.status),
        metres(row.fde_m),
      ];
      const totals = h(
        "div",
        { class: "totals", role: "status" },
        h("h2", null, plural(rows.length, "path")),
        h(
          "p",
          null,
          `${count(scored.length)} scored: ADE ${average(scored, "ade_m")}, FDE ${average(scored, "fde_m")}`,
        ),
        h("p", null, `Penalised ADE ${average(rows, "penalised_ade_m")}`),
      );
      const columns = [
        ["Worst first", "question"],
        ["ADE", "number"],
        ["FDE", "number"],
      ];
      return [
        heading(
          params.task ? kindName(params) : "Paths",
          [titleOf(params.model), params.status && `status ${params.status}`].filter(Boolean).join(", "),
        ),
        card(
          null,
          null,
          totals,
          paged(context, rows, 50, (page) => table(columns, page.map(cells), "list")),
        ),
      ];
    },
  });
})();
