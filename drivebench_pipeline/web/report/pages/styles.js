// How policies drive under a style instruction, and how much like their target drivers.
(() => {
  const { h, charts } = drivebench;
  const { card, count, groupBy, heading, note, notice, table } = drivebench.parts;
  const fixed = (value) => (value === null ? "–" : value.toFixed(2));
  const span = (low, high) => (low === null ? "–" : `${fixed(low)} to ${fixed(high)}`);
  const plotFor = (chance) => charts.intervals([0, 1], String, chance ?? undefined);

  function alignment({ alignment_scores: scores, driver_clusterings: clusterings, sheets }) {
    const row = (name, about, value, low, high, chance, tone, ...more) => [
      "",
      [h("strong", null, name), note(about)],
      h("strong", null, fixed(value)),
      plotFor(chance).draw(value, low, high, tone),
      span(low, high),
      fixed(chance),
      ...more,
    ];
    const ofPolicy = (s) =>
      row(
        [...new Set([s.source, s.policy, s.style])].filter(Boolean).join(", "),
        `against ${s.logs}`,
        ...[s.alignment, s.ci_low, s.ci_high, s.chance, "accent", fixed(s.shuffled), fixed(s.best_constant)],
        [
          count(s.n_runs),
          s.n_classified < s.n_runs && note(`${count(s.n_runs - s.n_classified)} unclassified`),
          s.n_outlying > 0 && note(`${count(s.n_outlying)} unlike any log`),
        ],
      );
    const ofDrivers = (c) =>
      row(
        c.source,
        "the drivers' own logs, held out",
        ...[c.held_out_alignment, c.held_out_ci_low, c.held_out_ci_high, c.held_out_chance, ""],
        ...["–", "–", count(c.n_held_out)],
      );
    const columns = [
      ["", "rank"],
      ["Who drove", "name"],
      ["Alignment", "number"],
      [plotFor(null).axis, "plot"],
      ...["95 % interval", "Chance", "Shuffled targets", "Best constant", "Runs"].map((name) => [
        name,
        "number",
      ]),
    ];
    const overall = scores.filter((score) => score.logs && !score.target_driver);
    return (
      sheets.alignment &&
      card(
        sheets.alignment.title,
        sheets.alignment.notes.join(" "),
        table(columns, [...overall.map(ofPolicy), ...clusterings.map(ofDrivers)], "leaderboard"),
        note("The line marks chance. Intervals resample scenarios, and need ten of them."),
      )
    );
  }

  function clusterMap({ style_summaries: summaries }, source, drivers) {
    const means = drivers.map((driver) => ({
      ...driver,
      ...summaries.find((found) => found.source === source && found.value === driver.driver),
    }));
    const [column, title] = means.every((mean) => Number.isFinite(mean.headway_m))
      ? ["headway_m", "Headway (m)"]
      : ["acceleration_mps2", "Acceleration (m/s²)"];
    const points = means.map((mean) => ({
      x: mean.speed_mps,
      y: mean[column],
      label: `${mean.driver} (${mean.cluster})`,
      title: `${mean.driver}, cluster ${mean.cluster}`,
      classes: `series-${(mean.cluster - 1) % 8}`,
    }));
    return card(
      `Drivers by cluster: ${source}`,
      "Each driver's means and cluster. Clustering uses more features than these two.",
      charts.scatter(points, "Drivers by cluster", ["Speed (m/s)", String], [title, String]),
    );
  }

  drivebench.page({
    id: "styles",
    title: "Driving styles",
    order: 22,
    section: "styles",
    render({ data }) {
      const cards = (...names) => names.map((name) => drivebench.sheetCard(data.sheets[name]));
      const clustered = groupBy(
        data.drivers.filter((driver) => driver.cluster),
        (driver) => driver.source,
      );
      const maps = [...clustered].map(([source, drivers]) => clusterMap(data, source, drivers));
      return [
        heading("Driving styles", "Style instructions and target drivers are two experiments, shown apart."),
        data.remarks.map((remark) => notice(remark.startsWith("Partial") ? "warn" : "", remark)),
        alignment(data),
        cards("unclassified", "style_by_instruction", "style_by_target", "style_by_policy"),
        cards("alignment_by_target", "driver_clusters"),
        h("div", { class: "grid halves" }, maps, cards("ratings")),
        cards("style_by_driver"),
      ];
    },
  });
})();
