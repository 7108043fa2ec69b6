// The form for whatever is selected, and what the checkers say of it.
(() => {
  const { h, words } = drivebench;
  const { button, badge, fieldsOf, edits } = editor;
  const CATEGORIES =
    ["signal.other", "sign.stop", "sign.yield", "marking.crosswalk", "obstacle.cone", "obstacle.barrier"];
  const MEANINGS = {
    active_sustaining: "Without it, the ego would now do something else",
    active_triggering: "It set off the present manoeuvre, and no longer sustains it",
    dormant: "One small change would make it matter",
    distractor: "It is in view, and does not bear on the ego",
  };
  editor.STANDINGS = Object.keys(MEANINGS);
  editor.standingName = (standing) =>
    words(standing).replace("active ", "").replace(/^./, (first) => first.toUpperCase());

  const form = (...fields) => h("div", { class: "fields" }, fields);
  const heading = (page, title, ...actions) =>
    h(
      "div", { class: "row" },
      h("h2", { class: "grow" }, title),
      actions,
      page.isDeletable() && button("Delete", () => page.remove(), { key: "Del" }),
    );

  function standings(page, held) {
    const choice = (standing, index) =>
      button(editor.standingName(standing), () => page.setStanding(standing), {
        key: String(index + 1), title: MEANINGS[standing], class: standing, "aria-pressed": held.includes(standing),
      });
    return h("div", { class: "standings", role: "group", "aria-label": "Causal status" }, editor.STANDINGS.map(choice));
  }

  function egoEdge(page, { index }) {
    const edge = page.draft.graph.ego_edges[index];
    const { text, choice } = fieldsOf(page, (graph) => graph.ego_edges[index], edits.tidyEdge);
    const open = () => page.select({ kind: "node", id: edge.source });
    return [
      heading(page, `${edge.source} → ego`, button("Edit its node", open)),
      standings(page, [edge.causal_status]),
      page.parts.opinions,
      form(
        choice("Effect", "effect_type", edits.effectsOf(edits.nodeOf(page.draft.graph, edge.source)), { wide: true }),
        text("Mechanism", "mechanism", { long: true }),
        text("Justification", "justification", { long: true }),
        edge.rules?.length > 0 &&
          h("p", { class: "small muted wide" }, `It cites the driving rules ${edge.rules.join(", ")}.`),
      ),
    ];
  }

  function nodeEdge(page, { index }) {
    const link = page.draft.graph.inter_node_edges[index];
    const { text, choice } = fieldsOf(page, (graph) => graph.inter_node_edges[index], edits.tidyLink);
    const ids = page.draft.graph.nodes.map((node) => node.id).filter((id) => id !== "ego");
    return [
      heading(page, `${link.source} → ${link.target}`),
      page.parts.opinions,
      form(
        choice("From", "source", ids, { text: String }),
        choice("Relation", "relation", ["AFFECTS", "CONFOUNDED_BY"]),
        choice("To", "target", ids, { text: String }),
        link.relation === "CONFOUNDED_BY" &&
          text("Hidden shared cause", "inferred_cause", { long: true, optional: true }),
        text("Justification", "justification", { long: true }),
      ),
    ];
  }

  function thing(page, { kind, id }) {
    const { graph } = page.draft;
    const { vocabulary } = editor.project;
    const held = kind === "distractor"
      ? [kind]
      : graph.ego_edges.filter((edge) => edge.source === id).map((edge) => edge.causal_status);
    const other = graph.nodes.find((node) => node.id !== id && node.type === "OTHER_AGENT");
    const agent = page.data.agents.find((candidate) => candidate.id === id);
    const canBePlaced = ["TRAFFIC_CONTROL", "ROAD_OBSTACLE"].includes(edits.nodeOf(graph, id)?.type);
    const removeBox = () => page.change((state) => void (edits.nodeOf(state.graph, id).box = null));
    const list = kind === "node" ? "nodes" : "distractors";
    const { text, choice, number } =
      fieldsOf(page, (draft) => draft[list].find((item) => item.id === id), edits.tidyNode);
    return [
      heading(page, id, canBePlaced && button("Place it", () => editor.startPlacing(page))),
      standings(page, held),
      page.parts.opinions,
      kind === "agent" && h(
        "p", { class: "muted" }, `${agent?.label ?? id} has no status in the graph, so no question is asked about it.`,
      ),
      kind === "distractor" && form(text("Why it does not matter", "rejection_reason", { long: true })),
      kind === "node" && form(
        !agent && choice("Type", "type", vocabulary.types.filter((type) => type !== "EGO" && type !== "OTHER_AGENT")),
        text(
          "Category", "category",
          { suggestions: agent ? null : [...Object.keys(vocabulary.signal_effects), ...CATEGORIES] },
        ),
        text("Label", "label"), text("State", "state"), text(
          "Position", "position_relative_to_ego",
        ), text("Seen in", "visible_in"),
        !agent && number("Stops the ego at (m ahead)", "stop_line_m"),
      ),
      h(
        "div", { class: "row" },
        held.length > 0 &&
          kind === "node" && button("Add an edge to the ego", () => page.edit(edits.addEdge, id, held[0])),
        edits.nodeOf(graph, id)?.box && button("Remove its box", removeBox),
        other && button("Link to another node", () => page.edit(edits.addLink, id, other.id)),
      ),
    ];
  }

  function scene(page) {
    const [context, ego] = ["scene_context", "ego_state"].map((part) => fieldsOf(page, (graph) => graph[part]));
    const known = editor.project.vocabulary.ego_words;
    return [
      heading(page, "The ego and the scene"),
      !page.selection &&
        h("p", { class: "small muted" }, "Choose a claim, a node, or a box in the pictures to change it."),
      form(
        ego.choice("Speed", "speed", known.speed),
        ego.choice("Trend, last 1.5 s", "inferred_acceleration", known.inferred_acceleration),
        ego.choice("Heading, last 1.5 s", "inferred_heading_change", known.inferred_heading_change),
        ego.text("Why the ego does what it does", "behavior_explanation", { long: true }),
        context.text("Road", "road_geometry", { long: true }),
        context.text("Intent", "navigation_intent"),
        context.text("Weather and light", "environment_conditions", { optional: true }),
      ),
    ];
  }

  editor.inspector = (page) => {
    const { selection } = page;
    if (!selection || selection.id === "ego") return scene(page);
    return ({ ego_edge: egoEdge, node_edge: nodeEdge }[selection.kind] ?? thing)(page, selection);
  };

  /** Drawn apart from the form, since it changes while the reviewer types. */
  editor.opinions = (page) => {
    const claim = editor.claimOf(page, page.selection);
    if (!claim) return null;
    const line = (who, tag, text) => h("p", null, h("strong", null, who), " ", tag, " ", text);
    const [, status, reason] = page.data.simulator?.find(([label]) => label === claim.id) ?? [];
    const reworded =
      page.check.rewordings.find(({ element, after }) => after && element.startsWith(`${claim.element}.`));
    const tested = claim.findings.some((finding) => finding.checker === "simulator");
    const untested = page.data.simulator
      ? "The simulator tests only annotated road users."
      : "An imported sample lacks the future positions that the simulator needs.";
    return [
      !tested && (status ? line("Simulator", badge(status), reason) : line("Simulator", badge("not tested"), untested)),
      claim.findings.map(
        (finding) => line(editor.standingName(finding.checker), editor.stanceBadge(finding), finding.reason),
      ),
      page.data.simulator &&
        h("p", { class: "muted" }, "The simulator tests a model of a driver, not the person who drove."),
      reworded && line("Wording", null, `Unless you edit it, the next run changes it to: “${reworded.after}”`),
    ];
  };
})();
