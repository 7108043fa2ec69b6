// Everything that the draft claims, each with what the simulator and the auditor make of it.
(() => {
  const { h, words, rolesOf } = drivebench;
  const { button, badge, edits } = editor;
  const STANCES = { agree: ["agrees", "good"], disagree: ["disagrees", "bad"], uncertain: ["cannot tell", ""] };
  const keyOf = (choice) => choice && `${choice.kind}:${choice.id ?? choice.index}`;
  const edgeName = (edge) => `${edge.source} → ${edge.target} (${edge.effect_type ?? edge.relation})`;

  editor.stanceBadge = ({ stance }, who = "") => badge(`${who} ${STANCES[stance][0]}`.trim(), STANCES[stance][1]);

  /** The simulator checks the draft. The auditor saw the cleaned graph, so it has no say on what changed. */
  function findingsOn(page, ...elements) {
    const changed = new Set(page.check.changes.map((change) => change.element));
    const audited = page.data.findings.filter((finding) => !changed.has(finding.element));
    return [...page.check.findings, ...audited].filter((finding) => elements.includes(finding.element));
  }

  editor.claimOf = (page, selection) => {
    if (!selection || selection.id === "ego") return null;
    const { graph } = page.draft;
    const labelOf = (id) => edits.nodeOf(graph, id)?.label ?? page.data.agents.find((agent) => agent.id === id)?.label;
    if (selection.kind === "node_edge") {
      const link = graph.inter_node_edges[selection.index];
      const findings = findingsOn(page, edgeName(link));
      return {
        selection,
        element: edgeName(link),
        title: `${link.source} → ${link.target}`, role: "indirect",
        standing: words(link.relation),
        about: link.justification, findings,
      };
    }
    if (selection.kind === "ego_edge") {
      const edge = graph.ego_edges[selection.index];
      const doubts = findingsOn(page, edge.source).filter((finding) => finding.weight > 0);
      return {
        selection, id: edge.source, element: edgeName(edge), title: `${edge.source} → ego`,
        role: edge.active ? "active" : "dormant",
        standing: words(edge.causal_status).replace(
          "active ", "",
        ), about: `${labelOf(edge.source) ?? "No such node"}: ${words(edge.effect_type)}`,
        findings: [...findingsOn(page, edgeName(edge)), ...doubts],
      };
    }
    const { id } = selection;
    const role = rolesOf(graph).get(id) ?? "uncertain";
    const about = page.check.orphans.includes(id)
      ? "No path leads from it to the ego, so it will become a distractor"
      : labelOf(id);
    return { selection, id, element: id, title: id, role, standing: role, about, findings: findingsOn(page, id) };
  };

  /** In an order that edits disturb little. Of the rest, whatever a checker would not dismiss comes first. */
  editor.claimsOf = (page) => {
    const { graph } = page.draft;
    const roles = rolesOf(graph);
    const suspects = new Set([
      ...(page.data.simulator ?? []).filter(([, status]) => ![
        "distractor", "uncertain",
      ].includes(status)).map(([label]) => label),
      ...page.data.findings.filter((finding) => finding.stance === "disagree").map((finding) => finding.element),
    ]);
    const rest = [
      ...graph.distractors.map(({ id }) => ({ kind: "distractor", id })),
      ...page.data.agents.filter(({ id }) => !roles.has(id)).map(({ id }) => ({ kind: "agent", id })),
    ];
    return [
      ...graph.ego_edges.map((_, index) => ({ kind: "ego_edge", index })),
      ...graph.inter_node_edges.map((_, index) => ({ kind: "node_edge", index })),
      ...[...roles].filter(([, role]) => role === "indirect").map(([id]) => ({ kind: "node", id })),
      ...rest.sort((one, other) => suspects.has(other.id) - suspects.has(one.id)),
    ].map((selection) => editor.claimOf(page, selection));
  };

  /** An edit may move the selected claim to another part of the list. The walk goes on from where it was. */
  editor.stepThroughClaims = (page, step) => {
    const all = editor.claimsOf(page).map((claim) => claim.selection);
    const at = all.findIndex((selection) => keyOf(selection) === keyOf(page.selection));
    const from = page.walkedTo ?? (at < 0 && step < 0 ? 0 : at);
    const hasLeftAGap = Math.sign(at - from) === step && at >= 0;
    const to = (from + (hasLeftAGap ? 0 : step) + all.length) % all.length;
    page.select(all[to] ?? null);
    page.walkedTo = all.length ? to : null;
  };

  editor.claimsPanel = (page) => {
    const isChosen = (selection, id) =>
      keyOf(selection) === keyOf(page.selection) || (id !== undefined && id === page.selection?.id);
    const row = ({ selection, id, title, role, standing, about, findings }) =>
      h(
        "button",
        {
          type: "button", class: `item ${role}`,
          "data-name": keyOf(selection),
          "aria-pressed": isChosen(selection, id),
          onclick: () => page.select(selection),
        },
        h(
          "span", { class: "grow" },
          h("strong", null, title),
          " ",
          h("span", { class: "role" }, standing),
          h("span", { class: "about" }, about),
        ),
        h("span", { class: "marks" }, findings.map((finding) => editor.stanceBadge(finding, finding.checker))),
      );
    const general = page.data.findings.filter(({ element, claim }) => element === "graph" || claim === null);
    const add = (label, ...node) => button(label, () => (page.edit(edits.addNode, ...node), editor.startPlacing(page)));
    return [
      general.map(({ checker, element, reason }) =>
        editor.notice(
          "warn", `${editor.standingName(checker)}: ${element === "graph" ? "" : `${element}. `}${reason}`,
        )),
      h(
        "div", { class: "row adders" },
        add("Add a signal or sign", "TRAFFIC_CONTROL", "signal.red", "Traffic signal"),
        add("Add an obstacle", "ROAD_OBSTACLE", "obstacle.barrier", "Obstacle"),
        button("Ego and scene", () => page.select({ kind: "node", id: "ego" })),
      ),
      editor.claimsOf(page).map(row),
    ];
  };
})();
