// Changes to a draft's graph, made in place. Whether the result is valid is for the server to say.
(() => {
  const { rolesOf } = drivebench;
  const [AGENT, DORMANT, DISTRACTOR] = ["OTHER_AGENT", "dormant", "distractor"];
  const vocabulary = () => editor.project.vocabulary;
  const nodeOf = (graph, id) => graph.nodes.find((node) => node.id === id);
  const effectsOf = (node) => {
    const signal = Object.entries(vocabulary().signal_effects).find(([category]) => category === node?.category);
    const sources = Object.entries(vocabulary().effect_sources);
    return signal
      ? [signal[1]]
      : sources.filter(([, types]) => !node || types.includes(node.type)).map(([effect]) => effect);
  };

  function tidyEdge(edge) {
    edge.active = edge.causal_status !== DORMANT;
    edge.affected_state = vocabulary().affected_state[edge.effect_type] ?? edge.affected_state;
  }

  function tidyLink(link, graph) {
    if (link.relation === "CONFOUNDED_BY") {
      [link.source, link.target] = [link.source, link.target].sort();
      link.layer = null;
      return;
    }
    const [from, to] = [link.source, link.target].map((id) => nodeOf(graph, id)?.type);
    link.layer = vocabulary().layers.find(([source, target]) => source === from && target === to)?.[2] ?? null;
    link.inferred_cause = null;
  }

  /** A signal that turns green grants what it used to inhibit. */
  function tidyNode(node, graph) {
    const [only, ...others] = effectsOf(node);
    for (const edge of graph.ego_edges) if (edge.source === node.id && !others.length) tidyEdge(Object.assign(
      edge, { effect_type: only },
    ));
    for (const link of graph.inter_node_edges) if ([link.source, link.target].includes(node.id)) tidyLink(link, graph);
  }

  function takeOut(graph, id) {
    graph.nodes = graph.nodes.filter((node) => node.id !== id);
    graph.ego_edges = graph.ego_edges.filter((edge) => edge.source !== id);
    graph.inter_node_edges = graph.inter_node_edges.filter((link) => link.source !== id && link.target !== id);
    graph.distractors = graph.distractors.filter((thing) => thing.id !== id);
    graph.uncertain = graph.uncertain.filter((other) => other !== id);
  }

  /** Whatever is known of an id, as a node: the cleaned graph's own, if it has one. */
  function asNode(graph, data, id) {
    const agent = data.agents.find((other) => other.id === id);
    const { type = AGENT, category = agent?.category, position_relative_to_ego = "" } =
      graph.distractors.find((thing) => thing.id === id) ?? {};
    const label = (agent?.label ?? category ?? id).replace(/^./, (first) => first.toUpperCase());
    return nodeOf(graph, id) ?? structuredClone(nodeOf(data.cleaned, id)) ?? {
      id, type, category, label, position_relative_to_ego,
    };
  }

  function promote(graph, data, id) {
    if (nodeOf(graph, id)) return;
    const node = asNode(graph, data, id);
    takeOut(graph, id);
    graph.nodes.push(node);
  }

  function addEdge(graph, data, id, status) {
    promote(graph, data, id);
    const taken = graph.ego_edges.filter((edge) => edge.source === id).map((edge) => edge.effect_type);
    const open = effectsOf(nodeOf(graph, id));
    const earlier = data.cleaned.ego_edges.find((edge) => edge.source === id && !taken.includes(edge.effect_type));
    const fresh = { source: id, target: "ego", effect_type: open.find((effect) => !taken.includes(effect)) ?? open[0] };
    const edge = { ...(structuredClone(earlier) ?? fresh), causal_status: status };
    tidyEdge(edge);
    return { kind: "ego_edge", index: graph.ego_edges.push(edge) - 1 };
  }

  editor.edits = {
    nodeOf, effectsOf, tidyEdge, tidyLink, tidyNode, addEdge,

    /** Give the selected edge or thing a status, or make it a distractor. Returns what to select then. */
    setStanding(graph, data, selection, standing) {
      const chosen = selection.kind === "ego_edge" && graph.ego_edges[selection.index];
      const id = chosen ? chosen.source : selection.id;
      if (standing === DISTRACTOR) {
        if (rolesOf(graph).get(id) === DISTRACTOR) return selection;
        const { type, category, position_relative_to_ego } = asNode(graph, data, id);
        const earlier = structuredClone(data.cleaned.distractors.find((thing) => thing.id === id));
        takeOut(graph, id);
        graph.distractors.push(
          earlier ?? { id, type, category, position_relative_to_ego, rejection_reason: "Decided in review." },
        );
        return { kind: DISTRACTOR, id };
      }
      const edges = chosen ? [chosen] : graph.ego_edges.filter((edge) => edge.source === id);
      for (const edge of edges) tidyEdge(Object.assign(edge, { causal_status: standing }));
      return edges.length ? selection : addEdge(graph, data, id, standing);
    },

    addNode(graph, data, type, category, label) {
      const taken = new Set([...rolesOf(graph).keys(), ...rolesOf(data.cleaned).keys()]);
      let number = 1;
      while (taken.has(`n${number}`)) number += 1;
      graph.nodes.push({ id: `n${number}`, type, category, label });
      addEdge(graph, data, `n${number}`, "active_sustaining");
      return { kind: "node", id: `n${number}` };
    },

    addLink(graph, data, source, target) {
      promote(graph, data, source);
      const link = { source, target, relation: "AFFECTS" };
      tidyLink(link, graph);
      return { kind: "node_edge", index: graph.inter_node_edges.push(link) - 1 };
    },

    /** A road user cannot leave the scene, so a deleted one becomes uncertain and is never asked about. */
    remove(graph, data, { kind, id, index }) {
      if (id === undefined) return {
        kind: "node",
        id: graph[kind === "ego_edge" ? "ego_edges" : "inter_node_edges"].splice(index, 1)[0].source,
      };
      takeOut(graph, id);
      if (!data.agents.some((agent) => agent.id === id)) return null;
      graph.uncertain.push(id);
      return { kind: "agent", id };
    },
  };
})();
