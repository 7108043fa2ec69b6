(() => {
  const { charts, filters, words } = drivebench;
  const { a, card, count, distinct, groupBy, heading, modelName, note, standings, table } = drivebench.parts;

  function cell({ link }, judged) {
    if (!judged) return "–";
    const { judge, judge_fingerprint: version, model, dimension: judged_on, scores } = judged;
    const to = (score) => link("questions", { model, judge, version, judged_on, score });
    const [n0, n1, n2, failed] = [..."012x"].map((mark) => scores.split(mark).length - 1);
    const n = n0 + n1 + n2;
    const part = (size, score) => ({
      n: size,
      label: "",
      colour: `score-${score}`,
      href: to(score),
      title: `Scored ${score}: ${count(size)}`,
    });
    return drivebench.h(
      "div",
      { class: "judged" },
      drivebench.h("strong", null, n ? a(to(null), ((n1 + 2 * n2) / n).toFixed(2)) : "–"),
      charts.stacked([n0, n1, n2].map(part)),
      note("n = ", a(to(null), count(n)), failed > 0 && [", ", a(to("failed"), `${count(failed)} without a score`)]),
    );
  }

  function judgeCard(context, rows) {
    const [{ judge, judge_fingerprint: version }, ranked] = [rows[0], standings(context.summary)];
    const dimensions = distinct(rows.map((row) => row.dimension));
    const models = distinct([...ranked, ...rows].map((row) => row.model)).filter((model) =>
      rows.some((row) => row.model === model),
    );
    const cells = (model) => [
      modelName(model, {
        ...ranked.find((row) => row.model === model),
        ...(context.summary.partly_judged.includes(model) && { partial: true }),
      }),
      ...dimensions.map((dimension) =>
        cell(
          context,
          rows.find((row) => row.model === model && row.dimension === dimension),
        ),
      ),
    ];
    const columns = ["Model", ...dimensions.map(words)];
    return card(
      `Judged by ${judge}`,
      `Version ${version.slice(0, 8)} of its prompt and settings.`,
      table(columns, models.map(cells), "checks"),
    );
  }

  drivebench.page({
    id: "reasoning",
    title: "Reasoning",
    order: 5,
    async render(context) {
      const { judged } = await filters.loadIndex(context);
      const judges = [
        ...groupBy(judged, (row) => JSON.stringify([row.judge, row.judge_fingerprint])).values(),
      ];
      return [
        heading(
          "Reasoning",
          "Mean scores from 0 to 2, with the shares of 0 (orange), 1 (grey) and 2 (blue). Scores from different judges cannot be compared.",
        ),
        judges.length
          ? judges.map((rows) => judgeCard(context, rows))
          : note("No reasoning has been judged on this source."),
      ];
    },
  });
})();
