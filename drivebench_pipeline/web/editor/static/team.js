// How far review has come, and how well the reviewers agree.
editor.teamPage = async () => {
  const { h } = drivebench;
  const { table } = editor;
  const { statuses, reviewers, agreement } = await editor.get("progress", { reviewer: editor.reviewer });
  const total = Object.values(statuses).reduce((sum, n) => sum + n, 0);
  const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(0)} %`);
  const kappa = (value) => value?.toFixed(2) ?? "–";
  const card = (title, ...content) => h("section", { class: "card stack" }, h("h2", null, title), content);
  const aside = (text) => h("p", { class: "small muted" }, text);
  const status = ([name, n]) => [
    h("a", { href: `#/queue?view=all&q=${name}` }, editor.statusBadge(name)),
    n.toLocaleString("en"),
    percent(n / total),
  ];
  const pair = (p) => [
    p.reviewers.join(" and "),
    String(p.n_samples),
    percent(p.raw),
    kappa(p.kappa),
    String(p.n_edges),
    percent(p.edge_raw),
    kappa(p.edge_kappa),
  ];
  const content = [
    h("h1", null, "Progress and agreement"),
    h(
      "div", { class: "grid" },
      card("Graphs", table(["Status", "Graphs", "Share"], Object.entries(statuses).map(status)),
        aside("A sample whose other review is hidden until you give yours counts as unreviewed.")),
      card(
        "Reviewers",
        reviewers.length > 0 && table(
          ["Name", "Assigned", "Reviewed", "To do"],
          reviewers.map((r) => [r.name, ...[r.assigned, r.reviewed, r.to_do].map(String)]),
        ),
        !editor.project.reviewers.length && aside(
          "To divide the samples, with some reviewed twice, list the reviewers in drivebench.yaml: review: {reviewers: [ana, ben]}.",
        ),
      ),
    ),
    card(
      "Agreement",
      agreement.length
        ? table(
          ["Reviewers", "Samples", "Same outcome", "Cohen's κ", "Edges", "Same status", "Cohen's κ"],
          agreement.map(pair),
        )
        : h("p", null, "No sample has two verdicts yet."),
      aside(
        "Two outcomes are the same if both flagged, both rejected, or both accepted the same claims. " +
          "Edges are counted in samples that both accepted. " +
          "Settlements do not count, and κ is undefined where both gave one and the same verdict throughout.",
      ),
    ),
  ];
  return { title: "Progress", content };
};
