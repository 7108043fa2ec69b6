// The scene from above, in metres. Forward is up, so the SVG's x is −y and its y is −x.
(() => {
  const { h, svg, replace, stateAt, tags } = drivebench;
  const LEAST_REACH_M = 16;
  const MARGIN_M = 6;
  const SMALLEST_SHARE = 1 / 26; // Of the reach, so that a pedestrian can be seen and pointed at.
  const line = (states) => states.map(([, x, y]) => `${-y},${-x}`).join(" ");

  /** A path's points with the heading of the step that leads to each, where the step is long enough. */
  function headed(points, ego) {
    let yaw = stateAt(ego.states, points[0]?.[0])?.[3] ?? 0;
    return points.map(([t, x, y], i) => {
      const [, fromX, fromY] = points[i - 1] ?? points[i];
      if (Math.hypot(x - fromX, y - fromY) > 0.5) yaw = Math.atan2(y - fromY, x - fromX);
      return [t, x, y, yaw];
    });
  }

  /** The x, y and yaw so far along the ego's logged path, which goes straight on where it ends. */
  drivebench.pointAlong = (ego, metres) => {
    const ahead = ego.states.filter(([t]) => t >= 0);
    const along = drivebench.distances(ahead).map(([, driven], i) => [driven, ...ahead[i].slice(1)]);
    const [driven, x, y, yaw] = stateAt(along, metres) ?? along.at(metres > 0 ? -1 : 0);
    return [x + (metres - driven) * Math.cos(yaw), y + (metres - driven) * Math.sin(yaw), yaw];
  };

  /** A thin body across that path, and its state. */
  const stopLine = ({ id, stop_line_m }, ego) => [
    { id, size: [0.4, 4], states: [] },
    [0, ...drivebench.pointAlong(ego, stop_line_m)],
  ];

  drivebench.BirdsEye = class {
    constructor(scene, redraw) {
      this.scene = scene;
      this.zoom = 1;
      this.marks = svg("g");
      this.picture = svg(
        "svg",
        { role: "img", "aria-label": "The scene from above" },
        scene.map.map(([layer, d]) => svg("path", { class: `map-${layer}`, d })),
        [10, 20, 30, 40, 50].map((r) => svg("circle", { class: "ring", r })),
        this.marks,
      );
      const zoom = (factor, sign, label) => {
        const onclick = () => {
          this.zoom = Math.min(Math.max(this.zoom * factor, 0.4), 6);
          redraw();
        };
        return h("button", { type: "button", "aria-label": label, onclick }, sign);
      };
      this.element = h(
        "div",
        { class: "frame above" },
        this.picture,
        h("span", { class: "caption" }, `rings 10 m apart${scene.assumed_sizes ? " · sizes assumed" : ""}`),
        h("div", { class: "zoom" }, zoom(1.5, "+", "Zoom in"), zoom(1 / 1.5, "−", "Zoom out")),
      );
    }

    /** Left, top, right and bottom: the agents, and every path that is not a model's guess. */
    bounds(view) {
      const paths = view.paths.filter(({ kind }) => kind !== "predicted").flatMap(({ points }) => points);
      const around = (points) =>
        [2, 1].map((axis) => {
          const values = points.map((point) => -point[axis]);
          const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
          return { middle: (low + high) / 2, reach: (high - low) / 2 + MARGIN_M };
        });
      const all = around([...paths, ...this.scene.agents.map(({ states }) => stateAt(states, 0))]);
      const reach = Math.max(all[0].reach, all[1].reach, LEAST_REACH_M) / this.zoom;
      const [x, y] = around(paths).map(
        ({ middle }, i) => middle + (all[i].middle - middle) / Math.max(this.zoom, 1),
      );
      return [x - reach, y - reach, x + reach, y + reach];
    }

    box({ size, ahead = 0 }, state, attributes) {
      if (!state) return null;
      const [length, width] = size.map((side) => Math.max(side, this.smallest));
      const [front, side] = [ahead + length / 2, width / 2];
      const nose = Math.min(side, length / 4);
      const transform = `translate(${-state[2]} ${-state[1]}) rotate(${(-state[3] * 180) / Math.PI})`;
      const d = `M0 ${-front}L${side} ${nose - front}V${length - front}H${-side}V${nose - front}Z`;
      return svg("g", { ...attributes, transform }, svg("path", { d }));
    }

    draw(view) {
      const { ego, agents, background } = this.scene;
      const bounds = this.bounds(view);
      const side = bounds[2] - bounds[0];
      this.smallest = (side / 2) * SMALLEST_SHARE;
      this.picture.setAttribute("viewBox", `${bounds[0]} ${bounds[1]} ${side} ${side}`);
      const present = agents
        .map((agent) => [agent, stateAt(agent.states, view.t)])
        .filter(([, state]) => state);
      present.push(...view.stopLines.map((node) => stopLine(node, ego)));
      const named = present.filter(([{ id }]) => view.isNamed(id));
      const isInside = ({ x, y }) => x > bounds[0] && x < bounds[2] && y > bounds[1] && y < bounds[3];
      replace(
        this.marks,
        background.map((body) => this.box(body, stateAt(body.states, view.t), { class: "other" })),
        named.map(([{ id, states }]) =>
          svg("polyline", { class: `trail ${view.classOf(id)}`, points: line(states) }),
        ),
        present.map(([agent, state]) =>
          this.box(agent, state, { class: `thing ${view.classOf(agent.id)}`, "data-id": agent.id }),
        ),
        this.box(ego, stateAt(ego.states, view.t), {
          class: `thing ${view.classOf("ego")}`,
          "data-id": "ego",
        }),
        view.paths.map(({ kind, points }) => [
          svg("polyline", { class: `path ${kind}`, points: line(points) }),
          kind !== "logged" &&
            this.box(ego, stateAt(headed(points, ego), view.t), { class: `ghost ${kind}` }),
          points
            .slice(-1)
            .map(([, x, y]) => svg("circle", { class: `end ${kind}`, cx: -y, cy: -x, r: side / 90 })),
        ]),
        tags(
          named.map(([{ id, size }, [, x, y]]) => ({ id, x: -y, y: -x - size[0] / 2 })).filter(isInside),
          side / 31,
          bounds,
          view,
        ),
      );
    }
  };
})();
