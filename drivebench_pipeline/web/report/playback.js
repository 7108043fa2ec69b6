// Two recorded runs of a route from above, on one clock. See audits/routes/playback.py for their form.
(() => {
  const { h, svg, replace } = drivebench;
  const VIEW = "-22 -17 64 34";
  const degrees = (radians) => (radians * 180) / Math.PI;
  const line = (points) => points.map(([x, y]) => `${x},${y}`).join(" ");
  const box = ([x, y, yaw, length, width], classes) =>
    svg("rect", {
      class: classes,
      ...{ x: -length / 2, y: -width / 2, width: length, height: width, rx: 0.3 },
      transform: `translate(${x} ${y}) rotate(${degrees(yaw)})`,
    });

  /** A box part of the way to where the next frame has it. */
  function between(from, to, share) {
    if (!to) return from;
    const turn = Math.atan2(Math.sin(to[2] - from[2]), Math.cos(to[2] - from[2]));
    const moved = (i) => from[i] + share * (to[i] - from[i]);
    return [moved(0), moved(1), from[2] + share * turn, ...from.slice(3)];
  }

  /** Points gain their heading. */
  const headed = (road) =>
    road.slice(1).map(([x, y], i) => [...road[i], Math.atan2(y - road[i][1], x - road[i][0])]);
  const shifted = (road, left) => road.map(([x, y, yaw]) => [x - left * Math.sin(yaw), y + left * Math.cos(yaw)]);

  /** The view follows the ego, and turns with the road so that two runs look alike. */
  function view(title, { frames, road: points = [], lanes = [0], lane_width_m: width = 0 }, hitId) {
    const road = headed(points);
    const headingAt = ([x, y]) => {
      const weights = road.map((point) => Math.exp(-(Math.hypot(point[0] - x, point[1] - y) ** 2) / 100));
      const part = (of) => road.reduce((total, point, i) => total + weights[i] * of(point[2]), 0);
      return road.length ? Math.atan2(part(Math.sin), part(Math.cos)) : frames[0][2][2];
    };
    const [bodies, status] = [svg("g"), h("span", { class: "muted small" })];
    const world = svg(
      "g",
      null,
      lanes.map((lane) =>
        svg("polyline", { class: "lane", points: line(shifted(road, lane * width)), "stroke-width": width * 0.96 }),
      ),
      svg("polyline", { class: "trail", points: line(frames.map((frame) => frame[2])) }),
      bodies,
    );
    function show(t) {
      const index = Math.max(
        frames.findLastIndex((frame) => frame[0] <= t),
        0,
      );
      const [[from, speed, ego, others], next] = [frames[index], frames[index + 1]];
      const share = next ? Math.max(t - from, 0) / (next[0] - from) : 0;
      const later = new Map(next?.[3].map((other) => [other[5], other]));
      const at = between(ego, next?.[2], share);
      const turn = -degrees(headingAt(at));
      world.setAttribute("transform", `scale(1 -1) rotate(${turn}) translate(${-at[0]} ${-at[1]})`);
      const kind = (other) => `other${other[6] ? " unseen" : ""}${String(other[5]) === hitId ? " hit" : ""}`;
      replace(
        bodies,
        box(at, "ego"),
        others.map((other) => box(between(other, later.get(other[5]), share), kind(other))),
      );
      status.textContent = next ? `${speed.toFixed(1)} m/s` : `ended at ${from.toFixed(1)} s`;
    }
    const picture = svg("svg", { viewBox: VIEW, role: "img", "aria-label": `${title}, from above` }, world);
    const caption = h("figcaption", { class: "row" }, h("strong", null, title), status);
    return { show, element: h("figure", null, caption, picture) };
  }

  /** When the ego comes closest to whoever it hit, less a moment; else the start. */
  function impact(frames, hitId) {
    const gaps = frames.flatMap(([t, , ego, others]) =>
      others
        .filter((other) => String(other[5]) === hitId)
        .map((other) => [Math.hypot(other[0] - ego[0], other[1] - ego[1]) - (other[3] + ego[3]) / 2, t]),
    );
    const [, t] = gaps.find(([gap]) => gap <= 0) ?? gaps.sort((a, b) => a[0] - b[0])[0] ?? [0, 0];
    return Math.max(t - 0.25, 0);
  }

  /** `hitId` marks the actor that the faulty run hit. It opens just before that, and plays only when asked. */
  drivebench.playback = (clean, faulty, faultName, hitId) => {
    const views = [view("Clean", clean, hitId), view(`With ${faultName}`, faulty, hitId)];
    const end = Math.max(clean.frames.at(-1)[0], faulty.frames.at(-1)[0]);
    const clock = h("output", { class: "small" });
    const button = h("button", { type: "button", onclick: toggle }, "Play");
    const slider = h("input", {
      ...{ type: "range", min: 0, max: end, step: 0.05, "aria-label": "Time" },
      oninput: () => seek(Number(slider.value)),
    });
    let [now, playing] = [0, null];

    function seek(t) {
      slider.value = now = Math.min(t, end);
      clock.textContent = `${now.toFixed(1)} s`;
      views.forEach(({ show }) => show(now));
    }

    function toggle() {
      const mine = (playing = playing ? null : {});
      button.textContent = playing ? "Pause" : "Play";
      if (playing && now >= end) seek(0);
      const tick = (before) => (time) => {
        if (!mine || playing !== mine || !slider.isConnected) return;
        seek(now + (time - (before ?? time)) / 1000);
        if (now >= end) toggle();
        else requestAnimationFrame(tick(time));
      };
      requestAnimationFrame(tick(null));
    }

    seek(impact(faulty.frames, hitId));
    return h(
      "div",
      { class: "stack playback" },
      h(
        "div",
        { class: "grid" },
        views.map(({ element }) => element),
      ),
      h("div", { class: "row" }, button, slider, clock),
    );
  };
})();
