// The causal graph: causes in a column, the ego to their right, distractors below.
(() => {
  const { h, svg, shorten, words } = drivebench;
  const [WIDTH, LEFT, RIGHT, BEND, EGO_X, EGO_RADIUS, ROW, CARD] = [400, 34, 214, 300, 372, 24, 52, 42];
  const NO_CAUSE = {
    unconstrained: "Nothing holds the ego back.",
    unexplained: "The ego slows, and no agent explains it.",
    uncertain: "The simulator cannot tell what holds the ego back.",
  };
  const naturally = (a, b) => a.id.localeCompare(b.id, "en", { numeric: true });

  /** Each id's role, strongest first. An `indirect` node bears only on other nodes. */
  drivebench.rolesOf = (graph) => {
    const roles = new Map([["ego", "ego"]]);
    const give = (id, role) => roles.has(id) || roles.set(id, role);
    const nodes = new Set(graph?.nodes.map((node) => node.id));
    const edges = graph?.ego_edges.filter((edge) => nodes.has(edge.source)) ?? [];
    for (const edge of edges) if (edge.active) give(edge.source, "active");
    for (const edge of edges) give(edge.source, "dormant");
    for (const id of nodes) give(id, "indirect");
    for (const { id } of graph?.distractors ?? []) give(id, "distractor");
    return roles;
  };

  const control = (key, label, classes, id) => ({
    class: classes,
    "data-key": key,
    "data-id": id,
    tabindex: 0,
    role: "button",
    "aria-label": label,
  });

  function edge(attributes, d, tip, label) {
    return svg(
      "g",
      attributes,
      svg("path", { class: "reach", d }),
      svg("path", { class: "stroke", d }),
      tip && svg("path", { class: "tip", d: `M${tip[0]} ${tip[1]}l-9 -4.5v9z` }),
      label,
    );
  }

  function egoEdges(graph, rows, egoY) {
    return graph.ego_edges.map((link, index) => {
      if (!rows.has(link.source)) return null;
      const siblings = graph.ego_edges.filter((other) => other.source === link.source);
      const spacing = Math.min(20, CARD / siblings.length);
      const y = rows.get(link.source) + (siblings.indexOf(link) - (siblings.length - 1) / 2) * spacing;
      const [endX, endY] = [EGO_X - EGO_RADIUS - 1, egoY + 18 * Math.tanh((y - egoY) / 110)];
      const d = `M${RIGHT} ${y}H${BEND}C${BEND + 24} ${y} ${endX - 34} ${endY} ${endX - 8} ${endY}`;
      const label = `${link.source} ${words(link.effect_type)} the ego, ${words(link.causal_status)}`;
      const effect = shorten(words(link.effect_type).replace("constrains ", ""), 17);
      const attributes = control(
        `ego_edge:${index}`,
        label,
        `edge ${link.active ? "active" : "dormant"}`,
        link.source,
      );
      return edge(attributes, d, [endX, endY], svg("text", { x: RIGHT + 7, y: y - 5 }, effect));
    });
  }

  function nodeEdges(graph, rows) {
    return graph.inter_node_edges.map((link, index) => {
      if (!rows.has(link.source) || !rows.has(link.target)) return null;
      const [from, to] = [rows.get(link.source) + 7, rows.get(link.target) - 7];
      const isShared = link.relation === "CONFOUNDED_BY";
      const x = LEFT - Math.min(22 + Math.abs(to - from) / 9, 42);
      const d = `M${LEFT} ${from}C${x} ${from} ${x} ${to} ${LEFT - (isShared ? 0 : 8)} ${to}`;
      const label = `${link.source} ${isShared ? "shares a hidden cause with" : "affects"} ${link.target}`;
      const classes = `edge indirect ${isShared ? "confounded" : ""}`;
      return edge(control(`node_edge:${index}`, label, classes, link.source), d, !isShared && [LEFT, to]);
    });
  }

  drivebench.drawGraph = (graph, roles) => {
    if (!graph) return h("p", { class: "muted empty" }, "This sample has no graph.");
    const ids = [...roles].filter(([, role]) => role !== "ego" && role !== "distractor").map(([id]) => id);
    const height = Math.max(ids.length * ROW, 64) + 8;
    const rows = new Map(ids.map((id, row) => [id, height / 2 + (row - (ids.length - 1) / 2) * ROW]));
    const card = (id) => {
      const [y, { label }] = [rows.get(id), graph.nodes.find((node) => node.id === id)];
      return svg(
        "g",
        control(`node:${id}`, `${id}, ${roles.get(id)}: ${label}`, `node ${roles.get(id)}`, id),
        svg("rect", { x: LEFT, y: y - CARD / 2, width: RIGHT - LEFT, height: CARD, rx: 8 }),
        svg("text", { class: "name", x: LEFT + 10, y: y - 3 }, shorten(id, 21)),
        svg("text", { x: LEFT + 10, y: y + 12 }, shorten(label ?? "", 29)),
      );
    };
    const chip = ({ id }) =>
      h("span", control(`distractor:${id}`, `${id}, distractor`, "chip distractor", id), shorten(id, 24));
    return [
      svg(
        "svg",
        { viewBox: `0 0 ${WIDTH} ${height}`, role: "group", "aria-label": "Causal graph" },
        ids.map(card),
        ids.length === 0 &&
          svg(
            "text",
            { class: "name", x: 6, y: height / 2 + 4 },
            NO_CAUSE[graph.explanation] ?? "The graph names no cause.",
          ),
        svg(
          "g",
          control("node:ego", "The ego", "node ego", "ego"),
          svg("circle", { cx: EGO_X, cy: height / 2, r: EGO_RADIUS }),
          svg("text", { class: "name", x: EGO_X, y: height / 2 + 4, "text-anchor": "middle" }, "ego"),
        ),
        egoEdges(graph, rows, height / 2),
        nodeEdges(graph, rows),
      ),
      graph.distractors.length > 0 &&
        h(
          "div",
          { class: "chips" },
          h("span", { class: "muted" }, "Distractors"),
          [...graph.distractors].sort(naturally).map(chip),
        ),
    ];
  };

  /** A heading and a sentence about whatever is pointed at. */
  drivebench.describe = (graph, scene, { kind, id, index }) => {
    const sentences = (...parts) => parts.filter(Boolean).join(" ");
    if (kind === "ego_edge" || kind === "node_edge") {
      const link = (kind === "ego_edge" ? graph?.ego_edges : graph?.inter_node_edges)?.[index];
      if (!link) return null;
      const what = [link.effect_type ?? link.relation, link.causal_status]
        .filter(Boolean)
        .map(words)
        .join(", ");
      return [
        `${link.source} → ${link.target}: ${what}`,
        sentences(link.mechanism, link.inferred_cause, link.justification),
      ];
    }
    if (id === "ego") return ["The ego", graph?.ego_state.behavior_explanation ?? ""];
    if (kind === "node") {
      const link = graph?.ego_edges.find((edge) => edge.source === id);
      const node = graph?.nodes.find((node) => node.id === id);
      const isBoxed = node?.box || scene.agents.some((agent) => agent.id === id);
      const unboxed = !isBoxed && "It has no box in the cameras.";
      const status = words(link?.causal_status ?? "indirect");
      return (
        node && [`${id}, ${status}: ${node.label}`, sentences(link?.justification || node.state, unboxed)]
      );
    }
    const distractor = graph?.distractors.find((other) => other.id === id);
    if (distractor) return [`${id}, distractor`, distractor.rejection_reason];
    const isUncertain = graph?.uncertain?.includes(id);
    return [
      id,
      isUncertain ? "The graph's author reached no firm verdict on it." : "The graph does not name it.",
    ];
  };
})();
